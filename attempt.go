package spillway

import (
	"context"
	"errors"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/async"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/stats"
	"github.com/spillway/spillway/overload"
)

// An attempt is one run of a call's work, and all that it holds meanwhile. Every
// form of call makes one by begin, and ends it by end.
type attempt struct {
	call
	caller context.Context
	stage  stage
	// outcome is as the statistics have it, once settled.
	outcome Outcome

	now   time.Duration // the latest reading of the clock; once admitted, the start
	took  time.Duration // set on leaving the running stage
	due   time.Duration // when limit is up
	limit *timeLimit

	timeout   *async.Timeout // nil unless a time limit is enforced
	entry     *stats.Entry
	load      overload.GuardedTicket
	tickets   few[breaker.GuardedTicket] // in the order of plan.breakers
	keySlots  few[bulkhead.GuardedKeySlot]
	slots     [2]bulkhead.GuardedSlot // in the order of plan.slots
	throttled bool                    // the throttle awaits the outcome
	drilled   bool                    // a drill has delayed or failed it, for which there is no excuse

	// These matter only during admission.
	stale       bool // it has waited since the breakers were asked
	queued      bool // it has waited for a slot, or will, under WithWait
	waitsOn     bool // it was refused, and will try again
	wouldShed   bool // the shedder refused it on arrival, in a dry run
	wouldRefuse bool // a dry rule has refused, so the later dry rules would not have been asked
}

// A stage is how far an attempt has come. It only goes forward.
type stage uint8

const (
	running   stage = iota
	opened          // its clock has stopped, as its reply may last for hours
	settled         // its outcome is recorded, but it keeps its slots
	abandoned       // settled, and its caller has left the work running
)

// A result is how an attempt or a call ended.
type result struct {
	err     error // as the caller gets it
	outcome Outcome
}

// context returns the context that the work runs with.
func (a *attempt) context() context.Context {
	if a.timeout == nil {
		return a.caller
	}
	return a.timeout
}

// end records res, unless the attempt is settled, and frees all that it holds.
func (a *attempt) end(now time.Duration, res result) {
	if a.stage < settled {
		a.settle(now, res, true)
	} else if a.r.stats.Leave(a.entry); a.stage == abandoned {
		a.r.abandoned.Add(-1)
	}
	a.freeSlots(now)
	if a.timeout != nil {
		a.timeout.Cancel()
	}
}

// judge says how err counts, and what the caller should get for it.
func (a *attempt) judge(err error, now time.Duration) result {
	switch {
	case err == nil:
		return result{}
	case admit.IsExpected(err):
		return result{judge.Unmark(err), Success}
	case errors.Is(err, judge.ErrPanicked), a.wasShed(err):
		return result{err, Failure}
	case !a.plan.dry && a.timedOut(now):
		return result{a.limit.err.around(err), Failure}
	}
	outcome := a.r.silence.Outcome(a.caller, err, now, now-a.now, a.plan.minDeadline)
	if outcome == Failure && a.r.guard.config.Classify != nil {
		outcome = a.r.classify(err)
	}
	return result{err, outcome}
}

// wasShed reports whether err is the reply of an overloaded server. A handler that
// passes one on has simply failed.
func (a *attempt) wasShed(err error) bool { return !a.inbound && judge.IsShed(err) }

func (r *Resource) classify(err error) Outcome {
	outcome := Failure
	r.shield(func() { outcome = r.guard.config.Classify(r.name, err) })
	if outcome > Ignored {
		return Failure
	}
	return outcome
}

// settle records the outcome. Left says that the attempt is no longer in flight.
func (a *attempt) settle(now time.Duration, res result, left bool) {
	if a.stage == running {
		a.took = max(now-a.now, 0)
	}
	a.stage, a.outcome = settled, res.outcome
	verdict, forBreakers := res.outcome, res.outcome
	if verdict != Success || now >= a.due {
		verdict, forBreakers = a.blame(now, res)
	}
	if verdict == Success {
		a.r.silence.Break()
	}
	for i := range a.tickets.n {
		a.plan.breakers[i].live.Record(*a.tickets.at(i), now, a.took, forBreakers)
	}
	if a.throttled {
		a.plan.throttle[0].live.Record(now, verdict)
	}
	if a.inbound {
		a.unload(now, verdict)
	}
	a.r.stats.Record(a.entry, now, a.took, a.outcome, left)
	if a.r.guard.config.OnAttempt != nil {
		a.observe()
	}
}

// blame returns what the mechanisms learn from an attempt that was no timely
// success. An answer that came after the time limit is a failure: the caller may
// as well have it, but the dependency was too slow.
func (a *attempt) blame(now time.Duration, res result) (verdict, forBreakers Outcome) {
	verdict = res.outcome
	switch {
	case verdict == Failure && a.wasShed(res.err):
		verdict = Ignored
		a.r.silence.Break()
		a.r.stats.Count(now, stats.Shed)
		if a.plan.drops && !errors.Is(res.err, judge.ErrStoodIn) {
			a.r.backpressure.shed(a.caller, a.now, now)
		}
	case verdict == Ignored || !a.timedOut(now):
	case a.plan.dry:
		verdict = Failure
		a.r.stats.Count(now, stats.WouldTimeOut)
	default:
		verdict, a.outcome = Failure, Failure
		a.r.stats.Count(now, stats.Timeouts)
	}
	if a.outcome == Failure {
		a.noteFailure(now, res.err)
	}
	if verdict == Failure && !a.drilled && judge.Excused(a.caller) {
		return Failure, Success
	}
	return verdict, verdict
}

func (a *attempt) observe() {
	r := a.r
	r.shield(func() {
		r.guard.config.OnAttempt(a.caller, Attempt{r.name, r.timeline.Time(a.now), a.took, a.outcome, a.weight, a.inbound})
	})
}

// open stops the attempt's clock. What may last for hours must not look slow or
// count as load; how it ends is still recorded.
func (a *attempt) open(now time.Duration) {
	if a.stage == running {
		a.stage, a.took = opened, max(now-a.now, 0)
		a.moveLimit(now, a.limit, admit.Forever)
		a.unload(now, Success)
	}
}

// answer notes that a good reply has begun, which is all that a probe asks.
func (a *attempt) answer(now time.Duration) {
	if a.stage >= settled {
		return
	}
	a.open(now)
	a.r.silence.Break()
	for i := range a.tickets.n {
		if t := a.tickets.at(i); t.Probe() {
			a.plan.breakers[i].live.Record(*t, now, a.took, Success)
			*t = breaker.GuardedTicket{}
		}
	}
}

func (a *attempt) freeSlots(now time.Duration) {
	for i := range a.keySlots.n {
		a.keySlots.at(i).Release()
	}
	for i := range a.plan.slots {
		a.plan.slots[i].live.Release(a.caller, a.slots[i], now, a.took, a.outcome)
	}
}
