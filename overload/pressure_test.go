package overload

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/sysload"
)

const mib = 1 << 20

// script gives r readings that the test sets, and returns the function to set them.
func script(r *rig) func(sysload.Stats) {
	var current atomic.Pointer[sysload.Stats]
	current.Store(new(sysload.Stats))
	r.SetReader(func(time.Time) sysload.Stats { return *current.Load() })
	return func(s sysload.Stats) { current.Store(&s) }
}

func cpuAt(used float64) sysload.Stats {
	return sysload.Stats{CPUUsed: used, Sources: sysload.Sources{CPUUsed: "script"}}
}

func loadAt(one, five float64) sysload.Stats {
	return sysload.Stats{Load1: one, Load5: five, Sources: sysload.Sources{Load: "script"}}
}

func memoryAt(used, cache, heapFree uint64) sysload.Stats {
	return sysload.Stats{MemoryLimit: 1024 * mib, MemoryUsed: used * mib, WorkingSet: (used + cache) * mib, HeapFree: heapFree * mib,
		Sources: sysload.Sources{MemoryLimit: "script", MemoryUsed: "script", WorkingSet: "script"}}
}

func TestPressureStartsAndEndsWithHysteresis(t *testing.T) {
	type step struct {
		reading sysload.Stats
		lasts   time.Duration
		want    State
	}
	for name, c := range map[string]struct {
		rule  Pressure
		steps []step
	}{
		"one busy second is no pressure": {Pressure{CPU: new(0.8)}, []step{
			{cpuAt(0.3), 10 * time.Second, Calm}, {cpuAt(1), time.Second, Calm}, {cpuAt(0.3), 2 * time.Second, Calm},
		}},
		"cpu": {Pressure{CPU: new(0.8)}, []step{
			{cpuAt(0.95), 7 * time.Second, Shedding}, {cpuAt(0.75), 10 * time.Second, Shedding}, {cpuAt(0.7), 7 * time.Second, Calm},
		}},
		"page cache and freed heap are no pressure": {Pressure{Memory: new(0.9)}, []step{
			{memoryAt(150, 800, 0), 3 * time.Second, Calm}, {memoryAt(950, 0, 0), 2 * time.Second, Shedding}, {memoryAt(950, 0, 700), 2 * time.Second, Calm},
		}},
		"load rises slowly and falls fast": {Pressure{Load: new(4.0)}, []step{
			{loadAt(9, 2), 3 * time.Second, Calm}, {loadAt(9, 5), 2 * time.Second, Shedding}, {loadAt(1, 5), 2 * time.Second, Calm},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Config{Pressure: &c.rule})
				set := script(r)
				time.Sleep(ms)
				for i, s := range c.steps {
					set(s.reading)
					time.Sleep(s.lasts)
					if got := r.Status(); got.State != s.want {
						t.Errorf("after step %d the status is %v", i, got)
					}
				}
			})
		})
	}
}

func TestPressureKeepsItsShareFromTheHighestPriorityDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Pressure: &Pressure{CPU: new(0.8), Keep: new(0.5)}})
		script(r)(cpuAt(1)) // a background job, which no shedding relieves
		time.Sleep(10 * time.Second)
		priorities := []admit.Priority{admit.Critical, admit.Normal, admit.Normal, admit.Low}
		f := flow{500, &r.route, func() {}, func(rand *rand.Rand) context.Context {
			return admit.WithPriority(t.Context(), priorities[rand.IntN(len(priorities))])
		}}
		r.play(time.Second, f)
		for range 5 {
			got := r.play(time.Second, f).results()
			all, critical, low := got.servedShare(), got.of(admit.Critical).servedShare(), got.of(admit.Low).servedShare()
			if all < 0.4 || all > 0.6 || critical < 1 || low > 0 {
				t.Errorf("served %.2f of all calls, %.2f of critical and %.2f of low", all, critical, low)
			}
		}
	})
}

func TestAnUnknownReadingWarnsOnceAndShedsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		script(r)
		if err := r.Update(Config{Pressure: &Pressure{CPU: new(0.0), Memory: new(0.0)}}); err != nil {
			t.Fatal(err)
		}
		got := r.play(10*time.Second, flow{rate: 10, route: &r.route, work: func() {}}).results()
		changes := r.Status().Changes
		unexpected := func(c Change) bool { return !c.Warning || !strings.Contains(c.Reason, "cannot be read") }
		if got.servedShare() < 1 || len(changes) != 2 || slices.ContainsFunc(changes, unexpected) {
			t.Errorf("served %.2f, with the changes %v", got.servedShare(), changes)
		}
	})
}

func TestMaxLoadHoldsCallsToMeasuredCapacityOnlyUnderLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{MaxLoad: new(4.0), Adaptive: new(false)})
		set := script(r)
		f := flow{rate: 350, route: &r.route, work: func() { r.query(20 * ms) }}
		set(loadAt(1, 1))
		if got := r.play(2*time.Second, f.at(800)).results(); got.servedShare() < 1 {
			t.Errorf("under no load, served %.2f", got.servedShare())
		}
		set(loadAt(9, 9))
		r.play(2*time.Second, f)
		if got := r.play(2*time.Second, f.at(800)).results(); got.servedShare() > 0.6 || got.served().p99() > 50*ms {
			t.Errorf("under load, served %.2f with a p99 of %v", got.servedShare(), got.served().p99())
		}
	})
}
