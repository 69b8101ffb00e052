package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	comment      = regexp.MustCompile(` +# .*`)
	// varying is what differs from run to run: times, and a record's name and host.
	varying = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+|\d\d:\d\d:\d\d|incident-\S+  on \S+|\((no end|stopped at)[^)]*\)`)
)

// session returns the arguments of each spillway command in a page's first console
// block, and all that the block shows as printed.
func session(t *testing.T, page string, replacements ...string) (commands [][]string, printed string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	block := consoleBlock.FindStringSubmatch(strings.ReplaceAll(string(text), "\r\n", "\n"))[1]
	for line := range strings.Lines(block) {
		if command, ok := strings.CutPrefix(line, "$ spillway "); ok {
			command, _, _ = strings.Cut(comment.ReplaceAllString(command, ""), " > ")
			commands = append(commands, strings.Fields(strings.NewReplacer(replacements...).Replace(command)))
		} else if !strings.HasPrefix(line, "$ ") {
			printed += line
		}
	}
	return commands, printed
}

func wantSession(t *testing.T, stdin, page string, replacements ...string) {
	t.Helper()
	commands, want := session(t, page, replacements...)
	var got string
	for _, args := range commands {
		out, _, err := runImport(t, stdin, args...)
		if err != nil {
			t.Fatalf("%q: %v", args, err)
		}
		for line := range strings.Lines(out) {
			if !strings.Contains(line, "#") && line != "\n" {
				got += line
			}
		}
	}
	if varying.ReplaceAllString(got, "…") != varying.ReplaceAllString(want, "…") {
		t.Errorf("printed:\n%sbut %s shows:\n%s", got, page, want)
	}
}

func TestTheManualsSuggestion(t *testing.T) {
	var log strings.Builder
	for i := range 3000 {
		at := time.UnixMilli(1_770_000_000_000 + 200*int64(i)).UTC().Format(time.RFC3339Nano)
		fmt.Fprintf(&log, `{"time":%q,"resource":"reviews","duration_ms":%d,"outcome":"success"}`+"\n", at, 50+i%100)
	}
	wantSession(t, log.String(), "choosing.md", "calls.jsonl", "-")
}

func TestTheManualsDrill(t *testing.T) {
	_, server := consoleOfReviews(t)
	t.Setenv("SPILLWAY_TOKEN", "s3cret")
	wantSession(t, "", "drills.md", "localhost:7070/spillway/", server.URL+"/ops/", `"game day"`, "game")
}

func TestTheManualsIncident(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		g, err := spillway.New(spillway.Config{IncidentDir: dir, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		for i := range 310 {
			_ = g.Resource("payments").Do(t.Context(), func(context.Context) error {
				if i%110 == 50 {
					return nil
				}
				return errors.New("HTTP status 502")
			})
		}
	})
	wantSession(t, "", "incidents.md", "/var/lib/spillway", dir)
}
