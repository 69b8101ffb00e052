package ratelimit_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/ratelimit"
)

const ms = time.Millisecond

var background = context.Background()

// A rig is a Limiter on a clock that moves only when told to.
type rig struct {
	ratelimit.Guarded
	t       testing.TB
	elapsed atomic.Int64
}

func newRig(t testing.TB, cfg ratelimit.Config) *rig {
	t.Helper()
	r := &rig{t: t}
	var err error
	if r.Limiter, err = ratelimit.NewOn(admit.NewTimeline(r), cfg); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) Now() time.Time { return time.Unix(1700002800, 0).Add(r.now()) }

func (r *rig) AfterFunc(time.Duration, func()) func() bool { panic("a rig does not sleep") }

func (r *rig) now() time.Duration { return time.Duration(r.elapsed.Load()) }

func (r *rig) at(t time.Duration) *rig {
	r.elapsed.Store(int64(t))
	return r
}

func (r *rig) reserve(ctx context.Context, n int) (ratelimit.GuardedTurn, error) {
	return r.Reserve(ctx, r.now(), n, admit.Forever, false)
}

func (r *rig) must(ctx context.Context, n int) ratelimit.GuardedTurn {
	r.t.Helper()
	reservation, err := r.reserve(ctx, n)
	if err != nil {
		r.t.Fatalf("at %v: %v", r.now(), err)
	}
	return reservation
}

// unlimited is what drain returns if no call is refused.
const unlimited = 5000

// drain counts the calls admitted before the first refusal.
func (r *rig) drain(ctx context.Context) (n int) {
	for ; n < unlimited; n++ {
		if _, err := r.reserve(ctx, 1); err != nil {
			break
		}
	}
	return n
}

func (r *rig) wantDrain(ctx context.Context, want int) {
	r.t.Helper()
	if got := r.drain(ctx); got != want {
		r.t.Errorf("at %v: admitted %d, want %d", r.now(), got, want)
	}
}

func (r *rig) update(cfg ratelimit.Config) {
	r.t.Helper()
	if err := r.Update(cfg); err != nil {
		r.t.Fatal(err)
	}
}

func user(name string) context.Context { return admit.WithKey(background, "user", name) }

func caller(name string) context.Context { return admit.WithCaller(background, name) }

func rejection(t testing.TB, err error) *admit.Rejection {
	t.Helper()
	r, ok := errors.AsType[*admit.Rejection](err)
	if !ok || !errors.Is(err, admit.ErrRateLimited) {
		t.Fatalf("got %v, want a rate limit's refusal", err)
	}
	return r
}

// kinds returns a rule of each kind that admits limit calls at once, and per second.
func kinds(limit float64) map[string]ratelimit.Config {
	return map[string]ratelimit.Config{
		"bucket":  {Limit: &limit},
		"fixed":   {Limit: &limit, Window: ratelimit.WindowFixed},
		"sliding": {Limit: &limit, Window: ratelimit.WindowSliding},
		"keyed":   {Limit: &limit, Key: "user"},
		"callers": {Limit: &limit, ExceptCallers: []string{"admin"}},
	}
}
