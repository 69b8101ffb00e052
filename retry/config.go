package retry

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/spillway/spillway/internal/check"
)

const (
	defaultAttempts   = 3
	defaultBackoff    = 100 * time.Millisecond
	defaultMultiplier = 2
	defaultJitter     = 0.5
	// defaultLongestWait keeps a call with no deadline from sleeping for hours.
	defaultLongestWait = 30 * time.Second

	maxAttempts   = 1_000_000
	maxMultiplier = 1000
)

// Config is a retry rule. The zero value makes three attempts, about 100 ms and
// then 200 ms apart.
type Config struct {
	// Attempts is the most attempts at one call, the first included. The default is 3.
	Attempts int `yaml:"attempts,omitempty"`
	// Backoff is the wait before the second attempt. The default is 100 ms; 0
	// retries at once.
	Backoff *time.Duration `yaml:"backoff,omitempty"`
	// Multiplier lengthens each later wait. The default is 2; 1 keeps it constant.
	Multiplier float64 `yaml:"multiplier,omitempty"`
	// MaxBackoff caps a wait, jitter included. The default is 30 s, or twice
	// Backoff if that is more.
	MaxBackoff time.Duration `yaml:"max_backoff,omitempty"`
	// Jitter varies each wait at random by up to this share of it, either way, so
	// that callers who failed together do not return together. The default is 0.5.
	Jitter *float64 `yaml:"jitter,omitempty" unit:"ratio"`
	// MaxRetryAfter is the longest that a server may ask a client to wait. A failure
	// that asks for more is not retried. The default is 30 s.
	MaxRetryAfter time.Duration `yaml:"max_retry_after,omitempty"`
	// DryRun counts the retries that would be made, and makes none.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Validate returns an error that lists every problem in c, or nil.
func (c Config) Validate() error {
	var f check.Faults
	f.Count("attempts", c.Attempts, maxAttempts)
	f.Duration("backoff", c.backoff())
	if m := c.multiplier(); !(m >= 1 && m <= maxMultiplier) {
		f.Add("multiplier", "must be from 1 to %d, not %v", maxMultiplier, m)
	}
	f.Duration("max_backoff", c.MaxBackoff)
	if c.MaxBackoff > 0 && c.MaxBackoff < c.backoff() {
		f.Add("max_backoff", "must be at least backoff, %v, not %v", c.backoff(), c.MaxBackoff)
	}
	f.Ratio("jitter", c.jitter())
	f.Duration("max_retry_after", c.MaxRetryAfter)
	return f.Err()
}

// String says what the rule does.
func (c Config) String() string {
	if c.attempts() == 1 {
		return "makes 1 attempt, so never retries"
	}
	s := fmt.Sprintf("makes up to %d attempts, ", c.attempts())
	switch {
	case c.backoff() == 0:
		return s + "with no wait between them"
	case c.multiplier() == 1 || c.attempts() == 2:
		s += fmt.Sprintf("%v apart", c.backoff())
	default:
		s += fmt.Sprintf("waiting %v, then %v times longer each time up to %v", c.backoff(), c.multiplier(), c.maxBackoff())
	}
	if c.jitter() > 0 {
		s += ", give or take " + percent(c.jitter())
	}
	return s
}

// waits returns the range of the wait after an attempt. The cap narrows the
// range; applied to the draw, it would put half of all callers on one instant.
func (c Config) waits(attempt int) (shortest, longest time.Duration) {
	if c.backoff() == 0 {
		return 0, 0
	}
	ceiling := c.maxBackoff()
	middle := min(float64(c.backoff())*math.Pow(c.multiplier(), float64(max(attempt, 1)-1)), float64(ceiling))
	return min(time.Duration(middle*(1-c.jitter())), ceiling), min(time.Duration(middle*(1+c.jitter())), ceiling)
}

func (c Config) attempts() int          { return cmp.Or(c.Attempts, defaultAttempts) }
func (c Config) backoff() time.Duration { return valueOr(c.Backoff, defaultBackoff) }
func (c Config) multiplier() float64    { return cmp.Or(c.Multiplier, defaultMultiplier) }
func (c Config) jitter() float64        { return valueOr(c.Jitter, defaultJitter) }

func (c Config) maxBackoff() time.Duration {
	return cmp.Or(c.MaxBackoff, max(defaultLongestWait, 2*c.backoff()))
}

func valueOr[T any](p *T, otherwise T) T {
	if p == nil {
		return otherwise
	}
	return *p
}

func percent(ratio float64) string { return fmt.Sprintf("%.6g%%", 100*ratio) }
