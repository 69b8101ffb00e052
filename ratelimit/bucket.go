package ratelimit

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// The whole state of a token bucket is the tick at which it is due to be full
// again. A call moves that on by its cost, and may go once the result is no more
// than a burst ahead of the clock.

// retired is the due tick of a plainBucket whose rule has changed.
const retired = math.MinInt64

// A plainBucket is a token bucket with no keys, queue or warm-up, which needs
// no lock.
type plainBucket struct {
	shape  *shape
	issuer issuer
	_      [56]byte // due is written by every core; its neighbours are only read
	due    atomic.Int64
	_      [56]byte
}

// take spends cost and returns the new due tick, or returns how many ticks too
// early the call is. It returns retired if the bucket is.
func (b *plainBucket) take(now time.Duration, cost int64) (due, early int64) {
	tick := b.shape.ticks(now)
	for {
		old := b.due.Load()
		if old == retired {
			return retired, 0
		}
		owed := b.shape.owed(old, tick) + cost
		if owed > b.shape.span {
			return old, owed - b.shape.span
		}
		if b.due.CompareAndSwap(old, tick+owed) {
			return tick + owed, 0
		}
	}
}

func (b *plainBucket) refund(t taken, now time.Duration) {
	amount := t.unearned(b.shape.ticks(now))
	for {
		old := b.due.Load()
		if old == retired || b.due.CompareAndSwap(old, old-amount) {
			return
		}
	}
}

// unearned is the part of a cost that time has not already given back.
func (t taken) unearned(tick int64) int64 { return min(max(t.mark-tick, 0), t.amount) }

// costOf is the ticks that weight n costs at the meter's present warmth.
func (m *meter) costOf(n int64) int64 {
	if m.warmth == nil {
		return n * m.shape.cost
	}
	return int64(min(math.Ceil(float64(n*m.shape.cost)*m.shape.limit/m.limit()), maxTicks))
}

// findInBucket returns the earliest turn for weight n, and the wait for it.
func (m *meter) findInBucket(n int64) (taken, time.Duration) {
	s := m.shape
	tick, cost := s.ticks(m.now), m.costOf(n)
	span := max(s.span, m.costOf(min(n, s.atOnce)))
	m.slots = slices.DeleteFunc(m.slots, func(gap slot) bool { return gap.at-tick < s.span })
	due := tick + s.owed(m.due, tick) + cost
	if i := slices.IndexFunc(m.slots, func(gap slot) bool { return gap.size == cost }); i >= 0 {
		due = m.slots[i].at
	}
	if due-tick-span > maxTicks {
		return taken{}, math.MaxInt64
	}
	return taken{s, due, cost}, s.duration(due - tick - span)
}

func (m *meter) takeFromBucket(t taken) {
	if i := slices.Index(m.slots, slot{t.mark, t.amount}); i >= 0 {
		m.slots = slices.Delete(m.slots, i, i+1)
		return
	}
	m.due = t.mark
}

// chargeBucket spends weight n, or as much of it as the bucket holds.
func (m *meter) chargeBucket(n int64) {
	s := m.shape
	tick := s.ticks(m.now)
	owed := s.owed(m.due, tick)
	m.due = tick + max(owed, min(owed+m.costOf(min(n, s.burst)), max(s.span, m.costOf(1))))
}

// refundBucket gives a turn back. One in the middle of a queue is kept as a gap
// for a later call: to shorten the queue would give two calls the same turn.
func (m *meter) refundBucket(t taken) {
	tick := m.shape.ticks(m.now)
	if m.due != t.mark && m.due-tick > m.shape.span {
		i, _ := slices.BinarySearchFunc(m.slots, t.mark, slot.compare)
		m.slots = slices.Insert(m.slots, i, slot{t.mark, t.amount})
		return
	}
	m.due -= t.unearned(tick)
	for last := len(m.slots) - 1; last >= 0 && m.slots[last].at == m.due; last-- {
		m.due -= m.slots[last].size
		m.slots = m.slots[:last]
	}
}
