package breaker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/judge"
)

// A ThrottleConfig tunes a [Throttle]. The zero value starts to refuse when under
// half of at least 20 calls in 10 s succeed.
type ThrottleConfig struct {
	// Window is how far back calls count. The default is 10 s.
	Window time.Duration `yaml:"window,omitempty"`
	// Multiplier is how many calls are sent for each that succeeds. A lower one
	// refuses sooner and recovers more slowly. It must be over 1. The default is 2.
	Multiplier float64 `yaml:"multiplier,omitempty"`
	// MinCalls is how many calls the window must hold before any is refused. The
	// default is 20.
	MinCalls int `yaml:"min_calls,omitempty"`
	// MinPass is the share of calls that is always sent, so that recovery is noticed.
	// The default is 0.05.
	MinPass float64 `yaml:"min_pass,omitempty" unit:"ratio"`
	// DryRun decides and reports, but runs the calls that it would refuse.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled runs every call and counts none.
	Disabled bool `yaml:"disabled,omitempty"`
}

const (
	defaultMultiplier = 2
	maxMultiplier     = 1000
	defaultMinPass    = 0.05
)

// Validate reports every problem in c, each under its rule file key.
func (c ThrottleConfig) Validate() error {
	var f check.Faults
	validateSpan(&f, c.Window)
	if c.Multiplier != 0 && !(c.Multiplier > 1 && c.Multiplier <= maxMultiplier) {
		f.Add("multiplier", "must be over 1 and at most %d, not %v", maxMultiplier, c.Multiplier)
	}
	f.Count("min_calls", c.MinCalls, math.MaxInt32)
	f.Ratio("min_pass", c.MinPass)
	return f.Err()
}

// String says in one line what the rule does, with its defaults filled in.
func (c ThrottleConfig) String() string {
	r := c.filled()
	return fmt.Sprintf("when under %s of at least %s in %v succeed, sends only %v calls for each success, but at least %s of all calls",
		percent(1/r.Multiplier), plural(r.MinCalls, "call"), r.Window, r.Multiplier, percent(r.MinPass))
}

func (c ThrottleConfig) filled() *ThrottleConfig {
	c.Window = cmp.Or(c.Window, defaultWindow)
	c.Multiplier = cmp.Or(c.Multiplier, defaultMultiplier)
	c.MinCalls = cmp.Or(c.MinCalls, defaultMinCalls)
	c.MinPass = cmp.Or(c.MinPass, defaultMinPass)
	return &c
}

// excess is the share of n's calls beyond what its successes justify. A refused
// call is among both the Calls and the Failures.
func (c *ThrottleConfig) excess(n Counts) float64 {
	if n.Calls < int64(c.MinCalls) {
		return 0
	}
	calls := float64(n.Calls)
	return max(calls-c.Multiplier*float64(n.Calls-n.Failures), 0) / (calls + 1)
}

// safe reports whether nothing is refused at n, nor after any number of successes.
func (c *ThrottleConfig) safe(n Counts) bool {
	n.Calls = max(n.Calls, int64(c.MinCalls))
	return c.excess(n) == 0
}

// refuseShare goes by the whole window or by its newest part, whichever is
// kinder. By the whole alone, old refusals would cause new ones, and traffic
// would take a window or so to double.
func (c *ThrottleConfig) refuseShare(w *timeWindow) float64 {
	return min(c.excess(w.total()), c.excess(w.recent(int64(c.MinCalls))), 1-c.MinPass)
}

// A Throttle is the adaptive client throttle of Google's Site Reliability
// Engineering. It refuses each call with probability
//
//	(calls − Multiplier × successes) / (calls + 1)
//
// where calls include those refused, so a dependency that can serve part of the
// traffic keeps getting that part. One call is sent in each tenth of the window,
// whatever the odds. With the defaults, refusals stop within 10 s of the
// dependency's recovery.
//
// A Throttle is safe for concurrent use.
type Throttle struct {
	timeline *admit.Timeline
	config   atomic.Pointer[ThrottleConfig]
	tally    tally
	silence  judge.Silence

	mu      sync.Mutex // taken before any lock of tally
	window  *timeWindow
	trialAt time.Duration // from when a call is sent whatever the odds
	dice    dice
}

// NewThrottle returns a Throttle on the system clock.
func NewThrottle(cfg ThrottleConfig) (*Throttle, error) {
	return NewThrottleOn(admit.NewTimeline(nil), cfg)
}

// NewThrottleOn returns a Throttle whose buckets count from the start of timeline.
func NewThrottleOn(timeline *admit.Timeline, cfg ThrottleConfig) (*Throttle, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	c := cfg.filled()
	t := &Throttle{timeline: timeline, window: newTimeWindow(c.Window, defaultBuckets, nil), dice: newDice(timeline)}
	t.config.Store(c)
	return t, nil
}

// Do runs work unless ctx has ended or the throttle refuses. It refuses, and
// judges errors, as [Breaker.Do] does.
func (t *Throttle) Do(ctx context.Context, work func(context.Context) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := t.config.Load()
	if c.Disabled {
		return judge.Unmark(work(ctx))
	}
	start, steps := t.timeline.Now(), guardedThrottle{t}
	if err := steps.Admit(start); err != nil {
		if c.DryRun {
			return judge.Unmark(work(ctx))
		}
		return err
	}
	err = judge.ErrPanicked
	defer func() {
		now := t.timeline.Now()
		steps.Record(now, t.silence.Judge(ctx, err, now, now-start))
		err = judge.Unmark(err)
	}()
	return work(ctx)
}

// settle files result and reports whether it is calm. If not, the window is up to
// date. The caller holds t.mu.
func (t *Throttle) settle(now time.Duration, result Counts) bool {
	c, w := t.config.Load(), t.window
	if now >= w.end() {
		w.add(t.tally.collect())
		w.advance(now)
	}
	w.add(result)
	if !c.safe(w.total()) {
		w.add(t.tally.collect())
		if !c.safe(w.total()) {
			return false
		}
	}
	t.tally.declareCalm(w.end())
	return true
}

// Update changes the rule and keeps the counts. If cfg is invalid nothing changes.
func (t *Throttle) Update(cfg ThrottleConfig) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	c := cfg.filled()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.window.add(t.tally.collect())
	t.window = newTimeWindow(c.Window, defaultBuckets, t.window)
	t.trialAt = min(t.trialAt, t.window.end())
	t.config.Store(c)
	return nil
}

// Reset forgets every call.
func (t *Throttle) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tally.collect()
	t.window.clear()
}

// A ThrottleStatus is a [Throttle] at one moment.
type ThrottleStatus struct {
	// Calls is the number in the window, those refused included.
	Calls int64 `json:"calls"`
	// Successes is how many of them succeeded.
	Successes int64 `json:"successes"`
	// RefuseShare is the chance that a call is refused.
	RefuseShare float64 `json:"refuse_share"`
}

// Status describes the throttle. It changes nothing.
func (t *Throttle) Status() ThrottleStatus { return guardedThrottle{t}.StatusAt(t.timeline.Now()) }

func (t guardedThrottle) StatusAt(now time.Duration) ThrottleStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.window.preview(now, t.tally.peek())
	n := w.total()
	return ThrottleStatus{Calls: n.Calls, Successes: n.Calls - n.Failures, RefuseShare: t.config.Load().refuseShare(w)}
}

// String describes the status in plain words.
func (s ThrottleStatus) String() string {
	counts := fmt.Sprintf("%d of %s succeeded", s.Successes, plural(s.Calls, "call"))
	if s.RefuseShare == 0 {
		return "not throttling: " + counts
	}
	return fmt.Sprintf("refusing %.0f%%: %s", math.Ceil(100*s.RefuseShare), counts)
}
