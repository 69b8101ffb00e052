// Spillway protects HTTP services, and checks, imports and tries out rule files.
//
// Run "spillway help" for its commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal kills at once
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "spillway",
		Short:         "Keep a service useful when a dependency fails or traffic exceeds capacity",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.InitDefaultVersionFlag()
	root.AddCommand(
		newCheckCommand(),
		newConsoleCommand(),
		newDemoCommand(),
		newImportCommand(),
		newOverrideCommand(),
		newProxyCommand(),
		newReplayCommand(),
		newRulesCommand(),
		newSchemaCommand(),
		newSysloadCommand(),
	)
	return root
}
