package overload

import (
	"context"
	"errors"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/adaptive"
)

// These types are exported only for package spillway, and may change in any release.
// Other programs use [Shedder.Do].
//
//nolint:revive // one comment covers them
type (
	Guarded       = guarded
	GuardedTicket = ticket
)

// The steps of a call are Arrive, Start and Done. The first two may block, though
// never with DryRun. Acting on DryRun's refusals, and on Disabled, is up to the caller.
type guarded struct{ *Shedder }

// A ticket is what a call holds. The zero value holds nothing.
type ticket struct {
	route    *adaptive.Route // nil unless the gates count the call
	start    time.Duration
	waited   time.Duration        // in the shedder's queues
	bucket   int64                // of the ledger
	slot     bulkhead.GuardedSlot // under MaxConcurrent
	epoch    uint32               // of the CPU gate, if that counts it
	started  bool
	inFlight bool // for the CPU and memory gates, which leave out calls that cost nothing
	counted  bool // in the ledger
}

// Arrive passes a call through what guards the whole process. It comes before the
// call's other rules, so that a call which waits here holds nothing of theirs.
// Whatever it returns, Done must follow.
func (s guarded) Arrive(ctx context.Context, t *ticket, route *adaptive.Route, now, left time.Duration) (waited bool, err error) {
	r := s.rule.Load()
	if t.start = now; r.fixed {
		if waited, err = s.passCaps(ctx, t, now, left, r); waited {
			t.start = s.timeline.Now()
		}
	}
	if err == nil && r.adaptive {
		arrived := t.start
		if err = s.passGates(adaptive.Call{Ctx: ctx, Route: route, Until: route.WaitUntil(now, left)}, t); t.start != arrived {
			t.waited, waited = t.start-arrived, true
		}
	}
	return waited, s.count(ctx, now, err)
}

func (s guarded) passGates(c adaptive.Call, t *ticket) (err error) {
	if latency := c.Route.Latency(); latency > 0 && latency < cheap {
		t.route = c.Route
		return nil
	}
	var waited bool
	if int64(t.start) >= s.cpu.due.Load() {
		if t.epoch, waited, err = s.cpu.admit(c, t.start); waited {
			t.start = s.timeline.Now()
		}
	}
	if err == nil {
		if waited, err = s.memory.admit(c, t.start); waited {
			t.start = s.timeline.Now()
		}
	}
	if err == nil {
		t.route, t.inFlight = c.Route, true
	}
	return err
}

func (s guarded) passCaps(ctx context.Context, t *ticket, now, left time.Duration, r *rule) (waited bool, err error) {
	if r.Pressure != nil && s.monitor.shedding.Load() && !s.sieve.keeps(ctx, now, r.Pressure) {
		return false, refusal("a reading is above its threshold in overload.pressure", min(r.Pressure.interval(), retryAfter))
	}
	if r.counted {
		if t.bucket, err = s.ledger.enter(now, &r.Config, s.monitor.loadIsHigh.Load()); err != nil {
			return false, err
		}
		t.counted = true
	}
	if r.MaxConcurrent == nil {
		return false, nil
	}
	if r.DryRun {
		left = 0
	}
	if t.slot, waited, err = s.slots.Acquire(ctx, 1, now, left); errors.Is(err, admit.ErrRejected) {
		err = refusal("the process is at its max_concurrent", 0)
	}
	if waited || err != nil {
		s.shortage.Report(now, time.Second)
	}
	return waited, err
}

// Start passes a call through its route's limit. It comes after the call's other
// rules, so that their waits are not taken for a queue.
func (s guarded) Start(ctx context.Context, t *ticket, now, left time.Duration) (waited bool, err error) {
	if t.start = now; t.route != nil {
		if waited, err = t.route.Enter(ctx, now, left); waited {
			t.start = s.timeline.Now()
			t.waited += t.start - now
		}
	}
	if t.started = err == nil; t.started {
		s.tally.admit(ctx, now)
	}
	return waited, s.count(ctx, now, err)
}

func (s guarded) count(ctx context.Context, now time.Duration, err error) error {
	if err != nil && errors.Is(err, admit.ErrRejected) {
		s.tally.refuse(ctx, now)
	}
	return err
}

// PoolWasBusy hears that main work had to wait for a pool that optional work
// shares, or found it full.
func (s guarded) PoolWasBusy(now, waited time.Duration, full bool) {
	if full {
		waited = time.Second
	}
	s.shortage.Report(now, waited-20*time.Millisecond)
}

// Optional returns a refusal for as many optional calls as must be given up.
func (s guarded) Optional(now time.Duration, dryRun bool) error {
	share := s.shortage.Ask(now, dryRun)
	if s.monitor.shedding.Load() {
		s.shortage.Report(now, time.Second)
		share = 1
	}
	// Steps of the golden ratio spread the refusals evenly, whatever the pattern of calls.
	const golden = 0x9E3779B9
	if share > 0 && float64(s.optionalTurn.Add(golden))/(1<<32) < share {
		return refusal("it is optional, and the service is short of capacity", retryAfter)
	}
	return nil
}

// Done gives back what t holds, and empties it. A stream is done once it opens.
func (s guarded) Done(ctx context.Context, t *ticket, now time.Duration, outcome admit.Outcome, stream bool) {
	c, took, end := adaptive.Call{Ctx: ctx, Route: t.route}, max(now-t.start, 0), adaptive.Unknown
	if stream {
		took = max(took, 2*cheap) // its work is still to come
	}
	if t.route != nil && t.started {
		end = adaptive.EndOf(ctx, outcome)
		t.route.Leave(ctx, &s.routes, now, t.waited, took, end)
	}
	if t.inFlight {
		s.memory.done(c, now, t.waited, took, end)
	}
	if t.epoch != 0 {
		s.cpu.done(c, t.epoch, now, t.waited, took, end)
	}
	s.slots.Release(ctx, t.slot, now, 0, admit.Ignored)
	if t.counted && t.started {
		s.ledger.leave(now, took, outcome != admit.Ignored)
	} else if t.counted {
		s.ledger.undo(t.bucket)
	}
	*t = ticket{}
}
