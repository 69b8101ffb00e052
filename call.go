package spillway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/stats"
)

// Do runs work under r's rules, on the caller's goroutine, and returns its error, or
// a [*Rejection] if a rule refused it. If ctx has already ended, Do returns its
// error and counts nothing.
//
// A timeout is a deadline on work's context, so Do cannot return before work does;
// use [Go] for work that ignores its context. An error returned after the timeout
// matches [ErrTimeout]. If work succeeds after the timeout, Do returns nil but
// counts a failure. A panic counts as a failure, and is not recovered.
func (r *Resource) Do(ctx context.Context, work func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.do(ctx, work).err
}

// Call is [Resource.Do] for work that returns a value.
func Call[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error)) (T, error) {
	return CallOr(ctx, r, work, nil)
}

// CallOr is [Call] with a fallback. The fallback runs once if the call is refused or
// its last attempt fails, and gets the caller's context and that error. It does not
// run for an [Expected] error, or if the caller has cancelled. If the fallback fails
// too, the error matches both errors. The work's failure is counted either way.
func CallOr[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error),
	fallback func(context.Context, error) (T, error),
) (T, error) {
	var value, zero T
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	res := r.do(ctx, func(ctx context.Context) (err error) {
		value, err = work(ctx)
		return err
	})
	if res.err == nil {
		return value, nil
	}
	return orElse(ctx, r, value, res, fallback)
}

// A call is what the attempts of one call share.
type call struct {
	r        *Resource
	plan     *plan
	deadline time.Duration // when the deadline rule is up
	Option
}

// start readies a call that begins at now.
func (c *call) start(r *Resource, p *plan, now time.Duration, options []Option) {
	c.r, c.plan, c.deadline, c.weight = r, p, admit.Forever, 1
	if d := p.deadline.length; d > 0 {
		c.deadline = now + d
	}
	for _, o := range options {
		c.merge(o)
		if o.inbound && !r.serves.Load() {
			r.serves.Store(true)
		}
	}
}

func (r *Resource) do(ctx context.Context, work func(context.Context) error) result {
	var a attempt
	now := r.timeline.Now()
	a.start(r, r.plan.Load(), now, nil)
	if len(a.plan.retry) == 0 {
		return a.run(ctx, now, work)
	}
	return a.repeat(ctx, now, func(now time.Duration) result {
		next := attempt{call: a.call}
		return next.run(ctx, now, work)
	}, nil)
}

// run makes the attempt on the caller's goroutine.
func (a *attempt) run(ctx context.Context, now time.Duration, work func(context.Context) error) (res result) {
	if err := a.begin(ctx, now); err != nil {
		return notAdmitted(err)
	}
	res.outcome = Failure // stands if work panics
	defer func() { a.end(a.r.timeline.Now(), res) }()
	if err := work(a.context()); err != nil {
		return a.judge(err, a.r.timeline.Now())
	}
	return result{}
}

// notAdmitted is the result of an attempt that begin turned away. To the caller a
// refusal is a failure, although no breaker hears of it.
func notAdmitted(err error) result {
	if d, ok := err.(*drilled); ok { //nolint:errorlint // our own, never wrapped
		return d.result
	}
	if errors.Is(err, ErrRejected) {
		return result{err, Failure}
	}
	return result{err, Ignored}
}

// orElse returns the call's value and error, or the fallback's if one is due.
func orElse[T any](ctx context.Context, r *Resource, value T, res result,
	fallback func(context.Context, error) (T, error),
) (T, error) {
	due := res.outcome == Failure || res.outcome == Ignored && judge.Expired(ctx)
	if fallback == nil || res.err == nil || !due {
		return value, res.err
	}
	for _, limit := range r.plan.Load().fallback {
		if slot, _, err := limit.live.Acquire(ctx, 1, 0, 0); err == nil {
			defer limit.live.Release(ctx, slot, 0, 0, Ignored)
			break
		}
		r.count(stats.FallbacksRefused)
		if !limit.dry {
			return value, fmt.Errorf("%w; the fallback did not run, as too many are running (%s)", res.err, limit.place)
		}
	}
	r.count(stats.Fallbacks)
	value, err := fallback(ctx, res.err)
	if err == nil || admit.IsExpected(err) {
		return value, judge.Unmark(err)
	}
	r.count(stats.FallbackFailures)
	if errors.Is(err, res.err) {
		return value, err
	}
	return value, fmt.Errorf("%w; the fallback failed too: %w", res.err, err)
}
