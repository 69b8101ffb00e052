package bulkhead

import (
	"container/list"
	"context"
	"time"

	"github.com/spillway/spillway/admit"
)

const (
	detailFull      = "every slot is taken"
	detailZero      = "the limit is 0"
	detailTooHeavy  = "the call's weight is above the limit"
	detailQueueFull = "every slot is taken and the queue is full"
	detailWaited    = "no slot came free in time"
	detailClosed    = "closed while every slot was taken"
)

func refusal(detail string) error {
	return &admit.Rejection{Reason: admit.ReasonBulkheadFull, Detail: detail}
}

// A waiter is a call in the queue. Bulkhead.mu guards place and err.
type waiter struct {
	ctx     context.Context
	weight  int64
	place   *list.Element // nil once it has left the queue
	err     error         // why it left; nil if it was given its slots
	decided chan struct{} // closed when it leaves
}

// Acquire takes n slots, queueing for no longer than its rule or left allows. It
// returns a refusal if it cannot, or ctx's error if that ends first. Unlike
// [Bulkhead.Do], it takes no notice of DryRun and Disabled.
func (b *Bulkhead) Acquire(ctx context.Context, n int, left time.Duration) error {
	if b.TryAcquire(n) {
		return nil
	}
	rule := b.rule.Load()
	wait := min(rule.maxWait, left)
	if rule.adaptive {
		if wait = min(max(rule.maxWait, b.overLimit(weight(n))), left); b.TryAcquire(n) {
			return nil
		}
	}
	if err := b.fits(weight(n)); err != nil {
		return err
	}
	if wait <= 0 || b.timeline.Left(ctx, wait) <= 0 {
		return refusal(detailFull)
	}
	w, err := b.join(ctx, weight(n))
	if err != nil {
		return err
	}
	return b.leave(w, b.timeline.Sleep(ctx, wait, w.decided))
}

// fits refuses a weight for which no wait would be long enough.
func (b *Bulkhead) fits(weight int64) error {
	switch limit := b.limit.Load(); {
	case limit == 0:
		return refusal(detailZero)
	case weight > limit:
		return refusal(detailTooHeavy)
	}
	return nil
}

func (b *Bulkhead) join(ctx context.Context, weight int64) (*waiter, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.fits(weight); err != nil { // the limit may just have been cut
		return nil, err
	}
	switch waiting := b.waiters.Len(); {
	case b.closed:
		return nil, refusal(detailClosed)
	case waiting >= b.rule.Load().maxQueue:
		return nil, refusal(detailQueueFull)
	case waiting == 0:
		b.free.Add(-queued)
	}
	w := &waiter{ctx: ctx, weight: weight, decided: make(chan struct{})}
	w.place = b.waiters.PushBack(w)
	b.serve() // a slot may have come free before Release could see the queue
	return w, nil
}

// leave ends w's wait, which ctxErr cut short if it is not nil.
func (b *Bulkhead) leave(w *waiter, ctxErr error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case w.place != nil && ctxErr != nil:
		b.remove(w, ctxErr)
	case w.place != nil:
		b.remove(w, refusal(detailWaited))
	case w.err == nil && ctxErr != nil: // given its slots as it left
		b.free.Add(w.weight)
		w.err = ctxErr
	default:
		return w.err
	}
	b.serve() // w may have been holding up lighter calls
	return w.err
}

// serve hands free slots to waiters in order. The caller holds b.mu, and while
// anyone waits nobody else takes slots.
func (b *Bulkhead) serve() {
	for b.waiters.Len() > 0 {
		w := b.waiters.Front().Value.(*waiter)
		err := w.ctx.Err()
		if err == nil {
			if b.free.Load()+queued < w.weight {
				return
			}
			b.free.Add(-w.weight)
		}
		b.remove(w, err)
	}
}

// refuseWaiters turns away the waiters that match. The caller holds b.mu.
func (b *Bulkhead) refuseWaiters(detail string, match func(*waiter) bool) {
	for e := b.waiters.Front(); e != nil; {
		w := e.Value.(*waiter)
		e = e.Next()
		if match(w) {
			b.remove(w, refusal(detail))
		}
	}
}

func (b *Bulkhead) remove(w *waiter, err error) {
	b.waiters.Remove(w.place)
	w.place, w.err = nil, err
	close(w.decided)
	if b.waiters.Len() == 0 {
		b.free.Add(queued)
	}
}
