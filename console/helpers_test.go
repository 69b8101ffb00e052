package console

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/rulefile"
)

const (
	token     = "s3cret"
	someRules = "# kept\nversion: 1\nresources:\n  db:\n    breaker: {min_calls: 20, open_for: 1h}\n"
)

var (
	discard  = slog.New(slog.DiscardHandler)
	signedIn = []string{"Authorization", "Bearer " + token}
	errDown  = errors.New("down")
)

func newGuard(t testing.TB, config spillway.Config) *spillway.Guard {
	t.Helper()
	config.Logger = discard
	g, err := spillway.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func guardWithRules(t testing.TB, text string) *spillway.Guard {
	t.Helper()
	rules, err := rulefile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return newGuard(t, spillway.Config{Rules: rules})
}

func ruleFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func guardWithFile(t testing.TB, path string) *spillway.Guard {
	t.Helper()
	return newGuard(t, spillway.Config{Source: rulefile.NewSource(path)})
}

func contents(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func newConsole(t testing.TB, g *spillway.Guard, config Config) *Console {
	if config.Logger == nil {
		config.Logger = discard
	}
	c := New(g, config)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// call makes n calls that each take that long and end with result, and returns the last's error.
func call(g *spillway.Guard, resource string, n int, took time.Duration, result error) (err error) {
	for range n {
		err = g.Resource(resource).Do(context.Background(), func(context.Context) error {
			time.Sleep(took)
			return result
		})
	}
	return err
}

// do sends a request, whose headers are given as names and values in turn.
func do(h http.Handler, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func want(t testing.TB, w *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Fatalf("got %d %.300s; want %d with %q", w.Code, w.Body, status, text)
	}
}

func decode[T any](t testing.TB, w *httptest.ResponseRecorder) (value T) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &value); err != nil {
		t.Fatalf("%v in %.300s", err, w.Body)
	}
	return value
}

func get[T any](t testing.TB, h http.Handler, target string) T {
	t.Helper()
	w := do(h, http.MethodGet, target, "")
	want(t, w, http.StatusOK, "")
	return decode[T](t, w)
}

func postOverride(h http.Handler, body string) *httptest.ResponseRecorder {
	return do(h, http.MethodPost, "/api/overrides", body, signedIn...)
}
