package ratelimit_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/ratelimit"
)

const fleetWait = 20 * ms

// A memoryFleet keeps token buckets on the test's clock, a millisecond away, so
// that leasing can be judged exactly. Package spillredis tests the real store.
type memoryFleet struct {
	instances int
	delay     time.Duration // on top of the millisecond
	away      bool          // as if the heartbeat had failed

	mu       sync.Mutex
	due      map[string]time.Time
	requests int
	hung     chan struct{} // nil while it answers
}

func (f *memoryFleet) State() ratelimit.FleetState {
	return ratelimit.FleetState{Instances: f.instances, Degraded: f.away, MaxWait: fleetWait}
}

func (f *memoryFleet) hang() (resume func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hung = make(chan struct{})
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		close(f.hung)
		f.hung = nil
	}
}

func (f *memoryFleet) Lease(req ratelimit.LeaseRequest) (ratelimit.Lease, error) {
	time.Sleep(ms + f.delay)
	f.mu.Lock()
	if hung := f.hung; hung != nil {
		f.mu.Unlock()
		<-hung
		return ratelimit.Lease{}, errors.New("timed out")
	}
	defer f.mu.Unlock()
	f.requests++
	interval := float64(req.Per) / req.Limit
	level := float64(req.Burst) - float64(max(time.Until(f.due[req.Value]), 0))/interval
	level -= float64(req.Spent)
	permits := min(req.Most, int64(math.Floor(level+float64(req.Ahead)/interval+1e-6)))
	if permits < req.Least {
		permits = 0
	}
	level -= float64(permits)
	until := func(want float64) time.Duration { return time.Duration(max(want-level, 0) * interval) }
	f.due[req.Value] = time.Now().Add(until(float64(req.Burst)))
	return ratelimit.Lease{Permits: permits, Ready: until(0), Next: until(float64(req.Least))}, nil
}

// inFleet runs test on a fake clock, with so many limiters sharing cfg.
func inFleet(t *testing.T, cfg ratelimit.Config, instances int, test func(*testing.T, *memoryFleet, []*ratelimit.Limiter)) {
	synctest.Test(t, func(t *testing.T) {
		cfg.Scope = ratelimit.ScopeFleet
		f := &memoryFleet{instances: instances, due: map[string]time.Time{}}
		limiters := make([]*ratelimit.Limiter, instances)
		for i := range limiters {
			limiters[i], _ = ratelimit.New(cfg)
			ratelimit.Guarded{Limiter: limiters[i]}.Join(f, "api", map[string]int{})
		}
		test(t, f, limiters)
		time.Sleep(time.Second) // for the requests under way
	})
}

// offer sends each limiter its rate of calls for d. It returns how many each
// admitted, and the longest that a call took.
func offer(limiters []*ratelimit.Limiter, d time.Duration, rates ...float64) (admitted []int, total int, slowest time.Duration) {
	admitted = make([]int, len(limiters))
	var mu sync.Mutex
	var wg sync.WaitGroup
	start := time.Now()
	for i, rate := range rates {
		wg.Go(func() {
			for n := range int(rate * d.Seconds()) {
				time.Sleep(time.Until(start.Add(time.Duration(float64(n) / rate * 1e9).Truncate(ms))))
				began := time.Now()
				err := limiters[i].Wait(background)
				mu.Lock()
				if slowest = max(slowest, time.Since(began)); err == nil {
					admitted[i]++
					total++
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	time.Sleep(time.Until(start.Add(d)))
	return admitted, total, slowest
}

func TestALowFleetLimitIsExact(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(20.0), Burst: 3}, 4, func(t *testing.T, _ *memoryFleet, limiters []*ratelimit.Limiter) {
		if _, total, _ := offer(limiters, 10*time.Second, 33, 17, 7, 3); total < 200 || total > 203 {
			t.Errorf("admitted %d, want 200 to 203", total)
		}
	})
}

func TestAHighFleetLimitIsLeasedInBatchesAndStarvesNobody(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(2000.0), Burst: 10}, 4, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
		admitted, total, _ := offer(limiters, 5*time.Second, 3600, 1800, 600, 2)
		if total < 9800 || total > 10_030 {
			t.Errorf("admitted %d, want 10,000", total)
		}
		if admitted[2] < 500 || admitted[3] < 3 {
			t.Errorf("the instances admitted %v", admitted)
		}
		if f.mu.Lock(); f.requests > 200 {
			t.Errorf("made %d requests for 30,000 calls", f.requests)
		}
		f.mu.Unlock()
	})
}

func TestAFleetUnderItsLimitRefusesAlmostNothing(t *testing.T) {
	for _, burst := range []int{10, 0} {
		inFleet(t, ratelimit.Config{Limit: new(2000.0), Burst: burst}, 4, func(t *testing.T, _ *memoryFleet, limiters []*ratelimit.Limiter) {
			offer(limiters, time.Second, 1000, 400, 190, 10)
			if admitted, total, _ := offer(limiters, 3*time.Second, 1000, 400, 190, 10); total != 4800 {
				t.Errorf("burst %d: admitted %v, want all", burst, admitted)
			}
		})
	}
}

func TestAHungStoreCostsABoundedWaitAndEachKeepsToItsShare(t *testing.T) {
	for _, before := range []time.Duration{0, 2 * time.Second} { // at the start, and mid-run
		inFleet(t, ratelimit.Config{Limit: new(40.0), Burst: 8}, 4, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
			offer(limiters, before, 30, 30, 30, 30)
			resume := f.hang()
			_, total, slowest := offer(limiters, 5*time.Second, 30, 30, 30, 30)
			if total < 195 || total > 208 || slowest > fleetWait {
				t.Errorf("hung: admitted %d, want 200; the slowest call took %v", total, slowest)
			}
			if st := limiters[0].Status(); !st.Degraded || st.Current != 10 || st.Instances != 4 {
				t.Errorf("hung: got %+v", st)
			}
			resume()
			if _, total, _ := offer(limiters, 5*time.Second, 120); total < 190 || total > 208 {
				t.Errorf("recovered: one instance admitted %d, want the whole 200", total)
			}
			if st := limiters[0].Status(); st.Degraded {
				t.Errorf("recovered: got %+v", st)
			}
		})
	}
}

func TestSimultaneousCallersInAFleetShareRequests(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(10.0), Per: time.Hour}, 2, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
		results := make(chan error)
		for i := range 1000 {
			go func() { results <- limiters[i%2].Wait(background) }()
		}
		admitted := 0
		for range 1000 {
			if <-results == nil {
				admitted++
			}
		}
		if admitted != 10 || f.requests > 6 {
			t.Errorf("admitted %d with %d requests, want 10 with a few", admitted, f.requests)
		}
	})
}

func TestPacingAcrossAFleet(t *testing.T) {
	cfg := ratelimit.Config{Limit: new(10.0), Burst: 1, MaxWait: 250 * ms}
	inFleet(t, cfg, 2, func(t *testing.T, _ *memoryFleet, limiters []*ratelimit.Limiter) {
		start := time.Now()
		for i := range 4 {
			got, err := ratelimit.Guarded{Limiter: limiters[i%2]}.Reserve(background, time.Since(start), 1, admit.Forever, false)
			if i == 3 {
				_ = rejection(t, err)
			} else if turn := (time.Since(start) + got.Delay()).Round(10 * ms); err != nil || turn != time.Duration(i)*100*ms {
				t.Errorf("call %d: its turn is at %v, %v", i, turn, err)
			}
		}
	})
}

func TestACancelledFleetPermitServesTheNextCall(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(1.0), Per: time.Hour}, 2, func(t *testing.T, _ *memoryFleet, limiters []*ratelimit.Limiter) {
		got, _ := ratelimit.Guarded{Limiter: limiters[0]}.Reserve(background, 0, 1, admit.Forever, false)
		got.Cancel(ms)
		time.Sleep(time.Minute)
		if err := limiters[0].Wait(background); err != nil {
			t.Error(err)
		}
		_ = rejection(t, limiters[0].Wait(background))
	})
}

func TestACallerCanLeaveWhileTheStoreHangs(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(8.0)}, 4, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
		defer f.hang()()
		ctx, cancel := context.WithCancel(background)
		time.AfterFunc(5*ms, cancel)
		if err := limiters[0].Wait(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		if err := limiters[0].WaitN(background, 5); err != nil {
			t.Errorf("a call heavier than the share of the burst: %v", err)
		}
	})
}

func TestALimitLeavesTheFleetWithItsScope(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(8.0)}, 1, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
		if err := limiters[0].Update(ratelimit.Config{Limit: new(8.0)}); err != nil {
			t.Fatal(err)
		}
		ratelimit.Guarded{Limiter: limiters[0]}.Join(f, "api", map[string]int{})
		if err := limiters[0].Wait(background); err != nil || f.requests > 0 {
			t.Errorf("got %v after %d requests", err, f.requests)
		}
	})
}

func TestASlowStoreNeitherRaisesALimitNorWastesIt(t *testing.T) {
	for _, limit := range []float64{20, 2000} {
		inFleet(t, ratelimit.Config{Limit: &limit, Burst: int(limit / 5)}, 4, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
			f.delay = 2 * fleetWait
			_, total, slowest := offer(limiters, 10*time.Second, 2.4*limit, 0.2*limit, 0.2*limit, 0.2*limit)
			if part := float64(total) / (10 * limit); part < 0.95 || part > 1.05 || slowest > fleetWait {
				t.Errorf("admitted %.0f %% of %v a second; the slowest call took %v", 100*part, limit, slowest)
			}
		})
	}
}

func TestACallThatASlowStoreAnswersLateIsChargedOnce(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(10.0), Per: 24 * time.Hour}, 2, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
		f.delay = 2 * fleetWait
		if _, total, _ := offer(limiters, 2*time.Minute, 0.25); total != 10 {
			t.Errorf("admitted %d, want 10", total)
		}
	})
}

func TestAFailedRequestDoesNotForgiveWhatWasAdmitted(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(10.0), Per: 24 * time.Hour}, 2, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
		admitted := 0
		for range 6 {
			resume := f.hang()
			_, total, _ := offer(limiters, time.Second, 1)
			admitted += total
			resume()
			time.Sleep(time.Second)
		}
		if _, total, _ := offer(limiters, time.Second, 20); admitted != 5 || total != 5 {
			t.Errorf("admitted %d and then %d, want 5 and 5", admitted, total)
		}
	})
}

func TestNoCallWaitsForAStoreThatIsKnownToBeAway(t *testing.T) {
	inFleet(t, ratelimit.Config{Limit: new(40.0), Burst: 8}, 4, func(t *testing.T, f *memoryFleet, limiters []*ratelimit.Limiter) {
		f.away = true
		_, total, slowest := offer(limiters, 5*time.Second, 30, 30, 30, 30)
		if total < 200 || total > 208 || slowest > 0 || f.requests > 0 {
			t.Errorf("admitted %d with %d requests, want 200 with none; the slowest call took %v", total, f.requests, slowest)
		}
	})
}
