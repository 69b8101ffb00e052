package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spillway/spillway"
)

func TestIncidentsListsWhatItCanRead(t *testing.T) {
	dir := t.TempDir()
	list := func(status int, wants []string, args ...string) {
		t.Helper()
		var out strings.Builder
		root := newRootCommand()
		root.SetArgs(append([]string{"incidents"}, args...))
		got := executePlainly(t.Context(), root, &out, &out)
		for _, want := range wants {
			if got != status || !strings.Contains(out.String(), want) {
				t.Errorf("status %d, want %d and %q in:\n%s", got, status, want, &out)
			}
		}
	}
	list(0, []string{"no incident records"}, dir)
	list(0, []string{"[]"}, dir, "--json")
	list(1, []string{"typo"}, filepath.Join(dir, "typo"))

	g, err := spillway.New(spillway.Config{IncidentDir: dir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	for range 10 {
		_ = g.Resource("pay\nments\x1b").Do(t.Context(), func(context.Context) error { return errors.New("declined") })
	}
	_ = g.Close()
	good := []string{"(stopped at ", `"pay\nments\x1b"  failing: 10 of 10 calls failed; most common error: declined`}
	list(0, good, dir)

	for id, text := range map[string]string{"0": "", "1": `{"version":1,"summary":{"troubles":[{"resource":"db","kind":"melting"}]}}`} {
		if err := os.WriteFile(filepath.Join(dir, "incident-20260101T000000Z-0000000"+id+".json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	list(1, append(good, "db  melting:", "00000000.json cannot be read as an incident record: it is empty"), dir)
}

func TestDrillCommands(t *testing.T) {
	reviews, server := consoleOfReviews(t)
	t.Setenv("SPILLWAY_TOKEN", "s3cret")
	for _, test := range []struct {
		line, says string
		drills     bool
	}{
		{"fail reviews --share 20 --reason x", "such as 20%", false},
		{"fail reviews --share 1 --reason x", "such as 20%", false},
		{"fail reviews --share 20%", "--reason is required", false},
		{"fail reviews --share 20% --reason x --for 0", "must expire", false},
		{"delay reviews --share 20% --reason x --by soon", `"soon"`, false},
		{"delay reviews --share 0.2 --by 1.5s --reason x", "reviews: drill delays 20% of calls by 1.5s until 2", true},
		{"end-drill reviews", "reviews: drill ended", false},
		{"end-drill reviews", "reviews: no drill was running", false},
		{"release reviews", "reviews: there was nothing to release", false},
		{"fail reviews --share 100% --reason x", "reviews: drill fails 100% of calls until 2", true},
		{"release reviews", "reviews: released", false},
	} {
		out, err := runOverride(t, test.line+" --console "+server.URL+"/ops")
		if err != nil {
			out = err.Error()
		}
		if drill := reviews.Snapshot().Drill; !strings.Contains(out, test.says) || (drill != nil) != test.drills {
			t.Errorf("%s said %q, and the drill is %v", test.line, out, drill)
		}
	}
}
