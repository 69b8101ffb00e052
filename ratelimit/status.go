package ratelimit

import (
	"math"
	"time"
)

// Status describes a Limiter at one moment.
type Status struct {
	// Unlimited is set if the rule has no Limit. The five fields below are then 0.
	Unlimited bool `json:"unlimited,omitempty"`
	// Limit is the calls admitted in each Per, once warm.
	Limit float64       `json:"limit"`
	Per   time.Duration `json:"per_ns"`
	// Burst is the most calls admitted at once.
	Burst int64 `json:"burst"`
	// Current is the limit that this process applies by itself. It is less than
	// Limit while warming up, and while Degraded.
	Current float64 `json:"current"`
	// Available is how many calls would be admitted at once. It is 0 if Keyed. In
	// a fleet it counts only the permits that this instance already holds.
	Available int64 `json:"available"`

	// Keyed is set if each key or caller has an allowance of its own.
	Keyed bool `json:"keyed,omitempty"`
	// Keys is how many values are tracked, besides those with an override.
	Keys int `json:"keys,omitempty"`
	// Forgotten counts the values that were dropped before their allowance had
	// refilled. If it grows, MaxKeys is too low for the traffic.
	Forgotten uint64 `json:"forgotten,omitempty"`
	// Overflowed counts the new values that found every tracked value hot, and went to
	// the extra table, which Keys does not count.
	Overflowed uint64 `json:"overflowed,omitempty"`

	// Instances is the size of the fleet that shares the limit, or 0 if it is local.
	Instances int `json:"instances,omitempty"`
	// Degraded is set while the fleet's store does not answer, and this instance
	// keeps to its own share.
	Degraded bool `json:"degraded,omitempty"`
}

// Status describes l. It changes no decision.
func (l *Limiter) Status() Status { return guarded{l}.StatusAt(l.timeline.Now()) }

func (l guarded) StatusAt(now time.Duration) Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.rule.Load()
	st := Status{Unlimited: r.shape == nil, Keyed: r.keys != nil}
	if st.Keyed {
		st.Keys, st.Forgotten, st.Overflowed = int(r.keys.size.Load()), r.keys.forgotten.Load(), r.keys.overflowed.Load()
	}
	if r.member != nil {
		st.Instances, st.Degraded = r.member.status(now)
	}
	s := r.shape
	if s == nil {
		return st
	}
	st.Limit, st.Per, st.Burst, st.Current = s.limit, s.per, s.burst, s.limit
	if st.Degraded {
		st.Current /= float64(st.Instances)
	}
	if st.Keyed || s.limit == 0 {
		return st
	}

	m, leased := l.copyMeter(r, now)
	if r.member != nil && !st.Degraded {
		st.Available = leased
		return st
	}
	m.advance(s.sharedAmong(st.Instances, now), now)
	warm := m.limit() / m.shape.limit
	st.Current *= warm
	st.Available = m.available()
	return st
}

// copyMeter returns a copy of the state of a rule with no keys, and how many
// leased permits are ready. The caller holds l.mu.
func (l *Limiter) copyMeter(r *rule, now time.Duration) (m *meter, leased int64) {
	l.meter.mu.Lock()
	defer l.meter.mu.Unlock()
	m = l.meter.clone()
	if r.plain != nil {
		m.due = r.plain.due.Load()
	}
	if l.meter.lease != nil {
		leased = l.meter.lease.ready(now)
	}
	return m, leased
}

// available is how many calls of weight 1 would be admitted at once.
func (m *meter) available() int64 {
	if m.shape.buckets > 0 {
		return max(int64(math.Max(m.limit(), 1))-m.inWindow(m.now), 0)
	}
	cost := m.costOf(1)
	return max(max(m.shape.span, cost)-m.shape.owed(m.due, m.shape.ticks(m.now)), 0) / cost
}

// Idle reports whether l is as good as new at now, so that to replace it would
// give nobody a fresh burst.
func (l guarded) Idle(now time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := l.rule.Load()
	if b := r.plain; b != nil {
		return b.shape.owed(b.due.Load(), b.shape.ticks(now)) == 0
	}
	if r.keys == nil {
		return l.meter.lockedIdle(now)
	}
	for _, o := range r.overrides {
		if !o.meter.lockedIdle(now) {
			return false
		}
	}
	return r.keys.idle(now)
}
