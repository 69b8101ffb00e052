package bulkhead

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/check"
)

const (
	defaultMaxQueue = 1000
	// maxCount bounds limits and queues, so that they fit an int everywhere.
	maxCount = 1 << 30
)

// Config is the rule for a [Bulkhead].
type Config struct {
	// MaxConcurrent is the most calls, by weight, that may run at once. It is
	// required. 0 refuses every call.
	MaxConcurrent *int `yaml:"max_concurrent,omitempty"`
	// MaxWait is how long a call may queue for a slot, if its deadline allows.
	// By default there is no queue, and a full bulkhead refuses at once.
	MaxWait time.Duration `yaml:"max_wait,omitempty"`
	// MaxQueue is the most calls that may queue. The default is 1000.
	MaxQueue int `yaml:"max_queue,omitempty"`
	// DryRun keeps count, but refuses and delays nothing.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every fault in c, or nil.
func (c Config) Validate() error {
	var faults check.Faults
	checkLimit(&faults, c.MaxConcurrent, c.Disabled)
	faults.Duration("max_wait", c.MaxWait)
	faults.Count("max_queue", c.MaxQueue, maxCount)
	if c.MaxQueue > 0 && c.MaxWait == 0 {
		faults.Add("max_queue", "needs max_wait: without it no call queues")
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
	switch {
	case c.MaxConcurrent == nil:
		return "no limit on calls at once"
	case *c.MaxConcurrent == 0:
		return "refuses every call"
	case c.MaxWait == 0:
		return atOnce(*c.MaxConcurrent) + "; more are refused without waiting"
	}
	return fmt.Sprintf("%s; up to %d more wait in order, for at most %v", atOnce(*c.MaxConcurrent), c.maxQueue(), c.MaxWait)
}

func atOnce(limit int) string {
	if limit == 1 {
		return "at most 1 call at once"
	}
	return fmt.Sprintf("at most %d calls at once", limit)
}

func (c Config) maxQueue() int { return cmp.Or(c.MaxQueue, defaultMaxQueue) }
