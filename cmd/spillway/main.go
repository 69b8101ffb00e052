// Spillway protects HTTP services, and checks, imports and tries out rule files.
//
// Run "spillway help" for its commands.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal kills at once
	os.Exit(executePlainly(ctx, newRootCommand(), os.Stdout, os.Stderr))
}

// executePlainly runs root with no control characters in its output, and returns
// the exit status.
func executePlainly(ctx context.Context, root *cobra.Command, stdout, stderr io.Writer) int {
	root.SetOut(plainWriter{stdout})
	root.SetErr(plainWriter{stderr})
	if err := root.ExecuteContext(ctx); err != nil {
		root.PrintErrln(err)
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "spillway",
		Short:         "Keep a service useful when a dependency fails or traffic exceeds capacity",
		SilenceErrors: true,
		SilenceUsage:  true,

		PersistentPreRunE: checkRequiredFlags,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, "%v", err) })
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.InitDefaultVersionFlag()
	root.AddCommand(
		newCheckCommand(),
		newConsoleCommand(),
		newDemoCommand(),
		newImportCommand(),
		newIncidentsCommand(),
		newOverrideCommand(),
		newProxyCommand(),
		newReplayCommand(),
		newRulesCommand(),
		newSchemaCommand(),
		newSuggestCommand(),
		newSysloadCommand(),
	)
	return root
}
