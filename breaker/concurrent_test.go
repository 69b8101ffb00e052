package breaker_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
)

// together runs f on n goroutines that start at the same instant.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() { <-start; f(i) })
	}
	close(start)
	wg.Wait()
}

func TestExactlyTheProbesGetThrough(t *testing.T) {
	r := ready(t, breaker.Config{Probes: 3})
	var admitted atomic.Int64
	together(1000, func(int) {
		if _, err := r.Admit(r.now()); err == nil {
			admitted.Add(1)
		}
	})
	if admitted.Load() != 3 || len(r.events) != 2 {
		t.Errorf("%d admitted, events %v", admitted.Load(), r.events)
	}
}

func TestConcurrentResultsAreAllCounted(t *testing.T) {
	r := newRig(t, breaker.Config{Window: 100 * sec, Buckets: 1000, MinCalls: 1000, SlowCall: ms, FailureRatio: 0.5})
	together(8, func(int) {
		for i := range 6000 {
			r.pass(ms)
			ticket, _ := r.Admit(r.now())
			r.Record(ticket, r.now(), time.Duration(i%3)*ms, outcomeOf(i%4 != 0))
			if i%500 == 0 {
				r.status()
			}
		}
	})
	if got := r.status().Counts; got != (breaker.Counts{Calls: 48000, Failures: 12000, Slow: 16000}) {
		t.Errorf("%+v", got)
	}
}

func TestConcurrentResultsOpenAtTheExactCall(t *testing.T) {
	for _, tt := range []struct {
		cfg  breaker.Config
		lead admit.Outcome // 3,000 of these, then the opposite
		want breaker.Counts
	}{
		{breaker.Config{MinCalls: 5000}, admit.Failure, breaker.Counts{Calls: 5000, Failures: 3000}},
		{breaker.Config{}, admit.Success, breaker.Counts{Calls: 6000, Failures: 3000}},
		{breaker.Config{FailureCount: 2500}, admit.Success, breaker.Counts{Calls: 5500, Failures: 2500}},
		{breaker.Config{WindowCalls: 2000}, admit.Success, breaker.Counts{Calls: 2000, Failures: 1000}},
	} {
		for range 3 {
			r := newRig(t, tt.cfg)
			ticket := r.admit()
			for round, outcome := range []admit.Outcome{tt.lead, outcomeOf(tt.lead == admit.Failure)} {
				together(6, func(int) {
					for range 500 * (round + 1) {
						r.finish(ticket, outcome)
					}
				})
			}
			if len(r.events) != 1 || r.events[0].Counts != tt.want {
				t.Fatalf("%v: events %v, want one at %+v", tt.cfg, r.events, tt.want)
			}
		}
	}
}

func TestFlappingKeepsOrderAndEndsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := breaker.Config{Window: 10 * ms, MinCalls: 2, OpenFor: ms, Probes: 3, MinProbes: 2}
		r := newRig(t, cfg)
		heard, last := 0, breaker.Closed
		defer r.Subscribe(func(e breaker.Transition) {
			if e.From != last && e.Missed == 0 {
				t.Errorf("after %v came %v", last, e)
			}
			heard, last = heard+1+e.Missed, e.To
		})()
		together(8, func(i int) {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range 3000 {
				r.pass(ms / 4)
				ticket, _ := r.Admit(r.now())
				r.finish(ticket, admit.Outcome(random.IntN(3)))
				if random.IntN(200) == 0 {
					_ = r.Update(cfg)
				}
			}
		})
		r.play(".s.s.s")
		r.want(breaker.Closed)
		synctest.Wait()
		if heard != len(r.events) || heard < 100 {
			t.Errorf("heard of %d transitions in %d", heard, len(r.events))
		}
	})
}

func TestListenersCannotStopTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, breaker.Config{MinCalls: 1})
		unblock := make(chan struct{})
		defer close(unblock)
		var panics, calls, afterwards atomic.Int64
		r.Subscribe(func(breaker.Transition) { <-unblock })
		r.Subscribe(func(breaker.Transition) { panics.Add(1); panic("a listener's own fault") })
		r.Subscribe(func(breaker.Transition) {
			r.status()
			_ = r.Do(context.Background(), succeed)
			calls.Add(1)
		})
		r.Subscribe(func(breaker.Transition) { afterwards.Add(1) })()
		r.play("f")
		synctest.Wait()
		r.play(".....s")
		synctest.Wait()
		r.want(breaker.Closed)
		if panics.Load() != 3 || calls.Load() != 3 || afterwards.Load() != 0 {
			t.Errorf("listeners heard %d, %d and, unsubscribed, %d", panics.Load(), calls.Load(), afterwards.Load())
		}
	})
}
