package spillway

import (
	"cmp"
	"fmt"
	"iter"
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

// A tenure is the terms on which a resource is in the table.
type tenure int32

const (
	dynamic tenure = iota // under MaxDynamic; may be evicted
	pinned                // under MaxResources
	ruled                 // named by a rule, or an overflow resource; the rules bound these
)

// A table holds a Guard's resources. Lookups take no lock; changes hold Guard.mu.
type table struct {
	byName     sync.Map
	overflowed atomic.Uint64
	evicted    atomic.Uint64

	count     [ruled + 1]int
	nextSweep time.Duration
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

// Resource returns the resource with this name, creating it if need be. The
// handle lasts, and follows later rule changes. With no rule it only measures.
//
// It is for names in code. Past [Config.MaxResources] it overflows as
// [Guard.Dynamic] does.
func (g *Guard) Resource(name string) *Resource {
	if r := g.table.find(name); r != nil && tenure(r.tenure.Load()) != dynamic {
		return r
	}
	return g.add(name, pinned)
}

// Dynamic is Resource for names that are made up from traffic, such as a host or
// a route. Look the name up for each call, rather than keeping the handle: when
// there are [Config.MaxDynamic] of them, those idle for a minute make way.
//
// If there is still no room, or the name is longer than 512 bytes, Dynamic returns
// a resource named "(overflow)" and the most specific pattern that matches, which
// is shared and has that pattern's rules. A name with a rule of its own always
// has room.
func (g *Guard) Dynamic(name string) *Resource {
	if r := g.table.find(name); r != nil {
		return r
	}
	return g.add(name, dynamic)
}

func (g *Guard) add(name string, want tenure) *Resource {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := &g.table
	if r := t.find(name); r != nil {
		if want == pinned && r.tenure.CompareAndSwap(int32(dynamic), int32(pinned)) {
			t.count[dynamic]--
			t.count[pinned]++
		}
		return r
	}
	switch {
	case g.set.names(name):
		want = ruled
	case want == pinned && t.count[pinned] < cmp.Or(g.config.MaxResources, defaultMaxResources):
	case want == dynamic && len(name) <= maxDynamicName && !strings.HasPrefix(name, overflowName) && g.makeRoom():
	default:
		return g.overflow(name)
	}
	name = strings.Clone(name) // it may be a slice of a large request
	return g.create(name, name, want)
}

func (g *Guard) create(name, matchAs string, terms tenure) *Resource {
	r := &Resource{guard: g, timeline: g.timeline, name: name, matchAs: matchAs, born: g.timeline.Now()}
	r.tenure.Store(int32(terms))
	r.plan.Store(&plan{})
	r.compile(g.set)
	g.table.count[terms]++
	g.table.byName.Store(name, r)
	return r
}

// makeRoom reports whether another dynamic resource fits, evicting idle ones if it must.
func (g *Guard) makeRoom() bool {
	t, limit := &g.table, cmp.Or(g.config.MaxDynamic, defaultMaxDynamic)
	if now := g.timeline.Now(); t.count[dynamic] >= limit && now >= t.nextSweep {
		t.nextSweep = now + sweepEvery
		for r := range t.all() {
			if tenure(r.tenure.Load()) == dynamic && r.idle(now) {
				t.byName.Delete(r.name)
				t.count[dynamic]--
				t.evicted.Add(1)
			}
		}
	}
	return t.count[dynamic] < limit
}

// overflow returns the stand-in for a name that has no room.
func (g *Guard) overflow(name string) *Resource {
	g.table.overflowed.Add(1)
	standIn, matchAs := overflowName, overflowName
	if layers := g.set.match(name, nil); len(layers) > 0 {
		matchAs = layers[len(layers)-1].key
		standIn += " " + matchAs
	}
	if r := g.table.find(standIn); r != nil {
		return r
	}
	g.publish(Event{
		Kind:     EventOverflow,
		Resource: standIn,
		Message:  fmt.Sprintf("no room for %.80q; it and others like it share this resource", name),
	})
	return g.create(standIn, matchAs, ruled)
}
