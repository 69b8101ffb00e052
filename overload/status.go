package overload

import (
	"slices"
	"sync"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/sysload"
)

// A State says whether a Shedder is refusing calls.
type State string

// The states.
const (
	// Calm refuses nothing, though the calls of a burst may wait their turn.
	Calm State = "calm"
	// Shedding refuses some calls.
	Shedding State = "shedding"
)

// A Cause is a reason to shed.
type Cause string

// The causes.
const (
	// CauseCPU is calls queueing for the CPU.
	CauseCPU Cause = "cpu"
	// CauseLatency is calls queueing behind the handlers, as for a connection pool.
	CauseLatency Cause = "latency"
	// CausePressure is a reading over its threshold in [Pressure].
	CausePressure Cause = "pressure"
)

// A Change is the start or end of shedding for one cause, or a warning.
type Change struct {
	Time  time.Time `json:"time"`
	Cause Cause     `json:"cause"`
	// State is the state of this cause from now on.
	State State `json:"state"`
	// Reason gives the figures behind the change, in words.
	Reason string `json:"reason"`
	// Warning marks a note that changes no state, such as that a threshold is off
	// because its reading is unknown.
	Warning bool `json:"warning,omitempty"`
}

// String describes the change in one line.
func (c Change) String() string {
	switch {
	case c.Warning:
		return c.Reason
	case c.State == Shedding:
		return "shedding: " + c.Reason
	}
	return "stopped shedding: " + c.Reason
}

// Status is a Shedder at one moment.
type Status struct {
	State State `json:"state"`
	// Causes lists what it is shedding for. The fixed caps, such as MaxRate, have
	// no state and are not among them.
	Causes []Cause `json:"causes,omitempty"`
	// RunQueueDelay is how long a new request last took to reach the CPU.
	RunQueueDelay time.Duration `json:"run_queue_delay_ns"`
	// Limit is the adaptive limit on calls in flight, or 0 while none is needed.
	// It covers only the routes that are slower than usual.
	Limit int `json:"limit"`
	// LimitReason says in words why there is a Limit.
	LimitReason string `json:"limit_reason,omitempty"`
	// Waiting is the number of calls that wait their turn.
	Waiting int `json:"waiting"`
	// Priorities has the counts of each priority, highest first.
	Priorities []PriorityStatus `json:"priorities"`
	// DryRun and Disabled repeat those of the [Config].
	DryRun   bool `json:"dry_run,omitempty"`
	Disabled bool `json:"disabled,omitempty"`
	// Changes holds the latest changes, oldest first.
	Changes []Change `json:"changes,omitempty"`
	// System is a reading of the container, at most about a second old. Every
	// figure is unknown on an injected clock.
	System sysload.Stats `json:"system"`
}

// PriorityStatus holds the running totals of one priority.
type PriorityStatus struct {
	Priority admit.Priority `json:"priority"`
	// Admitted counts only the calls within 10 s after a refusal, so that a calm
	// Shedder does no counting. It is there to give Shed a scale.
	Admitted uint64 `json:"admitted"`
	// Shed counts the calls refused, or that a dry run would have refused.
	Shed uint64 `json:"shed"`
}

// String describes the state in one line.
func (s Status) String() string {
	for _, c := range slices.Backward(s.Changes) {
		if c.State == Shedding && !c.Warning && slices.Contains(s.Causes, c.Cause) {
			return c.String()
		}
	}
	return string(s.State)
}

// keptChanges is the length of [Status.Changes].
const keptChanges = 16

// A journal holds the causes in force and the changes that led there. Its lock
// is taken last.
type journal struct {
	timeline *admit.Timeline
	changed  func(Change)

	mu      sync.Mutex
	causes  []Cause
	changes []Change
}

func (j *journal) note(now time.Duration, c Change) {
	c.Time = j.timeline.Time(now).Round(0)
	j.mu.Lock()
	defer j.mu.Unlock()
	if !c.Warning {
		j.causes = slices.DeleteFunc(j.causes, func(other Cause) bool { return other == c.Cause })
		if c.State == Shedding {
			j.causes = append(j.causes, c.Cause)
		}
	}
	if len(j.changes) == keptChanges {
		j.changes = slices.Delete(j.changes, 0, 1)
	}
	j.changes = append(j.changes, c)
	if j.changed != nil {
		j.changed(c)
	}
}

func (j *journal) status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := Status{State: Calm, Changes: slices.Clone(j.changes)}
	if len(j.causes) > 0 {
		s.State, s.Causes = Shedding, slices.Clone(j.causes)
	}
	return s
}
