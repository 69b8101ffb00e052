package spillway

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultMaxResources = 20_000
	defaultMaxDynamic   = 2_000
	// maxDynamicName keeps the cap on names from being undone by their length.
	maxDynamicName = 512
	// idleAfter is how long a dynamic resource must go unused before it may be evicted.
	idleAfter = time.Minute
	// sweepEvery spaces the searches for idle resources, which visit them all.
	sweepEvery = 5 * time.Second
	// overflowName begins the names of the resources that stand in for those with no room.
	overflowName = "(overflow)"
)

// A nameKind says which cap a resource counts against.
type nameKind uint8

const (
	dynamic nameKind = iota // MaxDynamic; may be evicted
	pinned                  // MaxResources
	ruled                   // named by a rule, or an overflow resource; the rules bound these
)

// A table holds a Guard's resources. Lookups take no lock; changes hold Guard.mu.
type table struct {
	byName     sync.Map
	set        atomic.Pointer[ruleSet] // the last that every resource was given
	overflowed atomic.Uint64
	evicted    atomic.Uint64

	count     [ruled + 1]atomic.Int64
	nextSweep atomic.Int64
}

func (t *table) find(name string) *Resource {
	v, _ := t.byName.Load(name)
	r, _ := v.(*Resource)
	return r
}

func (t *table) all() iter.Seq[*Resource] {
	return func(yield func(*Resource) bool) {
		t.byName.Range(func(_, r any) bool { return yield(r.(*Resource)) })
	}
}

// Resource returns the resource with this name, and creates it if it is new. You can
// keep the result: it follows later rule changes. A resource with no rules only
// measures its calls.
//
// Use it for names that are fixed in code. Beyond [Config.MaxResources] names it
// returns a shared resource, as [Guard.Dynamic] does.
func (g *Guard) Resource(name string) *Resource {
	if r := g.table.find(name); r != nil && r.pinned.Load() {
		return r
	}
	return g.add(name, pinned)
}

// Dynamic is like [Guard.Resource] for names that come from traffic, such as a host
// or a route. Call it for each call, and do not keep the result: once there are
// [Config.MaxDynamic] names, those idle for a minute are dropped.
//
// If there is still no room, or the name is longer than 512 bytes, Dynamic returns a
// shared resource. Its name is "(overflow)" followed by the most specific pattern
// that matches, and it has that pattern's rules. A name that has its own entry in
// the rules always gets its own resource.
func (g *Guard) Dynamic(name string) *Resource {
	if r := g.table.find(name); r != nil {
		return r
	}
	return g.add(name, dynamic)
}

func (g *Guard) add(name string, want nameKind) *Resource {
	t := &g.table
	// A name with no room comes here on every call, so it must not wait for an Apply.
	if r := g.knownOverflow(name, want); r == nil {
		g.mu.Lock()
	} else if !g.sweepIsDue(want) || !g.mu.TryLock() {
		t.overflowed.Add(1)
		return r
	}
	defer g.mu.Unlock()
	r := t.find(name)
	if r == nil {
		r = g.place(name, want)
	}
	if want == pinned && !r.pinned.Swap(true) && r.kind == dynamic {
		t.move(r, pinned)
	}
	return r
}

// knownOverflow returns name's overflow resource, if there is one and name has no room.
func (g *Guard) knownOverflow(name string, want nameKind) *Resource {
	set := g.table.set.Load()
	if g.fits(name, want) || set.names(name) || g.table.find(name) != nil {
		return nil
	}
	shared, _ := set.overflow(name)
	if r := g.table.find(shared); r != nil && (want != pinned || r.pinned.Load()) {
		return r
	}
	return nil
}

func (g *Guard) fits(name string, want nameKind) bool {
	count := int(g.table.count[want].Load())
	if want == pinned {
		return count < cmp.Or(g.config.MaxResources, defaultMaxResources)
	}
	return count < cmp.Or(g.config.MaxDynamic, defaultMaxDynamic) && len(name) <= maxDynamicName && !strings.HasPrefix(name, overflowName)
}

func (g *Guard) sweepIsDue(want nameKind) bool {
	return want == dynamic && !g.fits("", dynamic) && int64(g.timeline.Now()) >= g.table.nextSweep.Load()
}

// overflow returns the name of the resource that name shares if it has no room,
// and the pattern whose rules that has.
func (s *ruleSet) overflow(name string) (shared, matchAs string) {
	for _, e := range slices.Backward(s.patterns) {
		if e.matches(name) {
			return overflowName + " " + e.key, e.key
		}
	}
	return overflowName, overflowName
}

// The methods below need Guard.mu.

// place returns a new resource for name, or else its overflow resource.
func (g *Guard) place(name string, want nameKind) *Resource {
	t := &g.table
	if g.set.names(name) {
		want = ruled
	} else if now := g.timeline.Now(); g.sweepIsDue(want) {
		t.nextSweep.Store(int64(now + sweepEvery))
		for r := range t.all() {
			if r.kind == dynamic && r.idle(now) {
				t.evict(r)
			}
		}
	}
	if want == ruled || g.fits(name, want) {
		name = strings.Clone(name) // it may be a slice of a large request
		return g.create(name, name, want)
	}
	t.overflowed.Add(1)
	shared, matchAs := g.set.overflow(name)
	if r := t.find(shared); r != nil {
		return r
	}
	cause := "Config.MaxDynamic is reached"
	switch {
	case want == pinned:
		cause = "Config.MaxResources is reached"
	case len(name) > maxDynamicName:
		cause = fmt.Sprintf("the name is over %d bytes", maxDynamicName)
	case strings.HasPrefix(name, overflowName):
		cause = "the name is reserved"
	}
	g.publish(Event{
		Kind:     EventOverflow,
		Resource: shared,
		Message:  fmt.Sprintf("%.80q and names like it share this resource, because %s", name, cause),
	})
	return g.create(shared, matchAs, ruled)
}

func (g *Guard) create(name, matchAs string, q nameKind) *Resource {
	r := &Resource{guard: g, timeline: g.timeline, name: name, matchAs: matchAs, born: g.timeline.Now(), kind: q, wasRuled: q == ruled}
	r.route.Name = name
	r.plan.Store(&plan{})
	r.compile(g.set)
	g.table.count[q].Add(1)
	g.table.byName.Store(name, r)
	return r
}

// review deals with a resource that had room because of a rule, after a reload.
// With that rule gone it is like any other, but is dropped as soon as it is idle.
func (g *Guard) review(r *Resource) {
	now, t := g.timeline.Now(), &g.table
	switch {
	case !r.wasRuled || r.kind == pinned:
	case r.name == overflowName, g.set.names(r.name), r.name != r.matchAs && g.set.entries[r.matchAs] != nil:
		t.move(r, ruled)
	case r.pinned.Load():
		t.move(r, pinned)
	case r.idle(now), r.kind == ruled && !g.fits(r.name, dynamic) && r.overridden(now) == nil && r.drill.Load() == nil:
		t.evict(r)
	default:
		t.move(r, dynamic)
	}
}

func (t *table) move(r *Resource, to nameKind) {
	if r.kind != to {
		t.count[r.kind].Add(-1)
		t.count[to].Add(1)
		r.kind = to
	}
}

func (t *table) evict(r *Resource) {
	t.byName.Delete(r.name)
	t.count[r.kind].Add(-1)
	t.evicted.Add(1)
}
