package main

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const recordPath = "testdata/commands.txt"

var record = flag.Bool("record", false, "add new commands and flags to "+recordPath)

// surface lists cmd, its flags with their types, and the same of its subcommands.
func surface(cmd *cobra.Command) []string {
	lines := []string{cmd.CommandPath()}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, cmd.CommandPath()+" --"+f.Name+" "+f.Value.Type())
		if f.Shorthand != "" {
			lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand+" for --"+f.Name)
		}
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, surface(sub)...)
	}
	return lines
}

func TestNoCommandOrFlagIsTakenBack(t *testing.T) {
	text, err := os.ReadFile(recordPath)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	present := surface(newRootCommand())
	for _, line := range recorded {
		if !slices.Contains(present, line) {
			t.Errorf("%q is gone, and scripts may use it", line)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(recordPath, []byte(strings.Join(present, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range present {
		if !slices.Contains(recorded, line) {
			t.Errorf("%q is new; to keep it for good, run: go test ./cmd/spillway -run TakenBack -record", line)
		}
	}
}
