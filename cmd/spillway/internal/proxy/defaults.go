package proxy

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/internal/pattern"
)

// defaultBreaker hears of failures only while the whole service is down, so it
// needs few. It probes soon, since one probe a second harms no service, and does
// not wait on a probe that may be a long poll.
var defaultBreaker = breaker.Config{ConsecutiveFailures: 10, OpenFor: time.Second, ProbeLease: time.Second}

// defaults keeps the proxy's own timeout and breaker under the user's rules.
type defaults struct {
	guard       *spillway.Guard
	timeout     time.Duration
	unsubscribe func()

	mu     sync.Mutex // orders updates
	latest atomic.Pointer[inForce]
}

// inForce is what one generation of rules leaves of the defaults.
type inForce struct {
	generation uint64
	breaker    bool
	// standby is set while every breaker of the resource is in a dry run.
	standby bool
	// timeout is no rule, since a rule would also cut a reply that has gone quiet.
	timeout time.Duration // 0 for none
}

func newDefaults(g *spillway.Guard, timeout time.Duration) *defaults {
	d := &defaults{guard: g, timeout: timeout}
	d.unsubscribe = g.Subscribe(func(spillway.Event) { d.current() }) // so that an idle proxy's console is right
	d.current()
	return d
}

func (d *defaults) current() *inForce {
	if f := d.latest.Load(); f != nil && f.generation == d.guard.Generation() {
		return f
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if f, generation := d.latest.Load(), d.guard.Generation(); f == nil || f.generation != generation {
		d.latest.Store(d.update(generation))
	}
	return d.latest.Load()
}

func (d *defaults) update(generation uint64) *inForce {
	rules := d.guard.Rules()
	f := &inForce{generation: generation, breaker: true, timeout: d.timeout}
	untimed := rules.Disabled
	dry := d.guard.Resource(resource).Snapshot().DryRun // a timeout that only reports replaces nothing
	for name, entry := range rules.Resources {
		for _, limit := range []*time.Duration{entry.Timeout, entry.Deadline} {
			if limit != nil {
				f.timeout = max(f.timeout, *limit) // a route that is allowed longer gets it
			}
		}
		// A resource's defaults would lie above the patterns that match it.
		if pattern.Parse(name).Match(resource) {
			f.breaker = f.breaker && entry.Breaker == nil
			untimed = untimed || entry.Timeout != nil && (!dry || *entry.Timeout == 0) || entry.Disabled != nil && *entry.Disabled
		}
	}
	if untimed {
		f.timeout = 0
	}
	var own spillway.ResourceRules
	if f.breaker {
		own.Breaker = []breaker.Config{defaultBreaker}
	}
	if err := d.guard.Resource(resource).SetDefaults(own); err != nil {
		f.breaker = false // the rules name so many resources that this one has no state of its own
	}
	now := d.guard.Resource(resource).Snapshot()
	enforced := func(b spillway.RuleStatus[breaker.Status]) bool { return !b.DryRun && !now.DryRun }
	f.standby = !now.Disabled && len(now.Breakers) > 0 && !slices.ContainsFunc(now.Breakers, enforced)
	return f
}
