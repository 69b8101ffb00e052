// Package retry repeats calls without making an outage worse. Make a [Retrier] with
// [New], and run calls through [Retrier.Do]. With a Guard, write retry, hedge and
// retry_budget rules instead.
//
// A Retrier tries a failed call again after a backoff. A [Hedger] sends a second
// attempt when the first is slow. Both draw on a [Budget], which by default limits
// the extra attempts to a tenth of the calls. Use either only for work that is safe
// to repeat.
//
// These errors are never retried:
//
//   - a refusal by any Spillway rule
//   - an error marked with [admit.Expected] or [admit.Permanent]
//   - an error that an inner Retrier has given up on, so that nested retries do not
//     multiply
//
// An error marked with [admit.RetryAfter] is retried no sooner than it says. A retry
// is skipped if its wait would outlast the deadline.
package retry

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

// A Retrier tries failed calls again. Keep one for each dependency, so that
// each has its own budget. It is safe for concurrent use.
type Retrier struct {
	budget *Budget
	config atomic.Pointer[Config]
	counts counts
}

// New returns a Retrier with a default budget of its own.
func New(cfg Config) (*Retrier, error) { return NewOn(defaultBudget(), cfg) }

// NewOn returns a Retrier that draws on budget and runs on budget's timeline.
func NewOn(budget *Budget, cfg Config) (*Retrier, error) {
	r := &Retrier{budget: budget}
	if err := r.Update(cfg); err != nil {
		return nil, err
	}
	return r, nil
}

func defaultBudget() *Budget { return newBudget(admit.NewTimeline(nil), BudgetConfig{}) }

// Update changes the rule for later calls. It fails only if cfg is invalid.
func (r *Retrier) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	cfg.Backoff, cfg.Jitter = new(cfg.backoff()), new(cfg.jitter())
	r.config.Store(&cfg)
	return nil
}

// Do runs work on the caller's goroutine until it succeeds or may not be tried
// again, and returns its last error. Test that with [errors.Is]: once the retries
// are used up it is wrapped, so that no outer retry repeats it. If ctx ends during a
// wait, or its deadline passes during a retry, the error also matches the error that
// was being retried.
func (r *Retrier) Do(ctx context.Context, work func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	cfg, timeline := r.config.Load(), r.budget.timeline
	if cfg.Disabled {
		return judge.Unmark(work(ctx))
	}
	guardedBudget{r.budget}.Deposit(timeline.Now())
	var last error
	for attempt := 1; ; attempt++ {
		err := work(ctx)
		if last != nil && err != nil && !admit.IsExpected(err) && judge.Expired(ctx) {
			return fmt.Errorf("%w; the last attempt failed: %w", err, last)
		}
		last = err
		if err == nil || admit.IsExpected(err) || ctx.Err() != nil || !judge.Retryable(err) {
			return judge.Unmark(err)
		}
		wait, again := guarded{*cfg}.Delay(attempt, err, timeline.Left(ctx, admit.Forever))
		again = again && r.counts.draw(r.budget, cfg.DryRun)
		switch {
		case cfg.DryRun || cfg.attempts() == 1:
			return err
		case !again:
			return admit.Permanent(err)
		}
		if stopped := timeline.Sleep(ctx, wait, nil); stopped != nil {
			return fmt.Errorf("%w while waiting to retry: %w", stopped, err)
		}
	}
}

// Call is [Retrier.Do] for work that returns a value. It returns the last
// attempt's.
func Call[T any](ctx context.Context, r *Retrier, work func(context.Context) (T, error)) (value T, err error) {
	err = r.Do(ctx, func(ctx context.Context) (err error) {
		value, err = work(ctx)
		return err
	})
	return value, err
}

// Status returns the counts since the start.
func (r *Retrier) Status() Status { return r.counts.status() }

// Status counts the extra attempts of a [Retrier] or a [Hedger].
type Status struct {
	// Granted is how many the budget allowed.
	Granted uint64 `json:"granted"`
	// Denied is how many the budget held back.
	Denied uint64 `json:"denied"`
	// WouldRepeat is how many a dry run would have asked the budget for.
	WouldRepeat uint64 `json:"would_repeat"`
}

type counts struct{ granted, denied, dryRun atomic.Uint64 }

// draw reports whether to make an extra attempt. A dry run spends nothing,
// since a rule that is in force may share the budget.
func (c *counts) draw(budget *Budget, dryRun bool) bool {
	switch {
	case dryRun:
		c.dryRun.Add(1)
	case budget.allow():
		c.granted.Add(1)
		return true
	default:
		c.denied.Add(1)
	}
	return false
}

func (c *counts) status() Status { return Status{c.granted.Load(), c.denied.Load(), c.dryRun.Load()} }
