package breaker

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/check"
)

// A Config says when a [Breaker] opens and how it recovers. The zero value opens
// for 5 s once half of at least 20 calls in 10 s have failed.
//
// FailureRatio, SlowCall, FailureCount and ConsecutiveFailures are triggers. Any
// one that is reached opens the breaker, and only those that are set count.
type Config struct {
	// Window is how far back results count. The default is 10 s.
	Window time.Duration `yaml:"window,omitempty"`
	// Buckets is how many steps Window slides in. With 1 it does not slide, but
	// starts empty each time. The default is 10.
	Buckets int `yaml:"buckets,omitempty"`
	// WindowCalls, if set, counts this many of the latest results, however old,
	// instead of those in Window.
	WindowCalls int `yaml:"window_calls,omitempty"`
	// MinCalls is how many results the window must hold before any trigger counts.
	// By default ratios need 20, or a full WindowCalls if that is less, and the
	// other triggers need none.
	MinCalls int `yaml:"min_calls,omitempty"`

	// FailureRatio is the share of failures that opens the breaker. The default
	// is 0.5 if no other trigger is set.
	FailureRatio float64 `yaml:"failure_ratio,omitempty" unit:"ratio"`
	// SlowCall, if set, makes a call slow if it takes longer than this, failed or not.
	SlowCall time.Duration `yaml:"slow_call,omitempty"`
	// SlowRatio is the share of slow calls that opens the breaker. It needs
	// SlowCall. The default is 0.5.
	SlowRatio float64 `yaml:"slow_ratio,omitempty" unit:"ratio"`
	// FailureCount, if set, is the number of failures in the window that opens the
	// breaker.
	FailureCount int `yaml:"failure_count,omitempty"`
	// ConsecutiveFailures, if set, is the number of failures in a row, however far
	// apart in time, that opens the breaker.
	ConsecutiveFailures int `yaml:"consecutive_failures,omitempty"`
	// CheckOn says when the triggers are checked. The default is after every result.
	CheckOn CheckOn `yaml:"check_on,omitempty"`

	// OpenFor is how long calls are refused before a probe may run. The default is 5 s.
	OpenFor time.Duration `yaml:"open_for,omitempty"`
	// OpenGrowth multiplies the open time whenever the breaker opens again without
	// having closed. The default is 1.
	OpenGrowth float64 `yaml:"open_growth,omitempty"`
	// MaxOpenFor is where OpenGrowth stops. The default is ten times OpenFor.
	MaxOpenFor time.Duration `yaml:"max_open_for,omitempty"`
	// OpenJitter moves each open time at random, by up to this share either way,
	// so that replicas do not probe together. The default is none.
	OpenJitter float64 `yaml:"open_jitter,omitempty" unit:"ratio"`

	// Probes is how many calls a half-open breaker admits. The default is 1.
	Probes int `yaml:"probes,omitempty"`
	// MinProbes is how many probes must answer before the ratio triggers judge
	// them. With FailureCount or ConsecutiveFailures set, the first probe that
	// fails opens the breaker at once. The default is Probes.
	MinProbes int `yaml:"min_probes,omitempty"`
	// ProbeLease is how long a probe may go unanswered before another call takes
	// its place. After that its result counts only if it is a success. The default
	// is 10 s, or twice SlowCall if that is more.
	ProbeLease time.Duration `yaml:"probe_lease,omitempty"`
	// HalfOpenFor ends half-open after this long if too few probes have answered.
	// The default is no limit.
	HalfOpenFor time.Duration `yaml:"half_open_for,omitempty"`
	// CloseUndecided closes the breaker when HalfOpenFor runs out. By default it
	// opens.
	CloseUndecided bool `yaml:"close_undecided,omitempty"`
	// Ramp lets traffic back gradually after probes close the breaker: the share
	// admitted grows from a tenth to all over this time. The default is none.
	Ramp time.Duration `yaml:"ramp,omitempty"`

	// DryRun decides and reports, but runs the calls that it would refuse.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled runs every call and counts none.
	Disabled bool `yaml:"disabled,omitempty"`
}

// A CheckOn says when a closed [Breaker] checks its triggers. Set it only to match
// the decisions of another library.
type CheckOn string

const (
	// CheckOnFailure checks only after a failed or slow call, as gobreaker does.
	// A success that completes MinCalls then never opens the breaker.
	CheckOnFailure CheckOn = "failure"
	// CheckOnCall checks when a call arrives, and refuses that call, as hystrix-go
	// does. Every admission then takes the Breaker's lock.
	CheckOnCall CheckOn = "call"
)

const (
	defaultWindow   = 10 * time.Second
	defaultBuckets  = 10
	defaultMinCalls = 20
	defaultRatio    = 0.5
	defaultOpenFor  = 5 * time.Second
	defaultLease    = 10 * time.Second

	// These three bound a breaker's memory.
	maxBuckets     = 3600
	maxWindowCalls = 1_000_000
	maxProbes      = 10_000

	minWindow = time.Millisecond
	maxGrowth = 1000
)

// Validate reports every problem in c, each under its rule file key.
func (c Config) Validate() error {
	var f check.Faults
	c.validateWindow(&f)
	c.validateTriggers(&f)
	c.validateRecovery(&f)
	return f.Err()
}

func validateSpan(f *check.Faults, window time.Duration) {
	f.Duration("window", window)
	if window > 0 && window < minWindow {
		f.Add("window", "must be at least %v, not %v", minWindow, window)
	}
}

func (c Config) validateWindow(f *check.Faults) {
	validateSpan(f, c.Window)
	f.Count("buckets", c.Buckets, maxBuckets)
	f.Count("window_calls", c.WindowCalls, maxWindowCalls)
	f.Count("min_calls", c.MinCalls, math.MaxInt32)
	if c.WindowCalls <= 0 {
		return
	}
	if c.Window != 0 || c.Buckets != 0 {
		f.Add("window_calls", "replaces window and buckets; set one kind of window only")
	}
	if c.MinCalls > c.WindowCalls {
		f.Add("min_calls", "%d can never be reached with window_calls %d", c.MinCalls, c.WindowCalls)
	}
	if c.FailureCount > c.WindowCalls {
		f.Add("failure_count", "%d can never be reached with window_calls %d", c.FailureCount, c.WindowCalls)
	}
}

func (c Config) validateTriggers(f *check.Faults) {
	f.Ratio("failure_ratio", c.FailureRatio)
	f.Duration("slow_call", c.SlowCall)
	f.Ratio("slow_ratio", c.SlowRatio)
	if c.SlowRatio > 0 && c.SlowCall == 0 {
		f.Add("slow_ratio", "needs slow_call, to say which calls are slow")
	}
	f.Count("failure_count", c.FailureCount, math.MaxInt32)
	f.Count("consecutive_failures", c.ConsecutiveFailures, math.MaxInt32)
	if c.CheckOn != "" && c.CheckOn != CheckOnFailure && c.CheckOn != CheckOnCall {
		f.Add("check_on", "must be %s or %s, not %.40q", CheckOnFailure, CheckOnCall, c.CheckOn)
	}
}

func (c Config) validateRecovery(f *check.Faults) {
	f.Duration("open_for", c.OpenFor)
	if c.OpenGrowth != 0 && !(c.OpenGrowth >= 1 && c.OpenGrowth <= maxGrowth) {
		f.Add("open_growth", "must be from 1 to %d, not %v", maxGrowth, c.OpenGrowth)
	}
	f.Duration("max_open_for", c.MaxOpenFor)
	switch openFor := cmp.Or(c.OpenFor, defaultOpenFor); {
	case c.MaxOpenFor > 0 && c.OpenGrowth == 0:
		f.Add("max_open_for", "needs open_growth, without which the open time never grows")
	case c.MaxOpenFor > 0 && c.MaxOpenFor < openFor:
		f.Add("max_open_for", "must be at least open_for (%v), not %v", openFor, c.MaxOpenFor)
	}
	f.Ratio("open_jitter", c.OpenJitter)
	f.Count("probes", c.Probes, maxProbes)
	f.Count("min_probes", c.MinProbes, maxProbes)
	if probes := max(c.Probes, 1); c.MinProbes > probes {
		f.Add("min_probes", "%d can never be reached with probes %d", c.MinProbes, probes)
	}
	f.Duration("probe_lease", c.ProbeLease)
	f.Duration("half_open_for", c.HalfOpenFor)
	if c.CloseUndecided && c.HalfOpenFor == 0 {
		f.Add("close_undecided", "needs half_open_for, to say when to close")
	}
	f.Duration("ramp", c.Ramp)
}

// String says in one line what the rule does, with its defaults filled in.
func (c Config) String() string {
	r := compile(c)
	var b strings.Builder
	fmt.Fprintf(&b, "opens for %v when %s", r.OpenFor, strings.Join(r.triggersInWords(), " or "))
	if r.CheckOn != "" {
		fmt.Fprintf(&b, ", checked at each %s", r.CheckOn)
	}
	if r.OpenGrowth > 1 {
		fmt.Fprintf(&b, "; each reopening lasts %v times longer, up to %v", r.OpenGrowth, r.MaxOpenFor)
	}
	if r.OpenJitter > 0 {
		fmt.Fprintf(&b, "; open times vary by %s", percent(r.OpenJitter))
	}
	switch {
	case r.Probes == 1:
		b.WriteString("; then 1 probe decides")
	case r.MinProbes == r.Probes:
		fmt.Fprintf(&b, "; then %d probes decide", r.Probes)
	default:
		fmt.Fprintf(&b, "; then the first %d of %d probes decide", r.MinProbes, r.Probes)
	}
	if c.ProbeLease > 0 {
		fmt.Fprintf(&b, ", each replaced after %v without an answer", r.ProbeLease)
	}
	switch {
	case r.CloseUndecided:
		fmt.Fprintf(&b, ", or it closes after %v", r.HalfOpenFor)
	case r.HalfOpenFor > 0:
		fmt.Fprintf(&b, ", or it reopens after %v", r.HalfOpenFor)
	}
	if r.Ramp > 0 {
		fmt.Fprintf(&b, "; traffic returns over %v", r.Ramp)
	}
	return b.String()
}

func (r *rule) triggersInWords() []string {
	span := fmt.Sprintf("in %v", r.Window)
	if r.WindowCalls > 0 {
		span = fmt.Sprintf("among the last %d", r.WindowCalls)
	}
	volume := ""
	if r.countMin > 1 {
		volume = fmt.Sprintf(" (given at least %d calls)", r.countMin)
	}
	var words []string
	if r.FailureRatio > 0 {
		words = append(words, fmt.Sprintf("%s of at least %s %s fail", percent(r.FailureRatio), plural(r.MinCalls, "call"), span))
	}
	if r.SlowCall > 0 {
		words = append(words, fmt.Sprintf("%s of at least %s %s take longer than %v", percent(r.SlowRatio), plural(r.MinCalls, "call"), span, r.SlowCall))
	}
	if r.FailureCount > 0 {
		words = append(words, fmt.Sprintf("it sees %s %s%s", plural(r.FailureCount, "failure"), span, volume))
	}
	if r.ConsecutiveFailures > 0 {
		words = append(words, fmt.Sprintf("it sees %s in a row%s", plural(r.ConsecutiveFailures, "failure"), volume))
	}
	return words
}

func percent(ratio float64) string { return strconv.FormatFloat(100*ratio, 'g', 4, 64) + "%" }

func plural[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
