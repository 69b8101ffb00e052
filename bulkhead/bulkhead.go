// Package bulkhead limits how many calls run at once, so that one slow
// dependency cannot take all of a program's goroutines, connections or memory.
//
// A [Bulkhead] is a weighted semaphore with a bounded first-come queue, and can
// be resized while in use, by hand or by its calls' latency. A [Keyed] gives each user, tenant or caller a limit
// of its own. Both are exact: no interleaving of calls exceeds a limit.
package bulkhead

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

const (
	// unlimited stands for no limit. Calls are still counted, so that a limit
	// set later takes in those already running.
	unlimited int64 = 1 << 50
	// queued is taken from Bulkhead.free while anyone waits. That makes the one
	// word tell TryAcquire not to pass the queue, and Release to serve it.
	queued int64 = 1 << 60
)

// A Bulkhead limits the calls that run at once. Use [Bulkhead.Do]; the other
// ways in are for code that composes mechanisms. It is safe for concurrent use,
// and unless adaptive takes no lock until a call has to wait.
type Bulkhead struct {
	free     atomic.Int64 // limit less the weight in flight, less queued if anyone waits
	limit    atomic.Int64 // written under mu, together with free
	rule     atomic.Pointer[rule]
	timeline *admit.Timeline

	mu      sync.Mutex
	waiters list.List // of *waiter, oldest first
	closed  bool
	learned *learned // nil unless adaptive
}

// A rule is a Config with its defaults filled in.
type rule struct {
	limit                      int64
	maxWait                    time.Duration
	maxQueue                   int
	adaptive, dryRun, disabled bool
}

// New returns a Bulkhead, or the faults in cfg.
func New(cfg Config) (*Bulkhead, error) { return NewOn(admit.NewTimeline(nil), cfg) }

// NewOn is like [New], with waits timed on tl.
func NewOn(tl *admit.Timeline, cfg Config) (*Bulkhead, error) {
	b := &Bulkhead{timeline: tl}
	if err := b.Update(cfg); err != nil {
		return nil, err
	}
	return b, nil
}

// Update changes the rule. Running calls keep their slots, so after a cut none
// enters until enough have ended. A higher limit lets waiting calls in.
func (b *Bulkhead) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	limit := unlimited
	if cfg.MaxConcurrent != nil {
		limit = int64(*cfg.MaxConcurrent)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rule.Store(&rule{limit, cfg.MaxWait, cfg.maxQueue(), cfg.Adaptive, cfg.DryRun, cfg.Disabled})
	b.setAdaptive(cfg.Adaptive, cfg.DryRun)
	return nil
}

// resize sets the limit. The caller holds b.mu.
func (b *Bulkhead) resize(limit int64) {
	old := b.limit.Swap(limit)
	b.free.Add(limit - old)
	if limit < old {
		b.refuseWaiters(detailTooHeavy, func(w *waiter) bool { return w.weight > limit })
	}
	b.serve()
}

// Do runs work in a slot and returns its error. If no slot comes free in time,
// it returns an error that matches [admit.ErrBulkheadFull], or ctx's error if
// that ends first. The slot is given back however work ends, even by a panic.
func (b *Bulkhead) Do(ctx context.Context, work func(context.Context) error) error {
	return b.DoN(ctx, 1, work)
}

// DoN is like [Bulkhead.Do] for a call that takes n slots.
func (b *Bulkhead) DoN(ctx context.Context, n int, work func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	rule := b.rule.Load()
	if rule.disabled || rule.dryRun {
		if rule.disabled || !b.TryAcquire(n) {
			return judge.Unmark(work(ctx))
		}
	} else if err := b.Acquire(ctx, n, admit.Forever); err != nil {
		return err
	}
	if rule.adaptive {
		return b.doTimed(ctx, n, work)
	}
	defer b.release(n)
	return judge.Unmark(work(ctx))
}

// TryAcquire takes n slots if they are free and nobody is waiting. Here and in
// the other methods, an n below 1 counts as 1.
func (b *Bulkhead) TryAcquire(n int) bool {
	for w := weight(n); ; {
		free := b.free.Load()
		if free < w {
			return false
		}
		if b.free.CompareAndSwap(free, free-w) {
			return true
		}
	}
}

// Release gives back n slots, once for each time they were taken. The other
// arguments, which an adaptive limit learns from, say when the call ended on the
// timeline, how long it ran and how it went.
func (b *Bulkhead) Release(n int, now, took time.Duration, outcome admit.Outcome) {
	if b.rule.Load().adaptive && outcome != admit.Ignored {
		b.learn(weight(n), now, took, outcome == admit.Success)
	}
	b.release(n)
}

// Now reads the Bulkhead's timeline, for [Bulkhead.Release].
func (b *Bulkhead) Now() time.Duration { return b.timeline.Now() }

func (b *Bulkhead) release(n int) {
	if b.free.Add(weight(n)) < -queued/2 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.serve()
	}
}

// weight keeps n where sums cannot overflow, yet above any limit if it was.
func weight(n int) int64 { return int64(min(max(n, 1), maxCount+1)) }

// Close refuses the calls that are waiting, and no call waits afterwards. Free
// slots can still be taken.
func (b *Bulkhead) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.refuseWaiters(detailClosed, func(*waiter) bool { return true })
}

// Status is a Bulkhead at one moment.
type Status struct {
	// Limit is the most weight that may run at once, or -1 for no limit.
	Limit int `json:"limit"`
	// LimitReason says in words why an adaptive limit is in force, if one is.
	LimitReason string `json:"limit_reason,omitempty"`
	// InFlight is the weight that is running. It can exceed a Limit just cut.
	InFlight int `json:"in_flight"`
	// Waiting is the number of calls in the queue.
	Waiting int `json:"waiting"`
}

// Status returns the limit and how much of it is in use.
func (b *Bulkhead) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := Status{Limit: -1, InFlight: b.inFlight(), Waiting: b.waiters.Len()}
	limit := b.rule.Load().limit
	if l := b.learned; l != nil && b.limit.Load() < limit && !l.limit.Stale(b.timeline.Now()) {
		limit, s.LimitReason = b.limit.Load(), l.limit.Reason()
	}
	if limit != unlimited {
		s.Limit = int(limit)
	}
	return s
}

// inFlight returns the weight that is running. The caller holds b.mu.
func (b *Bulkhead) inFlight() int {
	free := b.free.Load()
	if b.waiters.Len() > 0 {
		free += queued
	}
	return int(b.limit.Load() - free)
}
