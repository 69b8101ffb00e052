package spillway_test

import (
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/overload"
)

func TestDefaultsLieBetweenPatternsAndTheExactName(t *testing.T) {
	withDep(t, "", func(f fixture) {
		timeout := func() time.Duration { return timed(func() { f.is(f.do(hang), spillway.ErrTimeout) }) }
		f.is(f.r.SetDefaults(spillway.ResourceRules{Timeout: new(2 * time.Second)}), nil)
		f.is(f.g.Apply(parse(t, "resources: {'*': {timeout: 1s}}")), nil)
		equal(t, "under a pattern", timeout(), 2*time.Second)
		equal(t, "invalid defaults refused", f.r.SetDefaults(spillway.ResourceRules{Timeout: new(-time.Second)}) != nil, true)
		f.apply("timeout: 3s")
		equal(t, "under the exact name", timeout(), 3*time.Second)
	})
}

func TestOverloadDefaultsOutlastReloads(t *testing.T) {
	withDep(t, "", func(f fixture) {
		f.is(f.g.SetOverloadDefaults(overload.Config{MaxConcurrent: new(0)}), nil)
		f.apply("")
		_, err := f.r.Enter(f.Context(), spillway.Inbound())
		f.is(err, spillway.ErrOverloaded)
		f.is(f.g.Apply(parse(t, "overload: {max_concurrent: 1}")), nil)
		f.enter(spillway.Inbound()).Finish(spillway.Success)
	})
}

func TestFailWhenFullFeedsTheBreaker(t *testing.T) {
	withDep(t, tripsAtOnce+", bulkhead: {max_concurrent: 0}", func(f fixture) {
		_, err := f.r.Enter(f.Context(), spillway.FailWhenFull())
		f.is(err, spillway.ErrBulkheadFull)
		f.inState(breaker.Open)
	})
}
