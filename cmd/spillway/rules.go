package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/spillway/spillway/adapter/spillredis"
	"github.com/spillway/spillway/internal/ruledoc"
)

// redisTimeout bounds one exchange of a command with Redis.
const redisTimeout = 10 * time.Second

func newRulesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rules",
		Short: "Publish and look up the rules that a fleet shares through Redis",
		Args:  noArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newRulesPushCommand(), newRulesHistoryCommand(), newRulesShowCommand())
	return cmd
}

func newRulesPushCommand() *cobra.Command {
	var store redisFlags
	cmd := &cobra.Command{
		Use:     "push FILE --redis URL --app NAME",
		Short:   `Validate a rule file ("-" reads standard input) and put it in force on every instance`,
		Example: "  spillway rules push rules.yaml --redis redis://localhost:6379 --app shop",
		Args:    exactlyOne(`a rule file, or "-" for standard input`),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := readValidRules(cmd, args[0])
			if err != nil {
				return err
			}
			host, _ := os.Hostname() // only a label
			by := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), "unknown") + "@" + host
			return store.exchange(cmd, func(ctx context.Context, client redis.UniversalClient) error {
				revision, err := spillredis.Push(ctx, client, store.config.App, text, by)
				if err != nil {
					return fmt.Errorf("pushing %s: %w", args[0], err)
				}
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "The rules of %q are now at version %s.\n", store.config.App, revision.Version)
				return err
			})
		},
	}
	store.add(cmd)
	return cmd
}

func readValidRules(cmd *cobra.Command, path string) ([]byte, error) {
	in, name, err := openInput(cmd, path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	text, err := ruledoc.ReadAll(name, in)
	if err == nil {
		_, err = ruledoc.Parse(name, text) // so that a fault names the file
	}
	return text, err
}

func newRulesHistoryCommand() *cobra.Command {
	var store redisFlags
	cmd := &cobra.Command{
		Use:   "history --redis URL --app NAME",
		Short: "List the last 50 versions of the fleet's rules, beginning with the one in force",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			revisions, err := store.history(cmd)
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "VERSION\tTIME\tORIGIN\tBY")
			for _, r := range revisions {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.Version, r.Time.Format(time.RFC3339), r.Origin, r.By)
			}
			return table.Flush()
		},
	}
	store.add(cmd)
	return cmd
}

func newRulesShowCommand() *cobra.Command {
	var store redisFlags
	cmd := &cobra.Command{
		Use:   "show [VERSION] --redis URL --app NAME",
		Short: "Print the fleet's rules, or an earlier version of them",
		Example: `  # Go back to version 7.
  export SPILLWAY_REDIS=redis://localhost:6379 SPILLWAY_APP=shop
  spillway rules show 7 | spillway rules push -`,
		Args: atMostOne,
		RunE: func(cmd *cobra.Command, args []string) error {
			revisions, err := store.history(cmd)
			if err != nil {
				return err
			}
			for _, r := range revisions {
				if len(args) == 0 || r.Version == args[0] || strings.HasPrefix(r.Version, args[0]+"-") {
					_, err := cmd.OutOrStdout().Write(r.Text)
					return err
				}
			}
			return fmt.Errorf(`there is no version %q; "spillway rules history" lists those kept`, args[0])
		},
	}
	store.add(cmd)
	return cmd
}

func (f *redisFlags) exchange(cmd *cobra.Command, do func(context.Context, redis.UniversalClient) error) error {
	client, err := f.client()
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), redisTimeout)
	defer cancel()
	return do(ctx, client)
}

// history returns at least one revision, or an error.
func (f *redisFlags) history(cmd *cobra.Command) (revisions []spillredis.Revision, err error) {
	err = f.exchange(cmd, func(ctx context.Context, client redis.UniversalClient) error {
		if revisions, err = spillredis.History(ctx, client, f.config.App); err != nil {
			return fmt.Errorf("reading the rules from Redis: %w", err)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(revisions) == 0:
		return nil, fmt.Errorf("this Redis has no rules for the app %q; check --app, or push some with \"spillway rules push\"", f.config.App)
	}
	return revisions, nil
}
