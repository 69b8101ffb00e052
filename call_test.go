package spillway_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
)

func TestRejectionSaysWhichRuleWhyAndWhen(t *testing.T) {
	rules := parse(t, `resources: {"d*": {breaker: [{}, {min_calls: 1, failure_count: 1, open_for: 5s}]}}`)
	withConfig(t, spillway.Config{Rules: rules}, func(f fixture) {
		f.is(f.do(fail), errDown)
		time.Sleep(2 * time.Second)
		err := f.do(succeed)
		f.is(err, spillway.ErrRejected)
		f.is(err, spillway.ErrOpen)
		refusal := f.rejection(err)
		equal(t, "resource", refusal.Resource, "dep")
		equal(t, "rule", refusal.Rule, `resources."d*".breaker[1]`)
		equal(t, "retry after", refusal.RetryAfter, 3*time.Second)
		equal(t, "has detail", refusal.Detail != "", true)

		kept := *refusal
		time.Sleep(time.Second)
		f.is(f.do(succeed), spillway.ErrOpen)
		equal(t, "the kept rejection", *refusal, kept)
	})
}

func TestExpectedErrorIsAnAnswer(t *testing.T) {
	withDep(t, tripsAtOnce+", retry: {attempts: 3}", func(f fixture) {
		runs := 0
		value, err := spillway.CallOr(f.Context(), f.r,
			func(context.Context) (string, error) { runs++; return "partial", spillway.Expected(errDown) },
			func(context.Context, error) (string, error) { return "fallback", nil })
		equal(t, "error", err, errDown)
		equal(t, "value", value, "partial")
		equal(t, "runs", runs, 1)
		equal(t, "successes", f.total().Successes, 1)
		f.inState(breaker.Closed)
	})
}

func TestClassifierSurvivesReload(t *testing.T) {
	errSkip := errors.New("skip")
	config := spillway.Config{Classify: func(resource string, err error) spillway.Outcome {
		switch {
		case resource == "dep" && errors.Is(err, errDown):
			return spillway.Success
		case errors.Is(err, errSkip):
			return spillway.Ignored
		}
		return spillway.Failure
	}}
	withConfig(t, config, func(f fixture) {
		f.apply(tripsAtOnce)
		for _, want := range []error{errDown, errSkip} {
			_, err := spillway.CallOr(f.Context(), f.r, valued(func(context.Context) error { return want }),
				func(context.Context, error) (string, error) { return "fallback", nil })
			equal(t, "error", err, want)
		}
		total := f.total()
		equal(t, "outcomes", [3]uint64{total.Successes, total.Failures, total.Ignored}, [3]uint64{1, 0, 1})
	})
}

func TestCancellationIsNotBlamedOnTheDependency(t *testing.T) {
	withDep(t, "breaker: {min_calls: 1, consecutive_failures: 2, open_for: 5s, probes: 1}", func(f fixture) {
		cancelled := func(n int) {
			ctx, cancel := context.WithCancel(f.Context())
			var calls sync.WaitGroup
			for i := range n {
				calls.Go(func() {
					_ = f.r.Do(ctx, func(ctx context.Context) error {
						<-ctx.Done()
						return []error{fmt.Errorf("query: %w", ctx.Err()), errors.New("operation was canceled")}[i%2]
					})
				})
			}
			time.Sleep(time.Second)
			cancel()
			calls.Wait()
		}
		f.is(f.do(fail), errDown)
		cancelled(100)
		equal(t, "ignored", f.total().Ignored, 100)
		equal(t, "latency samples", f.total().Latency.Count(), 1)
		f.inState(breaker.Closed)
		f.is(f.do(fail), errDown)
		f.inState(breaker.Open) // the streak was not broken

		time.Sleep(5 * time.Second)
		cancelled(1)
		f.inState(breaker.HalfOpen)
	})
}

func TestDeadlinesAreBlamedOnTheRightParty(t *testing.T) {
	within := func(f fixture, d time.Duration, work func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(f.Context(), d)
		defer cancel()
		return f.r.Do(ctx, work)
	}
	t.Run("already expired", func(t *testing.T) {
		withDep(t, "rate_limit: {limit: 1}", func(f fixture) {
			f.is(within(f, 0, fail), context.DeadlineExceeded)
			total := f.total()
			equal(t, "counted", total.Failures+total.Ignored+total.Refused.Total(), 0)
			f.is(f.do(succeed), nil)
		})
	})
	t.Run("our timeout", func(t *testing.T) {
		withDep(t, tripsAtOnce+", timeout: 10ms", func(f fixture) {
			err := f.do(func(ctx context.Context) error { <-ctx.Done(); return errDown })
			f.is(err, spillway.ErrTimeout)
			f.is(err, context.DeadlineExceeded)
			f.is(err, errDown)
			equal(t, "names the rule", strings.Contains(err.Error(), "resources.dep.timeout"), true)
			equal(t, "timeouts", f.total().Timeouts, 1)
			f.inState(breaker.Open)
		})
	})
	t.Run("hung under a fair caller deadline", func(t *testing.T) {
		withDep(t, tripsAtOnce+", timeout: 5s", func(f fixture) {
			equal(t, "ours", errors.Is(within(f, time.Second, hang), spillway.ErrTimeout), false)
			f.inState(breaker.Open)
		})
	})
	t.Run("hasty caller", func(t *testing.T) {
		withDep(t, tripsAtOnce, func(f fixture) {
			for range 100 {
				f.is(within(f, time.Millisecond, hang), context.DeadlineExceeded)
			}
			f.inState(breaker.Closed)
			f.apply(tripsAtOnce + ", min_deadline: 1ms")
			f.is(within(f, time.Millisecond, hang), context.DeadlineExceeded)
			f.inState(breaker.Open)
		})
	})
}

func TestLateSuccessIsReturnedButCountsAsTimeout(t *testing.T) {
	withDep(t, "timeout: 10ms, retry: {attempts: 3}", func(f fixture) {
		f.is(f.do(func(context.Context) error { time.Sleep(time.Second); return nil }), nil)
		total := f.total()
		equal(t, "failures, timeouts, retries", [3]uint64{total.Failures, total.Timeouts, total.Retries}, [3]uint64{1, 1, 0})
	})
}

func TestOwnRefusalsNeitherFeedTheBreakerNorAreRetried(t *testing.T) {
	withDep(t, tripsAtOnce+", bulkhead: {max_concurrent: 1}, retry: {attempts: 3, backoff: 1s}", func(f fixture) {
		p := f.enter()
		took := timed(func() {
			for range 100 {
				f.is(f.do(succeed), spillway.ErrBulkheadFull)
			}
			f.inState(breaker.Closed)
			p.Finish(spillway.Failure)
			f.is(f.do(succeed), spillway.ErrOpen)
		})
		equal(t, "time slept", took, 0)
		equal(t, "refusals", f.total().Refused, spillway.Refusals{BulkheadFull: 100, Open: 1})
	})
}

func TestPanicsAndGoexitFreeTheSlot(t *testing.T) {
	errOdd := errors.New("odd")
	config := spillway.Config{
		Rules: depRules(t, "bulkhead: {max_concurrent: 1}, fallback: {max_concurrent: 1}"),
		Classify: func(_ string, err error) spillway.Outcome {
			if errors.Is(err, errOdd) {
				panic("classifier")
			}
			return spillway.Failure
		},
		OnAttempt: func(context.Context, spillway.Attempt) { panic("hook") },
	}
	withConfig(t, config, func(f fixture) {
		recovered := func(work, fallback func(context.Context) error) (v any) {
			done := make(chan struct{})
			go func() {
				defer close(done)
				defer func() { v = recover() }()
				_, _ = spillway.CallOr(f.Context(), f.r, valued(work),
					func(ctx context.Context, _ error) (string, error) { return "", fallback(ctx) })
			}()
			<-done
			equal(t, "in flight", f.r.Snapshot().InFlight, 0)
			return v
		}
		boom := func(context.Context) error { panic("boom") }
		exit := func(context.Context) error { runtime.Goexit(); return nil }
		equal(t, "panic in work", recovered(boom, succeed), "boom")
		equal(t, "Goexit in work", recovered(exit, succeed), nil)
		equal(t, "panic in fallback", recovered(fail, boom), "boom")
		equal(t, "Goexit in fallback", recovered(fail, exit), nil)
		equal(t, "panic in classifier", recovered(func(context.Context) error { return errOdd }, succeed), nil)
		total := f.total()
		equal(t, "failures, fallbacks", [2]uint64{total.Failures, total.Fallbacks}, [2]uint64{5, 3})
		f.is(f.do(succeed), nil)
	})
}

func TestFallbackRunsOnceAndSeesTheCause(t *testing.T) {
	withDep(t, tripsAtOnce+", timeout: 10ms", func(f fixture) {
		var causes []error
		slow := func(ctx context.Context, cause error) (string, error) {
			causes = append(causes, cause)
			time.Sleep(time.Second)
			return "fallback", ctx.Err()
		}
		for range 2 {
			value, err := spillway.CallOr(f.Context(), f.r, valued(hang), slow)
			f.is(err, nil)
			equal(t, "value", value, "fallback")
		}
		equal(t, "runs", len(causes), 2)
		f.is(causes[0], spillway.ErrTimeout)
		f.is(causes[1], spillway.ErrOpen)
		equal(t, "failures", f.total().Failures, 1)

		_, err := spillway.CallOr(f.Context(), f.r, valued(succeed),
			func(context.Context, error) (string, error) { return "", errDown })
		f.is(err, spillway.ErrOpen)
		f.is(err, errDown)
		equal(t, "fallback failures", f.total().FallbackFailures, 1)
	})
}

func TestFallbackIsForAnExpiredCallerButNotOneThatCancelled(t *testing.T) {
	withDep(t, "timeout: 1m", func(f fixture) {
		fallback := func(context.Context, error) (string, error) { return "fallback", nil }
		ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
		defer cancel()
		_, err := spillway.CallOr(ctx, f.r, valued(hang), fallback)
		f.is(err, nil)

		ctx, cancel = context.WithCancel(f.Context())
		time.AfterFunc(time.Second, cancel)
		_, err = spillway.CallOr(ctx, f.r, valued(hang), fallback)
		f.is(err, context.Canceled)
	})
}

func TestFallbackHasItsOwnCap(t *testing.T) {
	withDep(t, "fallback: {max_concurrent: 1}", func(f fixture) {
		slow := func(context.Context, error) (string, error) { time.Sleep(time.Second); return "fallback", nil }
		first := spillway.GoOr(f.Context(), f.r, valued(fail), slow)
		synctest.Wait()
		_, err := spillway.CallOr(f.Context(), f.r, valued(fail), slow)
		f.is(err, errDown)
		equal(t, "refused", f.total().FallbacksRefused, 1)
		_, err = first.Wait()
		f.is(err, nil)
	})
}

// On the real clock these loops fill the CPU, and inbound calls start to queue.
func TestAllocations(t *testing.T) { synctest.Test(t, testAllocations) }

func testAllocations(t *testing.T) {
	g := newGuard(t, spillway.Config{Rules: parse(t, `
resources:
  full:
    breaker: {slow_call: 1s, slow_ratio: 0.9}
    rate_limit: {limit: 1000000000}
    bulkhead: {max_concurrent: 10}
    retry: {attempts: 2}
  queued:
    rate_limit: [{limit: 1000000}, {limit: 1000000, key: user}]
    bulkhead: {max_concurrent: 10, max_wait: 1s}
  shut: {rate_limit: {limit: 0}}`)})
	full, queued, shut, ctx := g.Resource("full"), g.Resource("queued"), g.Resource("shut"), t.Context()
	user := spillway.WithKey(ctx, "user", "ann")
	n := 0
	for name, tc := range map[string]struct {
		call func()
		want float64
	}{
		"Do":   {func() { _ = full.Do(ctx, func(context.Context) error { n++; return nil }) }, 0},
		"Call": {func() { _, _ = spillway.Call(ctx, full, func(context.Context) (int, error) { return n, nil }) }, 0},
		"Enter": {func() {
			p, _ := g.Dynamic("full").Enter(ctx, spillway.Inbound(), spillway.Weight(2))
			_ = p.Done(nil)
		}, 0},
		"with a queue": {func() { _ = queued.Do(user, succeed) }, 0},
		"refused":      {func() { _ = shut.Do(ctx, succeed) }, 1},
	} {
		if got := testing.AllocsPerRun(1000, tc.call); got > tc.want {
			t.Errorf("%s allocates %v times, want at most %v", name, got, tc.want)
		}
	}
	equal(t, "failures", full.Snapshot().Total.Failures, 0)
}
