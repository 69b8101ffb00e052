package spillway_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
)

// eachGoPath runs a test on Go's path for one attempt, and on that for several.
func eachGoPath(t *testing.T, sections string, test func(f fixture)) {
	t.Run("once", func(t *testing.T) { withDep(t, sections, test) })
	t.Run("retry", func(t *testing.T) { withDep(t, sections+", retry: {attempts: 1}", test) })
	t.Run("hedge", func(t *testing.T) { withDep(t, sections+", hedge: {after: 1h}", test) })
}

func TestGoLeavesOnTimeAndAbandonedWorkKeepsItsSlot(t *testing.T) {
	eachGoPath(t, "timeout: 10ms, bulkhead: {max_concurrent: 2}", func(f fixture) {
		var started atomic.Int32
		deaf := func(context.Context) (string, error) { started.Add(1); time.Sleep(time.Minute); return "late", nil }
		var futures []*spillway.Future[string]
		took := timed(func() {
			for range 100 {
				future := spillway.GoOr(f.Context(), f.r, deaf,
					func(context.Context, error) (string, error) { return "fallback", nil })
				<-future.Done()
				futures = append(futures, future)
			}
		})
		equal(f.T, "time", took, 20*time.Millisecond)
		equal(f.T, "started", started.Load(), 2)
		s := f.r.Snapshot()
		equal(f.T, "in flight, abandoned", [2]int{s.InFlight, s.Abandoned}, [2]int{2, 2})

		time.Sleep(2 * time.Minute)
		s = f.r.Snapshot()
		equal(f.T, "in flight, abandoned", [2]int{s.InFlight, s.Abandoned}, [2]int{0, 0})
		equal(f.T, "successes, failures, timeouts", [3]uint64{s.Total.Successes, s.Total.Failures, s.Total.Timeouts}, [3]uint64{0, 2, 2})
		for _, future := range futures {
			value, _ := future.Wait()
			equal(f.T, "value", value, "fallback")
		}
	})
}

func TestGoLeavesWhenTheCallerCancels(t *testing.T) {
	eachGoPath(t, "bulkhead: {max_concurrent: 1}", func(f fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		time.AfterFunc(time.Second, cancel)
		future := spillway.Go(ctx, f.r, valued(func(context.Context) error { time.Sleep(time.Minute); return nil }))
		equal(f.T, "time", timed(func() { _, err := future.Wait(); f.is(err, context.Canceled) }), time.Second)
		synctest.Wait()
		f.is(f.do(succeed), spillway.ErrBulkheadFull)
		time.Sleep(time.Minute)
		equal(f.T, "ignored", f.total().Ignored, 1)
		f.is(f.do(succeed), nil)
	})
}

func explode(context.Context) error { panic("boom") }

func TestGoHandsAPanicToTheCallerWithItsStack(t *testing.T) {
	eachGoPath(t, "bulkhead: {max_concurrent: 1}", func(f fixture) {
		_, err := spillway.Go(f.Context(), f.r, valued(explode)).Wait()
		p, ok := errors.AsType[*spillway.PanicError](err)
		if !ok || p.Value != "boom" || !strings.Contains(string(p.Stack), "explode") {
			f.Fatalf("error = %v", err)
		}
		_, err = spillway.GoOr(f.Context(), f.r, valued(fail),
			func(ctx context.Context, _ error) (string, error) { return "", explode(ctx) }).Wait()
		if _, ok := errors.AsType[*spillway.PanicError](err); !ok {
			f.Fatalf("error of a panicking fallback = %v", err)
		}
		_, err = spillway.Go(f.Context(), f.r, valued(func(context.Context) error { runtime.Goexit(); return nil })).Wait()
		equal(f.T, "Goexit is an error", err != nil, true)
		equal(f.T, "failures", f.total().Failures, 3)
		f.is(f.do(succeed), nil)
	})
}

func TestPanicAfterTheCallerLeftIsReported(t *testing.T) {
	eachGoPath(t, "timeout: 10ms", func(f fixture) {
		_, err := spillway.Go(f.Context(), f.r, valued(func(ctx context.Context) error {
			time.Sleep(time.Second)
			return explode(ctx)
		})).Wait()
		f.is(err, spillway.ErrTimeout)
		time.Sleep(time.Minute)
		events := f.g.Snapshot().Events
		if len(events) != 1 || events[0].Kind != spillway.EventPanic || !strings.Contains(events[0].Message, "explode") {
			f.Fatalf("events = %v", events)
		}
		equal(f.T, "in flight", f.r.Snapshot().InFlight, 0)
	})
}
