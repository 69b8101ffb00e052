// Package ratelimit limits how often calls may start. Make a [Limiter] with [New],
// and call [Limiter.Wait] before each call. With a Guard, write a rate_limit rule
// instead.
//
// A Limiter is a token bucket unless its [Config] asks for a fixed, sliding or
// strict window. Every kind can make calls wait for their turn, warm up from cold,
// weigh calls, and keep an allowance for each key or caller. A bucket admits at most
// limit × time + burst, at any rate and however many goroutines call it.
//
// # Keys
//
// A keyed limiter tracks at most [Config.MaxKeys] values, and keeps only a hash of
// each. When it is full, a new value replaces one that has spent little of its
// allowance. A hot value is never replaced, so a flood of other values cannot earn
// it a fresh burst. A value is hot if it has been refused, or has spent over half of
// its allowance in more than one call. If every value is hot, new values share a
// small extra table, from which those that were refused are dropped last.
package ratelimit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

// A Limiter enforces one rate limit. It is safe for concurrent use, and has no
// goroutine or timer of its own, so it needs no closing.
type Limiter struct {
	rule     atomic.Pointer[rule]
	timeline *admit.Timeline
	full     atomic.Pointer[func()]
	fullDue  atomic.Int64 // when full may next be called

	mu    sync.Mutex // held while the rule is replaced, and taken before any other lock
	meter meter      // for a rule that has neither keys nor a plainBucket
}

// New returns a Limiter with its whole allowance unspent.
func New(cfg Config) (*Limiter, error) { return NewOn(admit.NewTimeline(nil), cfg) }

// NewOn is like [New], on a timeline that other mechanisms may share.
func NewOn(timeline *admit.Timeline, cfg Config) (*Limiter, error) {
	l := &Limiter{timeline: timeline}
	l.rule.Store(&rule{})
	if err := l.Update(cfg); err != nil {
		return nil, err
	}
	return l, nil
}

// Update changes the rule, and fails only if cfg is invalid. What is spent stays
// spent: an empty bucket is still empty, and refills at the new rate. Only a
// change of Key or PerCaller resets the counts.
func (l *Limiter) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	r := newRule(cfg, l.rule.Load(), l.timeline.Now())
	l.install(r)
	for value := range r.overrides {
		r.keys.remove(value)
	}
	return nil
}

// install puts r in force, passing the state of a plainBucket through l.meter.
// The caller holds l.mu.
func (l *Limiter) install(r *rule) {
	m, old := &l.meter, l.rule.Load().plain
	m.mu.Lock()
	defer m.mu.Unlock()
	r.plain = nil
	if old != nil && old.shape == r.shape && r.isPlain() {
		r.plain = old
	} else {
		if old != nil {
			m.due = old.due.Swap(retired)
		}
		if r.isPlain() {
			m.advance(r.shape, l.timeline.Now())
			r.plain = &plainBucket{shape: r.shape}
			r.plain.issuer = issuer{r.plain, r.shape}
			r.plain.due.Store(m.due)
		}
	}
	l.rule.Store(r)
}

// Wait admits one call, after a wait of at most Config.MaxWait. It returns an
// [*admit.Rejection] at once if the call's turn is further off than that or than
// ctx's deadline, and ctx's error if ctx ends first.
func (l *Limiter) Wait(ctx context.Context) error { return l.WaitN(ctx, 1) }

// WaitN is like [Limiter.Wait] for a call that counts as n.
func (l *Limiter) WaitN(ctx context.Context, n int) error {
	r := l.rule.Load()
	if err := ctx.Err(); err != nil || r.disabled {
		return err
	}
	t, err := guarded{l}.Reserve(ctx, l.timeline.Now(), n, admit.Forever, r.dryRun)
	if r.dryRun {
		return nil
	}
	if err != nil || t.delay == 0 {
		return err
	}
	if err = t.Wait(ctx, context.Background()); err != nil {
		t.Cancel(l.timeline.Now())
	}
	return err
}

// Do runs work if [Limiter.Wait] admits it, and returns the error of either.
func (l *Limiter) Do(ctx context.Context, work func(context.Context) error) error {
	if err := l.Wait(ctx); err != nil {
		return err
	}
	return judge.Unmark(work(ctx))
}

// A call is the arguments of Reserve.
type call struct {
	ctx  context.Context
	now  time.Duration
	n    int64
	left time.Duration
	dry  bool // it goes ahead whatever the answer, so it must not wait for the fleet

	waited time.Duration // already, for a turn that it lost
	extra  time.Duration // to add to the rule's longest wait
}

func (l *Limiter) reserve(c call) (turn, error) {
	r := l.rule.Load()
	s, value, own := r.match(c.ctx)
	switch {
	case s == nil:
		return turn{}, nil
	case s.limit == 0 || c.n > s.heaviest:
		return turn{}, s.refuseOutright()
	case c.n <= 0:
		return turn{}, nil
	case r.plain != nil:
		return l.reservePlain(r.plain, c)
	}
	m := l.lockMeter(r, value, own, c.now)
	if m == nil {
		return l.reserve(c)
	}
	defer m.mu.Unlock()
	if r.waits {
		return l.reserveByPriority(r, s, m, value, c)
	}
	if r.member != nil {
		return l.reserveInFleet(r, s, m, value, c)
	}
	m.advance(s, c.now)
	return l.reserveLocally(m, c, !r.related)
}

func (l *Limiter) reservePlain(b *plainBucket, c call) (turn, error) {
	cost := c.n * b.shape.cost
	due, early := b.take(c.now, cost)
	if early > 0 {
		// A reading that others have overtaken makes the bucket look emptier than it is.
		due, early = b.take(max(c.now, l.timeline.Now()), cost)
	}
	switch {
	case early > 0:
		return turn{}, b.shape.refusal(b.shape.duration(early))
	case due == retired:
		l.awaitUpdate()
		return l.reserve(c)
	}
	return turn{&b.issuer, due, cost, 0}, nil
}

// awaitUpdate returns once a retired bucket's successor is in force.
func (l *Limiter) awaitUpdate() {
	l.mu.Lock()
	defer l.mu.Unlock()
}

// lockMeter returns the call's meter, locked, or nil if r has been replaced.
func (l *Limiter) lockMeter(r *rule, value string, own *meter, now time.Duration) *meter {
	m := own
	switch {
	case m != nil:
		m.mu.Lock()
	case r.keys != nil:
		var full bool
		if m, full = r.keys.lock(value, r.maxKeys, now); full {
			l.reportFull(now)
		}
	default:
		m = &l.meter
		m.mu.Lock()
	}
	if l.rule.Load() != r {
		m.mu.Unlock()
		return nil
	}
	return m
}

// reserveLocally decides by m alone. Unless spend is set it only checks.
func (l *Limiter) reserveLocally(m *meter, c call, spend bool) (turn, error) {
	t, wait := m.find(c.n)
	if wait > 0 {
		m.hot = true
		if longest := l.longestWait(m.shape, c); wait > longest {
			m.refused = true
			return turn{}, m.shape.refusal(wait - longest)
		}
	}
	if !spend {
		return turn{}, nil
	}
	return m.spend(t, c.n, wait), nil
}

func (l *Limiter) longestWait(s *shape, c call) time.Duration {
	most := s.maxWait + c.extra - c.waited
	if most <= 0 {
		return 0
	}
	return max(min(most, l.timeline.Left(c.ctx, c.left)), 0)
}
