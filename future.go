package spillway

import "context"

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

// Go is [Call] on a goroutine of its own. The Future has its result as soon as the
// timeout strikes or ctx ends, even if work ignores its context. Such work keeps
// its bulkhead slot until it returns, so that a bulkhead bounds what is really
// running, and shows meanwhile in [ResourceSnapshot.Abandoned]. Its late result is
// dropped.
//
// A panic in work is a failure whose error is a [*PanicError]. It is also an
// [Event], since the caller may have left.
func Go[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error)) *Future[T] {
	return GoOr(ctx, r, work, nil)
}

// GoOr is [Go] with a fallback, as in [CallOr].
func GoOr[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error),
	fallback func(context.Context, error) (T, error),
) *Future[T] {
	f := &Future[T]{done: make(chan struct{})}
	if f.err = ctx.Err(); f.err != nil {
		close(f.done)
		return f
	}
	resolve := func(value T, res result) {
		if res.err == nil || fallback == nil {
			f.resolve(value, res.err)
			return
		}
		contain(r, func() (T, error) { return orElse(ctx, r, value, res, fallback) }, f.resolve)
	}
	if p := r.plan.Load(); len(p.retry)+len(p.hedge) > 0 {
		go func() { resolve(sendIsolated(ctx, r, work)) }()
		return f
	}
	// With one attempt, the goroutine that admits it can also run it.
	go func() {
		permit, err := r.Enter(ctx)
		if err != nil {
			var zero T
			resolve(zero, notAdmitted(err))
			return
		}
		isolate(r, permit, work, resolve)
	}()
	return f
}

func (f *Future[T]) resolve(value T, err error) {
	f.value, f.err = value, err
	close(f.done)
}

func sendIsolated[T any](ctx context.Context, r *Resource, work func(context.Context) (T, error)) (T, result) {
	s := send(ctx, r, Request[T]{Attempt: func(permit Permit) (T, error) {
		f := Future[T]{done: make(chan struct{})}
		go isolate(r, permit, work, func(value T, res result) { f.resolve(value, res.err) })
		return f.Wait()
	}}, Option{})
	return s.value, s.result
}

// isolate runs work, and calls resolve once: when work returns, or from another
// goroutine as soon as the permit's context ends.
func isolate[T any](r *Resource, permit Permit, work func(context.Context) (T, error), resolve func(T, result)) {
	stop := context.AfterFunc(permit.ctx, func() {
		if res, first := permit.abandon(); first {
			var zero T
			resolve(zero, res)
		}
	})
	contain(r, func() (T, error) { return work(permit.ctx) }, func(value T, err error) {
		stop()
		if res, first := permit.done(err); first {
			resolve(value, res)
		}
	})
}
