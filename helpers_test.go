package spillway_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/rulefile"
)

var errDown = errors.New("down")

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errDown }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// valued turns work into work that returns "work".
func valued(work func(context.Context) error) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) { return "work", work(ctx) }
}

func parse(t *testing.T, text string) spillway.Rules {
	t.Helper()
	rules, err := rulefile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func newGuard(t *testing.T, config spillway.Config) *spillway.Guard {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	g, err := spillway.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.Close() })
	return g
}

// A fixture is a Guard with one resource, "dep", on a fake clock.
type fixture struct {
	*testing.T
	g *spillway.Guard
	r *spillway.Resource
}

func depRules(t *testing.T, sections string) spillway.Rules {
	t.Helper()
	return parse(t, "resources: {dep: {"+sections+"}}")
}

func withDep(t *testing.T, sections string, test func(f fixture)) {
	t.Helper()
	withConfig(t, spillway.Config{Rules: depRules(t, sections)}, test)
}

func withConfig(t *testing.T, config spillway.Config, test func(f fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, config)
		test(fixture{t, g, g.Resource("dep")})
	})
}

func (f fixture) apply(sections string) {
	f.Helper()
	f.is(f.g.Apply(depRules(f.T, sections)), nil)
}

func (f fixture) do(work func(context.Context) error) error { return f.r.Do(f.Context(), work) }

func (f fixture) enter(options ...spillway.Option) spillway.Permit {
	f.Helper()
	p, err := f.r.Enter(f.Context(), options...)
	f.is(err, nil)
	return p
}

func (f fixture) total() spillway.Stats { return f.r.Snapshot().Total }

func (f fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("error = %v, want %v", err, want)
	}
}

func (f fixture) inState(want breaker.State) {
	f.Helper()
	equal(f.T, "state", f.r.State(), want)
}

func (f fixture) rejection(err error) *spillway.Rejection {
	f.Helper()
	refusal, ok := errors.AsType[*spillway.Rejection](err)
	if !ok {
		f.Fatalf("error = %v, want a refusal", err)
	}
	return refusal
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// tripsAtOnce is a breaker that one failure opens for five seconds.
const tripsAtOnce = "breaker: {min_calls: 1, failure_count: 1, open_for: 5s, probes: 1}"
