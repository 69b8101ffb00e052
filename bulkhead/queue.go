package bulkhead

import (
	"cmp"
	"context"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/queue"
)

const (
	detailFull      = "every slot is taken"
	detailZero      = "the limit is 0"
	detailFleetFull = "every slot of the fleet is taken"
	detailQueueFull = "every slot is taken and the queue is full"
	detailWaited    = "no slot came free in time"
	detailAdaptive  = "the adaptive limit is reached, as calls are queueing in the dependency"
	detailClosed    = "every slot is taken, and no call can wait after Close"
)

func refusal(detail string) error {
	return &admit.Rejection{Reason: admit.ReasonBulkheadFull, Detail: detail}
}

type waiting struct {
	ctx    context.Context
	weight int64

	// In a fleet, a call may stay past until, to hear the answer to a request later than after.
	until time.Duration
	after int64
}

// fits refuses a weight for which no wait would be long enough.
func (b *Bulkhead) fits(weight int64) error {
	switch limit := b.limit.Load(); {
	case limit == 0:
		return refusal(detailZero)
	case weight > limit:
		return refusal(judge.TooHeavy)
	}
	return nil
}

// wait queues for slots, for no longer than d or than a fleet takes to answer.
func (b *Bulkhead) wait(ctx context.Context, weight int64, d time.Duration) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.fits(weight); err != nil { // the limit may just have been cut
		return err
	}
	rank, call := queue.RankOf(ctx), waiting{ctx: ctx, weight: weight}
	if b.waiters.Len() >= b.rule.Load().maxQueue {
		last := b.waiters.Last()
		if rank.Compare(last.Rank) >= 0 {
			return refusal(detailQueueFull)
		}
		b.remove(last, refusal(detailQueueFull))
	}
	if b.closed {
		d = 0
	}
	if b.lease != nil {
		call.until, call.after = b.timeline.Now()+d, b.lease.asked
	}
	w := b.waiters.Join(rank, call)
	b.markQueued()
	b.serve() // a slot may have come free before give could see the queue
	if b.lease != nil && !b.lease.degraded {
		d = max(d, answerWait)
	}
	removed, err := w.Wait(ctx, b.timeline, &b.mu, d)
	switch {
	case !removed && b.closed:
		err = cmp.Or(err, refusal(detailClosed))
		b.remove(w, err)
	case !removed:
		err = cmp.Or(err, refusal(detailWaited))
		b.remove(w, err)
	case err == nil && ctx.Err() != nil: // given its slots as it left
		b.free.Add(weight)
		err = ctx.Err()
	default:
		return err
	}
	b.serve() // w may have been holding up lighter calls
	return err
}

// serve acts on a change in the calls or the slots. The caller holds b.mu.
func (b *Bulkhead) serve() {
	if b.lease != nil {
		b.demandChanged()
	}
	if b.grant(); b.lease != nil {
		b.decideDry(0)
	}
}

// grant hands free slots to waiters in order. While anyone waits nobody else
// takes slots.
func (b *Bulkhead) grant() {
	for b.waiters.Len() > 0 {
		w := b.waiters.First()
		err := w.Call.ctx.Err()
		if err == nil {
			if b.free.Load()+queued < w.Call.weight || b.lease != nil && !b.leased(w.Call.weight) {
				return
			}
			b.free.Add(-w.Call.weight)
		}
		b.remove(w, err)
	}
}

// refuseWaiters turns away those heavier than limit. The caller holds b.mu.
func (b *Bulkhead) refuseWaiters(detail string, limit int64) {
	b.waiters.RemoveFunc(func(w *queue.Waiter[waiting]) error {
		if w.Call.weight > limit {
			return cmp.Or(b.fits(w.Call.weight), refusal(detail))
		}
		return nil
	})
	b.markQueued()
}

func (b *Bulkhead) remove(w *queue.Waiter[waiting], err error) {
	b.waiters.Remove(w, err)
	b.markQueued()
}

// markQueued sends every call through b.mu for as long as that is needed.
func (b *Bulkhead) markQueued() {
	switch needed := b.waiters.Len() > 0 || b.lease != nil; {
	case needed && !b.marked:
		b.free.Add(-queued)
		b.marked = true
	case !needed && b.marked:
		b.free.Add(queued)
		b.marked = false
	}
}
