package ratelimit_test

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/ratelimit"
)

func TestSimultaneousCallersGetExactlyTheAllowance(t *testing.T) {
	configs := kinds(10)
	configs["pacing"] = ratelimit.Config{Limit: new(10.0), Burst: 1, MaxWait: 900 * ms}
	configs["warm-up"] = ratelimit.Config{Limit: new(30.0), WarmUp: 10 * time.Second, Window: ratelimit.WindowFixed}
	for name, cfg := range configs {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cfg)
			var admitted atomic.Int64
			var wg sync.WaitGroup
			start := make(chan struct{})
			for range 1000 {
				wg.Go(func() {
					<-start
					if _, err := r.reserve(user("never seen"), 1); err == nil {
						admitted.Add(1)
					}
				})
			}
			close(start)
			wg.Wait()
			if admitted.Load() != 10 {
				t.Errorf("admitted %d, want 10", admitted.Load())
			}
		})
	}
}

func TestNoRateIsRounded(t *testing.T) {
	for _, rate := range []float64{0.2, 0.3, 160, 170, 1001, 2500, 1e6, 1_234_567, 7e8, 3e10} {
		for _, maxWait := range []time.Duration{0, time.Nanosecond} { // without the lock, and with it
			burst := int64(math.Ceil(rate/20)) + 1
			r := newRig(t, ratelimit.Config{Limit: &rate, Burst: int(min(burst, math.MaxInt)), MaxWait: maxWait})
			var admitted int64
			for now := time.Duration(0); now <= 100*time.Second; now += 50 * ms {
				for n := 1 << 30; n > 0; {
					if _, err := r.Reserve(background, r.at(now).now(), n, 0, false); err == nil {
						admitted += int64(n)
					} else {
						n /= 2
					}
				}
			}
			if want := int64(math.Round(rate*100)) + burst; admitted != want {
				t.Errorf("%v a second: admitted %d in 100s, want %d", rate, admitted, want)
			}
		}
	}
}

func TestPacingIsEvenAtAnyRate(t *testing.T) {
	for _, rate := range []float64{160, 170, 1001, 2500, 1e6} {
		r := newRig(t, ratelimit.Config{Limit: &rate, Burst: 1, MaxWait: time.Minute})
		for i := range 2000 {
			want := float64(i) / rate * 1e9
			if got := r.must(background, 1).Delay(); math.Abs(float64(got)-want) > 2 {
				t.Fatalf("%v a second: call %d waits %v, want %vns", rate, i, got, want)
			}
		}
	}
}

func TestZeroFractionalAndUnsetLimits(t *testing.T) {
	for name, cfg := range kinds(0.2) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cfg)
			for second := range 30 {
				want := 0
				if second%5 == 0 {
					want = 1
				}
				r.at(time.Duration(second)*time.Second).wantDrain(background, want)
			}
			cfg.Limit = nil
			newRig(t, cfg).wantDrain(background, unlimited)

			r = newRig(t, kinds(10)[name])
			r.wantDrain(background, 10)
			r.update(kinds(0)[name])
			r.at(time.Minute).wantDrain(background, 0)
			r.update(kinds(10)[name])
			r.wantDrain(background, 10)
			r.at(time.Minute+time.Second).wantDrain(background, 10)
		})
	}
}

func TestTimeThatRunsBackwardsEarnsNothing(t *testing.T) {
	for name, cfg := range kinds(10) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cfg)
			r.at(10*time.Second).wantDrain(background, 10)
			r.at(9*time.Second).wantDrain(background, 0)
			r.at(11*time.Second).wantDrain(background, 10)
			r.at(24*time.Hour).wantDrain(background, 10)
		})
	}
}

// A steppedClock is the system's clock with its wall time set wrong.
type steppedClock struct {
	*rig
	start time.Time
	hours int64
}

func (c *steppedClock) Now() time.Time {
	now := c.start.Add(c.now())
	// No API moves the wall time alone. Its seconds start at bit 30 of the first word.
	*(*int64)(unsafe.Pointer(&now)) += c.hours * 3600 << 30 //nolint:gosec // checked below
	if step := now.Round(0).Sub(c.start.Round(0)) - now.Sub(c.start); step != time.Duration(c.hours)*time.Hour {
		c.t.Fatalf("the wall time moved by %v, want %d hours", step, c.hours)
	}
	return now
}

func TestSettingTheWallClockChangesNoDecision(t *testing.T) {
	for name, cfg := range kinds(10) {
		clock := &steppedClock{rig: &rig{t: t}, start: time.Now()}
		l, _ := ratelimit.NewOn(admit.NewTimeline(clock), cfg)
		for i, step := range []struct {
			at          time.Duration
			hours, want int64
		}{{0, 0, 10}, {0, 1, 0}, {0, -1, 0}, {time.Second, -1, 10}, {2 * time.Second, 1, 10}} {
			clock.at(step.at)
			clock.hours = step.hours
			var admitted int64
			for admitted < unlimited && l.Wait(background) == nil {
				admitted++
			}
			if admitted != step.want {
				t.Errorf("%s, step %d: admitted %d, want %d", name, i, admitted, step.want)
			}
		}
	}
}

func TestAStaleReadingIsNotRefused(t *testing.T) {
	for name, cfg := range kinds(10) {
		r := newRig(t, cfg)
		r.at(5*time.Second).must(background, 1)
		if _, err := r.Reserve(background, time.Second, 1, admit.Forever, false); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRetryAfterIsTheFirstMomentThatPasses(t *testing.T) {
	for name, cfg := range kinds(7) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cfg)
			r.at(130 * ms).drain(background)
			_, err := r.reserve(background, 1)
			then := r.now() + rejection(t, err).RetryAfter
			r.at(then-time.Microsecond).wantDrain(background, 0)
			r.at(then).must(background, 1)
		})
	}
}

func TestWeights(t *testing.T) {
	for name, cfg := range kinds(5) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cfg)
			for _, n := range []int{6, math.MaxInt} {
				if _, err := r.reserve(background, n); rejection(t, err).RetryAfter != 0 {
					t.Errorf("weight %d is told to try again: %v", n, err)
				}
			}
			r.must(background, -100)
			three := r.must(background, 3)
			if _, err := r.reserve(background, 3); err == nil {
				t.Error("admitted 3 with 2 left")
			}
			r.wantDrain(background, 2)
			three.Cancel(r.now())
			r.wantDrain(background, 3)
		})
	}
}

func TestACallRefusedByTheNextLimitSpendsNothing(t *testing.T) {
	for name, cfg := range kinds(100) {
		t.Run(name, func(t *testing.T) {
			global, tenant := newRig(t, cfg), newRig(t, ratelimit.Config{Limit: new(1.0), PerCaller: true})
			var wg sync.WaitGroup
			for range 10 {
				wg.Go(func() {
					for range 100 {
						first, _ := global.reserve(background, 1)
						if _, err := tenant.reserve(caller("a"), 1); err != nil {
							first.Cancel(0)
						}
					}
				})
			}
			wg.Wait()
			tenant.must(caller("b"), 1)
			global.wantDrain(background, 99)
		})
	}
}

func TestALateCancelReturnsNoMoreThanIsMissing(t *testing.T) {
	for name, cfg := range kinds(10) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cfg)
			old := r.must(background, 10)
			r.at(time.Minute).wantDrain(background, 10)
			old.Cancel(r.now())
			r.wantDrain(background, 0)
		})
	}
}

func TestCancelledWaitersFreeTheirTurnsAndNoMore(t *testing.T) {
	for seed := range uint64(50) {
		r := newRig(t, ratelimit.Config{Limit: new(10.0), Burst: 1, MaxWait: 2 * time.Second})
		r.must(background, 1)
		var waiters []ratelimit.GuardedTurn
		for range 20 {
			waiters = append(waiters, r.must(background, 1))
		}
		random := rand.New(rand.NewPCG(seed, 0))
		random.Shuffle(20, func(i, j int) { waiters[i], waiters[j] = waiters[j], waiters[i] })
		var freed, given []time.Duration
		for _, w := range waiters[:1+random.IntN(20)] {
			w.Cancel(0)
			freed = append(freed, w.Delay())
		}
		for w, err := r.reserve(background, 1); err == nil; w, err = r.reserve(background, 1) {
			given = append(given, w.Delay())
		}
		if slices.Sort(freed); !slices.Equal(given, freed) {
			t.Fatalf("seed %d: freed %v, then gave %v", seed, freed, given)
		}
	}
}

func TestCancelledWaitersFreeTheirWindows(t *testing.T) {
	r := newRig(t, ratelimit.Config{Limit: new(2.0), Window: ratelimit.WindowFixed, MaxWait: time.Minute})
	r.must(background, 2)
	var waiters []ratelimit.GuardedTurn
	for range 10 {
		waiters = append(waiters, r.must(background, 1))
	}
	for _, w := range waiters {
		w.Cancel(0)
	}
	if got := r.must(background, 2).Delay(); got != time.Second {
		t.Errorf("waits %v behind calls that have left, want 1s", got)
	}
}

func TestWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := ratelimit.New(ratelimit.Config{Limit: new(1.0), MaxWait: time.Minute})
		start := time.Now()
		step := func(name string, err, want error, at time.Duration) {
			t.Helper()
			if !errors.Is(err, want) || time.Since(start) != at {
				t.Fatalf("%s: got %v at %v, want %v at %v", name, err, time.Since(start), want, at)
			}
		}
		step("first", l.Wait(background), nil, 0)
		step("paced", l.Wait(background), nil, time.Second)

		hasty, cancel := context.WithTimeout(background, 500*ms)
		defer cancel()
		step("deadline before its turn", l.Wait(hasty), admit.ErrRateLimited, time.Second)

		leaving, leave := context.WithCancel(background)
		time.AfterFunc(100*ms, leave)
		step("cancelled", l.Wait(leaving), context.Canceled, 1100*ms)
		step("already cancelled", l.Wait(leaving), context.Canceled, 1100*ms)
		step("takes the freed turn", l.Wait(background), nil, 2*time.Second)
		step("heavier than the burst", l.WaitN(background, 3), nil, 5*time.Second)

		err := l.Do(background, func(context.Context) error { return admit.Expected(io.EOF) })
		step("do", err, io.EOF, 6*time.Second)
	})
}

func TestDryRunAndDisabledRefuseAndDelayNothing(t *testing.T) {
	for _, dry := range []bool{true, false} {
		r := newRig(t, ratelimit.Config{Limit: new(2.0), MaxWait: time.Second, DryRun: dry, Disabled: !dry})
		for range 10 {
			if err := r.Wait(background); err != nil {
				t.Fatal(err)
			}
		}
		if spent := r.StatusAt(0).Available == 0; spent != dry {
			t.Errorf("dry run %v: spent is %v", dry, spent)
		}
	}
}

func TestWarmUpRisesUnderLoadAndCoolsAtRest(t *testing.T) {
	for name, cfg := range map[string]ratelimit.Config{
		"bucket": {}, "pacing": {Burst: 1, MaxWait: 20 * ms}, "keyed": {Key: "user"}, "window": {Window: ratelimit.WindowFixed},
	} {
		t.Run(name, func(t *testing.T) {
			cfg.Limit, cfg.WarmUp = new(120.0), 10*time.Second
			r := newRig(t, cfg)
			saturate := func(second int) (n int) {
				for i := range 200 {
					n += r.at(time.Duration(second*1000+i*5) * ms).drain(background)
				}
				return n
			}
			var got []int
			for second := range 15 {
				got = append(got, saturate(second))
			}
			if got[1] < 40 || got[1] > 50 || got[6] <= got[1] || got[6] > 100 || got[14] != 120 {
				t.Errorf("admitted %v a second, want a rise from 40 to 120", got)
			}
			saturate(100)
			if n := saturate(101); n > 50 {
				t.Errorf("admitted %d after a rest, want about 40", n)
			}
		})
	}
}

func TestRelatedTrafficSpendsTheAllowance(t *testing.T) {
	for name, cfg := range kinds(10) {
		t.Run(name, func(t *testing.T) {
			unrelated := newRig(t, cfg)
			unrelated.Charge(background, 0, 10)
			unrelated.wantDrain(background, 10)

			cfg.Related = "writes"
			r := newRig(t, cfg)
			r.Charge(background, 0, 9)
			r.wantDrain(background, unlimited)
			r.Charge(background, 0, 1)
			r.wantDrain(background, 0)
			r.Charge(background, 0, math.MaxInt)
			r.at(time.Second).wantDrain(background, unlimited)
		})
	}
}

func TestAllocations(t *testing.T) {
	ctx := user("ann")
	for name, cfg := range kinds(1e6) {
		r := newRig(t, cfg)
		if n := testing.AllocsPerRun(500, func() { r.at(r.now()+10*ms).must(ctx, 1).Cancel(r.now()) }); n != 0 {
			t.Errorf("%s: an admitted call allocates %v times", name, n)
		}
		r.must(ctx, 1e6)
		if n := testing.AllocsPerRun(100, func() { _, _ = r.reserve(ctx, 1) }); n != 1 {
			t.Errorf("%s: a refused call allocates %v times", name, n)
		}
	}
}
