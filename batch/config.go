package batch

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/check"
)

const (
	defaultMaxWait    = 10 * time.Millisecond
	defaultMaxBatch   = 100
	defaultMaxEntries = 1000
	defaultMaxAge     = 5 * time.Minute

	maxCount = 1<<31 - 1
)

// CollapseConfig is the rule of a [Collapser]. The zero value gathers up to 100
// keys for up to 10 ms.
type CollapseConfig struct {
	// MaxWait is how long the first key of a batch waits for others. The default
	// is 10 ms.
	MaxWait time.Duration `yaml:"max_wait,omitempty"`
	// MaxBatch is the most distinct keys in a batch. A full batch leaves at once.
	// The default is 100.
	MaxBatch int `yaml:"max_batch,omitempty"`
	// JoinInFlight lets a call share a fetch of its key that has already begun, which
	// prevents a stampede however slow the fetch is. It is off by default, because
	// such a call may miss a write made just before it. A fetch that may have hung
	// takes no more callers: that is, once its original callers have all returned, or
	// a later one has timed out after 100ms or more.
	JoinInFlight bool `yaml:"join_in_flight,omitempty"`
	// DryRun counts the calls that would share a batch, and fetches each alone.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled fetches each key alone and at once.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every problem in c, or nil.
func (c CollapseConfig) Validate() error {
	var f check.Faults
	f.Duration("max_wait", c.MaxWait)
	f.Count("max_batch", c.MaxBatch, maxCount)
	return f.Err()
}

// String says what the rule does.
func (c CollapseConfig) String() string {
	s := fmt.Sprintf("gathers calls for up to %v into batches of up to %d keys", c.maxWait(), c.maxBatch())
	if c.JoinInFlight {
		s += "; a call for a key that is being fetched shares that fetch"
	}
	return s
}

func (c CollapseConfig) maxWait() time.Duration { return cmp.Or(c.MaxWait, defaultMaxWait) }
func (c CollapseConfig) maxBatch() int          { return cmp.Or(c.MaxBatch, defaultMaxBatch) }

// CacheConfig is the rule of a request-scoped [Cache]. The zero value remembers
// up to 1,000 answers in each request.
type CacheConfig struct {
	// MaxEntries is the most keys remembered in one request. Further keys are
	// fetched every time. The default is 1,000.
	MaxEntries int `yaml:"max_entries,omitempty"`
	// KeepFailures remembers a failure for the rest of the request, as Hystrix
	// does. By default only the calls already waiting share it.
	KeepFailures bool `yaml:"keep_failures,omitempty"`
	// DryRun counts the calls that the cache would answer, and runs them all.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every problem in c, or nil.
func (c CacheConfig) Validate() error {
	var f check.Faults
	f.Count("max_entries", c.MaxEntries, maxCount)
	return f.Err()
}

// String says what the rule does.
func (c CacheConfig) String() string {
	kept := "answers"
	if c.KeepFailures {
		kept = "answers and failures"
	}
	return fmt.Sprintf("fetches a key once in each request, remembering up to %d %s", c.maxEntries(), kept)
}

func (c CacheConfig) maxEntries() int { return cmp.Or(c.MaxEntries, defaultMaxEntries) }

// LastGoodConfig is the rule of a [LastGood]. The zero value keeps 1,000 values
// for five minutes.
type LastGoodConfig struct {
	// MaxAge is the age of the oldest value that may be served, counted from the
	// start of the call that fetched it. The default is 5 minutes.
	MaxAge time.Duration `yaml:"max_age,omitempty"`
	// MaxEntries is the most keys kept. The least recently used goes first. The
	// default is 1,000.
	MaxEntries int `yaml:"max_entries,omitempty"`
	// DryRun counts the failures that would get an older value, and serves none.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off and drops the values.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every problem in c, or nil.
func (c LastGoodConfig) Validate() error {
	var f check.Faults
	f.Duration("max_age", c.MaxAge)
	f.Count("max_entries", c.MaxEntries, maxCount)
	return f.Err()
}

// String says what the rule does.
func (c LastGoodConfig) String() string {
	return fmt.Sprintf("answers a failed or refused call with its key's last good value, up to %v old, for up to %d keys",
		c.maxAge(), c.maxEntries())
}

func (c LastGoodConfig) maxAge() time.Duration { return cmp.Or(c.MaxAge, defaultMaxAge) }
func (c LastGoodConfig) maxEntries() int       { return cmp.Or(c.MaxEntries, defaultMaxEntries) }
