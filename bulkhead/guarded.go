package bulkhead

import (
	"context"
	"errors"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/adaptive"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/judge"
)

// These types are exported only for package spillway, and may change in any release.
// Other programs use [Bulkhead.Do].
//
//nolint:revive // one comment covers them
type (
	Guarded        = guarded
	GuardedKeyed   = guardedKeyed
	GuardedSlot    = slot
	GuardedKeySlot = keySlot
)

type (
	guarded      struct{ *Bulkhead }
	guardedKeyed struct{ *Keyed }
)

// A slot is what one call holds of a Bulkhead. The zero value holds nothing.
type slot struct {
	weight   int64
	adaptive *adaptiveLimit // if that counts the call
	waited   time.Duration  // for that
	dry      *dryCall
}

// Acquire takes n slots, queueing for no longer than its rule or left allows, and
// reports whether it may have waited. It returns a refusal if it cannot, or ctx's
// error if that ends first. It takes no notice of DryRun and Disabled.
func (b guarded) Acquire(ctx context.Context, n int, now, left time.Duration) (s slot, waited bool, err error) {
	s.weight = weight(n)
	rule := b.rule.Load()
	if !b.take(s.weight) {
		if err := b.fits(s.weight); err != nil {
			return slot{}, false, err
		}
		wait := min(rule.maxWait, left)
		if left > 0 && judge.Waits(ctx) {
			wait = check.MaxDuration
		}
		if !rule.shared && (wait <= 0 || b.timeline.Left(ctx, wait) <= 0) {
			return slot{}, false, refusal(detailFull)
		}
		if err := b.wait(ctx, s.weight, wait); err != nil {
			return slot{}, true, err
		}
		waited = true
	}
	if rule.adaptive == nil {
		return s, waited, nil
	}
	if arrived := now; waited {
		if now = b.timeline.Now(); left != admit.Forever {
			left = max(left-(now-arrived), 0)
		}
	}
	queued, err := rule.adaptive.route.Enter(ctx, now, left)
	if err != nil {
		b.give(s.weight)
		if errors.Is(err, admit.ErrRejected) {
			err = refusal(detailAdaptive)
		}
		return slot{}, waited || queued, err
	}
	if s.adaptive = rule.adaptive; queued {
		s.waited = b.timeline.Now() - now
	}
	return s, waited || queued, nil
}

// TryAcquire is Acquire for free slots under a fixed limit.
func (b guarded) TryAcquire(s *slot, n int) bool {
	if w := weight(n); b.rule.Load().adaptive == nil && b.take(w) {
		s.weight = w
	}
	return s.weight > 0
}

// Release gives s back, once. An adaptive limit learns from how the call went.
func (b guarded) Release(ctx context.Context, s slot, now, took time.Duration, outcome admit.Outcome) {
	if a := s.adaptive; a != nil {
		a.route.Leave(ctx, &a.routes, now, s.waited, took, adaptive.EndOf(ctx, outcome))
	}
	if s.weight > 0 {
		b.give(s.weight)
	} else if s.dry != nil {
		b.releaseDry(s.dry)
	}
}
