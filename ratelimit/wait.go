package ratelimit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/queue"
)

// A call that must wait books its turn at once, so that it can be refused at once
// if that is too far off. To serve by priority, a newcomer takes back the turns of
// the waiters that it outranks, books its own, and books theirs again behind it.

const (
	// bookAhead is how far off a turn may be booked by a call that waits until it is
	// admitted. It is longer than the Guard's pauses between such a call's tries.
	bookAhead = time.Second
	// fleetBookAhead is how far off a low priority may book a turn in a fleet, at
	// first. No other instance can take a turn back, so the later ones are left free.
	fleetBookAhead = 100 * time.Millisecond
)

var errAskAgain = errors.New("the turn is lost")

// A source is where turns are booked. Its meter's lock must be held.
type source interface {
	// restore is refund.
	restore(t taken, now time.Duration)
	// book takes a turn for weight n, if one is at hand and due in the span.
	book(n int64, from, to time.Duration) (turn, bool)
}

// A waiter is a call whose turn has not come. It is guarded by its meter's lock.
type waiter struct {
	issuer  issuer
	limiter *Limiter
	meter   *meter
	call    call

	booked      turn   // the zero turn if it has to ask again
	source      source // of booked
	due, giveUp time.Duration
	place       *queue.Waiter[*waiter] // nil while not in the meter's queue
}

// allowWaits puts a rule with no max_wait on the path that can queue, once a call
// wants that. It reports whether to ask again.
func (l *Limiter) allowWaits(ctx context.Context) bool {
	if r := l.rule.Load(); r.waits || r.related || !judge.Waits(ctx) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	r := *l.rule.Load()
	r.waits = !r.related
	l.install(&r)
	return true
}

// reserveByPriority is for a rule at which calls may wait. The caller holds m.mu.
func (l *Limiter) reserveByPriority(r *rule, s *shape, m *meter, value string, c call) (t turn, err error) {
	if r.member == nil {
		m.advance(s, c.now)
		if next, wait := m.find(c.n); wait == 0 {
			return m.spend(next, c.n, 0), nil
		}
	}
	rank := queue.RankOf(c.ctx)
	if judge.Waits(c.ctx) && (r.member == nil || s.buckets == 0 || s.strict) {
		c.extra = max(bookAhead-s.maxWait, 0)
	}
	longest := l.longestWait(s, c)
	var unbooked time.Duration // the part of longest in which it may wait, but not book
	if r.member != nil && rank.Compare(queue.Rank{}) > 0 {
		// The reach grows, so that no call loses the race for the next turn for ever.
		unbooked = max(longest-fleetBookAhead-c.waited, 0)
		c.extra = longest - unbooked - s.maxWait + c.waited
	}

	if m.displace(rank, c.now) {
		defer m.rebook()
	}
	if r.member != nil {
		t, err = l.reserveInFleet(r, s, m, value, c)
	} else {
		t, err = l.reserveLocally(m, c, true)
	}
	if refusal, ok := errors.AsType[*admit.Rejection](err); ok && refusal.RetryAfter > unbooked {
		refusal.RetryAfter -= unbooked
	} else if ok && refusal.RetryAfter > 0 {
		t, err = turn{delay: min(max(refusal.RetryAfter, fleetBookAhead/2), unbooked)}, nil
	}
	if t.delay == 0 {
		return t, err
	}

	w := &waiter{limiter: l, meter: m, call: c, booked: t, due: m.now + t.delay, giveUp: m.now + longest}
	w.issuer.refunder = w
	if t.from != nil {
		w.source = t.from.refunder.(source)
		if m.waiters == nil {
			m.waiters = new(queue.Queue[*waiter])
			m.waiters.SetOrder(queue.ByRank)
		}
		w.place = m.waiters.Join(rank, w)
	}
	return turn{from: &w.issuer, delay: t.delay}, nil
}

// displace takes back the turns of the waiters that rank outranks, and reports
// whether there were any.
func (m *meter) displace(rank queue.Rank, now time.Duration) (some bool) {
	q, now := m.waiters, max(now, m.now)
	if q == nil {
		return false
	}
	for q.Len() > 0 && q.First().Call.due <= now { // nobody else removes those of a dry run
		q.First().Call.leave(nil)
	}
	for _, place := range slices.Backward(q.Waiters()) {
		if rank.Compare(place.Rank) >= 0 {
			break
		}
		w := place.Call
		// A turn from before a change of rule cannot be given back.
		if from := w.booked.from; w.due > now && (from == m.issuer || m.lease != nil && from == &m.lease.issuer) {
			w.unbook(now)
			some = true
		}
	}
	return some
}

// rebook finds new turns for the displaced waiters. Those that get none ask again.
func (m *meter) rebook() {
	m.waiters.RemoveFunc(func(place *queue.Waiter[*waiter]) error {
		w := place.Call
		if w.booked.from != nil {
			return nil
		}
		// It sleeps until its old turn, and so would be late for an earlier one.
		t, ok := w.source.book(w.call.n, w.due-time.Millisecond, w.giveUp)
		if !ok {
			w.place = nil
			return errAskAgain
		}
		w.booked, w.due = t, m.now+t.delay
		return nil
	})
}

func (m *meter) book(n int64, from, to time.Duration) (turn, bool) {
	t, wait := m.find(n)
	if wait < from-m.now || wait > to-m.now {
		return turn{}, false
	}
	return m.spend(t, n, wait), true
}

func (ls *lease) book(n int64, from, to time.Duration) (turn, bool) {
	ready, held := ls.find(ls.meter.now, n)
	if !held || ready < from || ready > to {
		return turn{}, false
	}
	return ls.take(ready, n), true
}

func (w *waiter) unbook(now time.Duration) {
	if t := w.booked; t.from != nil {
		w.source.restore(taken{t.from.shape, t.mark, t.amount}, now)
	}
	w.booked = turn{}
}

func (w *waiter) leave(err error) {
	if w.place != nil {
		w.meter.waiters.Remove(w.place, err)
		w.place = nil
	}
}

func (w *waiter) refund(_ taken, now time.Duration) {
	w.meter.mu.Lock()
	defer w.meter.mu.Unlock()
	w.leave(nil)
	w.unbook(now)
}

// Wait blocks until the turn has come. It returns ctx's error if that ends first,
// and a refusal if life does, or if higher priorities put the turn too far off. A
// turn that was waited for has passed, so Cancel then gives nothing back.
func (r *turn) Wait(ctx, life context.Context) error {
	for r.delay > 0 {
		w := r.from.refunder.(*waiter)
		passed, err := w.sleep(ctx, life)
		if passed {
			*r = turn{}
		}
		if passed || err != nil {
			return err
		}
		c, now := w.call, w.limiter.timeline.Now()
		if c.left != admit.Forever {
			c.left = max(c.left-(now-c.now), 0)
		}
		c.now, c.waited, c.extra = now, c.waited+now-c.now, 0
		if *r, err = w.limiter.reserve(c); err != nil {
			return err
		}
	}
	return nil
}

// sleep returns once w's turn has passed, or it has to ask again.
func (w *waiter) sleep(ctx, life context.Context) (passed bool, err error) {
	mu, timeline := &w.meter.mu, w.limiter.timeline
	defer context.AfterFunc(life, func() {
		mu.Lock()
		defer mu.Unlock()
		w.leave(nil)
	})()
	mu.Lock()
	defer mu.Unlock()
	for err == nil {
		switch left := w.due - timeline.Now(); {
		case left <= 0 || w.place == nil && w.source != nil && w.booked.from == nil:
			w.leave(nil)
			return w.booked.from != nil, nil
		case life.Err() != nil:
			err = &admit.Rejection{Reason: admit.ReasonRateLimited, Detail: "no call can wait after the Guard is closed", RetryAfter: left}
		case w.place != nil:
			_, _ = w.place.Wait(ctx, timeline, mu, left) // w itself says what became of it
			err = ctx.Err()
		default:
			mu.Unlock()
			err = timeline.Sleep(ctx, left, life.Done())
			mu.Lock()
		}
	}
	return false, err
}
