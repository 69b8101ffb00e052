package retry

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/spillway/spillway/internal/judge"
)

// These types are exported only for package spillway, and may change in any release.
// Other programs use a [Retrier] or a [Hedger].
//
//nolint:revive // one comment covers them
type (
	Guarded       = guarded
	GuardedHedge  = guardedHedge
	GuardedBudget = guardedBudget
)

type (
	guarded       struct{ Config }
	guardedHedge  struct{ HedgeConfig }
	guardedBudget struct{ *Budget }
)

// Deposit notes one call that may be repeated.
func (b guardedBudget) Deposit(now time.Duration) {
	cell := b.calls.Lock()
	cell.Value = cell.Value.at(now)
	cell.Value.total++
	cell.Value.current++
	cell.Unlock()
}

// Withdraw takes the credit for one retry or hedge, and reports whether there
// was enough. It leaves DryRun and Disabled to its caller.
func (b guardedBudget) Withdraw(now time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.withdraw(now)
}

// Delay reports whether to go again after the given attempt, counted from 1,
// has failed with err, and how long to wait first. Left is the time until the
// call's deadline. Delay leaves DryRun, Disabled and the budget to its caller.
func (c guarded) Delay(attempt int, err error, left time.Duration) (time.Duration, bool) {
	if attempt >= c.attempts() || !judge.Retryable(err) {
		return 0, false
	}
	shortest, longest := c.waits(attempt)
	if asked, ok := judge.RetryAfter(err); ok {
		if asked > cmp.Or(c.MaxRetryAfter, defaultLongestWait) {
			return 0, false
		}
		if asked > shortest {
			// The spread is kept: a server tells all of its clients the same time.
			shortest, longest = asked, max(longest, asked+(longest-shortest)/2)
		}
	}
	wait := shortest + rand.N(longest-shortest+1)
	if wait >= left {
		return 0, false
	}
	return wait, true
}

// Delay returns how long to wait before a hedge, and whether to hedge at all.
// Its argument is the latency at c.Percentile, or 0 while that is unknown. Delay
// leaves DryRun, Disabled and the budget to its caller.
func (c guardedHedge) Delay(latency time.Duration) (time.Duration, bool) {
	delay := c.After
	if c.Percentile > 0 {
		delay = max(delay, latency)
	}
	return delay, delay > 0 && c.Attempts != 1
}
