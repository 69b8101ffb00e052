package retry

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/stats"
)

const (
	defaultRatio        = 0.1
	defaultMinPerSecond = 1
	defaultBurst        = 10

	maxBudget = check.MaxCalls
	// oneRetry is a hair under 1, because ten tenths add up to less.
	oneRetry = 1 - 1e-9
)

// BudgetConfig limits retries and hedges together. The zero value holds them to
// 10% of calls, or one a second if that is more.
type BudgetConfig struct {
	// Ratio is how many retries each call earns. The default is 0.1.
	Ratio *float64 `yaml:"ratio,omitempty" unit:"ratio"`
	// MinPerSecond is how many retries a second are allowed however few calls there
	// are. It is a minimum, and is not added to what Ratio earns. The default is 1.
	MinPerSecond *float64 `yaml:"min_per_second,omitempty"`
	// Burst is how many retries can be saved up. A client that earns more than that in
	// a second can save a second's worth. The default is 10.
	Burst int `yaml:"burst,omitempty"`
	// DryRun counts the retries that would be held back, and holds back none.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled lifts the budget.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every problem in c, or nil.
func (c BudgetConfig) Validate() error {
	var f check.Faults
	t := c.terms()
	f.Ratio("ratio", t.ratio)
	if !(t.perSecond >= 0 && t.perSecond <= maxBudget) {
		f.Add("min_per_second", "must be from 0 to %d, not %v", maxBudget, t.perSecond)
	}
	f.Count("burst", c.Burst, maxBudget)
	return f.Err()
}

// String says what the rule does.
func (c BudgetConfig) String() string {
	t := c.terms()
	s := "holds retries and hedges to " + percent(t.ratio) + " of calls"
	if t.perSecond > 0 {
		s += fmt.Sprintf(", or %v a second if that is more", t.perSecond)
	}
	return s + fmt.Sprintf(", with a burst of %.0f", t.burst)
}

// terms is a BudgetConfig with its defaults filled in.
type terms struct {
	ratio, perSecond, burst float64
	dryRun, disabled        bool
}

func (c BudgetConfig) terms() terms {
	return terms{
		ratio:     valueOr(c.Ratio, defaultRatio),
		perSecond: valueOr(c.MinPerSecond, defaultMinPerSecond),
		burst:     float64(cmp.Or(c.Burst, defaultBurst)),
		dryRun:    c.DryRun,
		disabled:  c.Disabled,
	}
}

// A Budget keeps retries and hedges in proportion to calls, so that they cannot
// multiply the load on a dependency that is already failing. It is safe for
// concurrent use.
//
// It keeps two accounts, one filled by calls and one by time. A retry needs
// credit in either and is charged to both. Savings are capped at about a
// second's earnings, so a long calm does not pay for a storm.
type Budget struct {
	timeline *admit.Timeline
	calls    stats.Striped[tally]

	mu              sync.Mutex // taken before a cell of calls
	terms           terms
	balance         balance
	granted, denied uint64
}

// A tally counts calls in all, and in the latest second and the one before.
type tally struct {
	total             uint64
	second            int64
	current, previous uint32
}

func (t tally) at(now time.Duration) tally {
	switch second := int64(now / time.Second); {
	case second == t.second+1:
		return tally{total: t.total, second: second, previous: t.current}
	case second > t.second:
		return tally{total: t.total, second: second}
	}
	return t
}

// A balance is the credit, in retries, as of a time and a count of calls.
type balance struct {
	at                time.Duration
	calls             uint64
	earned, allowance float64
}

// NewBudget returns a Budget to share among Retriers and Hedgers.
func NewBudget(cfg BudgetConfig) (*Budget, error) { return NewBudgetOn(admit.NewTimeline(nil), cfg) }

// NewBudgetOn returns a Budget that runs on timeline.
func NewBudgetOn(timeline *admit.Timeline, cfg BudgetConfig) (*Budget, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return newBudget(timeline, cfg), nil
}

func newBudget(timeline *admit.Timeline, cfg BudgetConfig) *Budget {
	b := &Budget{timeline: timeline, terms: cfg.terms()}
	b.balance.allowance = b.terms.burst
	return b
}

// Update changes the budget and keeps its credit. It fails only if cfg is invalid.
func (b *Budget) Update(cfg BudgetConfig) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.terms = cfg.terms()
	return nil
}

// allow is Withdraw for a Retrier or a Hedger.
func (b *Budget) allow() bool {
	now := b.timeline.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.terms.disabled || b.withdraw(now) || b.terms.dryRun
}

func (b *Budget) withdraw(now time.Duration) bool {
	b.balance = b.balanceAt(now)
	if max(b.balance.earned, b.balance.allowance) < oneRetry {
		b.denied++
		return false
	}
	b.balance.earned = max(b.balance.earned-1, 0)
	b.balance.allowance = max(b.balance.allowance-1, 0)
	b.granted++
	return true
}

// balanceAt changes nothing. The caller holds b.mu.
func (b *Budget) balanceAt(now time.Duration) balance {
	old, t := b.balance, b.terms
	next := balance{at: max(now, old.at)}
	var current, previous float64
	for cell := range b.calls.All() {
		calls := cell.at(next.at)
		next.calls += calls.total
		current += float64(calls.current)
		previous += float64(calls.previous)
	}
	if t.ratio > 0 {
		next.earned = min(old.earned+t.ratio*float64(next.calls-old.calls), max(t.burst, t.ratio*max(current, previous)))
	}
	if t.perSecond > 0 {
		next.allowance = min(old.allowance+t.perSecond*(next.at-old.at).Seconds(), max(t.burst, t.perSecond))
	}
	return next
}

// BudgetStatus is a Budget's state at one time.
type BudgetStatus struct {
	// Available is how many retries would be granted now.
	Available int `json:"available"`
	// Calls counts the calls that earned credit, and Granted and Denied the requests
	// for an extra attempt, since the Budget was made.
	Calls   uint64 `json:"calls"`
	Granted uint64 `json:"granted"`
	Denied  uint64 `json:"denied"`
}

// Status returns the budget's state. It changes no decision.
func (b *Budget) Status() BudgetStatus { return guardedBudget{b}.StatusAt(b.timeline.Now()) }

func (b guardedBudget) StatusAt(now time.Duration) BudgetStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	balance := b.balanceAt(now)
	return BudgetStatus{
		Available: int(min(max(balance.earned, balance.allowance)+1-oneRetry, maxBudget)),
		Calls:     balance.calls,
		Granted:   b.granted,
		Denied:    b.denied,
	}
}
