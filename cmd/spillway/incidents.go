package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/cmd/spillway/internal/serve"
	"github.com/spillway/spillway/console"
)

func newIncidentsCommand() *cobra.Command {
	var address string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "incidents DIR",
		Short: "List the incident records in a directory, or open them in a browser",
		Long: `List the incident records in a directory, or open them in a browser.

The records are those of "spillway proxy --incidents DIR", or of Config.IncidentDir.
The newest comes first. A record with no end is still being written, or its
process was killed.`,
		Example: `  spillway incidents /var/lib/spillway
  spillway incidents /var/lib/spillway --console localhost:9091`,
		Args: exactlyOne("the directory of the records"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if info, err := os.Stat(args[0]); err != nil {
				return err
			} else if !info.IsDir() {
				return fmt.Errorf("%s is a file; name the directory that it is in", args[0])
			}
			if address != "" && asJSON {
				return usageError(cmd, "give --console or --json, not both")
			}
			if address != "" {
				return serveIncidents(cmd, args[0], address)
			}
			list, faults := spillway.ListIncidents(args[0])
			if asJSON {
				return cmp.Or(json.NewEncoder(cmd.OutOrStdout()).Encode(append([]spillway.IncidentSummary{}, list...)), faults)
			}
			if len(list) == 0 && faults == nil {
				cmd.PrintErrf("no incident records in %s; a record is found by its name, such as incident-20260131T140509Z-1a2b3c4d.json\n", args[0])
			}
			return cmp.Or(printIncidents(cmd.OutOrStdout(), list), faults)
		},
	}
	cmd.Flags().StringVar(&address, "console", "", "show the records in a console on this `address`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "write the list as JSON")
	return cmd
}

func printIncidents(out io.Writer, list []spillway.IncidentSummary) error {
	const layout = time.DateTime + " MST"
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, s := range list {
		if i > 0 {
			fmt.Fprintln(w)
		}
		end := cmp.Or(string(s.End), "no end; last written") + " at " + s.Written.Local().Format(layout)
		fmt.Fprintf(w, "%s  %s  on %s  (%s)\n", s.Started.Local().Format(layout), oneLine(s.ID), oneLine(s.Host), oneLine(end))
		for _, t := range s.Troubles {
			fmt.Fprintf(w, "  %s\t%s\t%s\n", t.Since.Local().Format(time.TimeOnly), oneLine(t.Resource), oneLine(t.String()))
		}
		if s.More > 0 {
			fmt.Fprintf(w, "  and %d more\n", s.More)
		}
	}
	return w.Flush()
}

// oneLine quotes a text that would break the table.
func oneLine(text string) string {
	if strings.ContainsAny(text, "\t\r\n\v\f") {
		return strconv.Quote(text)
	}
	return text
}

// serveIncidents asks for a token, since the records are for their owner alone.
func serveIncidents(cmd *cobra.Command, dir, address string) error {
	l, err := listen("--console", address)
	if err != nil {
		return err
	}
	defer l.Close()
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	g, err := spillway.New(spillway.Config{Logger: logger})
	if err != nil {
		return err
	}
	defer g.Close()
	token := rand.Text()
	page := console.New(g, console.Config{Title: dir, IncidentsOnly: dir, Token: token, ProtectReads: true, Logger: logger})
	defer page.Close()
	context.AfterFunc(cmd.Context(), func() { _ = page.Close() }) // its streams would hold up the stop
	fmt.Fprintf(cmd.OutOrStdout(), "Open http://%s/#token=%s\n", l.Addr(), token)
	return serve.Server{Handler: page, Logger: logger, Grace: time.Second}.Run(cmd.Context(), l)
}
