package spillway

import (
	"context"
	"errors"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/stats"
	"github.com/spillway/spillway/ratelimit"
)

// An admission takes one attempt through the rules, in their fixed order.
type admission struct {
	*attempt
	now, end     time.Duration
	waited       bool
	wouldRefuse  bool // a dry rule has refused, so the later dry rules would not have been asked
	reservations few[ratelimit.Reservation]
}

// begin admits the attempt, or gives back all that it took and says why not.
func (a *attempt) begin(ctx context.Context, c *call, now time.Duration) error {
	a.r, a.plan, a.caller, a.ctx = c.r, c.plan, ctx, ctx
	a.weight, a.inbound = max(c.weight, 1), c.inbound
	m := admission{attempt: a, now: now, end: c.end}
	if err := m.run(); err != nil {
		if c.failWhenFull && errors.Is(err, ErrBulkheadFull) {
			m.returnTickets(m.now, 0, Failure)
		}
		m.giveBack()
		if _, refused := err.(*Rejection); !refused { //nolint:errorlint // our own, never wrapped
			a.r.stats.Count(m.now, stats.Ignored)
		}
		return err
	}

	a.start, a.limit = m.now, a.plan.timeout
	if left := c.end - m.now; c.end != admit.Forever && (a.limit.length == 0 || left < a.limit.length) {
		a.limit = timeLimit{max(left, 1), a.plan.deadline.cause}
	}
	if a.limit.length > 0 && !a.plan.dry {
		a.startTimer(c.streaming)
	}
	for _, l := range a.plan.charges {
		l.Charge(ctx, m.now, a.weight)
	}
	a.cell = a.r.stats.Enter()
	return nil
}

func (m *admission) run() error {
	p := m.plan
	for i := range p.callers {
		if err := m.heed(p.callers[i].live.admit(m.caller), &p.callers[i].site); err != nil {
			return err
		}
	}
	if m.inbound && p.sheds {
		if err := m.shed(); err != nil {
			return err
		}
	}
	if err := m.askBreakers(); err != nil {
		return err
	}
	if len(p.limiters) > 0 {
		if err := m.askLimiters(); err != nil {
			return err
		}
	}
	if len(p.keyed)+len(p.slots) > 0 {
		if err := m.takeSlots(); err != nil {
			return err
		}
	}
	if m.waited {
		return m.askAgain()
	}
	return nil
}

// heed counts and completes a rule's refusal, and returns it unless the rule is
// in a dry run. Any other err is the caller's context's, and passes through.
func (m *admission) heed(err error, at *site) error {
	if err == nil {
		return nil
	}
	return m.refuse(err, at)
}

func (m *admission) refuse(err error, at *site) error {
	refusal, ok := errors.AsType[*Rejection](err)
	switch {
	case !ok:
		return err
	case at.dry && m.wouldRefuse:
		return nil
	}
	refusal.Resource, refusal.Rule = m.r.name, at.place
	counter := stats.Refused
	if at.dry {
		counter, m.wouldRefuse, err = stats.WouldRefuse, true, nil
	}
	m.r.stats.Count(m.now, counter+stats.Counter(refusal.Reason))
	if hook := m.r.guard.config.OnRefusal; hook != nil {
		m.r.shield(func() { hook(m.caller, refusal, at.dry) })
	}
	return err
}

func (m *admission) skips(at *site) bool { return at.dry && m.wouldRefuse }

// left returns the longest that the attempt may wait.
func (m *admission) left() time.Duration {
	if m.end == admit.Forever || m.plan.dry {
		return admit.Forever
	}
	return max(m.end-m.now, 0)
}

func (m *admission) haveWaited() { m.now, m.waited = m.r.timeline.Now(), true }

func (m *admission) shed() error {
	ticket, err := m.r.guard.shedder.Admit(m.caller, m.now, &m.r.route)
	if err != nil {
		return m.refuse(err, &m.plan.shedding)
	}
	m.load, m.loaded = ticket, true
	if ticket.Waited() {
		m.now = m.r.timeline.Now()
	}
	return nil
}

func (m *admission) askBreakers() error {
	p := m.plan
	if o := m.r.overridden(m.now); o != nil {
		if o.Action == ForceClosed {
			return nil
		}
		return m.refuse(o.refusal(m.now), &site{"override", p.dry})
	}
	for i := range p.breakers {
		b := &p.breakers[i]
		if m.skips(&b.site) {
			continue
		}
		if ticket, err := b.live.Admit(m.now); err == nil {
			m.tickets.add(heldTicket{b.live, ticket})
		} else if err = m.refuse(err, &b.site); err != nil {
			return err
		}
	}
	if len(p.throttle) == 0 || m.throttled || m.skips(&p.throttle[0].site) {
		return nil
	}
	err := p.throttle[0].live.Admit(m.now)
	m.throttled = err == nil
	return m.heed(err, &p.throttle[0].site)
}

// askAgain catches a breaker that opened while the attempt waited.
func (m *admission) askAgain() error {
	holds := m.r.overridden(m.now) == nil
	for i := range m.tickets.n {
		t := m.tickets.at(i)
		holds = holds && t.breaker.Holds(t.Ticket, m.now)
	}
	if holds {
		return nil
	}
	m.returnTickets(m.now, 0, Ignored)
	return m.askBreakers()
}

func (m *admission) askLimiters() error {
	var longest *limiterRule
	var delay time.Duration
	for i := range m.plan.limiters {
		l := &m.plan.limiters[i]
		if m.skips(&l.site) {
			continue
		}
		reservation, err := l.live.Reserve(m.caller, m.now, m.weight, m.left())
		if l.config.Scope == ratelimit.ScopeFleet && m.r.guard.config.Fleet != nil {
			m.haveWaited() // for a lease, perhaps
		}
		if err != nil {
			if err = m.refuse(err, &l.site); err != nil {
				return err
			}
			continue
		}
		m.reservations.add(reservation)
		if d := reservation.Delay(); d > delay && !l.dry {
			longest, delay = l, d
		}
	}
	if longest == nil {
		return nil
	}
	return m.pace(delay, &longest.site)
}

func (m *admission) pace(delay time.Duration, at *site) error {
	g, due := m.r.guard, m.now+delay
	err := g.timeline.Sleep(m.caller, delay, g.life.Done())
	m.haveWaited()
	if err == nil && g.closed() && m.now < due {
		return m.refuse(&Rejection{Reason: admit.ReasonRateLimited, Detail: "the guard is closed", RetryAfter: due - m.now}, at)
	}
	if err == nil {
		// A turn that was waited for has passed, and nobody else can have it.
		for i := range m.reservations.n {
			if r := m.reservations.at(i); r.Delay() > 0 {
				*r = ratelimit.Reservation{}
			}
		}
	}
	return err
}

func (m *admission) takeSlots() error {
	p := m.plan
	for i := range p.keyed {
		k := &p.keyed[i]
		if m.skips(&k.site) {
			continue
		}
		if slot, err := k.live.Acquire(m.caller, m.weight); err == nil {
			m.keySlots.add(slot)
		} else if err = m.refuse(err, &k.site); err != nil {
			return err
		}
	}
	for i := range p.slots {
		b := &p.slots[i]
		if m.skips(&b.site) {
			continue
		}
		if b.live.TryAcquire(m.weight) {
			m.slots[i] = true
		} else if err := m.queue(i); err != nil {
			return err
		}
	}
	return nil
}

func (m *admission) queue(i int) error {
	b, left := &m.plan.slots[i], m.left()
	if b.dry || b.config.MaxWait == 0 {
		left = 0
	}
	err := b.live.Acquire(m.caller, m.weight, left)
	m.slots[i] = err == nil
	if left > 0 {
		m.haveWaited()
	}
	return m.heed(err, &b.site)
}

func (m *admission) giveBack() {
	for i := range m.reservations.n {
		m.reservations.at(i).Cancel(m.now)
	}
	m.outcome = Ignored
	m.report(m.now, Ignored)
	m.freeSlots(m.now)
}
