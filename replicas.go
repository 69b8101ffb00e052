package spillway

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/spillway/spillway/replica"
)

const (
	// maxServices bounds memory where addresses come from callers.
	maxServices = 1000
	// serviceIdle is how long a service must have had no call to make room for another.
	serviceIdle = time.Minute
)

// services holds the replicas of each service that a Guard's calls are balanced over.
type services struct {
	mu      sync.RWMutex
	sets    map[string]*replica.Set
	sweptAt time.Time
}

// Replicas returns the health of a service's replicas, for a load balancer to
// consult on each call. The Set appears in g's snapshots and events. A Guard keeps
// at most 1,000 services; beyond that it returns a new Set each time.
func (g *Guard) Replicas(service string) *replica.Set {
	s := &g.services
	s.mu.RLock()
	set := s.sets[service]
	s.mu.RUnlock()
	if set != nil {
		return set
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if set = s.sets[service]; set != nil {
		return set
	}
	set = &replica.Set{Switches: g.switches, OnChange: func(r replica.Status) {
		dryRun, _ := g.switches()
		g.publish(Event{Kind: EventReplica, Message: fmt.Sprintf("replica %s of %s is %s", r.Address, service, r.State), Replica: &r, DryRun: dryRun})
	}}
	if s.sets == nil {
		s.sets = map[string]*replica.Set{}
	}
	if len(s.sets) >= maxServices && time.Since(s.sweptAt) >= time.Second {
		s.sweptAt = time.Now()
		maps.DeleteFunc(s.sets, func(_ string, set *replica.Set) bool { return time.Since(set.Status().LastCall) > serviceIdle })
	}
	if len(s.sets) < maxServices {
		s.sets[service] = set
	}
	return set
}

func (g *Guard) switches() (dryRun, disabled bool) {
	rules := &g.table.set.Load().rules
	return rules.DryRun, rules.Disabled
}

func (s *services) statuses() map[string]replica.SetStatus {
	s.mu.RLock()
	sets := maps.Clone(s.sets)
	s.mu.RUnlock()
	if len(sets) == 0 {
		return nil
	}
	statuses := make(map[string]replica.SetStatus, len(sets))
	for service, set := range sets {
		statuses[service] = set.Status()
	}
	return statuses
}
