package replica_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway/replica"
)

const (
	ms      = time.Millisecond
	forever = 24 * time.Hour
)

// A behaviour says how a replica ends the call with a number, and when.
type behaviour func(index, number int) (replica.Result, time.Duration)

// A world sends calls at a steady rate, on a bubble's clock.
type world struct {
	set       replica.Set
	addresses []string
	rate      int
	sent      int
	ends      []end // soonest first
	route     func(number int) string
	random    *rand.Rand
}

type end struct {
	at     time.Time
	call   *replica.Call
	result replica.Result
}

func inWorld(t *testing.T, name string, replicas, rate int, test func(*testing.T, *world)) {
	t.Run(fmt.Sprintf("%s/%d replicas/%d a second", name, replicas, rate), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{rate: rate, route: func(int) string { return "/" }, random: rand.New(rand.NewPCG(1, 2))}
			for i := range replicas {
				w.addresses = append(w.addresses, strconv.Itoa(i))
			}
			test(t, w)
		})
	})
}

// run returns the share of calls that were served, and the share that replica 0 got.
func (w *world) run(t *testing.T, d time.Duration, behave behaviour) (served, first float64) {
	calls := int(d.Seconds() * float64(w.rate))
	for range calls {
		next := time.Now().Add(time.Second / time.Duration(w.rate))
		for len(w.ends) > 0 && !w.ends[0].at.After(next) {
			time.Sleep(time.Until(w.ends[0].at))
			w.ends[0].call.Done(w.ends[0].result)
			w.ends = w.ends[1:]
		}
		time.Sleep(time.Until(next))
		call := w.set.Pick(t.Context(), w.route(w.sent), w.addresses)
		result, took := behave(call.Index, w.sent)
		w.sent++
		if result == replica.Served {
			served++
		}
		if call.Index == 0 {
			first++
		}
		at := time.Now().Add(took.Round(ms)) // so that fewer sleeps are needed
		i, _ := slices.BinarySearchFunc(w.ends, at, func(e end, at time.Time) int { return e.at.Compare(at) })
		w.ends = slices.Insert(w.ends, i, end{at, call, result})
	}
	return served / float64(calls), first / float64(calls)
}

func (w *world) well(int, int) (replica.Result, time.Duration) {
	return replica.Served, time.Duration(w.random.ExpFloat64() * float64(20*ms))
}

// when makes the calls for which bad holds end in one way, and the rest well.
func (w *world) when(bad func(index, number int) bool, f fault) behaviour {
	return func(index, number int) (replica.Result, time.Duration) {
		if bad(index, number) {
			return f.result, f.took
		}
		return w.well(index, number)
	}
}

func (w *world) ejections() (n uint64) {
	for _, r := range w.set.Status().Replicas {
		n += r.Ejections
	}
	return n
}

func onFirst(index, _ int) bool { return index == 0 }

type fault struct {
	result replica.Result
	took   time.Duration
}

var faults = map[string]fault{
	"fails":            {replica.Failed, ms},
	"times out":        {replica.TimedOut, 200 * ms},
	"times out slowly": {replica.TimedOut, 5 * time.Second},
	"is given up on":   {replica.Cancelled, time.Second},
	"hangs":            {replica.Cancelled, forever},
}

func TestOneBadReplicaIsLeftOutAndComesBack(t *testing.T) {
	const cold, warm = 0, 5 * time.Second
	for name, f := range faults {
		for _, c := range []struct {
			replicas, rate int
			before         time.Duration
		}{
			{2, 10, cold}, {2, 10, warm}, {3, 10, cold}, {3, 10, warm},
			{2, 100, warm}, {3, 100, cold}, {2, 500, cold}, {3, 500, warm},
		} {
			inWorld(t, name, c.replicas, c.rate, func(t *testing.T, w *world) {
				w.run(t, c.before, w.well)
				w.run(t, 2*time.Second, w.when(onFirst, f))
				if served, _ := w.run(t, 40*time.Second, w.when(onFirst, f)); served < 0.99 {
					t.Errorf("after 2 s, %.4f of calls are served", served)
				}
				if state := w.set.Status().Replicas[0].State; state != replica.Ejected && state != replica.Silent {
					t.Errorf("the bad replica is %s", state)
				}
				w.run(t, 30*time.Second, w.well)
				if _, share := w.run(t, 5*time.Second, w.well); share < 0.8/float64(c.replicas) {
					t.Errorf("30 s after healing, its share is %.2f", share)
				}
			})
		}
	}
}

func TestWhatFailsEverywhereEjectsNobody(t *testing.T) {
	for name, f := range faults {
		for _, n := range []int{2, 3, 5} {
			for _, rate := range []int{5, 500} {
				inWorld(t, name, n, rate, func(t *testing.T, w *world) {
					for pattern, isBad := range []func(number int) bool{
						func(i int) bool { return i%100 >= 80 },
						func(i int) bool { return i%n == 0 },
						func(int) bool { return w.random.Float64() < 0.1 },
						func(int) bool { return w.random.Float64() < 0.6 },
						func(int) bool { return true },
					} {
						var bad bool
						w.route = func(int) string { return "/good" }
						w.run(t, 200*time.Second/time.Duration(rate), w.well)
						w.route = func(i int) string {
							bad = isBad(i)
							return strconv.FormatBool(bad)
						}
						w.run(t, 1000*time.Second/time.Duration(rate), w.when(func(int, int) bool { return bad }, f))
						if w.ejections() > 0 {
							t.Fatalf("pattern %d: %+v", pattern, w.set.Status())
						}
					}
				})
			}
		}
	}
}

func TestFailuresOnEverNewRoutesAreComparedByRate(t *testing.T) {
	inWorld(t, "raw paths", 3, 500, func(t *testing.T, w *world) {
		w.route = strconv.Itoa
		sometimes := func(int, int) bool { return w.random.Float64() < 0.3 }
		if w.run(t, 20*time.Second, w.when(sometimes, faults["fails"])); w.ejections() > 0 {
			t.Fatalf("%+v", w.set.Status())
		}
		both := w.when(func(i, number int) bool { return i == 0 || sometimes(i, number) }, faults["fails"])
		w.run(t, 2*time.Second, both)
		if _, share := w.run(t, 10*time.Second, both); share > 0.01 {
			t.Errorf("the bad replica's share is %.3f", share)
		}
	})
}

func TestBurstThatEndsOnOneReplicaFirstEjectsNobody(t *testing.T) {
	inWorld(t, "burst", 3, 100, func(t *testing.T, w *world) {
		w.run(t, time.Second, w.well)
		var calls []*replica.Call
		for range 30 {
			calls = append(calls, w.set.Pick(t.Context(), strconv.Itoa(len(calls)), w.addresses))
		}
		slices.SortFunc(calls, func(a, b *replica.Call) int { return a.Index - b.Index })
		for _, call := range calls {
			call.Done(replica.Failed)
		}
		if _, share := w.run(t, time.Second, w.well); w.ejections() > 0 || share < 0.2 {
			t.Errorf("share %.2f, %+v", share, w.set.Status())
		}
	})
}

func TestSheddingReplicaGetsFewerCallsButStays(t *testing.T) {
	inWorld(t, "sheds", 3, 1000, func(t *testing.T, w *world) {
		if _, share := w.run(t, 5*time.Second, w.when(onFirst, fault{replica.Shed, 0})); w.ejections() > 0 || share > 0.2 || share == 0 {
			t.Errorf("share %.2f, %+v", share, w.set.Status())
		}
	})
}

func TestReplicaThatIsOnlyWorseIsEjected(t *testing.T) {
	inWorld(t, "fails half", 3, 200, func(t *testing.T, w *world) {
		flaky := w.when(func(i, _ int) bool { return i == 0 && w.random.Float64() < 0.5 }, faults["fails"])
		w.run(t, 2*time.Second, flaky)
		if served, _ := w.run(t, time.Minute, flaky); served < 0.98 {
			t.Errorf("%.3f of calls are served", served)
		}
	})
	inWorld(t, "beside a bad path", 3, 200, func(t *testing.T, w *world) {
		both := w.when(func(i, number int) bool { return i == 0 || number%5 == 0 }, faults["fails"])
		w.run(t, 2*time.Second, both)
		if _, share := w.run(t, 20*time.Second, both); share > 0.01 {
			t.Errorf("its share is %.3f", share)
		}
	})
}

func TestAllAreUsedWhenMostLookBad(t *testing.T) {
	inWorld(t, "one and then all", 3, 100, func(t *testing.T, w *world) {
		w.run(t, 2*time.Second, w.when(onFirst, faults["fails"]))
		all := w.when(func(int, int) bool { return true }, faults["fails"])
		w.run(t, time.Second, all)
		if _, share := w.run(t, 2*time.Second, all); share < 0.25 || w.ejections() != 1 || !w.set.Status().MostLookBad {
			t.Errorf("share %.2f, %+v", share, w.set.Status())
		}
	})
}

func TestReturnIsGradual(t *testing.T) {
	inWorld(t, "heals", 3, 1000, func(t *testing.T, w *world) {
		w.run(t, time.Second, w.when(onFirst, faults["fails"]))
		for w.set.Status().Replicas[0].State == replica.Ejected {
			w.run(t, 10*ms, w.well)
		}
		if _, share := w.run(t, time.Second, w.well); share < 0.02 || share > 0.12 {
			t.Errorf("in its first second its share is %.2f", share)
		}
	})
}

func TestWithdrawnReplicaIsForgotten(t *testing.T) {
	inWorld(t, "withdrawn", 3, 10, func(t *testing.T, w *world) {
		w.run(t, time.Second, w.well)
		w.addresses = w.addresses[1:]
		w.run(t, 2*time.Second, w.well)
		if state := w.set.Status().Replicas[0].State; state != replica.Absent {
			t.Errorf("it is %s", state)
		}
		w.run(t, time.Minute, w.well)
		if status := w.set.Status(); len(status.Replicas) != 2 {
			t.Errorf("%+v", status)
		}
	})
}
