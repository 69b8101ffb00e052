package retry

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/async"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/stats"
)

const maxHedgeAttempts = 10

// HedgeConfig is a hedging rule. It needs After, Percentile or both.
type HedgeConfig struct {
	// After is how long an attempt runs before another joins it. With Percentile
	// it is the least delay, and the delay until enough calls have been timed.
	After time.Duration `yaml:"after,omitempty"`
	// Percentile, such as 0.95, hedges an attempt that has run for longer than
	// this share of recent calls took.
	Percentile float64 `yaml:"percentile,omitempty" unit:"ratio"`
	// Attempts is the most attempts at one call, the first included. The default is 2.
	Attempts int `yaml:"attempts,omitempty"`
	// DryRun counts the hedges that would be sent, and sends none.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every problem in c, or nil.
func (c HedgeConfig) Validate() error {
	var f check.Faults
	f.Duration("after", c.After)
	f.Ratio("percentile", c.Percentile)
	f.Count("attempts", c.Attempts, maxHedgeAttempts)
	if c.After == 0 && c.Percentile == 0 && !c.Disabled {
		f.Add("", "needs after, such as 50ms, or percentile, such as 0.95")
	}
	return f.Err()
}

// String says what the rule does.
func (c HedgeConfig) String() string {
	when := fmt.Sprintf("after %v", c.After)
	if c.Percentile > 0 {
		when = "once it is slower than " + percent(c.Percentile) + " of recent calls"
		if c.After > 0 {
			when += fmt.Sprintf(", but no sooner than %v", c.After)
		}
	}
	return fmt.Sprintf("sends an unanswered call again %s; the first answer of up to %d attempts wins",
		when, cmp.Or(c.Attempts, async.DefaultAttempts))
}

// A Hedger reduces a dependency's tail latency; see [Hedge]. Keep
// one for each dependency. It is safe for concurrent use.
type Hedger struct {
	budget  *Budget
	config  atomic.Pointer[HedgeConfig]
	counts  counts
	latency stats.Percentile
}

// NewHedger returns a Hedger with a default budget of its own.
func NewHedger(cfg HedgeConfig) (*Hedger, error) { return NewHedgerOn(defaultBudget(), cfg) }

// NewHedgerOn returns a Hedger that draws on budget and runs on budget's timeline.
func NewHedgerOn(budget *Budget, cfg HedgeConfig) (*Hedger, error) {
	h := &Hedger{budget: budget}
	if err := h.Update(cfg); err != nil {
		return nil, err
	}
	return h, nil
}

// Update changes the rule for later calls. It fails only if cfg is invalid.
func (h *Hedger) Update(cfg HedgeConfig) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	h.config.Store(&cfg)
	return nil
}

// Status returns the counts since the start.
func (h *Hedger) Status() Status { return h.counts.status() }

// Hedge runs work on a new goroutine and, if it is slow, starts it again while it
// still runs. It returns the first answer, or a failure if every attempt has failed.
// After an [admit.Expected] error it first waits for the attempts that began
// earlier. The contexts of all attempts end when it returns; use spillway.Send for a
// result that needs its context afterwards, or has to be closed.
func Hedge[T any](ctx context.Context, h *Hedger, work func(context.Context) (T, error)) (T, error) {
	if err := ctx.Err(); err != nil {
		var zero T
		return zero, err
	}
	cfg, timeline := h.config.Load(), h.budget.timeline
	call := async.Race[T]{
		Timeline: timeline,
		Attempts: 1,
		Allow:    func() bool { return h.counts.draw(h.budget, cfg.DryRun) },
		Attempt: func(ctx context.Context, release context.CancelFunc) (T, error) {
			defer release()
			return work(ctx)
		},
	}
	start := timeline.Now()
	if !cfg.Disabled {
		guardedBudget{h.budget}.Deposit(start)
		if delay, ok := (guardedHedge{*cfg}).Delay(h.latency.Latest()); ok {
			call.Delay, call.Attempts = delay, cfg.Attempts
		}
	}
	value, err := call.Run(ctx)
	took := timeline.Now() - start
	if cfg.Percentile > 0 && judge.Outcome(ctx, err, took, 0) == admit.Success {
		h.latency.Add(took, cfg.Percentile)
	}
	return value, judge.Unmark(err)
}
