package overload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/adaptive"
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
	// CauseMemory is more calls than fit in memory.
	CauseMemory Cause = "memory"
	// CauseConnections is new connections queueing for their handshakes.
	CauseConnections Cause = "connections"
	// CauseOptional marks the changes about optional work. It sheds no inbound call.
	CauseOptional Cause = "optional"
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
	// Route, Waiting and Readings hold the figures in Reason, so that it can be translated.
	// Route is set for [CauseLatency], and Readings for [CausePressure]: those over
	// their thresholds or, in a warning, the one that is unknown.
	Route    string    `json:"route,omitempty"`
	Waiting  int       `json:"waiting,omitempty"`
	Readings []Reading `json:"readings,omitempty"`
	// Warning marks a note that changes no state, such as that a threshold is off
	// because its reading is unknown.
	Warning bool `json:"warning,omitempty"`
	// Remaining lists the causes that are still shedding when one cause or route stops.
	Remaining []Cause `json:"remaining,omitempty"`
}

// A Reading is a figure of the container, with its threshold in [Pressure].
type Reading struct {
	// Name is "CPU use", "memory use" or "load". The first two are from 0 to 1.
	Name      string  `json:"name"`
	Value     float64 `json:"value,omitempty"`
	Threshold float64 `json:"threshold,omitempty"`
}

// String describes the change in one line.
func (c Change) String() string {
	switch {
	case c.Warning:
		return c.Reason
	case c.State == Shedding:
		return "shedding: " + c.Reason
	case len(c.Remaining) > 0:
		return fmt.Sprintf("still shedding for %s, but %s", c.Remaining[0], c.Reason)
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
	// Limit is the sum of Limits, or 0 while none is needed.
	Limit int `json:"limit"`
	// Limits lists the routes whose calls queue behind their handlers, by name.
	Limits []RouteLimit `json:"limits,omitempty"`
	// Heaviest lists the few keys (or callers, for calls with no key) that have
	// recently asked for the most work, heaviest first. It is known only while calls queue.
	Heaviest []Usage `json:"heaviest,omitempty"`
	// Optional is the share of optional work that is being given up, from 0 to 1.
	Optional float64 `json:"optional"`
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

// A RouteLimit is the adaptive limit on one route's calls in flight.
type RouteLimit struct {
	Route   string `json:"route"`
	Limit   int    `json:"limit"`
	Waiting int    `json:"waiting"`
}

// A Usage is what one key has recently asked of a bottleneck.
type Usage struct {
	// Key is the key or the caller's name. A key of over 23 bytes may be a secret, so
	// only its first and last characters are shown.
	Key string `json:"key"`
	// Share is its share of the work asked for, served or not, from 0 to 1.
	Share float64 `json:"share"`
	// Shed counts its calls that were refused.
	Shed uint64 `json:"shed"`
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

// keptKeys is the length of [Status.Heaviest].
const keptKeys = 5

// Status returns the present state. It may read the container's files, at most
// once a second.
func (s *Shedder) Status() Status {
	now, r, status := s.timeline.Now(), s.rule.Load(), s.journal.status()
	keys := map[string]Usage{}
	add := func(q *adaptive.Queue) {
		status.Waiting += q.Len()
		q.Keys(now, func(key string, share float64, shed uint64) {
			keys[key] = Usage{key, max(share, keys[key].Share), shed + keys[key].Shed}
		})
	}
	s.cpu.mu.Lock()
	status.RunQueueDelay = s.cpu.schedulerDelay(now)
	add(&s.cpu.queue)
	s.cpu.mu.Unlock()
	s.memory.mu.Lock()
	add(&s.memory.queue)
	s.memory.mu.Unlock()
	for _, route := range s.routes.Limited() {
		route.Inspect(func(limit int, q *adaptive.Queue) {
			status.Limit += limit
			status.Limits = append(status.Limits, RouteLimit{route.Name, limit, q.Len()})
			add(q)
		})
	}
	slices.SortFunc(status.Limits, func(a, b RouteLimit) int { return cmp.Compare(a.Route, b.Route) })
	heaviest := slices.SortedFunc(maps.Values(keys), func(a, b Usage) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Key, b.Key))
	})
	status.Heaviest = heaviest[:min(len(heaviest), keptKeys)]

	status.Optional = s.shortage.Share(now)
	status.Waiting += s.slots.Status().Waiting
	status.DryRun, status.Disabled, status.Priorities = r.DryRun, r.Disabled, s.tally.status()
	status.System = s.monitor.reading(now)
	return status
}
