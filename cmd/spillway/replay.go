package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/cmd/spillway/internal/replay"
	"github.com/spillway/spillway/rulefile"
)

func newReplayCommand() *cobra.Command {
	var (
		rulesPath, steps string
		asJSON           bool
		opts             replay.Options
	)
	cmd := &cobra.Command{
		Use:   "replay --rules FILE (LOG... | --resource NAME --steps FILE)",
		Short: "Show what rules would have done to recorded calls",
		Long: `Replay runs a log of calls through the rules on a virtual clock, and reports what
would have been refused and why, and when each breaker would have opened.

The log is CSV or JSON Lines, or what nginx, Envoy, Traefik, Caddy, k6 or
OpenTelemetry writes ("-" reads standard input). Each call needs a time,
a resource, a duration, and an outcome or status. Columns with usual names are
found. For others, give --column ROLE=NAME. The roles are time, end, resource,
duration, outcome, success, status, http_status, grpc_status, caller, priority,
weight, inbound, method and key.NAME.

Several files, gzipped or not and in any order, are merged by time.

With --steps it reads one JSON step a line (at_ms, op, id, outcome) and answers
each with one JSON line (allowed, wait_ms, state).`,
		Example: `  spillway replay --rules rules.yaml calls.csv
  spillway replay --rules rules.yaml --column end=ts --column key.user=client.ip access.jsonl*`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case (steps == "") == (len(args) == 0):
				return errors.New("replay needs either a log or --steps FILE")
			case steps != "" && opts.Resource == "":
				return errors.New("--steps needs --resource NAME")
			}
			rules, err := rulefile.Load(rulesPath)
			if err != nil {
				return err
			}
			if steps != "" {
				if !replay.Governs(rules, opts.Resource) {
					fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s has no rules for %q\n", rulesPath, opts.Resource)
				}
				return replaySteps(cmd, rules, opts.Resource, steps)
			}
			report, err := withLogs(cmd, args, opts, func(files []replay.File, opts replay.Options) (*replay.Report, error) {
				return replay.Log(cmd.Context(), rules, files, opts)
			})
			if err != nil {
				return err
			}
			if !asJSON {
				return report.WriteTable(cmd.OutOrStdout())
			}
			out := json.NewEncoder(cmd.OutOrStdout())
			out.SetIndent("", "  ")
			return out.Encode(report)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&rulesPath, "rules", "", "the rule `file` to try")
	flags.StringVar(&steps, "steps", "", "read single steps from this `file` instead of a log, and print each decision")
	flags.BoolVar(&asJSON, "json", false, "report as JSON")
	addLogFlags(cmd, &opts)
	_ = cmd.MarkFlagRequired("rules") // it fails only for an unknown flag
	return cmd
}

func replaySteps(cmd *cobra.Command, rules spillway.Rules, resource, path string) error {
	in, name, err := openInput(cmd, path)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := replay.Steps(rules, resource, in, cmd.OutOrStdout()); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
