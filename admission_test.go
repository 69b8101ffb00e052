package spillway_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
)

func TestProbeRefusedByASecondBreakerIsGivenBack(t *testing.T) {
	withDep(t, `breaker: [{min_calls: 1, failure_count: 1, open_for: 10s, probes: 1, probe_lease: 1h},
		{min_calls: 1, failure_count: 1, open_for: 20s, probes: 1}]`, func(f fixture) {
		f.is(f.do(fail), errDown)
		time.Sleep(11 * time.Second)
		f.is(f.do(succeed), spillway.ErrOpen)
		time.Sleep(10 * time.Second)
		f.is(f.do(succeed), nil)
		f.inState(breaker.Closed)
	})
}

func TestProbeWithNoVerdictIsGivenBack(t *testing.T) {
	for name, tc := range map[string]struct {
		extra string
		probe func(f fixture)
	}{
		"bulkhead":   {", bulkhead: {max_concurrent: 0}", func(f fixture) { f.is(f.do(succeed), spillway.ErrBulkheadFull) }},
		"rate limit": {", rate_limit: {limit: 0}", func(f fixture) { f.is(f.do(succeed), spillway.ErrRateLimited) }},
		"ignored":    {"", func(f fixture) { f.enter().Finish(spillway.Ignored) }},
		"cancelled": {"", func(f fixture) {
			ctx, cancel := context.WithCancel(f.Context())
			f.is(f.r.Do(ctx, func(context.Context) error { cancel(); return errDown }), errDown)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withDep(t, tripsAtOnce, func(f fixture) {
				f.is(f.do(fail), errDown)
				time.Sleep(5 * time.Second)
				f.apply(tripsAtOnce + tc.extra)
				tc.probe(f)
				f.apply(tripsAtOnce)
				f.is(f.do(succeed), nil)
				f.inState(breaker.Closed)
			})
		})
	}
}

func TestStragglerFreesItsSlotButDecidesNothing(t *testing.T) {
	for _, outcome := range []spillway.Outcome{spillway.Success, spillway.Failure} {
		withDep(t, tripsAtOnce+", bulkhead: {max_concurrent: 2}", func(f fixture) {
			straggler := f.enter()
			f.is(f.do(fail), errDown)
			time.Sleep(5 * time.Second)
			probe := f.enter()
			straggler.Finish(outcome)
			f.inState(breaker.HalfOpen)
			s := f.r.Snapshot()
			equal(t, "slots held", s.Bulkhead.Status.InFlight, 1)
			equal(t, "counted", s.Total.Successes+s.Total.Failures, 2)
			probe.Finish(spillway.Success)
			f.inState(breaker.Closed)
		})
	}
}

func TestBreakerIsAskedAgainAfterAWait(t *testing.T) {
	for _, wait := range []string{"bulkhead: {max_concurrent: 1, max_wait: 1m}", "rate_limit: {limit: 1, max_wait: 1m}"} {
		withDep(t, tripsAtOnce+", "+wait, func(f fixture) {
			holder := f.enter()
			waiter := spillway.Go(f.Context(), f.r, valued(succeed))
			synctest.Wait()
			holder.Finish(spillway.Failure)
			_, err := waiter.Wait()
			f.is(err, spillway.ErrOpen)
			time.Sleep(5 * time.Second)
			equal(t, "wait for what the refused call held", timed(func() { f.is(f.do(succeed), nil) }), 0)
		})
	}
}

func TestWaitingIsNoPartOfTheDuration(t *testing.T) {
	withDep(t, "timeout: 100ms, rate_limit: {limit: 1, max_wait: 2s}", func(f fixture) {
		f.is(f.do(succeed), nil)
		equal(t, "time paced", timed(func() { f.is(f.do(func(ctx context.Context) error { return ctx.Err() }), nil) }), time.Second)
		equal(t, "latency", f.total().Latency.Sum, 0)
		equal(t, "successes", f.total().Successes, 2)
	})
}

func TestDeadlineBoundsWaits(t *testing.T) {
	withDep(t, "deadline: 300ms, bulkhead: {max_concurrent: 1, max_wait: 1m}", func(f fixture) {
		holder := f.enter()
		if took := timed(func() { f.is(f.do(succeed), spillway.ErrBulkheadFull) }); took > 300*time.Millisecond {
			t.Errorf("waited %v", took)
		}
		time.AfterFunc(100*time.Millisecond, func() { holder.Finish(spillway.Success) })
		equal(t, "whole call", timed(func() { f.is(f.do(hang), spillway.ErrTimeout) }), 300*time.Millisecond)
	})
}

func TestRefusedCallsSpendNoQuota(t *testing.T) {
	withDep(t, "rate_limit: [{limit: 100}, {limit: 1, key: tenant}]", func(f fixture) {
		admitted := 0
		for range 1000 {
			if f.r.Do(spillway.WithKey(f.Context(), "tenant", "a"), succeed) == nil {
				admitted++
			}
		}
		equal(t, "admitted for a", admitted, 1)
		for i := range 99 {
			f.is(f.r.Do(spillway.WithKey(f.Context(), "tenant", string(rune('b'+i))), succeed), nil)
		}
		f.is(f.r.Do(spillway.WithKey(f.Context(), "tenant", "last"), succeed), spillway.ErrRateLimited)
	})
}

func TestLimitsAreExactUnderConcurrency(t *testing.T) {
	for _, limit := range []string{
		"rate_limit: {limit: 10}", "rate_limit: {limit: 10, key: user}",
		"bulkhead: {max_concurrent: 10}", "key_concurrency: {max_concurrent: 10, key: user}",
	} {
		withDep(t, limit, func(f fixture) {
			ctx, cancel := context.WithCancel(spillway.WithKey(f.Context(), "user", "ann"))
			var calls sync.WaitGroup
			for range 1000 {
				calls.Go(func() { _ = f.r.Do(ctx, hang) })
			}
			synctest.Wait()
			equal(t, limit+": in flight", f.r.Snapshot().InFlight, 10)
			equal(t, "refused", f.total().Refused.Total(), 990)
			cancel()
			calls.Wait()
			f.apply("")
			equal(t, "in flight afterwards", f.r.Snapshot().InFlight, 0)
		})
	}
}

func TestPoolIsSharedAndResizedLive(t *testing.T) {
	rules := func(size string) spillway.Rules {
		return parse(t, "pools: {db: {max_concurrent: "+size+", max_wait: 1h}}\nresources: {'*': {pool: db}}")
	}
	withConfig(t, spillway.Config{Rules: rules("1")}, func(f fixture) {
		holder := f.enter()
		defer holder.Finish(spillway.Success)
		waiter := spillway.Go(f.Context(), f.g.Resource("other"), valued(succeed))
		synctest.Wait()
		equal(t, "waiting", f.g.Snapshot().Pools["db"].Waiting, 1)
		f.is(f.g.Apply(rules("2")), nil)
		equal(t, "further wait", timed(func() { _, err := waiter.Wait(); f.is(err, nil) }), 0)
	})
}

func TestCallerLists(t *testing.T) {
	withDep(t, "callers: {allow: [web, batch], deny: [batch]}", func(f fixture) {
		as := func(caller string) error { return f.r.Do(spillway.WithCaller(f.Context(), caller), succeed) }
		f.is(as("web"), nil)
		f.is(as("batch"), spillway.ErrDenied)
		f.is(as("other"), spillway.ErrDenied)
		f.is(f.do(succeed), spillway.ErrDenied)
		f.apply("callers: {deny: [batch]}")
		f.is(as("other"), nil)
		f.is(f.do(succeed), nil)
		f.is(as("batch"), spillway.ErrDenied)
	})
}

func TestRelatedResourceSpendsTheAllowance(t *testing.T) {
	withDep(t, "rate_limit: {limit: 2, related: writes}", func(f fixture) {
		for range 10 {
			f.is(f.do(succeed), nil)
		}
		for range 2 {
			f.is(f.g.Resource("writes").Do(f.Context(), succeed), nil)
		}
		f.apply("timeout: 1s, rate_limit: {limit: 2, related: writes}")
		f.is(f.do(succeed), spillway.ErrRateLimited)
		time.Sleep(time.Second)
		f.is(f.do(succeed), nil)
	})
}

func TestThrottleRefusesAShareOfAFailingResource(t *testing.T) {
	withDep(t, "throttle: {}", func(f fixture) {
		for range 1000 {
			if err := f.do(fail); !errors.Is(err, errDown) {
				f.is(err, spillway.ErrOpen)
			}
		}
		if n := f.total().Refused.Throttled; n < 700 || n == 1000 {
			t.Errorf("throttled %d of 1000", n)
		}
	})
}

func TestExemptSkipsEveryRule(t *testing.T) {
	rules := parse(t, `
overload: {max_concurrent: 0, exempt: ["GET /health*"]}
resources: {"*": {bulkhead: {max_concurrent: 0}}}`)
	withConfig(t, spillway.Config{Rules: rules}, func(f fixture) {
		_, err := f.r.Enter(f.Context(), spillway.Inbound())
		f.is(err, spillway.ErrOverloaded)
		equal(t, "rule", f.rejection(err).Rule, "overload")

		health := f.g.Resource("GET /healthz")
		p, err := health.Enter(f.Context(), spillway.Inbound())
		f.is(err, nil)
		f.is(p.Done(errDown), errDown)
		equal(t, "samples", health.Snapshot().Total.Latency.Count(), 0)
	})
}

func TestDryRunAndDisabledRefuseDelayAndCutNothing(t *testing.T) {
	rules := []string{
		"breaker: {min_calls: 1, failure_count: 1%s}",
		"rate_limit: {limit: 1, per: 1m, max_wait: 90s%s}",
		"bulkhead: {max_concurrent: 0, max_wait: 1m%s}",
		"key_concurrency: {max_concurrent: 0, key: user%s}",
		"callers: {allow: []%s}",
	}
	for _, key := range []string{"dry_run", "disabled"} {
		on := key + ": true"
		files := []string{
			"overload: {max_concurrent: 0, " + on + "}",
			on + "\noverload: {max_concurrent: 0}",
		}
		for _, rule := range rules {
			files = append(files,
				"resources: {dep: {"+fmt.Sprintf(rule, ", "+on)+"}}",
				"resources: {dep: {timeout: 1ms, "+on+", "+fmt.Sprintf(rule, "")+"}}",
				on+"\nresources: {dep: {deadline: 1ms, "+fmt.Sprintf(rule, "")+"}}")
		}
		for _, file := range files {
			withConfig(t, spillway.Config{Rules: parse(t, file)}, func(f fixture) {
				took := timed(func() {
					for range 5 {
						p := f.enter(spillway.Inbound())
						time.Sleep(time.Second)
						f.is(p.Context().Err(), nil)
						equal(t, "error", p.Done(errDown), errDown)
					}
				})
				equal(t, file+": time", took, 5*time.Second)
				equal(t, file+": refused", f.total().Refused.Total(), 0)
				equal(t, file+": reported", f.total().WouldRefuse.Total() > 0, key == "dry_run")
			})
		}
	}
}

func TestHooksHearOfRefusalsAndAttempts(t *testing.T) {
	var heard []string
	config := spillway.Config{
		Rules: depRules(t, "rate_limit: [{limit: 0, dry_run: true}, {limit: 2}]"),
		OnRefusal: func(_ context.Context, r *spillway.Rejection, dryRun bool) {
			heard = append(heard, fmt.Sprint(r.Rule, " ", dryRun))
		},
		OnAttempt: func(_ context.Context, a spillway.Attempt) {
			heard = append(heard, fmt.Sprint(a.Resource, " ", a.Duration, a.Outcome, a.Weight))
		},
	}
	withConfig(t, config, func(f fixture) {
		p := f.enter(spillway.Weight(2))
		f.is(f.do(succeed), spillway.ErrRateLimited)
		time.Sleep(time.Second)
		p.Finish(spillway.Failure)
		equal(t, "heard", strings.Join(heard, "; "), "resources.dep.rate_limit[0] true; "+
			"resources.dep.rate_limit[0] true; resources.dep.rate_limit[1] false; dep 1s failure 2")
	})
}
