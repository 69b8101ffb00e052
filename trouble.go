package spillway

import (
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/stats"
	"github.com/spillway/spillway/internal/trouble"
)

// A TroubleKind says how a resource's calls went wrong when its [Trouble] began.
type TroubleKind string

// The kinds of trouble.
const (
	Failing   TroubleKind = "failing"
	TimingOut TroubleKind = "timing_out"
	Refusing  TroubleKind = "refusing"
)

// A Trouble is a period in which more than one in ten of a resource's calls fail or
// are refused. A resource can have two at once: one for failures and the breaker's
// refusals that follow them, and one for refusals by limits.
type Trouble struct {
	Resource string      `json:"resource"`
	Kind     TroubleKind `json:"kind"`
	Since    time.Time   `json:"since"`
	// Ended is zero while it lasts.
	Ended time.Time `json:"ended,omitzero"`
	// Calls counts the attempts in the period. Failures and Refusals are parts of it.
	Calls    uint64 `json:"calls"`
	Failures uint64 `json:"failures,omitempty"`
	Refusals uint64 `json:"refusals,omitempty"`
	// Error is the most common error when it began, as in [ErrorSummary].
	Error string `json:"error,omitempty"`
	// Reason is the most common [admit.Reason] when it began, if it is Refusing.
	Reason string `json:"reason,omitempty"`
	// Drill reports that it began during a drill on the resource.
	Drill bool `json:"drill,omitempty"`
}

// String describes the trouble in one line, without its resource.
func (t Trouble) String() string {
	text, known := map[TroubleKind]string{Failing: "failing", TimingOut: "timing out", Refusing: "refusing calls"}[t.Kind]
	if !known { // as in a newer release's record
		text = string(t.Kind)
	}
	if !t.Ended.IsZero() {
		text = fmt.Sprintf("stopped %s after %v", text, t.Ended.Sub(t.Since).Round(time.Second))
	}
	if t.Drill {
		text += " (drill)"
	}
	switch {
	case t.Refusals == 0:
		text += fmt.Sprintf(": %d of %d calls failed", t.Failures, t.Calls)
	case t.Failures == 0:
		text += fmt.Sprintf(": %d of %d calls were refused", t.Refusals, t.Calls)
	default:
		text += fmt.Sprintf(": %d of %d calls failed, %d refused", t.Failures, t.Calls, t.Refusals)
	}
	if t.Reason != "" {
		text += "; reason: " + t.Reason
	}
	if t.Error != "" {
		text += "; most common error: " + t.Error
	}
	return text
}

// An episode is a detector with what was seen when it last fired. Its health's lock
// guards it.
type episode struct {
	trouble.Detector
	Trouble
	announced bool // it had an event of its own, and so will its end; only the monitor uses it
}

// troubleCounts reads the totals that detectors follow.
func troubleCounts(t *stats.Tally) trouble.Counts {
	refused := newRefusals(t.Counts[stats.Refused:])
	broken := refused.Open + refused.Throttled
	return trouble.Counts{
		Successes: t.Counts[stats.Successes], Failures: t.Counts[stats.Failures], Broken: broken, Limited: refused.Total() - broken,
	}
}

// suspect has the monitor look at r, whose call is about to be counted as bad.
func (r *Resource) suspect(h *health, now time.Duration) {
	if h.watched.Load() || r.timeline.Virtual() || h.watched.Swap(true) {
		return
	}
	h.mu.Lock()
	reading := r.stats.Read(now)
	for i := range h.episodes {
		h.episodes[i].Resume(troubleCounts(&reading.Total))
	}
	h.observed = now
	h.mu.Unlock()
	r.guard.monitor.watch(r)
}

// A finding is an episode that lasts or has just ended.
type finding struct {
	Trouble
	r       *Resource
	episode *episode
	changed bool
}

// examine brings r's episodes up to now, and adds them to found. It reports whether
// to look again.
func (r *Resource) examine(now time.Duration, found []finding) (_ []finding, again bool) {
	h := r.health.Load()
	h.mu.Lock()
	defer h.mu.Unlock()
	reading := r.stats.Read(now)
	for i := range h.episodes {
		s := &h.episodes[i]
		changed, busy := s.Observe(h.observed, now, troubleCounts(&reading.Total))
		again = again || busy
		if !s.Active && !changed {
			continue
		}
		if s.Active && changed {
			s.Trouble = r.diagnose(h, s, &reading.Recent)
		} else if changed {
			s.Ended = s.Trouble.Since.Add(s.Until - s.Detector.Since)
		}
		counts := s.Episode()
		if s.Calls = counts.Calls(); s.Limits {
			s.Refusals = counts.Limited
		} else {
			s.Failures, s.Refusals = counts.Failures, counts.Broken
		}
		found = append(found, finding{s.Trouble, r, s, changed})
	}
	h.observed = now
	h.watched.Store(again)
	return found, again
}

// diagnose names an episode that has just begun. The caller holds h.mu.
func (r *Resource) diagnose(h *health, s *episode, recent *stats.Tally) Trouble {
	t := Trouble{Resource: r.name, Kind: Refusing, Drill: r.drill.Load() != nil}
	t.Since = time.Now().Add(s.Detector.Since - r.timeline.Now()).Round(0)
	if errors := h.errorSummary(); !s.Limits && errors != nil && s.Episode().Failures > 0 {
		if t.Kind, t.Error = Failing, errors.Commonest; errors.TimeoutShare > 0.5 {
			t.Kind = TimingOut
		}
		return t
	}
	refused := [stats.Reasons]uint64(recent.Counts[stats.Refused:])
	if s.Limits {
		refused[admit.ReasonOpen], refused[admit.ReasonThrottled] = 0, 0
	} else {
		clear(refused[admit.ReasonThrottled+1:])
	}
	t.Reason = admit.Reason(slices.Index(refused[:], slices.Max(refused[:]))).String()
	return t
}

// troubles returns the episodes that r is in.
func (r *Resource) troubles() (list []Trouble) {
	if h := r.health.Load(); h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		for i := range h.episodes {
			if s := &h.episodes[i]; s.Active {
				list = append(list, s.Trouble)
			}
		}
	}
	return list
}
