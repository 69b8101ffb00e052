package spillway_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

const thrice = "retry: {attempts: 3, backoff: 1s, multiplier: 1, jitter: 0}"

func counting(runs *int, work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { *runs++; return work(ctx) }
}

func TestRetry(t *testing.T) {
	returning := func(err error) func(context.Context) error { return func(context.Context) error { return err } }
	for name, tc := range map[string]struct {
		sections string
		work     func(context.Context) error
		runs     int
		took     time.Duration
		want     error
	}{
		"used up":                {thrice, fail, 3, 2 * time.Second, errDown},
		"permanent":              {thrice, returning(spillway.Permanent(errDown)), 1, 0, errDown},
		"pushback":               {thrice, returning(admit.RetryAfter(errDown, 3*time.Second)), 3, 6 * time.Second, errDown},
		"never past a deadline":  {thrice + ", deadline: 1500ms", fail, 2, time.Second, errDown},
		"timeout of each":        {thrice + ", timeout: 1s", hang, 3, 5 * time.Second, spillway.ErrTimeout},
		"deadline cuts the last": {thrice + ", timeout: 1s, deadline: 2500ms", hang, 2, 2500 * time.Millisecond, spillway.ErrTimeout},
		"breaker opens midway":   {thrice + ", " + tripsAtOnce, fail, 1, time.Second, spillway.ErrOpen},
		"dry run":                {thrice + ", dry_run: true", fail, 1, 0, errDown},
	} {
		t.Run(name, func(t *testing.T) {
			withDep(t, tc.sections, func(f fixture) {
				runs := 0
				equal(t, "time", timed(func() { f.is(f.do(counting(&runs, tc.work)), tc.want) }), tc.took)
				equal(t, "runs", runs, tc.runs)
				equal(t, "would repeat", f.total().WouldRepeat == 1, name == "dry run")
			})
		})
	}
}

func TestCancelDuringBackoffReturnsAtOnce(t *testing.T) {
	withDep(t, thrice, func(f fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		time.AfterFunc(time.Millisecond, cancel)
		runs := 0
		equal(t, "time", timed(func() { f.is(f.r.Do(ctx, counting(&runs, fail)), context.Canceled) }), time.Millisecond)
		equal(t, "runs", runs, 1)
	})
}

func TestNestedResourcesDoNotMultiplyRetries(t *testing.T) {
	rules := parse(t, "resources: {'*': {"+thrice+"}, shut: {rate_limit: {limit: 0}}}")
	withConfig(t, spillway.Config{Rules: rules}, func(f fixture) {
		runs := 0
		f.is(f.do(func(ctx context.Context) error { return f.g.Resource("inner").Do(ctx, counting(&runs, fail)) }), errDown)
		equal(t, "runs", runs, 3)
		f.is(f.do(func(ctx context.Context) error { return f.g.Resource("shut").Do(ctx, succeed) }), spillway.ErrRateLimited)
		total := f.total()
		equal(t, "outer failures, retries", [2]uint64{total.Failures, total.Retries}, [2]uint64{2, 0})
	})
}

func TestBudgetHoldsRetriesToATenthByDefault(t *testing.T) {
	const instant = "retry: {attempts: 3, backoff: 0s}"
	withDep(t, instant, func(f fixture) {
		runs := 0
		for range 10_000 {
			f.is(f.do(counting(&runs, fail)), errDown)
		}
		if runs < 10_900 || runs > 11_200 {
			t.Errorf("10,000 failing calls ran %d times", runs)
		}
		f.apply(instant + ", retry_budget: {disabled: true}")
		runs = 0
		for range 100 {
			f.is(f.do(counting(&runs, fail)), errDown)
		}
		equal(t, "runs with no budget", runs, 300)
	})
}

func slowThenQuick() func(context.Context) (int32, error) {
	var runs atomic.Int32
	return func(ctx context.Context) (int32, error) {
		n := runs.Add(1)
		if n == 1 {
			select {
			case <-ctx.Done():
				return n, ctx.Err()
			case <-time.After(time.Second):
			}
		}
		return n, nil
	}
}

func TestOnlyGoIsHedged(t *testing.T) {
	withDep(t, "hedge: {after: 50ms}", func(f fixture) {
		took := timed(func() {
			n, err := spillway.Go(f.Context(), f.r, slowThenQuick()).Wait()
			f.is(err, nil)
			equal(t, "winner", n, 2)
		})
		equal(t, "time", took, 50*time.Millisecond)
		synctest.Wait()
		s := f.r.Snapshot()
		equal(t, "hedges, successes, ignored", [3]uint64{s.Total.Hedges, s.Total.Successes, s.Total.Ignored}, [3]uint64{1, 1, 1})
		equal(t, "in flight", s.InFlight, 0)

		n, _ := spillway.Call(f.Context(), f.r, slowThenQuick())
		equal(t, "winner through Call", n, 1)

		f.apply("hedge: {after: 50ms, dry_run: true}")
		n, _ = spillway.Go(f.Context(), f.r, slowThenQuick()).Wait()
		equal(t, "winner of a dry run", n, 1)
		equal(t, "would repeat", f.total().WouldRepeat, 1)
	})
}

func TestHedgeFollowsALatencyPercentile(t *testing.T) {
	withDep(t, "hedge: {percentile: 90%}", func(f fixture) {
		for range 100 {
			_, err := spillway.Go(f.Context(), f.r, valued(func(context.Context) error { time.Sleep(20 * time.Millisecond); return nil })).Wait()
			f.is(err, nil)
		}
		time.Sleep(time.Minute) // for the budget
		equal(t, "time", timed(func() { <-spillway.Go(f.Context(), f.r, slowThenQuick()).Done() }), 20*time.Millisecond)
	})
}

func TestSendDiscardsAllButTheReplyItReturns(t *testing.T) {
	withDep(t, thrice+", bulkhead: {max_concurrent: 1}", func(f fixture) {
		var sends int
		var discarded []int
		var last spillway.Permit
		request := spillway.Request[int]{
			Attempt: func(p spillway.Permit) (int, error) {
				sends, last = sends+1, p
				return sends, p.Answered(errDown)
			},
			Discard: func(n int) { discarded = append(discarded, n) },
		}
		n, err := spillway.Send(f.Context(), f.r, request)
		f.is(err, errDown)
		if n != 3 || !slices.Equal(discarded, []int{1, 2}) {
			t.Fatalf("returned %d and discarded %v", n, discarded)
		}
		equal(t, "in flight while the reply is read", f.r.Snapshot().InFlight, 1)
		last.Finish(spillway.Success)

		request.Once = true
		n, _ = spillway.Send(f.Context(), f.r, request)
		equal(t, "reply of a request sent once", n, 4)
	})
}

func TestHedgeWinnersContextLivesUntilItsPermitEnds(t *testing.T) {
	withDep(t, "hedge: {after: 50ms}", func(f fixture) {
		work := slowThenQuick()
		winner, err := spillway.Send(f.Context(), f.r, spillway.Request[spillway.Permit]{
			Attempt: func(p spillway.Permit) (spillway.Permit, error) {
				_, err := work(p.Context())
				return p, err
			},
		})
		f.is(err, nil)
		time.Sleep(time.Minute)
		f.is(winner.Context().Err(), nil)
		equal(t, "in flight", f.r.Snapshot().InFlight, 1)
		winner.Finish(spillway.Success)
		f.is(winner.Context().Err(), context.Canceled)
	})
}

func TestADryHedgeSpendsNoneOfTheRetriesBudget(t *testing.T) {
	withDep(t, "retry: {backoff: 0s}, hedge: {after: 1ms, dry_run: true}", func(f fixture) {
		for range 100 {
			_, err := spillway.Go(f.Context(), f.r, valued(func(context.Context) error {
				time.Sleep(2 * time.Millisecond)
				return nil
			})).Wait()
			f.is(err, nil)
		}
		equal(t, "hedges counted", f.total().WouldRepeat, 100)
		f.is(f.do(fail), errDown)
		equal(t, "retries", f.total().Retries, 2)
	})
}

func TestARuleOfOneAttemptLeavesRetriesToTheCaller(t *testing.T) {
	rules := parse(t, "resources: {dep: {retry: {attempts: 3}}, inner: {retry: {attempts: 1}}}")
	withConfig(t, spillway.Config{Rules: rules}, func(f fixture) {
		f.is(f.do(func(ctx context.Context) error { return f.g.Resource("inner").Do(ctx, fail) }), errDown)
		equal(t, "retries", f.total().Retries, 2)
	})
}

// The bubble fails the test if any goroutine is left behind.
func TestRepeatedCallsLeaveNothingHeldHoweverTheyEnd(t *testing.T) {
	withDep(t, `timeout: 40ms, deadline: 100ms, retry: {backoff: 5ms}, hedge: {after: 10ms, attempts: 3},
  retry_budget: {ratio: 1}, rate_limit: {limit: 400, burst: 5, max_wait: 20ms},
  key_concurrency: {max_concurrent: 8, key: user}, bulkhead: {max_concurrent: 8, max_wait: 10ms}`, func(f fixture) {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		upTo := func(n int) time.Duration {
			mu.Lock()
			defer mu.Unlock()
			return time.Duration(random.IntN(n)) * time.Millisecond
		}
		var open atomic.Int64 // replies that nobody has closed
		request := spillway.Request[bool]{
			Attempt: func(spillway.Permit) (bool, error) {
				time.Sleep(upTo(60))
				open.Add(1)
				if upTo(2) == 0 {
					return true, errDown
				}
				return true, spillway.Expected(errDown)
			},
			Discard: func(bool) { open.Add(-1) },
		}
		var calls sync.WaitGroup
		for i := range 1000 {
			ctx, cancel := context.WithCancel(f.Context())
			time.AfterFunc(upTo(150), cancel)
			calls.Go(func() {
				if i%2 == 0 {
					_, _ = spillway.Go(ctx, f.r, valued(func(context.Context) error { time.Sleep(upTo(60)); return errDown })).Wait()
				} else if replied, _ := spillway.Send(ctx, f.r, request); replied {
					open.Add(-1)
				}
			})
			time.Sleep(upTo(30))
		}
		calls.Wait()
		time.Sleep(time.Second)
		if s := f.total(); s.Retries == 0 || s.Hedges == 0 || s.Timeouts == 0 || s.Ignored == 0 || s.Refused.BulkheadFull == 0 {
			t.Fatalf("some way to end was never tried: %+v", s)
		}
		equal(t, "open replies", open.Load(), 0)
		equal(t, "in flight", f.r.Snapshot().InFlight, 0)
		equal(t, "abandoned", f.r.Snapshot().Abandoned, 0)
		for range 8 { // every slot is free
			defer f.enter().Finish(spillway.Ignored)
		}
	})
}
