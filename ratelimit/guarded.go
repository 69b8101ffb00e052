package ratelimit

import (
	"context"
	"time"
)

// These types are exported only for package spillway, and may change in any release.
// Other programs use [Limiter.Wait] or [Limiter.Do].
//
//nolint:revive // one comment covers them
type (
	Guarded     = guarded
	GuardedTurn = turn
)

type guarded struct{ *Limiter }

// A turn is a call's place under the limit. The zero value holds nothing.
type turn struct {
	// Four words are the most that the compiler keeps in registers.
	from         *issuer
	mark, amount int64
	delay        time.Duration
}

// An issuer is where reservations made under one shape are given back.
type issuer struct {
	refunder
	shape *shape
}

type refunder interface {
	refund(t taken, now time.Duration)
}

// Delay returns how long the call must wait before it starts.
func (r turn) Delay() time.Duration { return r.delay }

// Cancel gives back the turn of a call that will not run. Call it at most once.
func (r turn) Cancel(now time.Duration) {
	if r.from != nil {
		r.from.refund(taken{r.from.shape, r.mark, r.amount}, now)
	}
}

// Reserve takes a turn for a call of weight n, or returns an [*admit.Rejection]
// and takes nothing. Now is a reading of the timeline. The turn is no further
// off than left, ctx's deadline or Config.MaxWait, and the caller must Wait
// for it. Reserve ignores DryRun and Disabled.
//
// It blocks only to hear from a [Fleet], for at most [FleetState.MaxWait], and
// returns ctx's error if ctx ends meanwhile. With dry set it never blocks.
func (l guarded) Reserve(ctx context.Context, now time.Duration, n int, left time.Duration, dry bool) (turn, error) {
	if t, ok := l.TryReserve(now, n); ok {
		return t, nil
	}
	c := call{ctx: ctx, now: now, n: int64(n), left: left, dry: dry}
	t, err := l.reserve(c)
	if err != nil && l.allowWaits(ctx) {
		return l.reserve(c)
	}
	return t, err
}

// TryReserve is Reserve for a single call that a plain token bucket has room for.
func (l guarded) TryReserve(now time.Duration, n int) (turn, bool) {
	b := l.rule.Load().plain
	if b == nil || n != 1 {
		return turn{}, false
	}
	due, early := b.take(now, b.shape.cost)
	return turn{&b.issuer, due, b.shape.cost, 0}, early == 0 && due != retired
}

// Charge spends the allowance on a call of weight n that was admitted to the
// resource that Config.Related names. With no such name it does nothing.
func (l guarded) Charge(ctx context.Context, now time.Duration, n int) {
	r := l.rule.Load()
	s, value, own := r.match(ctx)
	if !r.related || s == nil || s.limit == 0 || n <= 0 {
		return
	}
	m := l.lockMeter(r, value, own, now)
	if m == nil {
		l.Charge(ctx, now, n)
		return
	}
	defer m.mu.Unlock()
	m.advance(s, now)
	m.charge(min(int64(n), maxCount))
	m.hot = m.spent(now) > 0.5
}

// Check returns the refusal that Reserve would, as far as that is known without
// asking the fleet. It takes nothing.
func (l guarded) Check(ctx context.Context, now time.Duration, n int, left time.Duration) error {
	r, c := l.rule.Load(), call{ctx: ctx, now: now, n: int64(n), left: left}
	s, value, m := r.match(ctx)
	switch {
	case s == nil:
		return nil
	case s.limit == 0 || c.n > s.heaviest:
		return s.refuseOutright()
	case r.plain != nil:
		if early := s.owed(r.plain.due.Load(), s.ticks(now)) + c.n*s.cost - s.span; early > 0 {
			return s.refusal(s.duration(early))
		}
		return nil
	case m == nil && r.keys != nil:
		m = r.keys.find(value)
	case m == nil:
		m = &l.meter
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.member == nil {
		view := m.clone()
		view.advance(s, now)
		_, err := l.reserveLocally(view, c, false)
		return err
	}
	if ls := m.lease; ls != nil {
		if wait := ls.knownWait(now, c.n) - l.longestWait(s, c); wait > 0 {
			return s.refusal(wait)
		}
	}
	return nil
}

// OnFull sets what to call, now and then, while the table of keys is too small. It
// must not block or use the Limiter.
func (l guarded) OnFull(full func()) { l.full.Store(&full) }

// reportFullEvery keeps a table that stays full from filling the log.
const reportFullEvery = 10 * time.Minute

func (l *Limiter) reportFull(now time.Duration) {
	full, due := l.full.Load(), l.fullDue.Load()
	if full != nil && int64(now) >= due && l.fullDue.CompareAndSwap(due, int64(now+reportFullEvery)) {
		(*full)()
	}
}
