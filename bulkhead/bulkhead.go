// Package bulkhead limits how many calls run at once, so that one slow dependency
// cannot take all of a program's goroutines, connections or memory. Make a
// [Bulkhead] with [New], and run calls through [Bulkhead.Do]. With a Guard, write a
// bulkhead rule instead.
//
// A Bulkhead is a weighted semaphore with a bounded priority queue. Its limit can be
// changed while it is in use, or can adapt to the calls' latency. A [Keyed] gives
// each user, tenant or caller a separate limit. Both are exact: no interleaving of
// calls exceeds a limit.
package bulkhead

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/adaptive"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/queue"
)

const (
	// unlimited stands for no limit. Calls are still counted, so that a limit
	// set later takes in those already running.
	unlimited int64 = 1 << 50
	// queued is taken from Bulkhead.free while anyone waits, or slots are leased.
	// That makes the one word tell take not to pass the queue, and give to serve it.
	queued int64 = 1 << 60
)

// A Bulkhead limits the calls that run at once. It is safe for concurrent use,
// and takes no lock until a call has to wait.
type Bulkhead struct {
	free     atomic.Int64 // limit less the weight in flight, less queued if marked
	limit    atomic.Int64 // written under mu, together with free
	rule     atomic.Pointer[rule]
	timeline *admit.Timeline

	mu      sync.Mutex
	waiters queue.Queue[waiting]
	lease   *lease // nil outside a fleet
	marked  bool   // queued is taken from free
	closed  bool
}

// A rule is a Config with its defaults filled in.
type rule struct {
	maxWait          time.Duration
	maxQueue         int
	dryRun, disabled bool
	shared           bool
	adaptive         *adaptiveLimit // nil unless the rule has one
}

// An adaptiveLimit is the shedder's limit and queue for one route. Calls meet it
// once they have their slots, and it counts them whatever they weigh.
type adaptiveLimit struct {
	routes adaptive.Routes
	route  adaptive.Route
}

// New returns a Bulkhead, or an error if cfg is invalid.
func New(cfg Config) (*Bulkhead, error) { return NewOn(admit.NewTimeline(nil), cfg) }

// NewOn is like [New], with waits timed on tl.
func NewOn(tl *admit.Timeline, cfg Config) (*Bulkhead, error) {
	b := &Bulkhead{timeline: tl}
	b.rule.Store(&rule{})
	b.waiters.SetOrder(queue.ByRank)
	if err := b.Update(cfg); err != nil {
		return nil, err
	}
	return b, nil
}

// Update changes the rule. Running calls keep their slots, so after the limit is
// lowered no call enters until enough have ended. A higher limit lets waiting calls in.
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
	learned := b.rule.Load().adaptive
	if learned == nil && cfg.Adaptive {
		learned = &adaptiveLimit{routes: adaptive.Routes{Timeline: b.timeline}}
	}
	if learned != nil {
		learned.routes.SetMode(adaptive.Mode{Off: !cfg.Adaptive || b.closed, DryRun: cfg.DryRun,
			Eager: true, Slack: cfg.MaxWait, MaxWaiting: cfg.maxQueue()})
	}
	if !cfg.Adaptive {
		learned = nil
	}
	b.rule.Store(&rule{cfg.MaxWait, cfg.maxQueue(), cfg.DryRun, cfg.Disabled, cfg.Scope.Shared(), learned})
	if !cfg.Scope.Shared() {
		b.setLease(nil)
	}
	b.free.Add(limit - b.limit.Swap(limit))
	b.refuseWaiters(judge.TooHeavy, limit)
	b.serve()
	return nil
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
	if rule.disabled {
		return judge.Unmark(work(ctx))
	}
	if rule.adaptive == nil && b.take(weight(n)) {
		defer b.give(weight(n))
		return judge.Unmark(work(ctx))
	}
	left := admit.Forever
	if rule.dryRun {
		left = 0
	}
	s, _, err := guarded{b}.Acquire(ctx, n, b.timeline.Now(), left)
	if err != nil && !rule.dryRun {
		return err
	}
	start, outcome := b.timeline.Now(), admit.Failure // unless work returns
	defer func() {
		now := b.timeline.Now()
		guarded{b}.Release(ctx, s, now, now-start, outcome)
	}()
	err = work(ctx)
	if outcome = admit.Success; err != nil {
		outcome = judge.Outcome(ctx, err, b.timeline.Now()-start, judge.MinDeadline)
	}
	return judge.Unmark(err)
}

// take takes slots if they are free and nobody is waiting.
func (b *Bulkhead) take(weight int64) bool {
	for {
		free := b.free.Load()
		if free < weight {
			return false
		}
		if b.free.CompareAndSwap(free, free-weight) {
			return true
		}
	}
}

func (b *Bulkhead) give(weight int64) {
	if b.free.Add(weight) < -queued/2 {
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
	b.refuseWaiters(detailClosed, 0)
	if learned := b.rule.Load().adaptive; learned != nil {
		learned.routes.SetMode(adaptive.Mode{Off: true})
	}
}

// Status is a Bulkhead at one moment.
type Status struct {
	// Limit is the most weight that may run at once, or -1 for no limit. An
	// adaptive limit counts calls.
	Limit int `json:"limit"`
	// LimitReason says in words why an adaptive limit is in force, if one is.
	LimitReason string `json:"limit_reason,omitempty"`
	// InFlight is the weight that is running. It can exceed a Limit that was just lowered.
	InFlight int `json:"in_flight"`
	// Waiting is the number of calls in the queue.
	Waiting int `json:"waiting"`
	// Instances is the size of the fleet that shares Limit, or 0 if it is local.
	// InFlight and Waiting are this instance's.
	Instances int `json:"instances,omitempty"`
	// Degraded is set while the fleet's store does not answer, and this instance
	// keeps to its own share.
	Degraded bool `json:"degraded,omitempty"`
}

// Status returns the limit and how much of it is in use.
func (b *Bulkhead) Status() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := Status{Limit: -1, InFlight: b.inFlight(), Waiting: b.waiters.Len()}
	if limit := b.limit.Load(); limit != unlimited {
		s.Limit = int(limit)
	}
	if ls := b.lease; ls != nil {
		state := ls.fleet.State()
		s.Instances, s.Degraded = max(state.Instances, 1), state.Degraded || ls.renewing && ls.degraded
	}
	if learned := b.rule.Load().adaptive; learned != nil {
		learned.route.Inspect(func(limit int, q *adaptive.Queue) {
			s.Limit, s.LimitReason = limit, "calls queue in the dependency"
			s.InFlight, s.Waiting = max(s.InFlight-q.Len(), 0), s.Waiting+q.Len()
		})
	}
	return s
}

// inFlight returns the weight that is running. The caller holds b.mu.
func (b *Bulkhead) inFlight() int {
	free := b.free.Load()
	if b.marked {
		free += queued
	}
	return int(b.limit.Load() - free)
}
