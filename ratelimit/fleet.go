package ratelimit

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// A Fleet keeps the allowances that several processes share. Package spillredis
// provides one. Its methods must be safe for concurrent use.
type Fleet interface {
	// Lease takes permits from a shared allowance, atomically. It is called on a
	// separate goroutine, so it may be slow, but it must return eventually.
	Lease(LeaseRequest) (Lease, error)
	// State is asked on every call, so it must not block.
	State() FleetState
}

// FleetState is what an instance knows of its fleet.
type FleetState struct {
	// Instances is how many share each limit, or the best guess at it.
	Instances int
	// Degraded is set while the store is unreachable.
	Degraded bool
	// MaxWait is the longest that a call waits to hear from the store.
	MaxWait time.Duration
}

// A LeaseRequest asks for permits from one allowance.
type LeaseRequest struct {
	// Rule and Value name the allowance. Rule stands for one rate limit of one
	// resource, and is the same in every release. Value is the key's value or the
	// caller, if any. It comes from callers, and may be of any length.
	Rule, Value string

	// Limit, Per and Burst describe it. Buckets is 0 for a token bucket, 1 for a
	// fixed window and more for a sliding one.
	Limit   float64
	Per     time.Duration
	Burst   int64
	Buckets int
	// Strict marks a window whose future buckets can be reserved.
	Strict bool

	// Least and Most bound the permits to grant. If Least cannot be had, none are.
	Least, Most int64
	// Ahead lets a token bucket or strict window grant the permits that it will gain in this time.
	Ahead time.Duration
	// Spent is how many calls this instance has lately admitted without a permit.
	// They are taken off first, even if that leaves a token bucket in debt.
	Spent int64
}

// A Lease is the answer to a [LeaseRequest]. Its times count from the answer.
type Lease struct {
	// Permits is how many were granted.
	Permits int64
	// Ready is when the last of them may be used. The others come before it at
	// the limit's rate.
	Ready time.Duration
	// Expires is when the permits of a window lapse. It is 0 for a token bucket.
	Expires time.Duration
	// Next is when another Least permits could be used, if nobody else takes any.
	Next time.Duration
	// Left is how many more could be used at once, and Refill when that grows. They
	// are only reported to clients. A Refill of 0 says that the store does not tell.
	Left   int64
	Refill time.Duration
}

// Join shares l through f, if its Config.Scope is not local. Call it again after
// an Update.
//
// The fleet knows a limit by its resource, period, key and callers, and by its
// order only among the resource's limits that agree in all of these, which twins counts.
func (l guarded) Join(f Fleet, resource string, twins map[string]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := *l.rule.Load(); r.fleetWide {
		name := r.fleetName(resource)
		r.member = &member{fleet: f, rule: fmt.Sprintf("%s %d", name, twins[name])}
		twins[name]++
		l.install(&r)
	}
}

// fleetName must never change: stores name their keys after it. It is quoted as
// ASCII, which does not depend on Go's version of Unicode.
func (r *rule) fleetName(resource string) string {
	var per time.Duration
	if r.shape != nil {
		per = r.shape.per
	}
	name := fmt.Sprintf("%+q %d %+q %t %t %+q", resource, int64(per), r.key, r.perCaller, r.except, slices.Sorted(maps.Keys(r.callers)))
	if r.entries != nil {
		name += fmt.Sprintf(" %+q", r.entryNames)
	}
	return name
}

// A member is a Limiter's place in a fleet.
type member struct {
	fleet         Fleet
	rule          string // LeaseRequest.Rule
	degradedUntil atomic.Int64
}

// degradedFor is how long a call that the store did not answer shows in Status.
const degradedFor = time.Second

// strictPatience is how long a strict window waits for the store. To go by the
// local share whenever an answer is slow would break its promise.
const strictPatience = 500 * time.Millisecond

func (mb *member) status(now time.Duration) (instances int, degraded bool) {
	state := mb.fleet.State()
	return max(state.Instances, 1), state.Degraded || int64(now) < mb.degradedUntil.Load()
}

// reserveInFleet decides by leased permits if it can have them in time, and else
// by m, which holds this instance's share. It unlocks m while it waits.
func (l *Limiter) reserveInFleet(r *rule, s *shape, m *meter, value string, c call) (turn, error) {
	state := r.member.fleet.State()
	if s.strict {
		state.MaxWait = max(state.MaxWait, strictPatience)
	}
	m.advance(s.sharedAmong(state.Instances, c.now), c.now)
	if m.lease == nil || m.lease.shape != s {
		m.lease = &lease{shape: s, meter: m}
		m.lease.issuer = issuer{m.lease, s}
	}
	ls, longest := m.lease, l.longestWait(s, c)
	ls.noteDemand(m.now, c.n)
	giveUp := c.now + min(state.MaxWait, c.left)

	for {
		ready, held := ls.find(m.now, c.n)
		if !state.Degraded && ls.runningLow(m.now) {
			l.ask(r.member, ls, value, 0, longest)
		}
		if held {
			if wait := ready - m.now; wait > longest {
				return turn{}, s.refusal(wait - longest)
			}
			m.charge(c.n) // so that the share is no fresh burst if the store goes
			return ls.take(ready, c.n), nil
		}
		if state.Degraded || m.now < ls.failedUntil {
			break
		}
		if wait := ls.knownWait(m.now, c.n); wait > ls.reach(longest) {
			return turn{}, s.refusal(wait - longest)
		}
		l.ask(r.member, ls, value, c.n, longest)
		patience := min(giveUp, ls.askedAt+state.MaxWait) - m.now
		if patience <= 0 {
			break
		}
		if c.dry {
			return turn{}, ls.presume(c.n)
		}
		if err := l.awaitAnswer(ls, c, patience); err != nil {
			return turn{}, err
		}
	}

	if m.now-c.now < c.left { // else it was the call that had no time
		r.member.degradedUntil.Store(int64(m.now + degradedFor))
	} else if s.strict && !state.Degraded {
		return turn{}, s.refusal(retryFailed)
	}
	if c.n > m.shape.heaviest {
		return turn{}, m.shape.refuseOutright()
	}
	t, err := l.reserveLocally(m, c, true)
	if err == nil {
		ls.unreported += c.n
	}
	return t, err
}

// awaitAnswer unlocks the lease's meter until the store answers or patience ends.
func (l *Limiter) awaitAnswer(ls *lease, c call, patience time.Duration) error {
	m, answered := ls.meter, ls.answered
	ls.waiting += c.n
	m.mu.Unlock()
	err := l.timeline.Sleep(c.ctx, patience, answered)
	m.mu.Lock()
	ls.waiting -= c.n
	m.now = max(m.now, l.timeline.Now())
	return err
}

// ask starts a request for permits, unless one is under way. Weight n is needed
// now, or none if the request only stocks up.
func (l *Limiter) ask(mb *member, ls *lease, value string, n int64, longest time.Duration) {
	if ls.answered != nil {
		return
	}
	req := ls.request(n, longest)
	req.Rule, req.Value = mb.rule, value
	answered, m := make(chan struct{}), ls.meter
	ls.answered, ls.askedAt = answered, m.now
	go func() {
		got, err := mb.fleet.Lease(req)
		now := l.timeline.Now()
		m.mu.Lock()
		defer m.mu.Unlock()
		if err != nil {
			ls.failedUntil = now + retryFailed
			ls.unreported, ls.presumed = ls.unreported+req.Spent+ls.presumed, 0
		} else {
			ls.receive(req, got, now)
		}
		ls.answered = nil
		close(answered)
	}()
}
