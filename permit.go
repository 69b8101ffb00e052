package spillway

import (
	"context"
	"sync"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

// An Option describes a call to [Resource.Enter] or [Send].
type Option struct {
	inbound, streaming, failWhenFull bool
	weight                           int
}

// Inbound marks a call as a request that this service is serving. Such a call goes
// through the overload shedder, and is never retried or hedged. On an exempt
// resource it skips every rule, and is not counted.
func Inbound() Option { return Option{inbound: true} }

// Weight makes the call count n times against rate and concurrency limits. A
// weight below 1 is 1.
func Weight(n int) Option { return Option{weight: max(n, 1)} }

// Streaming marks a call whose reply may last long. Its timeout and deadline apply
// only until [Permit.Answered]. Until then they cancel its context, but the
// context's Deadline method does not report them.
func Streaming() Option { return Option{streaming: true} }

// FailWhenFull makes a bulkhead's refusal of the call count as a failure for the
// breakers, as in Hystrix. By default breakers ignore refusals.
func FailWhenFull() Option { return Option{failWhenFull: true} }

func (o *Option) merge(other Option) {
	o.inbound = o.inbound || other.inbound
	o.streaming = o.streaming || other.streaming
	o.failWhenFull = o.failWhenFull || other.failWhenFull
	o.weight = max(o.weight, other.weight)
}

// A Permit is an admitted attempt. It must be finished, by Done or Finish, from
// any goroutine. Finishing twice, even by a copy, is harmless, and so is finishing
// the Permit that comes with an error.
type Permit struct {
	ctx  context.Context
	held *held // nil if there is nothing to finish
	use  uint64
}

// held is an attempt that outlives the function that began it.
type held struct {
	mu  sync.Mutex
	use uint64 // goes up at the end, which disowns every Permit so far
	attempt
	sending
}

var helds = sync.Pool{New: func() any { return new(held) }}

// Enter is the two-step form of [Resource.Do], for work that does not fit in a
// function. It admits one attempt, which is never repeated, or returns a
// [*Rejection] or ctx's error. During a drill it may also wait, or return [ErrDrill]
// or a timeout; these are already counted as failures.
func (r *Resource) Enter(ctx context.Context, options ...Option) (Permit, error) {
	if err := ctx.Err(); err != nil {
		return Permit{ctx: ctx}, err
	}
	h, now := helds.Get().(*held), r.timeline.Now()
	h.start(r, r.plan.Load(), now, options)
	p, err := h.enter(ctx, now)
	if d, ok := err.(*drilled); ok { //nolint:errorlint // our own, never wrapped
		return p, d.err
	}
	return p, err
}

// enter begins an attempt whose call is set.
func (h *held) enter(ctx context.Context, now time.Duration) (_ Permit, err error) {
	if h.plan.isEntry && h.inbound {
		ctx = admit.WithEntry(ctx, h.r.name)
	}
	if !h.inbound || !h.plan.exempt {
		if err = h.begin(ctx, now); err == nil {
			return Permit{h.context(), h, h.use}, nil
		}
	}
	h.recycle()
	return Permit{ctx: ctx}, err
}

func (h *held) recycle() {
	if h.release != nil {
		h.release()
	}
	h.attempt, h.sending = attempt{}, sending{}
	helds.Put(h)
}

// lock returns the attempt, locked, or nil if it is over.
func (p Permit) lock() *held {
	h := p.held
	if h == nil {
		return nil
	}
	h.mu.Lock()
	if h.use != p.use {
		h.mu.Unlock()
		return nil
	}
	return h
}

// finish ends the attempt and unlocks it.
func (h *held) finish(now time.Duration, res result) {
	h.end(now, res)
	h.use++
	awaited := h.awaited
	h.mu.Unlock()
	if !awaited {
		h.recycle()
	}
}

// Context returns the attempt's context, which ends at its timeout and may end
// when it is finished.
func (p Permit) Context() context.Context { return p.ctx }

// Done finishes the attempt with the work's error, which is judged as
// [Resource.Do] would, and returns the error that Do would have.
func (p Permit) Done(err error) error {
	res, _ := p.done(err)
	return res.err
}

// done also reports whether it was the one to settle the attempt.
func (p Permit) done(err error) (res result, first bool) {
	h := p.lock()
	if h == nil {
		return result{judge.Unmark(err), Ignored}, false
	}
	now := h.r.timeline.Now()
	res.outcome = Failure // stands if one of err's methods panics
	defer func() { h.finish(now, res) }()
	return h.judgeError(err, now), h.stage < settled
}

// judgeError is judge, and keeps the outcome for Send.
func (h *held) judgeError(err error, now time.Duration) result {
	res := h.judge(err, now)
	if h.awaited && h.stage < settled && !admit.IsExpected(err) {
		h.judged = res.outcome
	}
	return res
}

// Finish finishes the attempt with the given outcome. If the attempt ran past its
// timeout, Success counts as a failure.
func (p Permit) Finish(outcome Outcome) {
	if h := p.lock(); h != nil {
		if outcome > Ignored {
			outcome = Failure
		}
		h.finish(h.r.timeline.Now(), result{outcome: outcome})
	}
}

// Answered notes that the reply has begun, as when a response's headers have come
// but not its body. The attempt keeps its context and its slots until it is
// finished, but its duration is measured to here, and it no longer counts as
// inbound load or holds a breaker's probe.
//
// A non-nil err is judged and recorded at once, and the result is what Done would
// return. After nil, the outcome is still that given to Done or Finish.
func (p Permit) Answered(err error) error {
	h := p.lock()
	if h == nil {
		return judge.Unmark(err)
	}
	defer h.mu.Unlock()
	now := h.r.timeline.Now()
	if err == nil {
		h.answer(now)
		return nil
	}
	res := h.judgeError(err, now)
	if h.stage < settled {
		h.moveLimit(now, h.limit, admit.Forever)
		h.settle(now, res, false)
	}
	return res.err
}

// Opened is like Answered(nil), for a stream that is open but has received nothing
// yet. The difference is that if the attempt is a breaker's probe, the probe stays
// undecided until [Permit.Answered], Done or Finish.
func (p Permit) Opened() {
	if h := p.lock(); h != nil {
		defer h.mu.Unlock()
		h.open(h.r.timeline.Now())
	}
}

// Progress notes that more of a long request has been sent, as in an upload. It
// restarts the attempt's duration and timeout, but not the call's deadline. It is
// for [Streaming] calls, and does nothing once the reply has begun.
func (p Permit) Progress() {
	if h := p.lock(); h != nil {
		defer h.mu.Unlock()
		now := h.r.timeline.Now()
		if limit, due := h.limitFrom(now); h.stage == running && h.moveLimit(now, limit, due) {
			h.now = now
		}
	}
}

// Timeout returns the resource's timeout rule, or 0 if none is enforced or the
// attempt is over. An adapter can apply it to each read of a long reply.
func (p Permit) Timeout() time.Duration {
	h := p.lock()
	if h == nil {
		return 0
	}
	defer h.mu.Unlock()
	if h.plan.dry {
		return 0
	}
	return h.plan.timeout.length
}

// drop finishes an attempt whose reply is not wanted. Abandoned work is left to
// free its own slots, when it really ends.
func (p Permit) drop() {
	switch h := p.lock(); {
	case h == nil:
	case h.stage == abandoned:
		h.mu.Unlock()
	default:
		h.finish(h.r.timeline.Now(), result{outcome: Ignored})
	}
}

// abandon settles an attempt whose context has ended, with err, while its work runs on.
func (p Permit) abandon(err error) (res result, first bool) {
	h := p.lock()
	if h == nil {
		return result{}, false
	}
	defer h.mu.Unlock()
	if h.stage >= settled {
		return result{}, false
	}
	now := h.r.timeline.Now()
	res = h.judgeError(err, now)
	h.settle(now, res, false)
	h.stage = abandoned
	h.r.abandoned.Add(1)
	return res, true
}
