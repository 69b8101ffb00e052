package spillway

import (
	"context"
	"errors"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/stats"
	"github.com/spillway/spillway/ratelimit"
)

// turns is what an attempt has taken from rate limits, until it is admitted. It has
// room for two limits and their twins behind a queue.
type turns = shortList[ratelimit.GuardedTurn, [4]ratelimit.GuardedTurn]

// begin admits an attempt whose call is set, or gives back all that it took and
// says why not. Either way the work must not run after an error.
func (a *attempt) begin(ctx context.Context, now time.Duration) error {
	a.caller, a.now = ctx, now
	var taken turns
	if err := a.admit(&taken); err != nil {
		a.giveBack(err, &taken)
		if err = a.awaitAdmission(err); err != nil {
			return err
		}
	}
	a.limit, a.due = a.limitFrom(a.now)
	if a.due != admit.Forever && !a.plan.dry {
		a.timeout = a.r.guard.timers.Timeout(ctx, a.due, a.limit.cause, a.streaming)
	}
	for _, l := range a.plan.charges {
		l.Charge(ctx, a.now, a.weight)
	}
	a.entry = a.r.stats.Enter()
	if a.r.drill.Load() != nil {
		return a.applyDrill()
	}
	return nil
}

// admit asks the rules, in their fixed order. A Try method is a quick yes, which
// saves setting up for a wait or a refusal.
func (a *attempt) admit(taken *turns) error {
	p := a.plan
	for i := range p.callers {
		if err := a.refuse(p.callers[i].live.admit(a.caller), &p.callers[i].site); err != nil {
			return err
		}
	}
	if p.optional != nil {
		if err := a.refuse(a.r.guard.shedder.Optional(a.now, p.optional.dry), p.optional); err != nil {
			return err
		}
	}
	sheds := a.inbound && p.sheds
	if sheds {
		if err := a.shedOnArrival(); err != nil {
			return err
		}
	}
	if a.r.backpressure.active() {
		if err := a.askBackpressure(); err != nil {
			return err
		}
	}
	a.stale = false
	if len(p.breakers)+len(p.throttle) > 0 || a.r.override.Load() != nil {
		if err := a.askBreakers(); err != nil {
			return err
		}
	}
	for i := range p.firstLimiters {
		if !a.wouldRefuse {
			if turn, ok := p.firstLimiters[i].live.TryReserve(a.now, a.weight); ok {
				*taken.add() = turn
				continue
			}
		}
		if a.queuesFirst() {
			break
		}
		if err := a.askLimiters(p.firstLimiters[i:], taken); err != nil {
			return err
		}
		break
	}
	if len(p.lastLimiters) > 0 && !p.queues && !a.queuesFirst() { // so that no slot is held meanwhile
		if err := a.askLastLimiters(taken); err != nil {
			return err
		}
	}
	for i := range p.keyed {
		if err := a.takeKeySlot(&p.keyed[i]); err != nil {
			return err
		}
	}
	for i := range p.slots {
		b := &p.slots[i]
		if a.skips(&b.site) || b.live.TryAcquire(&a.slots[i], a.weight) {
			continue
		}
		if err := a.takeSlot(b, &a.slots[i]); err != nil {
			return err
		}
	}
	if p.queues || a.queued {
		if err := a.askAfterQueue(taken); err != nil {
			return err
		}
	}
	if sheds {
		if err := a.shedOnStart(); err != nil {
			return err
		}
	}
	if a.stale {
		return a.askAgain()
	}
	return nil
}

// refuse counts and completes a rule's refusal, and returns it unless the rule is
// in a dry run. Any other err is nil or the caller's context's, and passes through.
func (a *attempt) refuse(err error, at *site) error {
	if err == nil || a.skips(at) {
		return nil
	}
	if a.waitsOn = !at.dry && a.waitsOut(err); a.waitsOn {
		return err
	}
	err = a.r.refused(a.caller, a.now, err, at)
	a.wouldRefuse = a.wouldRefuse || err == nil
	return err
}

func (r *Resource) refused(ctx context.Context, now time.Duration, err error, at *site) error {
	refusal, ok := err.(*Rejection) //nolint:errorlint // a mechanism's own, never wrapped
	if !ok {
		return err
	}
	refusal.Resource, refusal.Rule = r.name, at.place
	counter := stats.Refused
	if at.dry {
		counter, err = stats.WouldRefuse, nil
	} else {
		r.noteRefusal(ctx, now)
	}
	r.stats.Count(now, counter+stats.Counter(refusal.Reason))
	if hook := r.guard.config.OnRefusal; hook != nil {
		r.shield(func() { hook(ctx, refusal, at.dry) })
	}
	return err
}

func (a *attempt) skips(at *site) bool { return at.dry && a.wouldRefuse }

// left returns the longest that the attempt may wait.
func (a *attempt) left() time.Duration {
	if a.deadline == admit.Forever || a.plan.dry {
		return admit.Forever
	}
	return max(a.deadline-a.now, 0)
}

func (a *attempt) askBackpressure() error {
	p := a.plan
	if a.inbound || !p.drops || a.r.overridden(a.now) != nil {
		return nil
	}
	return a.refuse(a.r.backpressure.admit(a.caller, a.now, p.dropping.dry), &p.dropping)
}

func (a *attempt) askBreakers() error {
	p := a.plan
	if o := a.r.overridden(a.now); o != nil {
		if o.Action == ForceClosed {
			return nil
		}
		return a.refuse(o.refusal(a.now), &site{"override", p.dry})
	}
	for i := range p.breakers {
		b, ticket := &p.breakers[i], a.tickets.add()
		if a.skips(&b.site) {
			continue
		}
		var err error
		if *ticket, err = b.live.Admit(a.now); err != nil {
			if err = a.refuse(err, &b.site); err != nil {
				return err
			}
		}
	}
	if len(p.throttle) == 0 || a.throttled || a.skips(&p.throttle[0].site) {
		return nil
	}
	err := p.throttle[0].live.Admit(a.now)
	a.throttled = err == nil
	return a.refuse(err, &p.throttle[0].site)
}

// askAgain catches a breaker that opened while the attempt waited.
func (a *attempt) askAgain() error {
	holds := a.r.overridden(a.now) == nil
	for i := range a.tickets.n {
		t := *a.tickets.at(i)
		holds = holds && (t == breaker.GuardedTicket{} || a.plan.breakers[i].live.Holds(t, a.now))
	}
	if holds {
		return nil
	}
	a.returnTickets(Ignored)
	return a.askBreakers()
}

func (a *attempt) askLimiters(limiters []limiterRule, taken *turns) error {
	type wait struct {
		turn int
		at   *site
	}
	var waits few[wait]
	for i := range limiters {
		l := &limiters[i]
		if a.skips(&l.site) {
			continue
		}
		turn, err := l.live.Reserve(a.caller, a.now, a.weight, a.left(), l.dry)
		if l.config.Scope.Shared() && !l.dry {
			a.waited() // for a lease, perhaps
		}
		if err != nil {
			if err = a.overLimit(limiters[i:], err); err != nil {
				return err
			}
			continue
		}
		if turn.Delay() > 0 && !l.dry {
			*waits.add() = wait{taken.n, &l.site}
		}
		*taken.add() = turn
	}
	for i := range waits.n {
		if err := a.pace(taken, waits.at(i).turn, waits.at(i).at); err != nil {
			return err
		}
	}
	return nil
}

// overLimit handles the error of the first of limiters. If later ones are spent
// too, the refusal is that of the one with the longest wait.
func (a *attempt) overLimit(limiters []limiterRule, err error) error {
	at := &limiters[0].site
	longest, refused := errors.AsType[*Rejection](err)
	// A wait of 0 is for a call that no wait would help.
	for i := 1; refused && !at.dry && longest.RetryAfter > 0 && i < len(limiters); i++ {
		l := &limiters[i]
		other, spent := errors.AsType[*Rejection](l.live.Check(a.caller, a.now, a.weight, a.left()))
		if spent && !l.dry && (other.RetryAfter == 0 || other.RetryAfter > longest.RetryAfter) {
			longest, err, at = other, other, &l.site
		}
	}
	return a.refuse(err, at)
}

func (a *attempt) takeKeySlot(k *keyedRule) (err error) {
	if !a.skips(&k.site) {
		*a.keySlots.add(), err = k.live.Acquire(a.caller, a.weight)
	}
	return a.refuse(err, &k.site)
}

func (a *attempt) takeSlot(b *bulkheadRule, slot *bulkhead.GuardedSlot) (err error) {
	left, arrived, waited := a.left(), a.now, false
	if b.dry {
		left = 0
	}
	if b.dry && b.config.Scope.Shared() {
		r, ctx := a.r, a.caller
		*slot, err = b.live.AcquireDry(a.weight, func(err error) { _ = r.refused(ctx, r.timeline.Now(), err, &b.site) })
		return a.refuse(err, &b.site)
	}
	if *slot, waited, err = b.live.Acquire(a.caller, a.weight, a.now, left); waited {
		a.waited()
		a.queued = a.queued || a.now-arrived > longWait && judge.Waits(a.caller)
	}
	if p := a.plan; p.optional == nil && !b.dry && b == &p.slots[len(p.slots)-1] && p.poolIsOptional != nil && p.poolIsOptional.Load() {
		a.r.guard.shedder.PoolWasBusy(a.now, a.now-arrived, err != nil && a.caller.Err() == nil)
	}
	return a.refuse(err, &b.site)
}

// giveBack undoes the admission of an attempt that err has stopped.
func (a *attempt) giveBack(err error, taken *turns) {
	a.cancel(taken)
	if a.failWhenFull && errors.Is(err, ErrBulkheadFull) {
		a.returnTickets(Failure)
	}
	a.returnTickets(Ignored)
	a.unload(a.now, Ignored)
	a.outcome = Ignored
	a.freeSlots(a.now)
	if _, refused := err.(*Rejection); !refused { //nolint:errorlint // our own, never wrapped
		a.r.stats.Count(a.now, stats.Ignored)
	}
}

func (a *attempt) returnTickets(verdict Outcome) {
	for i := range a.tickets.n {
		a.plan.breakers[i].live.Record(*a.tickets.at(i), a.now, 0, verdict)
	}
	a.tickets = few[breaker.GuardedTicket]{}
}
