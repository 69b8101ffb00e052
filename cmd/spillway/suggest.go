package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/cmd/spillway/internal/replay"
	"github.com/spillway/spillway/cmd/spillway/internal/suggest"
)

func newSuggestCommand() *cobra.Command {
	var opts replay.Options
	cmd := &cobra.Command{
		Use:   "suggest LOG...",
		Short: "Write a rule file that is fitted to recorded calls",
		Long: `Suggest fits a timeout, a bulkhead and a breaker to each resource in a log, and
writes a rule file to standard output, with the figures behind each number in a
comment. Outages in the log are left out of the fit. It then replays the log
against the rules, and reports the result on standard error.

It reads the logs that "spillway replay" does: several files, gzipped or not, in
any order, or "-" for standard input. Give it a whole day or more.`,
		Example: `  spillway suggest calls.jsonl > rules.yaml
  spillway suggest --inbound /var/log/nginx/access.log* > rules.yaml`,
		Args: atLeastOne(`a log, or "-" for standard input`),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := withLogs(cmd, args, opts, func(files []replay.File, opts replay.Options) (*suggest.Result, error) {
				return suggest.Log(cmd.Context(), files, opts)
			})
			if err != nil {
				return err
			}
			if _, err := io.WriteString(cmd.OutOrStdout(), result.RuleFile()); err != nil {
				return err
			}
			cmd.PrintErr(result.Summary())
			return nil
		},
	}
	addLogFlags(cmd, &opts)
	return cmd
}
