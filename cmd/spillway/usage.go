package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// usageError says what is wrong with a command line, and how to write it.
func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s\nUsage: %s\nRun \"%s --help\" for more", fmt.Sprintf(format, args...), cmd.UseLine(), cmd.CommandPath())
}

// atLeastOne accepts one argument or more. What says what they are, such as "a rule file".
func atLeastOne(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return usageError(cmd, "name %s", what)
		}
		return nil
	}
}

// exactlyOne is [atLeastOne] for a single argument.
func exactlyOne(what string) cobra.PositionalArgs {
	return cobra.MatchAll(atLeastOne(what), atMostOne)
}

func atMostOne(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usageError(cmd, "%q is one argument too many; put quotes around a value that has spaces", args[1])
	}
	return nil
}

func noArgs(cmd *cobra.Command, args []string) error {
	var actions []string
	for _, sub := range cmd.Commands() {
		actions = append(actions, sub.Name())
	}
	switch {
	case len(args) == 0:
		return nil
	case actions != nil:
		return fmt.Errorf("%s has no command %q; it has %s", cmd.CommandPath(), args[0], strings.Join(actions, ", "))
	}
	return usageError(cmd, "%s takes only flags, not %q", cmd.CommandPath(), args[0])
}

// checkRequiredFlags says what each missing flag is for, which cobra's own check does not.
func checkRequiredFlags(cmd *cobra.Command, _ []string) error {
	var missing []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if _, usage := pflag.UnquoteUsage(f); f.Annotations[cobra.BashCompOneRequiredFlag] != nil && !f.Changed {
			missing = append(missing, fmt.Sprintf("--%s is required: %s", f.Name, usage))
		}
	})
	if missing != nil {
		return usageError(cmd, "%s", strings.Join(missing, "\n"))
	}
	return nil
}
