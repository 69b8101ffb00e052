package spillway

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
	"github.com/spillway/spillway/replica"
	"github.com/spillway/spillway/retry"
)

// A Snapshot is the state of a Guard at one moment. Taking one changes no
// decision. It survives a round trip through JSON.
type Snapshot struct {
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	// Rules says which rules are in force, and what is wrong with them.
	Rules    RulesStatus     `json:"rules"`
	Overload overload.Status `json:"overload"`
	// Fleet is nil unless the Guard is an instance of one.
	Fleet *FleetStatus `json:"fleet,omitempty"`
	// Incidents is nil unless [Config.IncidentDir] is set.
	Incidents *IncidentStatus `json:"incidents,omitempty"`
	// Resources is sorted by name.
	Resources []ResourceSnapshot          `json:"resources"`
	Pools     map[string]bulkhead.Status  `json:"pools,omitempty"`
	Quotas    map[string]ratelimit.Status `json:"quotas,omitempty"`
	// Replicas is by service; see [Guard.Replicas].
	Replicas map[string]replica.SetStatus `json:"replicas,omitempty"`
	// Overflowed counts the lookups that found the table of resources full, and
	// Evicted the idle dynamic resources that were dropped to make room.
	Overflowed uint64 `json:"overflowed"`
	Evicted    uint64 `json:"evicted"`
	// Events holds up to 500 recent events, oldest first. When it is full, the oldest
	// event of the most common kind is dropped.
	Events []Event `json:"events,omitempty"`
}

// RulesStatus describes the rules in force.
type RulesStatus struct {
	// Source and Version are the name and version of the [Document] that they
	// came from. Version is empty for rules given in Go.
	Source   string    `json:"source,omitempty"`
	Version  string    `json:"version,omitempty"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Applied  time.Time `json:"applied"`
	// Error says why the source's present document is not the one in force.
	Error    string `json:"error,omitempty"`
	DryRun   bool   `json:"dry_run,omitempty"`
	Disabled bool   `json:"disabled,omitempty"`
	// Unmatched lists the entries that no resource has matched, which are often
	// misspelt.
	Unmatched []string `json:"unmatched,omitempty"`
}

// FleetStatus is what an instance knows of its fleet.
type FleetStatus struct {
	// Instances is how many instances share each limit. It is an estimate while the
	// store is unreachable.
	Instances int `json:"instances"`
	// Degraded is set while the fleet's store is unreachable.
	Degraded bool `json:"degraded,omitempty"`
}

// A ResourceSnapshot is the state of one resource.
type ResourceSnapshot struct {
	Name string `json:"name"`
	// Inbound reports that it has had calls with the option [Inbound].
	Inbound bool `json:"inbound,omitempty"`
	// State is that of [Resource.State].
	State    breaker.State `json:"state"`
	Override *Override     `json:"override,omitempty"`
	// Drill is the [DrillDelay] or [DrillFail] in force, if any.
	Drill *Override `json:"drill,omitempty"`
	// Troubles lists the resource's troubles that have not ended.
	Troubles []Trouble `json:"troubles,omitempty"`
	// Transitions counts the changes of state of its breakers, except in a dry run.
	Transitions Transitions `json:"transitions,omitzero"`
	DryRun      bool        `json:"dry_run,omitempty"`
	Disabled    bool        `json:"disabled,omitempty"`
	// InFlight counts running attempts. Abandoned counts those among them whose
	// caller has stopped waiting; see [Go].
	InFlight  int `json:"in_flight"`
	Abandoned int `json:"abandoned,omitempty"`
	// Waiting counts the calls that wait for a rate limit, or pause under [WithWait].
	Waiting int `json:"waiting,omitempty"`
	// Total covers the resource's life, and Recent its last 5 to 10 seconds.
	Total  Stats `json:"total"`
	Recent Stats `json:"recent"`
	// Errors is nil if nothing has failed for five minutes and State is closed.
	Errors *ErrorSummary `json:"errors,omitempty"`

	// Rules lists the sections in force, from all the entries that match.
	Rules          []Section                           `json:"rules,omitempty"`
	Breakers       []RuleStatus[breaker.Status]        `json:"breakers,omitempty"`
	Throttle       *RuleStatus[breaker.ThrottleStatus] `json:"throttle,omitempty"`
	RateLimits     []RuleStatus[ratelimit.Status]      `json:"rate_limits,omitempty"`
	KeyConcurrency []RuleStatus[bulkhead.KeyedStatus]  `json:"key_concurrency,omitempty"`
	Bulkhead       *RuleStatus[bulkhead.Status]        `json:"bulkhead,omitempty"`
	RetryBudget    *RuleStatus[retry.BudgetStatus]     `json:"retry_budget,omitempty"`
	// Pool is the key of the resource's pool in [Snapshot.Pools].
	Pool string `json:"pool,omitempty"`
	// Quota is the key of its quota in [Snapshot.Quotas]. The quota is also the last
	// of RateLimits.
	Quota string `json:"quota,omitempty"`
}

// Transitions counts changes of state, by the state entered.
type Transitions struct {
	Open     uint64 `json:"open"`
	HalfOpen uint64 `json:"half_open"`
	Closed   uint64 `json:"closed"`
}

// A Section is one part of the rules in force for a resource.
type Section struct {
	Key   string `json:"key"`   // such as "breaker"
	Value string `json:"value"` // as one line of YAML
	From  string `json:"from"`  // the name or pattern of the entry that set it
}

// A RuleStatus is the live state of one rule.
type RuleStatus[S any] struct {
	// Rule is the rule's place in the rule file, as in [Rejection].
	Rule   string `json:"rule"`
	DryRun bool   `json:"dry_run,omitempty"`
	Status S      `json:"status"`
}

// Snapshot returns the state of g and all its resources.
func (g *Guard) Snapshot() Snapshot {
	return g.snapshotOf(slices.SortedFunc(g.table.all(), func(a, b *Resource) int { return cmp.Compare(a.name, b.name) }))
}

func (g *Guard) snapshotOf(resources []*Resource) Snapshot {
	now := g.timeline.Now()
	s := Snapshot{
		Time:       g.wallTime(),
		Started:    g.timeline.Time(0),
		Overload:   g.shedder.Status(),
		Incidents:  g.recorder.snapshot(),
		Replicas:   g.services.statuses(),
		Overflowed: g.table.overflowed.Load(),
		Evicted:    g.table.evicted.Load(),
		Events:     g.events.recent(),
	}
	g.mu.Lock()
	set := g.set
	s.Rules = g.status
	s.Rules.Unmatched = set.unmatched()
	g.mu.Unlock()

	if g.config.Fleet != nil {
		state := g.config.Fleet.State()
		s.Fleet = &FleetStatus{Instances: state.Instances, Degraded: state.Degraded}
	}
	s.Pools = make(map[string]bulkhead.Status, len(set.pools))
	for name, pool := range set.pools {
		s.Pools[name] = pool.live.Status()
	}
	s.Quotas = make(map[string]ratelimit.Status, len(set.quotas))
	for name, quota := range set.quotas {
		s.Quotas[name] = quota.live.StatusAt(now)
	}
	s.Resources = make([]ResourceSnapshot, len(resources))
	for i, r := range resources {
		s.Resources[i] = r.snapshot(now)
	}
	return s
}

// Snapshot returns the state of r alone.
func (r *Resource) Snapshot() ResourceSnapshot { return r.snapshot(r.timeline.Now()) }

func (r *Resource) snapshot(now time.Duration) ResourceSnapshot {
	p := r.plan.Load()
	reading := r.stats.Read(now)
	s := ResourceSnapshot{
		Name:  r.name,
		State: r.state(now),
		Transitions: Transitions{
			Open:     r.transitions[breaker.Open].Load(),
			HalfOpen: r.transitions[breaker.HalfOpen].Load(),
			Closed:   r.transitions[breaker.Closed].Load(),
		},
		Inbound:        r.serves.Load(),
		DryRun:         p.dry,
		Disabled:       p.disabled,
		InFlight:       reading.InFlight,
		Abandoned:      int(r.abandoned.Load()),
		Total:          newStats(&reading.Total, now-r.born),
		Recent:         newStats(&reading.Recent, now-max(reading.Since, r.born)),
		Rules:          p.layers.sections(),
		Breakers:       statuses(p.breakers, func(b breaker.Guarded) breaker.Status { return b.StatusAt(now) }),
		Throttle:       first(statuses(p.throttle, func(t breaker.GuardedThrottle) breaker.ThrottleStatus { return t.StatusAt(now) })),
		RateLimits:     statuses(p.limiters, func(l ratelimit.Guarded) ratelimit.Status { return l.StatusAt(now) }),
		KeyConcurrency: statuses(p.keyed, (bulkhead.GuardedKeyed).Status),
		Bulkhead:       first(statuses(p.bulkhead, (bulkhead.Guarded).Status)),
		RetryBudget:    first(statuses(p.budget, func(b retry.GuardedBudget) retry.BudgetStatus { return b.StatusAt(now) })),
		Pool:           p.pool,
		Quota:          p.quota,
		Waiting:        int(r.waiting.Load()),
	}
	s.Errors, s.Troubles = r.recentErrors(now, s.State), r.troubles()
	if d := r.drill.Load(); d != nil {
		s.Drill = new(d.Override)
	}
	if o := r.overridden(now); o != nil {
		s.Override = new(o.Override)
	}
	return s
}

func statuses[C, M, S any](rules []rule[C, M], status func(M) S) []RuleStatus[S] {
	var list []RuleStatus[S]
	for _, r := range rules {
		list = append(list, RuleStatus[S]{Rule: r.place, DryRun: r.dry, Status: status(r.live)})
	}
	return list
}

func first[T any](list []T) *T {
	if len(list) == 0 {
		return nil
	}
	return &list[0]
}
