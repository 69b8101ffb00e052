package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/internal/explain"
	"github.com/spillway/spillway/internal/ruledoc"
	"github.com/spillway/spillway/rulefile"
)

func newCheckCommand() *cobra.Command {
	var (
		resource      string
		strict, quiet bool
	)
	checkFile := func(cmd *cobra.Command, path string) error {
		in, name, err := openInput(cmd, path)
		if err != nil {
			return err
		}
		defer in.Close()
		file, err := ruledoc.Read(name, in)
		if err != nil {
			return err
		}
		switch {
		case quiet:
		case resource != "":
			_, err = fmt.Fprint(cmd.OutOrStdout(), explain.Resource(file.Rules, resource))
		default:
			err = explain.File(cmd.OutOrStdout(), file)
		}
		if err != nil {
			return err
		}
		warnings := explain.Warnings(file)
		for _, warning := range warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
		if strict && len(warnings) > 0 {
			return fmt.Errorf("%s: has warnings, and --strict is set", name)
		}
		return nil
	}
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Validate a rule file and say what it means",
		Long: `Check validates rule files ("-" reads standard input) and says in plain words what
they do, defaults included. It lists each error with its line, and then exits with 1.
Rules that are valid but probably not what was meant get a warning.`,
		Args: atLeastOne(`a rule file, or "-" for standard input`),
		RunE: func(cmd *cobra.Command, paths []string) error {
			defer debug.SetGCPercent(debug.SetGCPercent(40)) // nearly all of a large file's memory is live
			var errs []error
			for _, path := range paths {
				errs = append(errs, checkFile(cmd, path))
			}
			return errors.Join(errs...)
		},
	}
	cmd.Flags().StringVar(&resource, "resource", "", "show only the rules that apply to this `name`")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on a warning too")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only errors and warnings")
	return cmd
}

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of the rule file, for editors",
		Example: "  spillway schema > rules.schema.json",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), rulefile.Schema())
			return err
		},
	}
}

// openInput opens a file, or standard input for "-", and names it for messages.
func openInput(cmd *cobra.Command, path string) (in io.ReadCloser, name string, err error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), "stdin", nil
	}
	in, err = os.Open(path)
	return in, path, err
}
