package spillway

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/internal/adaptive"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/stats"
)

// A Resource is a name with rules and statistics, such as a dependency or a
// route. Get one from [Guard.Resource]. It is safe for concurrent use.
type Resource struct {
	guard    *Guard
	timeline *admit.Timeline
	plan     atomic.Pointer[plan]
	override atomic.Pointer[override]
	drill    atomic.Pointer[drill]
	name     string
	matchAs  string // the name that rules are matched to; a pattern, for an overflow resource
	born     time.Duration
	serves   atomic.Bool // it has had an inbound call
	pinned   atomic.Bool // code may have kept the handle

	// These three are guarded by Guard.mu.
	kind     nameKind
	wasRuled bool // its kind was ruled at first
	defaults *entry

	stats        stats.Recorder
	silence      judge.Silence
	backpressure backpressure
	route        adaptive.Route
	health       atomic.Pointer[health]
	abandoned    atomic.Int64
	waiting      atomic.Int64
	transitions  [breaker.HalfOpen + 1]atomic.Uint64
}

// Name returns the resource's name.
func (r *Resource) Name() string { return r.name }

// State returns the state that an override forces or, with no override, the worst
// state among r's breakers. Breakers in a dry run are ignored. With no breaker, the
// state is closed.
func (r *Resource) State() breaker.State { return r.state(r.timeline.Now()) }

func (r *Resource) state(now time.Duration) breaker.State {
	if o := r.overridden(now); o != nil {
		if o.Action == ForceOpen {
			return breaker.Open
		}
		return breaker.Closed
	}
	worst := breaker.Closed
	for _, b := range r.plan.Load().breakers {
		if state := b.live.StatusAt(now).State; !b.dry && worst != breaker.Open && state != breaker.Closed {
			worst = state
		}
	}
	return worst
}

func (r *Resource) count(counter stats.Counter) { r.stats.Count(r.timeline.Now(), counter) }

// idle reports whether dropping r would lose nothing that a decision depends on.
func (r *Resource) idle(now time.Duration) bool {
	p := r.plan.Load()
	return now-r.born >= idleAfter && r.stats.Quiet(now, idleAfter) && r.overridden(now) == nil && r.drill.Load() == nil &&
		!slices.ContainsFunc(p.ownLimiters(), func(l limiterRule) bool { return !l.live.Idle(now) }) &&
		!slices.ContainsFunc(p.breakers, func(b breakerRule) bool { return b.live.StatusAt(now).ProbeIn > 0 })
}

// breakerChanged runs under b's lock, which is what keeps its events in order.
func (r *Resource) breakerChanged(b breaker.Guarded, t breaker.Transition) {
	for _, rule := range r.plan.Load().breakers {
		if rule.live != b {
			continue
		}
		if !rule.dry {
			r.transitions[t.To].Add(1)
		}
		r.guard.publish(Event{
			Kind: EventBreaker, Resource: r.name, Rule: rule.place, DryRun: rule.dry, Message: t.String(), Breaker: &t,
		})
	}
}
