package hystrix

import (
	"cmp"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/check"
)

// The defaults, which are read when a command is configured or first used.
var (
	DefaultTimeout               = 1000 // milliseconds
	DefaultMaxConcurrent         = 10
	DefaultVolumeThreshold       = 20
	DefaultSleepWindow           = 5000 // milliseconds
	DefaultErrorPercentThreshold = 50
)

// CommandConfig is a command's settings. A zero field takes its value from the
// matching variable, such as [DefaultTimeout].
type CommandConfig struct {
	// Timeout is how long the caller waits, in milliseconds. The default is 1000.
	Timeout int `json:"timeout"`
	// MaxConcurrentRequests is how many calls may run at once. The default is 10.
	MaxConcurrentRequests int `json:"max_concurrent_requests"`
	// RequestVolumeThreshold is the fewest calls in 10s that can open the circuit. The
	// default is 20.
	RequestVolumeThreshold int `json:"request_volume_threshold"`
	// SleepWindow is how long an open circuit waits before a probe, in milliseconds.
	// The default is 5000.
	SleepWindow int `json:"sleep_window"`
	// ErrorPercentThreshold is the percentage of errors that opens the circuit. Above
	// 100 it never opens. The default is 50.
	ErrorPercentThreshold int `json:"error_percent_threshold"`
}

// Settings is a CommandConfig with its defaults filled in.
type Settings struct {
	Timeout                time.Duration
	MaxConcurrentRequests  int
	RequestVolumeThreshold uint64
	SleepWindow            time.Duration
	ErrorPercentThreshold  int
}

// Configure calls [ConfigureCommand] for each command.
func Configure(commands map[string]CommandConfig) {
	for name, config := range commands {
		ConfigureCommand(name, config)
	}
}

// ConfigureCommand changes a command's settings at once, and keeps its state. The
// settings take precedence over patterns in the Guard's rules, but not over an entry
// with the command's exact name.
func ConfigureCommand(name string, config CommandConfig) {
	warnOfOriginal()
	registry.mu.Lock()
	defer registry.mu.Unlock()
	registry.configure(name, config.settings())
}

// GetCircuitSettings returns a copy of the settings of each command that has been
// configured or used.
func GetCircuitSettings() map[string]*Settings {
	registry.mu.RLock()
	defer registry.mu.RUnlock()
	all := map[string]*Settings{}
	for name, c := range registry.commands {
		all[name] = new(c.settings)
	}
	return all
}

func (c CommandConfig) settings() Settings {
	milliseconds := func(n int) time.Duration {
		return time.Duration(min(max(int64(n), 0), check.MaxDuration.Milliseconds())) * time.Millisecond
	}
	return Settings{
		Timeout:                milliseconds(cmp.Or(c.Timeout, DefaultTimeout)),
		MaxConcurrentRequests:  cmp.Or(c.MaxConcurrentRequests, DefaultMaxConcurrent),
		RequestVolumeThreshold: uint64(cmp.Or(c.RequestVolumeThreshold, DefaultVolumeThreshold)),
		SleepWindow:            milliseconds(cmp.Or(c.SleepWindow, DefaultSleepWindow)),
		ErrorPercentThreshold:  cmp.Or(c.ErrorPercentThreshold, DefaultErrorPercentThreshold),
	}
}

// rules takes each setting to the nearest valid value, since ConfigureCommand has
// no error to return.
func (s Settings) rules() spillway.ResourceRules {
	rules := spillway.ResourceRules{
		Timeout:  new(max(s.Timeout, 1)),
		Bulkhead: &bulkhead.Config{MaxConcurrent: new(min(max(s.MaxConcurrentRequests, 0), check.MaxCalls))},
		Breaker:  []breaker.Config{},
	}
	if s.ErrorPercentThreshold <= 100 && s.RequestVolumeThreshold <= check.MaxCalls {
		rules.Breaker = []breaker.Config{{
			Window:   10 * time.Second,
			MinCalls: max(int(s.RequestVolumeThreshold), 1),
			// The original rounds to a whole percentage before it compares.
			FailureRatio: (float64(max(s.ErrorPercentThreshold, 1)) - 0.5) / 100,
			CheckOn:      breaker.CheckOnCall,
			OpenFor:      max(s.SleepWindow, 1),
			// A probe always ends at its timeout, and must not be given up on sooner.
			ProbeLease: min(s.Timeout+time.Second, check.MaxDuration),
		}}
	}
	return rules
}
