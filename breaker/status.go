package breaker

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A State is one of the three states of a [Breaker].
type State uint8

const (
	// Closed admits calls and counts their results.
	Closed State = iota
	// Open refuses calls.
	Open
	// HalfOpen admits a few probes and refuses the rest.
	HalfOpen
)

var stateNames = []string{"closed", "open", "half_open"}

// String returns "closed", "open" or "half_open".
func (s State) String() string {
	if int(s) >= len(stateNames) {
		return "unknown"
	}
	return stateNames[s]
}

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText accepts a state's name.
func (s *State) UnmarshalText(text []byte) error {
	i := slices.Index(stateNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown breaker state %.40q: want one of %s", text, strings.Join(stateNames, ", "))
	}
	*s = State(i)
	return nil
}

// A Cause is why a [Breaker] entered a state.
type Cause string

// The causes. The first four are triggers, named by their rule file keys.
const (
	CauseFailureRatio        Cause = "failure_ratio"
	CauseSlowRatio           Cause = "slow_ratio"
	CauseFailureCount        Cause = "failure_count"
	CauseConsecutiveFailures Cause = "consecutive_failures"
	CauseWaitOver            Cause = "wait_over"
	CauseProbesPassed        Cause = "probes_passed"
	CauseProbesFailed        Cause = "probes_failed"
	CauseUndecided           Cause = "undecided" // HalfOpenFor ran out
	CauseReset               Cause = "reset"
)

func (c Cause) explain(n Counts) string {
	switch c {
	case CauseFailureRatio, CauseFailureCount:
		return fmt.Sprintf("%d of %s failed", n.Failures, plural(n.Calls, "call"))
	case CauseSlowRatio:
		return fmt.Sprintf("%d of %s ran slow", n.Slow, plural(n.Calls, "call"))
	case CauseConsecutiveFailures:
		return "too many failures in a row"
	case CauseWaitOver:
		return "the wait is over"
	case CauseProbesPassed:
		return plural(n.Calls, "probe") + " showed recovery"
	case CauseProbesFailed:
		if n.Slow > n.Failures {
			return fmt.Sprintf("%d of %s ran slow", n.Slow, plural(n.Calls, "probe"))
		}
		return fmt.Sprintf("%d of %s failed", n.Failures, plural(n.Calls, "probe"))
	case CauseUndecided:
		return "too few probes answered in time"
	}
	return string(c)
}

// A Transition is a change of state. From and To are the same when a closed
// breaker is reset.
type Transition struct {
	From  State     `json:"from"`
	To    State     `json:"to"`
	Time  time.Time `json:"time"`
	Cause Cause     `json:"cause"`
	// Counts are those of the window or of the probes, whichever decided.
	Counts Counts `json:"counts"`
	// Window is [Config.Window], or 0 if Config.WindowCalls is set.
	Window time.Duration `json:"window_ns,omitempty"`
	// OpenFor is how long an opening will last.
	OpenFor time.Duration `json:"open_for_ns,omitempty"`
	// Missed is how many transitions a slow listener lost just before this one.
	Missed int `json:"missed,omitempty"`
}

// String returns a form such as "closed -> open for 5s: 12 of 20 calls failed".
func (t Transition) String() string {
	s := t.From.String() + " -> " + t.To.String()
	if t.OpenFor > 0 {
		s += " for " + round(t.OpenFor).String()
	}
	return s + ": " + t.Cause.explain(t.Counts)
}

// A Status is a [Breaker] at one moment.
type Status struct {
	// State stays Open after the wait, until the next call becomes the probe.
	State State `json:"state"`
	// Cause is why it is in this state; empty if it has never left Closed.
	Cause Cause `json:"cause,omitempty"`
	// Age is how long it has been in this state.
	Age time.Duration `json:"age_ns"`
	// Counts are the window's if closed, the probes' if half-open, and if open
	// those that opened it.
	Counts Counts `json:"counts"`
	// Window is [Config.Window], or 0 if Config.WindowCalls is set.
	Window time.Duration `json:"window_ns,omitempty"`
	// Needed is the least Counts.Calls that can change the state. A closed breaker
	// with fewer has too few samples to say that the dependency is healthy.
	Needed int `json:"needed"`
	// Streak is the number of failures in a row, if the rule has ConsecutiveFailures.
	Streak int64 `json:"streak,omitempty"`
	// OpensOnCall says that, under CheckOnCall, the next call would open the breaker.
	OpensOnCall bool `json:"opens_on_call,omitempty"`
	// ProbeAvailable says that the next call would run as a probe.
	ProbeAvailable bool `json:"probe_available"`
	// ProbeIn is the wait that an open breaker has left.
	ProbeIn time.Duration `json:"probe_in_ns,omitempty"`
	// ProbesRunning is the number of probes that have yet to answer.
	ProbesRunning int `json:"probes_running,omitempty"`
	// RampShare is the share of calls admitted during a ramp, and otherwise 0.
	RampShare float64 `json:"ramp_share,omitempty"`
}

// Status describes the breaker. It changes nothing.
func (b *Breaker) Status() Status { return guarded{b}.StatusAt(b.timeline.Now()) }

func (b guarded) StatusAt(now time.Duration) Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.rule.Load()
	p, moved := b.phase.due(r, now, b.probes.answers)
	if !moved {
		p = b.phase
	}
	s := Status{State: p.state, Cause: p.cause, Age: max(now-p.since, 0), Window: r.Window}
	switch p.state {
	case Closed:
		s.Needed = r.needs()
		if !moved {
			s.Counts, s.Streak = b.window.peek(now, b.tally.peek()), b.streak
			s.OpensOnCall = p.checksOnCall(r) && r.trigger(s.Counts, s.Streak) != ""
		}
		if share := p.share(r, now); share < 1 {
			s.RampShare = share
		}
	case Open:
		at := p.probeAt(r)
		s.Counts, s.ProbeIn, s.ProbeAvailable = p.counts, max(at-now, 0), now >= at
	case HalfOpen:
		s.Counts, s.Needed = b.probes.answers, r.MinProbes
		s.ProbeAvailable, s.ProbesRunning = b.probes.available(r, now), len(b.probes.running)
	}
	return s
}

// String describes the status in plain words.
func (s Status) String() string {
	n := s.Counts
	switch {
	case s.State == Open && s.ProbeAvailable:
		return fmt.Sprintf("open: %s; the next call is a probe", s.Cause.explain(n))
	case s.State == Open:
		return fmt.Sprintf("open: %s; next probe in %v", s.Cause.explain(n), round(s.ProbeIn))
	case s.State == HalfOpen:
		return fmt.Sprintf("half-open: %d of %s answered, %d running", n.Calls, plural(s.Needed, "probe"), s.ProbesRunning)
	}
	text := "closed: " + CauseFailureRatio.explain(n)
	if n.Slow > 0 {
		text += fmt.Sprintf(", %d ran slow", n.Slow)
	}
	if n.Calls < int64(s.Needed) {
		text += fmt.Sprintf("; too few samples to judge, needs %d", s.Needed)
	}
	if s.OpensOnCall {
		text += "; the next call opens it"
	}
	if s.RampShare > 0 {
		text += fmt.Sprintf("; ramping up, admits %.0f%%", 100*s.RampShare)
	}
	return text
}

func round(d time.Duration) time.Duration { return max(d.Round(time.Millisecond), time.Millisecond) }
