package spillway

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

// WithWait returns a context whose calls wait until they are admitted instead of
// being refused. They wait at an open breaker, and at a rate limit or bulkhead
// whatever its max_wait. Use it in a queue consumer, which should slow down and drop
// nothing.
//
// Such a call still ends with ctx's error, or with a refusal that waiting cannot
// fix: its caller is denied, its weight is over a limit, its resource is optional,
// or the Guard is closed. A deadline rule starts counting when the wait ends.
func WithWait(ctx context.Context) context.Context { return judge.WithWait(ctx) }

const (
	// The pause between a waiting call's tries grows from firstPause to longestPause, which
	// is also how soon it notices new rules. Rate limits and bulkheads queue it
	// meanwhile where they can, so that their capacity is not left idle.
	firstPause   = 4 * time.Millisecond
	longestPause = 500 * time.Millisecond
	// longWait is a wait for a slot after which a rate limit's turn is out of date.
	longWait = 10 * time.Millisecond
)

// waitsOut reports whether the attempt will try again after err.
func (a *attempt) waitsOut(err error) bool {
	if !judge.Waits(a.caller) || a.plan.optional != nil {
		return false
	}
	refusal, ok := errors.AsType[*Rejection](err)
	return ok && refusal.Reason != admit.ReasonDenied && refusal.Detail != judge.TooHeavy && !a.r.guard.closed()
}

// awaitAdmission tries again, under the rules of the moment, for as long as the
// attempt is refused and waits that out.
func (a *attempt) awaitAdmission(err error) error {
	g, ctx := a.r.guard, a.caller
	for backoff := firstPause; a.waitsOn; backoff = min(2*backoff, longestPause) {
		refusal, _ := errors.AsType[*Rejection](err)
		a.r.waiting.Add(1)
		err = g.timeline.Sleep(ctx, max(backoff/2+rand.N(backoff), min(refusal.RetryAfter, longestPause)), g.life.Done())
		a.r.waiting.Add(-1)

		*a = attempt{call: a.call, caller: ctx, now: g.timeline.Now()}
		a.start(a.r, a.r.plan.Load(), a.now, []Option{a.Option})
		var taken turns
		if err == nil {
			err = a.admit(&taken)
		}
		if err != nil {
			a.giveBack(err, &taken)
		}
	}
	return err
}

// queuesFirst reports whether a waiting call is to ask the rate limits only once it
// has its slots. Behind a queue it must ask them then anyway, and a turn that it had
// waited for before would be wasted. But no slot is held for one key's turn.
func (a *attempt) queuesFirst() bool {
	p := a.plan
	if a.queued || p.queues || len(p.slots) == 0 || !judge.Waits(a.caller) {
		return a.queued
	}
	keyed := func(l limiterRule) bool { return l.config.Key != "" || l.config.PerCaller }
	hasQueue := func(b bulkheadRule) bool { return !b.dry && b.live.Status().Waiting > 0 }
	a.queued = !slices.ContainsFunc(p.limiters, keyed) && slices.ContainsFunc(p.slots, hasQueue)
	return a.queued
}

// waited reads the clock after what may have been a wait.
func (a *attempt) waited() {
	a.now, a.stale = a.r.timeline.Now(), true
	if a.deadline != admit.Forever && judge.Waits(a.caller) {
		a.deadline = a.now + a.plan.deadline.length
	}
}

// pace waits for a turn that the attempt has taken.
func (a *attempt) pace(taken *turns, i int, at *site) error {
	a.r.waiting.Add(1)
	err := taken.at(i).Wait(a.caller, a.r.guard.life)
	a.r.waiting.Add(-1)
	a.waited()
	return a.refuse(err, at)
}
