package bulkhead

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/ratelimit"
)

const (
	defaultMaxQueue = 1000
	// maxCount bounds limits and queues, so that they fit an int everywhere.
	maxCount = 1 << 30
)

// Config is the rule for a [Bulkhead].
type Config struct {
	// MaxConcurrent is the most calls, by weight, that may run at once. It is
	// required, unless Adaptive is set. 0 refuses every call.
	MaxConcurrent *int `yaml:"max_concurrent,omitempty"`
	// Adaptive lowers the limit when latency shows that calls are queueing in the
	// dependency, down to the number that just keeps it busy. MaxConcurrent, if set,
	// is the upper bound. While a lower limit is being tested, calls over it wait
	// even past MaxWait, if MaxQueue and their deadlines allow.
	Adaptive bool `yaml:"adaptive,omitempty"`
	// MaxWait is how long a call may queue for a slot, if its deadline allows. Higher
	// priorities go first. By default there is no queue, and a full bulkhead refuses
	// at once.
	MaxWait time.Duration `yaml:"max_wait,omitempty"`
	// MaxQueue is the most calls that may queue. The default is 1000.
	MaxQueue int `yaml:"max_queue,omitempty"`
	// Scope says who shares MaxConcurrent. By default each process has the whole
	// limit. Other scopes need a Guard in a fleet; see package spillredis.
	Scope ratelimit.Scope `yaml:"scope,omitempty"`
	// DryRun keeps count, but refuses and delays nothing.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every problem in c, or nil.
func (c Config) Validate() error {
	var faults check.Faults
	checkLimit(&faults, c.MaxConcurrent, c.Disabled || c.Adaptive)
	faults.Duration("max_wait", c.MaxWait)
	faults.Count("max_queue", c.MaxQueue, maxCount)
	if c.MaxQueue > 0 && c.MaxWait == 0 && !c.Adaptive {
		faults.Add("max_queue", "needs max_wait: without it no call queues")
	}
	faults.Nest(c.Scope.Validate(), "scope")
	if c.Scope.Shared() && c.Adaptive {
		faults.Add("adaptive", "cannot be combined with scope: %s; use a shared pool and an adaptive bulkhead", c.Scope)
	}
	return faults.Err()
}

func checkLimit(faults *check.Faults, limit *int, optional bool) {
	if limit != nil {
		faults.Count("max_concurrent", *limit, maxCount)
	} else if !optional {
		faults.Add("max_concurrent", "is required; for no limit, leave the whole rule out")
	}
}

// String says what the rule does.
func (c Config) String() string {
	var limit string
	switch {
	case c.MaxConcurrent == nil && !c.Adaptive:
		return "no limit on calls at once"
	case c.MaxConcurrent == nil:
		limit = "a limit on calls at once that adapts to their latency"
	case *c.MaxConcurrent == 0:
		return "refuses every call"
	case c.Adaptive:
		limit = atOnce(*c.MaxConcurrent) + ", or fewer if their latency rises"
	default:
		limit = atOnce(*c.MaxConcurrent)
	}
	switch c.Scope {
	case ratelimit.ScopeFleet:
		limit += " in the whole fleet"
	case ratelimit.ScopeGlobal:
		limit += " across all services that use this name"
	}
	if c.MaxWait == 0 {
		return limit + "; more are refused without waiting"
	}
	return fmt.Sprintf("%s; up to %d more wait, highest priority first, for at most %v", limit, c.maxQueue(), c.MaxWait)
}

func atOnce(limit int) string {
	if limit == 1 {
		return "at most 1 call at once"
	}
	return fmt.Sprintf("at most %d calls at once", limit)
}

func (c Config) maxQueue() int { return cmp.Or(c.MaxQueue, defaultMaxQueue) }
