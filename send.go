package spillway

import (
	"context"
	"errors"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/async"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/stats"
	"github.com/spillway/spillway/retry"
)

// A Request is an outbound call that [Send] may make more than once.
type Request[T any] struct {
	// Attempt sends the request once, with the permit's context. Under a hedge rule
	// several run at once, on other goroutines, and one may outlast Send.
	//
	// If Attempt returns an error without having given the permit an outcome, Send
	// passes that error to [Permit.Done]. Otherwise the adapter must finish the
	// permit, either now or when the reply has been read.
	//
	// If the adapter has set the outcome itself, with [Permit.Finish] or by giving the
	// permit an Expected error, the returned error only decides whether to retry. Any
	// error may be retried unless it is [Expected] or [Permanent].
	//
	// Among hedged attempts, only a nil error wins at once. An Expected error, such as
	// a conflict, may have been caused by an earlier attempt, so Send waits for those
	// first.
	Attempt func(Permit) (T, error)
	// Discard, if set, gets each value from Attempt that Send does not return, even
	// a zero that came with an error. Its permit is finished afterwards.
	Discard func(T)
	// Once forbids retries and hedges, as for a request that is not idempotent.
	Once bool
	// InTurn forbids hedges but allows retries, for attempts that write to the same
	// memory. All attempts then run on the caller's goroutine.
	InTurn bool
}

// Send makes a request under r's rules, retries and hedges included, for an
// adapter whose replies outlive the function that got them. It returns the value
// and error of the deciding attempt. If the call ended on a refusal or between
// attempts, the value is zero, and the error also wraps that of the attempt before.
func Send[T any](ctx context.Context, r *Resource, request Request[T], options ...Option) (T, error) {
	s := send(ctx, r, request, options)
	return s.value, s.err
}

// sent is what one attempt of a Request came to.
type sent[T any] struct {
	value  T
	permit Permit // the zero Permit if the attempt never ran
	result
}

type sender[T any] struct {
	call
	Request[T]
}

func send[T any](ctx context.Context, r *Resource, request Request[T], options []Option) (last sent[T]) {
	if err := ctx.Err(); err != nil {
		return sent[T]{result: result{err, Ignored}}
	}
	now := r.timeline.Now()
	s := sender[T]{Request: request}
	s.start(r, r.plan.Load(), now, options)
	if request.Once || s.inbound {
		return s.try(ctx, now, nil)
	}
	res := s.repeat(ctx, now,
		func(now time.Duration) result {
			last = s.hedged(ctx, now)
			return last.result
		},
		func() {
			s.discard(last)
			last = sent[T]{}
		})
	last.result = res
	return last
}

// sending is what Send keeps with a held attempt.
type sending struct {
	awaited bool               // Send has yet to read judged, and recycles the attempt if it is over by then
	judged  Outcome            // of the error that the adapter gave the permit; if it gave none, Failure
	release context.CancelFunc // ends a hedged attempt's context
}

// try makes one attempt. Release, which may be nil, is called once that is over.
func (s *sender[T]) try(ctx context.Context, now time.Duration, release context.CancelFunc) (attempt sent[T]) {
	h := helds.Get().(*held)
	h.call, h.sending = s.call, sending{true, Failure, release}
	p, err := h.enter(ctx, now)
	if err != nil {
		return sent[T]{result: notAdmitted(err)}
	}
	err = judge.ErrPanicked
	defer func() { attempt.permit, attempt.result = p, p.resultOf(err) }()
	attempt.value, err = s.Attempt(p)
	return attempt
}

// resultOf returns the result of an attempt of Send's that returned err.
func (p Permit) resultOf(err error) result {
	judged := Failure
	if h := p.held; h != nil {
		h.mu.Lock()
		judged, h.awaited = h.judged, false
		switch {
		case h.use != p.use:
			h.mu.Unlock()
			h.recycle()
		case err != nil && h.stage < settled || errors.Is(err, judge.ErrPanicked):
			h.mu.Unlock()
			res, _ := p.done(err)
			return res
		default:
			h.mu.Unlock()
		}
	}
	if err == nil || admit.IsExpected(err) {
		return result{judge.Unmark(err), Success}
	}
	return result{err, judged}
}

func (s *sender[T]) discard(attempt sent[T]) {
	if attempt.permit.ctx == nil {
		return
	}
	defer attempt.permit.drop()
	if s.Discard != nil {
		s.Discard(attempt.value)
	}
}

// hedged makes an attempt, and others beside it if it is slow.
func (s *sender[T]) hedged(ctx context.Context, start time.Duration) (winner sent[T]) {
	if len(s.plan.hedge) == 0 || s.InTurn {
		return s.try(ctx, start, nil)
	}
	rule, timeline := &s.plan.hedge[0], s.r.timeline
	delay, ok := retry.GuardedHedge{HedgeConfig: rule.config}.Delay(rule.live.Latest())
	if ok && !rule.dry {
		winner = s.race(ctx, delay)
	} else {
		winner = s.try(ctx, start, nil)
	}
	now := timeline.Now()
	if ok && rule.dry && now-start > delay {
		s.mayRepeat(now, true)
	}
	if winner.outcome == Success && rule.config.Percentile > 0 {
		rule.live.Add(now-start, rule.config.Percentile)
	}
	return winner
}

// race takes a copy of s, so that only a hedged call puts one on the heap.
func (s sender[T]) race(ctx context.Context, delay time.Duration) sent[T] {
	timeline := s.r.timeline
	winner, err := async.Race[sent[T]]{
		Timeline: timeline,
		Delay:    delay,
		Attempts: s.plan.hedge[0].config.Attempts,
		Logger:   s.r.guard.config.Logger,
		Allow: func() bool {
			now := timeline.Now()
			allowed := now < s.deadline && s.mayRepeat(now, false)
			if allowed {
				s.r.stats.Count(now, stats.Hedges)
			}
			return allowed
		},
		Attempt: func(ctx context.Context, release context.CancelFunc) (sent[T], error) {
			attempt := s.try(ctx, timeline.Now(), release)
			if attempt.outcome != Failure && !judge.IsUnsent(attempt.err) {
				return attempt, Expected(attempt.err) // an answer, even if it is an error
			}
			return attempt, attempt.err
		},
		Discard: s.discard,
	}.Run(ctx)
	if err != nil && winner.err == nil {
		winner.result = result{err, Ignored} // ctx ended first
	}
	return winner
}
