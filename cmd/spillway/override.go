package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/console"
)

func newOverrideCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "override",
		SuggestFor: []string{"drill"},
		Short:      "Force a resource's breaker open or closed, or run a drill",
		Long: `Force a resource's breaker open or closed, or run a drill.

A drill delays or fails a share of real calls, to show that timeouts, retries,
breakers and fallbacks work. It lasts an hour at most.

The command calls the console of a running service, with the token in
SPILLWAY_TOKEN. If that console has a fleet, the override goes to every instance.`,
		Example: `  spillway override open reviews --console localhost:7070 --for 15m --reason "bad deploy"
  spillway override release reviews --console localhost:7070
  spillway override delay reviews --console localhost:7070 --by 2s --share 20% --reason "game day"`,
		Args: noArgs, // so that a misspelt action is an error
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		newActionCommand("open", spillway.ForceOpen, "Refuse every call to a resource"),
		newActionCommand("close", spillway.ForceClosed, "Let calls pass a resource's breakers, however many fail"),
		newActionCommand("release", spillway.Release, "End any override or drill, so that the breakers decide again"),
		newActionCommand("reset", spillway.Reset, "End any override, close the breakers and forget the failures seen"),
		newActionCommand("delay", spillway.DrillDelay, "Start a drill that delays a share of a resource's calls"),
		newActionCommand("fail", spillway.DrillFail, "Start a drill that fails a share of a resource's calls"),
		newActionCommand("end-drill", spillway.EndDrill, "End a drill, and leave a forced breaker as it is"),
	)
	return cmd
}

func newActionCommand(name string, action spillway.Action, short string) *cobra.Command {
	var address string
	var length time.Duration
	request := console.OverrideRequest{Action: action}
	cmd := &cobra.Command{
		Use:   name + " RESOURCE",
		Short: short,
		Args:  exactlyOne("a resource"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Lookup("for") != nil && strings.TrimSpace(request.Reason) == "" {
				return errors.New("--reason is empty: say why, for the next person who looks")
			}
			request.Resource = args[0]
			if length != 0 {
				request.For = length.String()
			}
			reply, err := sendOverride(cmd.Context(), address, os.Getenv("SPILLWAY_TOKEN"), request)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), reply)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&address, "console", "", "the console's `URL`, or its host and port")
	flags.StringVar(&request.Reason, "reason", "", "why, for the next person who looks")
	flags.BoolVar(&request.Local, "local", false, "change only the instance that answers, not its whole fleet")
	flags.BoolVar(&request.Unseen, "unseen", false, "allow a resource that has never been called")
	cobra.CheckErr(cmd.MarkFlagRequired("console"))
	if action.IsDrill() {
		addDrillFlags(cmd, &request)
		flags.DurationVar(&length, "for", 5*time.Minute, "how long it lasts, at most 1h")
		cobra.CheckErr(cmd.MarkFlagRequired("reason"))
	}
	if action == spillway.ForceOpen || action == spillway.ForceClosed {
		flags.DurationVar(&length, "for", 15*time.Minute, "how long it lasts; 0 means until it is released")
		cobra.CheckErr(cmd.MarkFlagRequired("reason"))
	}
	return cmd
}
