package spillway_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
)

func TestFinishingTwiceTouchesNoOtherCall(t *testing.T) {
	withDep(t, "bulkhead: {max_concurrent: 1}", func(f fixture) {
		a := f.enter()
		copyOfA := a
		a.Finish(spillway.Success)
		b := f.enter()
		a.Finish(spillway.Failure)
		f.is(copyOfA.Done(errDown), errDown)

		refused, err := f.r.Enter(f.Context())
		f.is(err, spillway.ErrBulkheadFull)
		refused.Finish(spillway.Failure)
		equal(t, "failures", f.total().Failures, 0)

		var finishers sync.WaitGroup
		for range 8 {
			finishers.Go(func() { b.Finish(spillway.Failure) })
		}
		finishers.Wait()
		s := f.r.Snapshot()
		equal(t, "successes, failures", [2]uint64{s.Total.Successes, s.Total.Failures}, [2]uint64{1, 1})
		equal(t, "slots held", s.Bulkhead.Status.InFlight, 0)
	})
}

func TestWeightIsTakenAndReturnedWhole(t *testing.T) {
	withDep(t, "bulkhead: {max_concurrent: 5}", func(f fixture) {
		three := f.enter(spillway.Weight(3))
		_, err := f.r.Enter(f.Context(), spillway.Weight(3))
		f.is(err, spillway.ErrBulkheadFull)
		f.enter(spillway.Weight(2))
		three.Finish(spillway.Success)
		f.enter(spillway.Weight(3))
	})
}

func TestLongStreamIsNotSlowAndHoldsNoProbe(t *testing.T) {
	withDep(t, `timeout: 1s, deadline: 2s, bulkhead: {max_concurrent: 5},
		breaker: {min_calls: 1, failure_count: 1, slow_call: 1s, slow_ratio: 0.1, open_for: 5s, probes: 1}`, func(f fixture) {
		f.is(f.do(fail), errDown)
		time.Sleep(5 * time.Second)
		probe := f.enter(spillway.Streaming())
		f.is(probe.Answered(nil), nil)
		f.inState(breaker.Closed)

		healthy, broken := f.enter(spillway.Streaming()), f.enter(spillway.Streaming())
		f.is(healthy.Answered(nil), nil)
		f.is(broken.Answered(nil), nil)
		time.Sleep(time.Hour)
		f.is(healthy.Context().Err(), nil)
		equal(t, "slots held", f.r.Snapshot().Bulkhead.Status.InFlight, 3)
		f.is(healthy.Done(nil), nil)
		f.is(healthy.Context().Err(), context.Canceled)
		f.inState(breaker.Closed)
		equal(t, "error", broken.Done(errDown), errDown)
		f.inState(breaker.Open)
		equal(t, "latency", f.total().Latency.Sum, 0)
	})
}

func TestStreamThatNeverAnswersTimesOut(t *testing.T) {
	withDep(t, "timeout: 1s", func(f fixture) {
		p := f.enter(spillway.Streaming())
		equal(t, "timeout", p.Timeout(), time.Second)
		equal(t, "wait", timed(func() { f.is(hang(p.Context()), context.DeadlineExceeded) }), time.Second)
		f.is(p.Done(errDown), spillway.ErrTimeout)
	})
}

func TestProgressRestartsOnlyATimeoutThatCanBeLifted(t *testing.T) {
	withDep(t, "timeout: 1s", func(f fixture) {
		for want, p := range map[time.Duration]func() spillway.Permit{
			time.Second:            func() spillway.Permit { return f.enter(spillway.Streaming()) },
			400 * time.Millisecond: func() spillway.Permit { return f.enter() },
		} {
			permit := p()
			time.Sleep(600 * time.Millisecond)
			permit.Progress()
			equal(t, "time left", timed(func() { <-permit.Context().Done() }), want)
			permit.Progress()
			f.is(permit.Done(errDown), spillway.ErrTimeout)
		}
	})
}

func TestFailedAnswerCountsAtOnceButKeepsItsContext(t *testing.T) {
	withDep(t, tripsAtOnce+", timeout: 1s", func(f fixture) {
		p := f.enter(spillway.Streaming())
		f.is(p.Answered(errDown), errDown)
		f.inState(breaker.Open)
		time.Sleep(time.Minute)
		f.is(p.Context().Err(), nil)
		p.Finish(spillway.Success)
		s := f.r.Snapshot()
		equal(t, "successes, failures", [2]uint64{s.Total.Successes, s.Total.Failures}, [2]uint64{0, 1})
		equal(t, "in flight", s.InFlight, 0)
	})
}
