package spillway_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
)

func TestPatternsLayerBySection(t *testing.T) {
	g := newGuard(t, spillway.Config{Rules: parse(t, `
resources:
  "*": {timeout: 1s, bulkhead: {max_concurrent: 9}, breaker: {}}
  "pay.*": {timeout: 2s}
  "pay.card.*": {breaker: []}
  pay.card.refund: {timeout: 0s}
  'lit\*': {timeout: 3s}
  tpyo: {timeout: 4s}`)})
	for name, want := range map[string]string{
		"other":           "timeout=1s breaker={} bulkhead={max_concurrent: 9}",
		"pay.cash":        "breaker={} bulkhead={max_concurrent: 9} timeout=2s",
		"pay.card.refund": "bulkhead={max_concurrent: 9} breaker=[] timeout=0s",
		"lit*":            "breaker={} bulkhead={max_concurrent: 9} timeout=3s",
		"literal":         "timeout=1s breaker={} bulkhead={max_concurrent: 9}",
	} {
		s := g.Resource(name).Snapshot()
		var got []string
		for _, section := range s.Rules {
			got = append(got, section.Key+"="+section.Value)
		}
		equal(t, name, strings.Join(got, " "), want)
		equal(t, name+" has a breaker", len(s.Breakers) == 1, name != "pay.card.refund")
	}
	equal(t, "unmatched", fmt.Sprint(g.Snapshot().Rules.Unmatched), "[tpyo]")
}

func TestEachMatchHasItsOwnState(t *testing.T) {
	withConfig(t, spillway.Config{Rules: parse(t, "resources: {'*': {"+tripsAtOnce+"}}")}, func(f fixture) {
		f.is(f.do(fail), errDown)
		f.is(f.do(succeed), spillway.ErrOpen)
		f.is(f.g.Resource("other").Do(f.Context(), succeed), nil)
	})
}

func TestReloadKeepsState(t *testing.T) {
	const limits = ", rate_limit: {limit: 4, per: 1h}, bulkhead: {max_concurrent: 4}"
	withDep(t, tripsAtOnce+limits, func(f fixture) {
		var heard []breaker.State
		unsubscribe := f.g.Subscribe(func(e spillway.Event) {
			if e.Breaker != nil {
				heard = append(heard, e.Breaker.To)
			}
		})
		permits := []spillway.Permit{f.enter(), f.enter(), f.enter()}
		f.is(f.do(fail), errDown)
		for i, sections := range []string{
			tripsAtOnce + limits,
			tripsAtOnce + limits + ", timeout: 1m",
			"breaker: {min_calls: 1, failure_count: 9, open_for: 5s}" + limits,
			"breaker: [{}, {min_calls: 1, failure_count: 9, open_for: 5s}]" + limits,
		} {
			time.Sleep(time.Second)
			f.apply(sections)
			equal(t, "retry after", f.rejection(f.do(succeed)).RetryAfter, time.Duration(4-i)*time.Second)
			equal(t, "slots held", f.r.Snapshot().Bulkhead.Status.InFlight, 3)
		}
		time.Sleep(time.Second)
		f.is(f.do(succeed), spillway.ErrRateLimited)
		for _, p := range permits {
			p.Finish(spillway.Success)
		}
		equal(t, "slots held", f.r.Snapshot().Bulkhead.Status.InFlight, 0)
		synctest.Wait()
		unsubscribe()
		equal(t, "heard both transitions", slices.Equal(heard, []breaker.State{breaker.Open, breaker.HalfOpen}), true)
	})
}

func TestBulkheadFollowsReloads(t *testing.T) {
	withDep(t, "bulkhead: {max_concurrent: 10}", func(f fixture) {
		var permits []spillway.Permit
		for range 8 {
			permits = append(permits, f.enter())
		}
		f.apply("bulkhead: {max_concurrent: 2}")
		for _, p := range permits[:7] {
			f.is(f.do(succeed), spillway.ErrBulkheadFull)
			p.Finish(spillway.Success)
		}
		f.is(f.do(succeed), nil)

		f.apply("bulkhead: {max_concurrent: 1, max_wait: 1h}")
		waiter := spillway.Go(f.Context(), f.r, valued(succeed))
		synctest.Wait()
		f.apply("")
		equal(t, "wait once the rule is gone", timed(func() { _, err := waiter.Wait(); f.is(err, nil) }), 0)
	})
}

func TestEachSectionIsAddedChangedAndRemovedLive(t *testing.T) {
	sleep := func(ctx context.Context) error { time.Sleep(time.Second); return ctx.Err() }
	for _, tc := range []struct {
		format, loose, tight string
		want                 error
	}{
		{"timeout: %s", "1m", "1ms", spillway.ErrTimeout},
		{"deadline: %s", "1m", "1ms", spillway.ErrTimeout},
		{"callers: {deny: [%s]}", "other", "''", spillway.ErrDenied},
		{"breaker: {min_calls: 1, slow_ratio: 0.1, open_for: 1h, slow_call: %s}", "1m", "1ms", spillway.ErrOpen},
		{"rate_limit: {limit: %s}", "9", "0", spillway.ErrRateLimited},
		{"key_concurrency: {key: user, max_concurrent: %s}", "9", "0", spillway.ErrBulkheadFull},
		{"bulkhead: {max_concurrent: %s}", "9", "0", spillway.ErrBulkheadFull},
		{"bulkhead: {max_concurrent: 0, dry_run: %s}", "true", "false", spillway.ErrBulkheadFull},
		{"bulkhead: {max_concurrent: 0, disabled: %s}", "true", "false", spillway.ErrBulkheadFull},
		{"bulkhead: {max_concurrent: 0}, dry_run: %s", "true", "false", spillway.ErrBulkheadFull},
		{"bulkhead: {max_concurrent: 0}, disabled: %s", "true", "false", spillway.ErrBulkheadFull},
	} {
		t.Run(tc.format, func(t *testing.T) {
			withDep(t, "", func(f fixture) {
				after := func(sections string) error {
					f.apply(sections)
					_ = f.do(sleep) // a breaker needs a call to judge
					return f.do(sleep)
				}
				f.is(after(fmt.Sprintf(tc.format, tc.loose)), nil)
				f.is(after(fmt.Sprintf(tc.format, tc.tight)), tc.want)
				f.is(after(""), nil)
				f.is(after(fmt.Sprintf(tc.format, tc.tight)), tc.want)
			})
		})
	}
}

func TestInvalidRulesAreListedAndNothingIsApplied(t *testing.T) {
	bad := spillway.Rules{Version: 2, Resources: map[string]spillway.ResourceRules{
		"dep":    {Timeout: new(time.Second)},
		"GET /a": {Timeout: new(-time.Second), Breaker: []breaker.Config{{}, {FailureRatio: 50}}, Pool: new("nope")},
	}}
	if _, err := spillway.New(spillway.Config{Rules: bad}); err == nil {
		t.Error("New accepted invalid rules")
	}
	withDep(t, "rate_limit: {limit: 0}", func(f fixture) {
		faults, _ := errors.AsType[spillway.RuleErrors](f.g.Apply(bad))
		var places []string
		for _, fault := range faults {
			place, _, _ := strings.Cut(fault.Error(), ": ")
			places = append(places, place)
		}
		want := []string{"version", `resources."GET /a".timeout`, `resources."GET /a".breaker[1].failure_ratio`, `resources."GET /a".pool`}
		if !slices.Equal(places, want) {
			t.Errorf("faults at %q, want %q", places, want)
		}
		f.is(f.do(succeed), spillway.ErrRateLimited)
	})
}

func TestRulesShareNoMemoryWithTheCaller(t *testing.T) {
	limit := 0
	rules := spillway.Rules{Resources: map[string]spillway.ResourceRules{"*": {Bulkhead: &bulkhead.Config{MaxConcurrent: &limit}}}}
	withConfig(t, spillway.Config{Rules: rules}, func(f fixture) {
		limit = 5
		*f.g.Rules().Resources["*"].Bulkhead.MaxConcurrent = 5
		f.is(f.g.Resource("later").Do(f.Context(), succeed), spillway.ErrBulkheadFull)
	})
}

func TestResourcesAddNoGoroutines(t *testing.T) {
	rules := parse(t, "resources: {'*': {timeout: 1s, breaker: {}, rate_limit: {limit: 9}, bulkhead: {max_concurrent: 9}, retry: {}}}")
	withConfig(t, spillway.Config{Rules: rules}, func(f fixture) {
		before := runtime.NumGoroutine()
		for i := range 1000 {
			f.is(f.g.Resource(fmt.Sprint(i)).Do(f.Context(), succeed), nil)
		}
		if after := runtime.NumGoroutine(); after > before {
			t.Errorf("goroutines went from %d to %d", before, after)
		}
	})
}

// A goroutine that outlived Close would fail the synctest bubble.
func TestCloseSendsWaitersAway(t *testing.T) {
	for sections, want := range map[string]error{
		"bulkhead: {max_concurrent: 1, max_wait: 1h}":   spillway.ErrBulkheadFull,
		"rate_limit: {limit: 1, per: 1m, max_wait: 1h}": spillway.ErrRateLimited,
		"retry: {backoff: 1m, max_backoff: 1h}":         errDown,
	} {
		withDep(t, sections, func(f fixture) {
			holder := f.enter(spillway.Inbound())
			defer holder.Finish(spillway.Success)
			waiter := spillway.Go(f.Context(), f.r, valued(fail))
			synctest.Wait()
			took := timed(func() {
				f.is(f.g.Close(), nil)
				f.is(f.g.Close(), nil)
				_, err := waiter.Wait()
				f.is(err, want)
				f.is(f.do(fail), want)
			})
			equal(t, sections+": time", took, 0)
		})
	}
}

func TestGuardsShareNothing(t *testing.T) {
	withDep(t, tripsAtOnce, func(f fixture) {
		other := newGuard(f.T, spillway.Config{Rules: depRules(t, tripsAtOnce)})
		f.is(f.do(fail), errDown)
		f.is(other.Resource("dep").Do(f.Context(), succeed), nil)
		equal(t, "events", len(other.Snapshot().Events), 0)
	})
}

// A handClock moves only when told to.
type handClock struct {
	now    time.Time
	timers []func()
}

func (c *handClock) Now() time.Time { return c.now }

func (c *handClock) AfterFunc(_ time.Duration, f func()) func() bool {
	c.timers = append(c.timers, f)
	return func() bool { return false }
}

func TestInjectedClockDrivesBreakersAndTimeouts(t *testing.T) {
	clock := &handClock{now: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}
	g := newGuard(t, spillway.Config{Clock: clock, Rules: depRules(t, tripsAtOnce+", timeout: 1h")})
	f := fixture{t, g, g.Resource("dep")}
	p := f.enter()
	clock.now = clock.now.Add(time.Hour)
	clock.timers[0]()
	f.is(p.Done(hang(p.Context())), spillway.ErrTimeout)
	f.is(f.do(succeed), spillway.ErrOpen)
	equal(t, "event time", g.Snapshot().Events[0].Time, clock.now)
	clock.now = clock.now.Add(5 * time.Second)
	f.is(f.do(succeed), nil)
}
