package spillway_test

import (
	"context"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/ratelimit"
)

const roundTrip = 5 * time.Millisecond

// A distantFleet keeps one token bucket and one set of slots, a round trip away.
type distantFleet struct {
	mu        sync.Mutex
	elsewhere int64 // slots that other instances hold
	held      int64
	full      time.Time // when the bucket is
}

func (*distantFleet) State() ratelimit.FleetState {
	return ratelimit.FleetState{Instances: 4, MaxWait: 20 * time.Millisecond}
}

func (f *distantFleet) LeaseSlots(q bulkhead.SlotRequest) (int64, error) {
	time.Sleep(roundTrip)
	f.mu.Lock()
	defer f.mu.Unlock()
	granted := min(q.Wanted, q.Limit-f.elsewhere)
	f.held = max(granted, q.Held)
	return granted, nil
}

func (f *distantFleet) Lease(q ratelimit.LeaseRequest) (ratelimit.Lease, error) {
	time.Sleep(roundTrip)
	f.mu.Lock()
	defer f.mu.Unlock()
	interval := float64(q.Per) / q.Limit
	level := float64(q.Burst-q.Spent) - float64(max(time.Until(f.full), 0))/interval
	permits := max(min(q.Most, int64(math.Floor(level+1e-6))), 0)
	until := func(want int64) time.Duration { return time.Duration(max(float64(want+permits)-level, 0) * interval) }
	f.full = time.Now().Add(until(q.Burst))
	return ratelimit.Lease{Permits: permits, Next: until(q.Least)}, nil
}

// inDryRuns runs test with a dry run set on the rule, on the resource and on the file.
func inDryRuns(t *testing.T, rule string, elsewhere int64, test func(f fixture)) {
	t.Helper()
	for _, text := range []string{
		"resources: {dep: {%s, scope: fleet, dry_run: true}}}",
		"resources: {dep: {%s, scope: fleet}, dry_run: true}}",
		"{dry_run: true, resources: {dep: {%s, scope: fleet}}}}",
	} {
		fleet := &distantFleet{elsewhere: elsewhere}
		withConfig(t, spillway.Config{Rules: parse(t, fmt.Sprintf(text, rule)), Fleet: fleet}, func(f fixture) {
			test(f)
			time.Sleep(time.Second)
			synctest.Wait()
			equal(t, "slots held in the end", fleet.held, 0)
		})
	}
}

// atOnce makes n calls side by side that last for d, and checks that none is delayed.
func (f fixture) atOnce(n int, d time.Duration) {
	var calls sync.WaitGroup
	took := timed(func() {
		for range n {
			calls.Go(func() { _ = f.do(func(context.Context) error { time.Sleep(d); return nil }) })
		}
		calls.Wait()
	})
	equal(f.T, "time taken", took, d)
}

func TestDryRunOfAFleetsBulkheadCountsWithoutWaiting(t *testing.T) {
	for _, c := range []struct {
		elsewhere            int64
		rounds, calls        int
		lasting, pause       time.Duration
		wouldRefuseEachRound int
	}{
		{0, 5, 3, 100 * time.Millisecond, time.Second, 0},
		{0, 5, 5, 100 * time.Millisecond, time.Second, 2},
		{2, 5, 3, 100 * time.Millisecond, time.Second, 2},
		{3, 5, 1, 0, time.Second, 1},
		{2, 1500, 1, 0, 0, 0},
		{2, 200, 1, 3 * time.Millisecond, 0, 0},
	} {
		inDryRuns(t, "bulkhead: {max_concurrent: 3", c.elsewhere, func(f fixture) {
			for range c.rounds {
				f.atOnce(c.calls, c.lasting)
				time.Sleep(c.pause)
			}
			time.Sleep(time.Second)
			equal(t, fmt.Sprint("would refuse, of ", c), int(f.total().WouldRefuse.BulkheadFull), c.rounds*c.wouldRefuseEachRound)
			equal(t, "successes", int(f.total().Successes), c.rounds*c.calls)
			equal(t, "in flight", f.r.Snapshot().Bulkhead.Status.InFlight, 0)
		})
	}
}

func TestDryRunOfAFleetsRateLimitCountsWithoutWaiting(t *testing.T) {
	for _, c := range []struct {
		calls int
		every time.Duration
	}{{1, 125 * time.Millisecond}, {1, 20 * time.Millisecond}, {8, time.Second}, {30, time.Second}, {10, 100 * time.Millisecond}} {
		inDryRuns(t, "rate_limit: {limit: 10", 0, func(f fixture) {
			for range 20 * time.Second / c.every {
				f.atOnce(c.calls, 0)
				time.Sleep(c.every)
			}
			offered := float64(f.total().Successes)
			passed := offered - float64(f.total().WouldRefuse.RateLimited)
			f.between(fmt.Sprint("calls within the limit, of ", c), passed, min(offered, 195), min(offered, 225))
			equal(t, "degraded", f.r.Snapshot().RateLimits[0].Status.Degraded, false)
		})
	}
}

func TestDryRunCountsACallAsShedOrAdmittedButNotBoth(t *testing.T) {
	withRules(t, "overload: {max_concurrent: 1, dry_run: true}", func(f fixture) {
		first := f.enter(spillway.Inbound())
		for range 3 {
			f.enter(spillway.Inbound()).Finish(spillway.Success)
		}
		first.Finish(spillway.Success)
		f.enter(spillway.Inbound()).Finish(spillway.Success)
		normal := f.g.Snapshot().Overload.Priorities[1]
		equal(t, "shed, and admitted since", [2]uint64{normal.Shed, normal.Admitted}, [2]uint64{3, 1})
	})
}
