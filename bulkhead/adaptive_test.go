package bulkhead_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/bulkhead"
)

// traffic sends calls at an even rate, and keeps what becomes of them.
type traffic struct {
	*bulkhead.Bulkhead
	weights []int // of the calls in turn
	calls   sync.WaitGroup
	mu      sync.Mutex
	served  []time.Duration
	refused int
}

func newTraffic(t *testing.T, cfg bulkhead.Config) *traffic {
	b, err := bulkhead.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	tr := &traffic{Bulkhead: b, weights: []int{1}}
	t.Cleanup(tr.calls.Wait)
	return tr
}

// send returns how long the calls that were served meanwhile took, in order of
// that, and how many were refused.
func (tr *traffic) send(rate, seconds int, work func()) (served []time.Duration, refused int) {
	for i := range rate * seconds {
		time.Sleep(time.Second / time.Duration(rate))
		tr.calls.Go(func() {
			began := time.Now()
			err := tr.DoN(context.Background(), tr.weights[i%len(tr.weights)], func(context.Context) error { work(); return nil })
			tr.mu.Lock()
			defer tr.mu.Unlock()
			if errors.Is(err, admit.ErrBulkheadFull) {
				tr.refused++
			} else {
				tr.served = append(tr.served, time.Since(began))
			}
		})
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	served, refused, tr.served, tr.refused = tr.served, tr.refused, nil, 0
	slices.Sort(served)
	return served, refused
}

// poolOfEight serves 400 calls a second.
func poolOfEight() func() {
	slots := make(chan struct{}, 8)
	return func() {
		slots <- struct{}{}
		time.Sleep(20 * time.Millisecond)
		<-slots
	}
}

func TestAnAdaptiveLimitHoldsADependencyAtItsCapacityAndThenLifts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, query := newTraffic(t, bulkhead.Config{Adaptive: true, MaxConcurrent: new(5000)}), poolOfEight()
		tr.send(200, 1, query)
		tr.send(1200, 3, query)
		served, _ := tr.send(1200, 3, query)
		if s := tr.Status(); len(served) < 1150 || served[len(served)-1] > 100*time.Millisecond || s.Limit > 40 || s.LimitReason == "" {
			t.Errorf("served %d in 3 s, the slowest in %v, with the status %+v", len(served), served[len(served)-1], s)
		}
		if err := tr.Update(bulkhead.Config{Adaptive: true, MaxConcurrent: new(4000)}); err != nil || tr.Status().Limit > 40 {
			t.Errorf("a reload gave %v and the status %+v", err, tr.Status())
		}
		tr.send(200, 1, query)
		if _, refused := tr.send(200, 2, query); refused > 0 || tr.Status().Limit != 4000 || tr.Status().LimitReason != "" {
			t.Errorf("afterwards %d were refused, with the status %+v", refused, tr.Status())
		}
	})
}

func TestAnAdaptiveLimitRefusesNothingToADependencyThatIsMerelySlower(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTraffic(t, bulkhead.Config{Adaptive: true})
		tr.send(200, 1, func() { time.Sleep(20 * time.Millisecond) })
		if _, refused := tr.send(200, 10, func() { time.Sleep(200 * time.Millisecond) }); refused > 0 || tr.Status().Limit != -1 {
			t.Errorf("%d were refused, with the status %+v", refused, tr.Status())
		}
	})
}

func TestAnAdaptiveLimitWorksWhateverTheUnitOfWeight(t *testing.T) {
	for _, weights := range [][]int{{10}, {1 << 20}, {8, 10, 12}} {
		synctest.Test(t, func(t *testing.T) {
			tr, query := newTraffic(t, bulkhead.Config{Adaptive: true}), poolOfEight()
			tr.weights = weights
			tr.send(200, 1, query)
			tr.send(1200, 3, query)
			if served, _ := tr.send(1200, 2, query); len(served) < 750 || served[len(served)/2] > 200*time.Millisecond {
				t.Errorf("weights %v: served %d of 800 in a surge, with the status %+v", weights, len(served), tr.Status())
			}

			tr = newTraffic(t, bulkhead.Config{Adaptive: true})
			tr.weights = weights
			tr.send(200, 1, func() { time.Sleep(20 * time.Millisecond) })
			if _, refused := tr.send(200, 10, func() { time.Sleep(200 * time.Millisecond) }); refused > 0 || tr.Status().Limit != -1 {
				t.Errorf("weights %v: a slower dependency lost %d calls, with the status %+v", weights, refused, tr.Status())
			}
		})
	}
}

func TestAnAdaptiveLimitKeepsToItsCeilingAndShutsOutNoWeightBelowIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, query := newTraffic(t, bulkhead.Config{Adaptive: true, MaxConcurrent: new(100), MaxWait: time.Second}), poolOfEight()
		var running, over atomic.Int64
		counted := func() {
			if running.Add(1) > 100 {
				over.Add(1)
			}
			query()
			running.Add(-1)
		}
		tr.send(200, 1, counted)
		tr.send(1200, 3, counted)
		limit := tr.Status().Limit
		tr.calls.Wait()
		if err := tr.DoN(t.Context(), 60, func(context.Context) error { return nil }); err != nil || limit >= 60 || over.Load() > 0 {
			t.Errorf("a weight of 60 under a limit of %d gave %v; %d calls ran over the ceiling", limit, err, over.Load())
		}
	})
}
