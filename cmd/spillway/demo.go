package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/cmd/spillway/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var (
		address string
		stay    bool
	)
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a protected and an unprotected shop face the same failures",
		Long: `Watch a protected and an unprotected shop face the same failures.

Each shop makes a product page from three services, all over loopback HTTP. The
review service hangs, and later the traffic triples. It takes half a minute, and
every figure is measured as it runs. The console has controls for more trouble;
once they are used, the demo runs until it is interrupted.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			l, err := listen("--console", address)
			if err != nil {
				return err
			}
			return demo.Run(cmd.Context(), demo.Config{Out: cmd.OutOrStdout(), Console: l, Token: os.Getenv("SPILLWAY_TOKEN"), Stay: stay})
		},
	}
	cmd.Flags().StringVar(&address, "console", "127.0.0.1:0", "`address` for the console and /metrics; port 0 is any free one")
	cmd.Flags().BoolVar(&stay, "stay", false, "keep running until interrupted")
	return cmd
}
