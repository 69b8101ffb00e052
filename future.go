package spillway

import (
	"context"

	"github.com/spillway/spillway/internal/judge"
)

// A Future is the result of a call made by [Go]. It is safe for concurrent use.
type Future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// Wait blocks until the call has a result, and returns it.
func (f *Future[T]) Wait() (T, error) {
	<-f.done
	return f.value, f.err
}

// Done returns a channel that is closed when the call has a result.
func (f *Future[T]) Done() <-chan struct{} { return f.done }

func (f *Future[T]) resolve(value T, err error) {
	f.value, f.err = value, err
	close(f.done)
}

// Go is [Call] on a new goroutine. The Future has its result as soon as the timeout
// expires or ctx ends, even if work ignores its context. Such work keeps its
// bulkhead slot until it returns, so that a bulkhead bounds what is really running.
// Until then it is counted in [ResourceSnapshot.Abandoned]. Its late result is
// dropped.
//
// A panic in work is a failure whose error is a [*PanicError]. It is also reported
// as an [Event], since the caller may no longer be waiting.
func Go[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error)) *Future[T] {
	return GoOr(ctx, r, work, nil)
}

// GoOr is [Go] with a fallback, as in [CallOr].
func GoOr[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error),
	fallback func(context.Context, error) (T, error),
) *Future[T] {
	var zero T
	t := newTask(ctx, r, work)
	t.fallback = fallback
	if err := ctx.Err(); err != nil {
		t.resolve(zero, err)
		return &t.Future
	}
	plan, now := r.plan.Load(), r.timeline.Now()
	if len(plan.retry)+len(plan.hedge) > 0 || plan.mayWait() || r.drill.Load() != nil || judge.Waits(ctx) {
		go t.send()
		return &t.Future
	}
	h := helds.Get().(*held)
	h.start(r, plan, now, nil)
	if permit, err := h.enter(ctx, now); err == nil {
		t.start(permit)
	} else if fallback == nil {
		t.resolve(zero, notAdmitted(err).err)
	} else {
		go t.conclude(zero, notAdmitted(err))
	}
	return &t.Future
}

// A task runs work on its own goroutine, and resolves its Future once: when the
// work returns, or from another goroutine as soon as the attempt's time is up.
type task[T any] struct {
	Future[T]
	r        *Resource
	caller   context.Context
	work     func(context.Context) (T, error)
	fallback func(context.Context, error) (T, error)
	permit   Permit
	outcome  Outcome
}

func newTask[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error)) *task[T] {
	return &task[T]{Future: Future[T]{done: make(chan struct{})}, r: r, caller: ctx, work: work}
}

// send makes a call that may wait or be repeated, with a task for each attempt.
func (t *task[T]) send() {
	s := send(t.caller, t.r, Request[T]{Attempt: func(permit Permit) (T, error) {
		attempt := newTask(t.caller, t.r, t.work)
		attempt.start(permit)
		value, err := attempt.Wait()
		if attempt.outcome == Success {
			err = Expected(err) // finishing the permit took the mark off
		}
		return value, err
	}}, nil)
	t.conclude(s.value, s.result)
}

// start runs the attempt, and abandons it if its context ends first.
func (t *task[T]) start(permit Permit) {
	t.permit = permit
	stop := func() bool { return false }
	if timeout := permit.held.timeout; timeout != nil {
		stop = timeout.AfterFunc(func() { go t.abandon() }) // needs no channel
	} else if permit.ctx.Done() != nil {
		stop = context.AfterFunc(permit.ctx, t.abandon)
	}
	go contain(t.r, func() (T, error) { return t.work(permit.ctx) }, func(value T, err error) {
		stop()
		if res, first := permit.done(err); first {
			t.conclude(value, res)
		}
	})
}

func (t *task[T]) abandon() {
	if res, first := t.permit.abandon(t.permit.ctx.Err()); first {
		var zero T
		t.conclude(zero, res)
	}
}

func (t *task[T]) conclude(value T, res result) {
	t.outcome = res.outcome
	if res.err == nil || t.fallback == nil {
		t.resolve(value, res.err)
		return
	}
	contain(t.r, func() (T, error) { return orElse(t.caller, t.r, value, res, t.fallback) }, t.resolve)
}
