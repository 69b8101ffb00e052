package spillway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/spillway/spillway"
)

func taking(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestStatisticsOverTime(t *testing.T) {
	withDep(t, "", func(f fixture) {
		for i := range 100 {
			f.is(f.do(taking(time.Duration(i+1)*500*time.Microsecond)), nil)
		}
		f.is(f.do(fail), errDown)
		recent := f.r.Snapshot().Recent
		for q, want := range map[float64]time.Duration{0.5: 25 * time.Millisecond, 0.99: 49500 * time.Microsecond} {
			if got := recent.Latency.Quantile(q); (got - want).Abs() > want/20 {
				t.Errorf("quantile %v = %v, want about %v", q, got, want)
			}
		}
		equal(t, "merged", recent.Latency.Merge(recent.Latency).Count(), 202)

		time.Sleep(5 * time.Second)
		equal(t, "recent after 5 s", f.r.Snapshot().Recent.Successes, 100)
		time.Sleep(5 * time.Second)
		equal(t, "recent after 10 s", f.r.Snapshot().Recent.Successes, 0)
		history := f.g.History("dep")
		equal(t, "history", fmt.Sprint(len(history), history[0].Successes, history[0].Failures, history[1].Successes), "2 100 1 0")

		time.Sleep(5 * time.Minute)
		history = f.g.History("dep")
		equal(t, "points", len(history), 60)
		for _, p := range history {
			equal(t, "old successes", p.Successes, 0)
		}
		equal(t, "total", f.total().Successes, 100)
	})
}

func TestEveryConcurrentCallIsCountedOnce(t *testing.T) {
	g := newGuard(t, spillway.Config{Rules: depRules(t, "breaker: {}")})
	r := g.Resource("dep")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 10_000 {
				_ = r.Do(t.Context(), succeed)
				if i%1000 == 0 {
					r.Snapshot()
				}
			}
		})
	}
	callers.Wait()
	s := r.Snapshot()
	equal(t, "successes, samples", [2]uint64{s.Total.Successes, s.Total.Latency.Count()}, [2]uint64{80_000, 80_000})
	equal(t, "in flight", s.InFlight, 0)
}

func TestSnapshotsChangeNoDecision(t *testing.T) {
	script := func(look bool) (decisions string) {
		withDep(t, "breaker: {min_calls: 3, window: 2s, open_for: 1s, probes: 2}, rate_limit: {limit: 4}", func(f fixture) {
			dice := rand.New(rand.NewPCG(1, 2))
			for range 2000 {
				time.Sleep(time.Duration(dice.IntN(400)) * time.Millisecond)
				if look {
					f.g.Snapshot()
				}
				decisions += fmt.Sprintln(f.do([]func(context.Context) error{succeed, fail}[dice.IntN(2)]))
			}
			equal(t, "the breaker opened", f.r.Snapshot().Transitions.Open > 10, true)
		})
		return decisions
	}
	equal(t, "same decisions", script(false) == script(true), true)
}

func TestSnapshotSurvivesJSON(t *testing.T) {
	withDep(t, tripsAtOnce+`, throttle: {}, rate_limit: {limit: 1}, bulkhead: {max_concurrent: 1},
		key_concurrency: {max_concurrent: 1, key: user}, retry: {}`, func(f fixture) {
		f.is(f.do(fail), spillway.ErrOpen)
		sent, err := json.Marshal(f.g.Snapshot())
		f.is(err, nil)
		var got spillway.Snapshot
		f.is(json.Unmarshal(sent, &got), nil)
		again, err := json.Marshal(got)
		f.is(err, nil)
		equal(t, "JSON", string(again), string(sent))
	})
}
