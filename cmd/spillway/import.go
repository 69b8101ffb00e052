package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/internal/ruledoc"
	"github.com/spillway/spillway/migrate"
)

func newImportCommand() *cobra.Command {
	opts := migrate.Options{Lookup: os.LookupEnv}
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn Sentinel, resilience4j, Hystrix or degrade files into a rule file",
		Long: `Import reads other libraries' configuration ("-" reads standard input) and writes
one rule file to standard output. Whatever cannot be carried over is named on
standard error and in a comment. A ${NAME:default} placeholder takes its value
from the environment, if NAME is set there.`,
		Example: "  spillway import application.yml > rules.yaml\n  spillway import flow-rules.json degrade-rules.json > rules.yaml",
		Args:    atLeastOne("a file to import"),
		RunE: func(cmd *cobra.Command, paths []string) error {
			files := make([]migrate.File, len(paths))
			for i, path := range paths {
				var err error
				if files[i], err = readPeerFile(cmd, path); err != nil {
					return err
				}
			}
			result, err := migrate.Import(opts, files...)
			if err != nil {
				return err
			}
			text, err := result.Marshal()
			if err != nil {
				return err
			}
			for _, note := range result.Notes {
				if note.Warning {
					fmt.Fprintln(cmd.ErrOrStderr(), note)
				}
			}
			if rules := result.Rules; len(rules.Resources)+len(rules.Pools) == 0 && rules.Overload == nil {
				return errors.New("no rule could be imported")
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
	cmd.Flags().StringVar((*string)(&opts.From), "from", "", "the `library`: sentinel, sentinel-go, resilience4j, hystrix or degrade (default: detected)")
	cmd.Flags().StringSliceVar(&opts.Profiles, "profile", nil, "the active Spring `profiles`")
	return cmd
}

func readPeerFile(cmd *cobra.Command, path string) (migrate.File, error) {
	in, name, err := openInput(cmd, path)
	if err != nil {
		return migrate.File{}, err
	}
	defer in.Close()
	data, err := ruledoc.ReadAll(name, in)
	return migrate.File{Name: name, Data: data}, err
}
