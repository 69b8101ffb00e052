package ratelimit

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// batchTime is how much of an instance's demand one lease covers, and so how
	// often a busy instance goes to the store.
	batchTime = 100 * time.Millisecond
	// exactBelow is the permits per batchTime (100 a second) under which a limit
	// is never leased in advance, and so stays exact.
	exactBelow = 10
	// minBatch is the least demand per batchTime that is worth stocking up for.
	minBatch = 4
	// leaseAhead is how far a token bucket is booked in advance. It lets a batch
	// be larger than the burst: its permits come ready at the limit's rate.
	leaseAhead = 300 * time.Millisecond
	// leaseLife is how long a permit keeps once ready. It bounds what an instance
	// can save up on top of the burst.
	leaseLife = time.Second
	// trustFor is how long the store's "none before then" is believed, since the
	// store may be flushed or the rule raised.
	trustFor = 5 * time.Second
	// retryFailed is the pause after a request that failed.
	retryFailed = 100 * time.Millisecond
)

// A lease is the permits that one meter holds from its fleet, and what it knows
// of the shared allowance. It is guarded by the meter's lock.
type lease struct {
	shape   *shape // of the whole fleet's allowance
	meter   *meter
	issuer  issuer
	batches []batch // soonest first
	held    int64
	lapses  time.Duration // the end of the window's bucket that the latest came from

	period           time.Duration // the start of the present batchTime
	demand, previous int64         // weight asked for in it, and in the one before

	answered    chan struct{} // closed by the answer; nil if nothing is being asked
	askedAt     time.Duration
	waiting     int64 // the weight of the calls that wait for it
	failedUntil time.Duration
	unreported  int64 // admitted on the local share since the last request
	presumed    int64 // admitted in a dry run while the answer was on its way
	unpaid      int64 // admitted on it while the last answer was late, beyond what that granted

	next     time.Duration // the store has nothing for a need of nextNeed before this
	nextNeed int64
	shared   balance
}

// A batch is permits that come ready at the limit's rate, the last at ready.
type batch struct {
	permits        int64
	ready, expires time.Duration
}

func (ls *lease) noteDemand(now time.Duration, n int64) {
	switch passed := now - ls.period; {
	case passed >= 2*batchTime:
		ls.period, ls.demand, ls.previous = now, 0, 0
	case passed >= batchTime:
		ls.period, ls.demand, ls.previous = ls.period+batchTime, 0, ls.demand
	}
	ls.demand = min(ls.demand+n, maxCount)
}

// perBatchTime is the permits that the whole fleet gains in a batchTime.
func (ls *lease) perBatchTime() int64 { return int64(float64(batchTime) / ls.shape.interval()) }

// batchSize is how many permits to lease in advance: 0 for a low limit or demand.
func (ls *lease) batchSize() int64 {
	most, demand := ls.perBatchTime(), max(ls.demand, ls.previous)
	if most < exactBelow || demand < minBatch {
		return 0
	}
	if ls.shape.buckets > 0 {
		// Permits left over lapse with their bucket, so hold no large part of one.
		most = min(most, int64(ls.shape.limit)/int64(10*ls.shape.buckets))
	}
	return min(demand, most)
}

// reach is how far off the permits of a request may be, for a call that will
// wait for longest.
func (ls *lease) reach(longest time.Duration) time.Duration {
	if ls.shape.buckets > 0 || ls.perBatchTime() < exactBelow {
		return longest
	}
	return max(longest, leaseAhead)
}

// runningLow reports whether to stock up before any call has to wait for it.
func (ls *lease) runningLow(now time.Duration) bool {
	return ls.answered == nil && ls.held < ls.batchSize() && now >= ls.failedUntil &&
		(ls.next-now <= ls.reach(ls.shape.maxWait) || now-ls.askedAt > trustFor)
}

// knownWait is the least time until the store could make up weight n.
func (ls *lease) knownWait(now time.Duration, n int64) time.Duration {
	if n-ls.held < ls.nextNeed || now-ls.askedAt > trustFor {
		return 0
	}
	return ls.next - now
}

func (ls *lease) request(n int64, longest time.Duration) LeaseRequest {
	s, m := ls.shape, ls.meter
	req := LeaseRequest{
		Limit: s.limit, Per: s.per, Burst: s.burst, Buckets: s.buckets,
		Least: max(n-ls.held, 1), Ahead: ls.reach(longest),
		// What the share has regained since, the store's bucket has regained too.
		Spent: ls.unpaid + min(ls.unreported, int64(math.Ceil(m.spent(m.now)*float64(m.shape.burst)))),
	}
	if s.strict {
		req.Per, req.Buckets, req.Strict = time.Duration(s.length()), s.counted(), true
	}
	ls.unreported, ls.unpaid = 0, 0
	req.Most = max(req.Least, ls.waiting+n-ls.held)
	if size := ls.batchSize(); size > 0 {
		req.Most = max(req.Most, size)
		if s.buckets == 0 {
			// Whoever reaches the first permit gets a whole batch, not a sliver.
			req.Ahead = ls.reach(s.maxWait) + ls.timeFor(size)
		}
	}
	return req
}

func (ls *lease) receive(req LeaseRequest, got Lease, now time.Duration) {
	ls.next, ls.nextNeed = now+got.Next, req.Least
	ls.shared = balance{got.Refill > 0, got.Left, now + got.Refill}
	// The first permits of a late answer are for the calls that went on without it.
	permits := got.Permits - ls.unreported
	ls.unreported, ls.unpaid = 0, min(max(-permits, 0), ls.meter.shape.burst)
	permits = max(permits, 0) - ls.presumed
	ls.presumed, ls.unpaid = 0, ls.unpaid+max(-permits, 0)
	if permits <= 0 {
		return
	}
	ls.lapses = now + got.Expires
	b := ls.newBatch(permits, now+got.Ready)
	if ls.shape.strict {
		b.expires += got.Expires - got.Ready
	}
	if ls.shape.buckets == 0 && req.Ahead > ls.shape.maxWait && ls.perBatchTime() >= exactBelow && ls.batchSize() == 0 && got.Permits < minBatch {
		// Busy instances have booked the bucket ahead. A quiet one has paid for
		// its turn, and uses it early, or it would never get one.
		b.ready = min(b.ready, now+ls.shape.maxWait/2)
	}
	ls.batches = append(ls.batches, b)
	ls.held += b.permits
}

// newBatch keeps the permits of a window until their bucket ends. Those of a token
// bucket are paid for, so they keep at least as long as the fleet takes to regain them.
func (ls *lease) newBatch(permits int64, ready time.Duration) batch {
	if ls.shape.strict {
		// Its permits may be of several buckets. This is half of its margin for delays.
		return batch{permits, ready, ready + ls.shape.width/2}
	}
	if ls.shape.buckets > 0 {
		return batch{permits, ready, ls.lapses}
	}
	return batch{permits, ready, ready + max(leaseLife, ls.timeFor(permits))}
}

// timeFor is how long so many permits take to come ready.
func (ls *lease) timeFor(permits int64) time.Duration {
	if ls.shape.buckets > 0 {
		return 0
	}
	return time.Duration(float64(permits) * ls.shape.interval())
}

// find returns when n of the permits held are ready, if so many are held.
func (ls *lease) find(now time.Duration, n int64) (ready time.Duration, held bool) {
	ls.batches = slices.DeleteFunc(ls.batches, func(b batch) bool {
		if now >= b.expires {
			ls.held -= b.permits
		}
		return now >= b.expires
	})
	ready = now
	for _, b := range ls.batches {
		ready = max(ready, b.ready-ls.timeFor(max(b.permits-n, 0)))
		if n -= b.permits; n <= 0 {
			return ready, true
		}
	}
	return 0, false
}

// presume decides a dry run's call before the store has answered. The call pays
// from that answer or a later one, so a wrong guess makes a later call the one refused.
func (ls *lease) presume(n int64) error {
	if ls.presumed+n > ls.shape.heaviest {
		return ls.shape.refusal(time.Duration(ls.shape.interval()))
	}
	ls.presumed += n
	ls.meter.charge(n)
	return nil
}

// take spends the n permits that find said were there.
func (ls *lease) take(ready time.Duration, n int64) turn {
	ls.held -= n
	for left := n; left > 0; {
		b := &ls.batches[0]
		part := min(left, b.permits)
		left -= part
		if b.permits -= part; b.permits == 0 {
			ls.batches = slices.Delete(ls.batches, 0, 1)
		}
	}
	return turn{&ls.issuer, int64(ready), n, ready - ls.meter.now}
}

// refund keeps the permits for this instance's next calls.
func (ls *lease) refund(t taken, now time.Duration) {
	ls.meter.mu.Lock()
	defer ls.meter.mu.Unlock()
	ls.restore(t, now)
}

func (ls *lease) restore(t taken, now time.Duration) {
	ready, now := time.Duration(t.mark), max(now, ls.meter.now)
	ls.held += t.amount
	if ready <= now && len(ls.batches) > 0 && !ls.shape.strict {
		if first := &ls.batches[0]; first.ready-ls.timeFor(first.permits-1) <= now && now < first.expires {
			first.permits += t.amount
			return
		}
	}
	i, _ := slices.BinarySearchFunc(ls.batches, ready, func(b batch, at time.Duration) int { return cmp.Compare(b.ready, at) })
	ls.batches = slices.Insert(ls.batches, i, ls.newBatch(t.amount, ready))
}

// ready counts the permits that could be used at now.
func (ls *lease) ready(now time.Duration) (permits int64) {
	for _, b := range ls.batches {
		if now < b.expires {
			permits += max(b.permits-int64(math.Ceil(float64(max(b.ready-now, 0))/ls.shape.interval())), 0)
		}
	}
	return permits
}

func (ls *lease) idle(now time.Duration) bool {
	return ls.answered == nil && now-ls.period > leaseLife && now > ls.next
}
