package main

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/console"
)

// consoleOfReviews serves, under /ops/, the console of a Guard that has the resource "reviews".
func consoleOfReviews(t *testing.T) (*spillway.Resource, *httptest.Server) {
	logger := slog.New(slog.DiscardHandler)
	g, err := spillway.New(spillway.Config{Logger: logger})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	mux := http.NewServeMux()
	mux.Handle("/ops/", console.New(g, console.Config{Token: "s3cret", Logger: logger}))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return g.Resource("reviews"), server
}

func runOverride(t *testing.T, line string) (string, error) {
	var out strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetArgs(strings.Fields("override " + line))
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestOverrideCommands(t *testing.T) {
	reviews, server := consoleOfReviews(t)
	t.Setenv("SPILLWAY_TOKEN", "s3cret\n")
	for _, test := range []struct {
		line, address, says string
		action              spillway.Action
		lasts               time.Duration
	}{
		{"open reviews --reason deploy", server.URL + "/ops", "reviews: forced open until 2", spillway.ForceOpen, 15 * time.Minute},
		{"release reviews", server.URL + "/ops/#/overview", "reviews: released\n", "", 0},
		{"close reviews --reason deploy --for 2h", server.Listener.Addr().String() + "/ops/", "reviews: forced closed until 2", spillway.ForceClosed, 2 * time.Hour},
		{"open reviews --reason deploy --for 0", server.URL + "/ops", "reviews: forced open\n", spillway.ForceOpen, 0},
		{"reset reviews", server.URL + "/ops", "reviews: reset\n", "", 0},
		{"open mail --reason deploy --unseen", server.URL + "/ops", "mail: forced open", "", 0},
	} {
		out, err := runOverride(t, test.line+" --console "+test.address)
		if err != nil || !strings.HasPrefix(out, test.says) {
			t.Fatalf("%s: got %q, %v; want %q", test.line, out, err, test.says)
		}
		o := reviews.Snapshot().Override
		if (o == nil) != (test.action == "") ||
			o != nil && (o.Action != test.action || o.Reason != "deploy" || max(time.Until(o.Until), 0).Round(5*time.Minute) != test.lasts) {
			t.Errorf("%s: the override is %v", test.line, o)
		}
	}
}

func TestOverrideSaysWhatIsWrong(t *testing.T) {
	reviews, server := consoleOfReviews(t)
	at := " --console " + server.URL + "/ops"
	for _, test := range []struct{ line, token, says string }{
		{"open reviews --reason x" + at, "", "set SPILLWAY_TOKEN"},
		{"open reviews --reason x" + at, "guess", "missing or wrong"},
		{"open reveiws --reason x" + at, "s3cret", `"reveiws": there is no such resource; check the name, or add --unseen`}, //nolint:misspell // as a user would
		{"open rev* --reason x" + at, "s3cret", `"rev*" is a pattern`},
		{"open rev* --reason x --unseen" + at, "s3cret", `"rev*" is a pattern`},
		{"open reviews" + at, "s3cret", "--reason is required"},
		{"open reviews --reason x", "s3cret", "--console is required"},
		{"open reviews --reason x --for -1m" + at, "s3cret", "over 0"},
		{"open reviews --reason x --console " + server.URL, "s3cret", "404 Not Found and does not seem to be a Spillway console"},
		{"shut reviews", "s3cret", `no command "shut"`},
	} {
		t.Setenv("SPILLWAY_TOKEN", test.token)
		if _, err := runOverride(t, test.line); err == nil || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s: got %v; want %q", test.line, err, test.says)
		}
	}
	if o := reviews.Snapshot().Override; o != nil {
		t.Errorf("the override is %v", o)
	}
}
