package adaptive

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

func TestASurgeKeepsAPoolBusyAndItsQueueShort(t *testing.T) {
	for _, c := range []struct {
		slots   int
		service time.Duration
		varies  bool
		load    float64
	}{
		{8, 16 * ms, false, 3},
		{8, 16 * ms, true, 3},
		{8, 16 * ms, false, 1.2},
		{8, 16 * ms, false, 10},
		{1, 20 * ms, false, 3},
		{2, 2 * ms, true, 3},
		{100, 300 * ms, true, 3},
		{8, 200 * ms, false, 2},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			eachSeed(t, func(t *testing.T, seed uint64) {
				d := dependency{slots: c.slots, service: always(c.service)}
				tail := 100*ms + 4*c.service
				if c.varies {
					d.service, tail = exponential(c.service), tail+4*c.service
				}
				s, capacity := newSim(seed, d), float64(c.slots)/c.service.Seconds()
				s.run(capacity/2, 5*time.Second)
				s.run(c.load*capacity, 5*time.Second+25*c.service)
				surge := s.run(c.load*capacity, 20*time.Second)
				if surge.goodput() < 0.93*capacity || surge.p99() > tail {
					t.Errorf("served %.0f of %.0f a second with a p99 of %v, under a limit of up to %d", surge.goodput(), capacity, surge.p99(), surge.highest)
				}
				s.run(capacity/2, time.Second)
				if calm := s.run(capacity/2, 10*time.Second); calm.refusedShare() > 0.01 || s.limit.Value() != 0 {
					t.Errorf("after the surge, %d calls were refused and the limit is %d", calm.refused, s.limit.Value())
				}
			})
		})
	}
}

func TestAHealthyServiceIsNotThrottledWhateverItsMixOfCalls(t *testing.T) {
	for name, service := range map[string]func(*rand.Rand) time.Duration{
		"a few fast":  either(300*ms, 0.05, ms),
		"a few slow":  either(ms, 0.05, 300*ms),
		"half":        either(ms, 0.5, 300*ms),
		"rare stalls": either(5*ms, 0.002, 3*time.Second),
		"exponential": exponential(50 * ms),
	} {
		t.Run(name, func(t *testing.T) {
			eachSeed(t, func(t *testing.T, seed uint64) {
				if got := newSim(seed, dependency{service: service}).run(400, time.Minute); got.refusedShare() >= 0.001 {
					t.Errorf("refused %d of %d", got.refused, got.sent)
				}
			})
		})
	}
}

func TestADependencyThatBecomesSlowerForGoodLosesNoCalls(t *testing.T) {
	for _, c := range []struct{ from, to time.Duration }{
		{300 * ms, 600 * ms}, {300 * ms, 640 * ms}, {300 * ms, 900 * ms}, {16 * ms, 55 * ms}, {16 * ms, 100 * ms}, {5 * ms, time.Second},
	} {
		for name, spread := range map[string]func(time.Duration) func(*rand.Rand) time.Duration{"fixed": always, "exponential": exponential} {
			t.Run(fmt.Sprint(c, name), func(t *testing.T) {
				eachSeed(t, func(t *testing.T, seed uint64) {
					s := newSim(seed, dependency{service: spread(c.from)})
					s.run(300, 10*time.Second)
					s.service = spread(c.to)
					if got := s.run(300, time.Minute); got.refusedShare() >= 0.001 || s.limit.Value() != 0 {
						t.Errorf("refused %d of %d, and the limit is %d", got.refused, got.sent, s.limit.Value())
					}
				})
			})
		}
	}
}

func TestHalfAnHourOfOverloadDoesNotBecomeNormal(t *testing.T) {
	for _, load := range []float64{1.2, 3} {
		s := newSim(1, dependency{slots: 8, service: exponential(80 * ms)})
		s.run(50, time.Minute)
		s.run(load*100, 10*time.Second)
		first := s.run(load*100, 5*time.Minute)
		s.run(load*100, 20*time.Minute)
		last := s.run(load*100, 5*time.Minute)
		if last.highest > first.highest*3/2 || last.p99() > first.p99()*5/4 || last.goodput() < 93 {
			t.Errorf("at %v times capacity the limit went from %d to %d and p99 from %v to %v, serving %.0f of 100 a second",
				load, first.highest, last.highest, first.p99(), last.p99(), last.goodput())
		}
	}
}

func TestAnHourOfLightLoadDoesNotDullTheAnswerToASurge(t *testing.T) {
	s := newSim(1, dependency{slots: 8, service: always(16 * ms)})
	s.run(20, time.Hour)
	if surge := s.run(1500, 20*time.Second); surge.p99() > 180*ms {
		t.Errorf("p99 is %v, under a limit of up to %d", surge.p99(), surge.highest)
	}
}

func TestTheLimitFallsWhenEveryCallTimesOutAndReturnsWhenTheyHeal(t *testing.T) {
	s := newSim(1, dependency{service: always(20 * ms), timeout: 5 * time.Second})
	s.run(200, 10*time.Second)
	s.service = always(time.Hour)
	s.run(200, 2*time.Minute)
	if limit := s.limit.Value(); limit == 0 || limit > 10 {
		t.Errorf("the limit is %d", limit)
	}
	s.service = always(20 * ms)
	s.run(200, 8*time.Second)
	if got := s.run(200, 10*time.Second); got.refused > 0 {
		t.Errorf("refused %d calls to a healed dependency, under a limit of %d", got.refused, s.limit.Value())
	}
}

func TestCallsThatWorkAreNotCutBecauseOthersTimeOut(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		s := newSim(seed, dependency{service: always(20 * ms), timeout: 500 * ms})
		s.run(300, 10*time.Second)
		s.service = either(20*ms, 0.6, time.Hour)
		if got := s.run(300, time.Minute); got.goodput() < 0.9*0.4*300 {
			t.Errorf("%.0f good calls a second, of a possible 120", got.goodput())
		}
	})
}

func TestABaselineThatIsTooHighComesDown(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		s := newSim(seed, dependency{slots: 8, service: always(160 * ms)}) // a cold cache
		s.run(20, 10*time.Second)
		s.run(1500, 5*time.Second)
		s.service = always(16 * ms)
		s.run(1500, 40*time.Second)
		if got := s.run(1500, 10*time.Second); got.p99() > 100*ms || got.goodput() < 470 {
			t.Errorf("p99 is %v at %.0f calls a second", got.p99(), got.goodput())
		}
	})
}

func TestALimitThatHearsNothingIsLifted(t *testing.T) {
	s := newSim(1, dependency{slots: 8, service: always(16 * ms)})
	s.run(250, 5*time.Second)
	s.run(1500, 2*time.Second)
	if s.limit.Arrive(s.now+time.Second, 1) || s.limit.Value() == 0 {
		t.Fatal("no limit in a surge")
	}
	if !s.limit.Arrive(s.now+time.Minute, 1) || s.limit.Value() != 0 {
		t.Errorf("the limit is still %d", s.limit.Value())
	}
}

func TestReplicasProbeAtDifferentTimes(t *testing.T) {
	jitter = realJitter
	times := map[time.Duration]bool{}
	for range 20 {
		var l Limit
		l.planProbe(0)
		times[l.probeAt/(500*ms)] = true
	}
	if len(times) < 4 {
		t.Errorf("twenty replicas probe in only %d half seconds", len(times))
	}
}

func TestReplicasThatShareADependencyKeepItsQueueShort(t *testing.T) {
	eachSeed(t, func(t *testing.T, seed uint64) {
		shared := make([]time.Duration, 32) // slots, for 2,000 calls a second
		var replicas []*sim
		for i := range uint64(4) {
			s := newSim(10*seed+i, dependency{slots: len(shared), service: always(16 * ms)})
			s.freeAt = shared
			replicas = append(replicas, s)
		}
		run := func(rate float64, until time.Duration) (all spell) {
			for {
				s := slices.MinFunc(replicas, func(a, b *sim) int { return cmp.Compare(a.now, b.now) })
				if s.now >= until {
					return all
				}
				all.latencies = append(all.latencies, s.run(rate, 1).latencies...)
			}
		}
		run(250, 3*time.Second)
		run(1500, 50*time.Second)
		if last := run(1500, time.Minute); last.p99() > 250*ms || len(last.latencies) < 18_000 {
			t.Errorf("served %d of 20,000 with a p99 of %v", len(last.latencies), last.p99())
		}
	})
}
