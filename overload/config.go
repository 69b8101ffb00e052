package overload

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/check"
)

// Config describes a Shedder. The zero value is the adaptive shedder alone,
// which needs no tuning. Every other rule is off unless it is set.
type Config struct {
	// Exempt lists resources, or patterns of them, that always pass and are not
	// measured, such as health checks. A Guard applies it; a Shedder used alone
	// knows no names.
	Exempt []string `yaml:"exempt,omitempty"`
	// Adaptive, if false, switches the adaptive shedder off and leaves only the
	// rules below. The default is true.
	Adaptive *bool `yaml:"adaptive,omitempty"`

	// Pressure sheds a set share of calls while a reading of the machine is over
	// its threshold.
	Pressure *Pressure `yaml:"pressure,omitempty"`

	// MaxRate caps the calls admitted in the current and the previous half
	// second. 0 refuses everything.
	MaxRate *float64 `yaml:"max_rate,omitempty"`
	// MaxConcurrent caps the calls in flight. 0 refuses everything.
	MaxConcurrent *int `yaml:"max_concurrent,omitempty"`
	// MaxWait is how long a call may wait for a place under MaxConcurrent. The
	// default is not at all.
	MaxWait time.Duration `yaml:"max_wait,omitempty"`
	// MaxMeanLatency refuses calls while those that ended in the current and the
	// previous half second took longer than this on average.
	MaxMeanLatency *time.Duration `yaml:"max_mean_latency,omitempty"`
	// MaxLoad applies while the one-minute load average is above it. Calls are then
	// refused once more are in flight than the service has shown it can handle: the
	// last second's peak rate of completions times its shortest duration, and at least 1.
	MaxLoad *float64 `yaml:"max_load,omitempty"`

	// CPULimit is the number of cores that Pressure measures against. The default
	// is the container's limit.
	CPULimit float64 `yaml:"cpu_limit,omitempty"`
	// MemoryLimitMiB is the memory that Pressure measures against. The default is
	// the container's limit.
	MemoryLimitMiB int `yaml:"memory_limit_mib,omitempty"`

	// DryRun decides and reports, but refuses and delays nothing.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches everything here off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// Pressure holds thresholds for readings of the container. Shedding starts when
// any reading is above its threshold, and ends when all have recovered. A threshold
// that is absent, or whose reading is unknown, is off.
type Pressure struct {
	// CPU is the threshold for the share of the CPU limit in use.
	CPU *float64 `yaml:"cpu,omitempty" unit:"ratio"`
	// Memory is the threshold for the share of the memory limit in use. Garbage,
	// page cache and mapped files that the kernel can drop do not count.
	Memory *float64 `yaml:"memory,omitempty" unit:"ratio"`
	// Load is the threshold for the load average. It is passed when the
	// five-minute and one-minute averages are both above it. It has recovered
	// when the one-minute average has.
	Load *float64 `yaml:"load,omitempty"`
	// Keep is the share of calls that pass while shedding. The default is 0.5.
	Keep *float64 `yaml:"keep,omitempty" unit:"ratio"`
	// Random picks the calls to keep by chance alone. The default is to shed the
	// lowest priority first, and within it by key.
	Random bool `yaml:"random,omitempty"`
	// Hysteresis is how far below its threshold a reading must fall to recover,
	// as a share of the threshold. The default is 0.1.
	Hysteresis *float64 `yaml:"hysteresis,omitempty" unit:"ratio"`
	// Interval is the time between decisions. The default is 1s.
	Interval time.Duration `yaml:"interval,omitempty"`
	// CPUWindow is the time over which CPU use is averaged. The default is 5s.
	CPUWindow time.Duration `yaml:"cpu_window,omitempty"`
}

const (
	defaultKeep       = 0.5
	defaultHysteresis = 0.1
	defaultInterval   = time.Second
	defaultCPUWindow  = 5 * time.Second

	// minInterval is the kernel's usual quota period. A shorter reading says
	// more about where it fell in the period than about the load.
	minInterval  = 100 * time.Millisecond
	maxCPUWindow = time.Hour
	maxCount     = 1_000_000_000
)

// Validate returns an error that lists every problem in c, or nil.
func (c Config) Validate() error {
	var f check.Faults
	for i, name := range c.Exempt {
		if name == "" {
			f = append(f, check.Fault{Path: check.Path{"exempt", check.Index(i)}, Message: "must not be empty"})
		}
	}
	if c.Pressure != nil {
		f.Nest(c.Pressure.validate(), "pressure")
	}
	checkAmount(&f, "max_rate", or(c.MaxRate, 0))
	f.Count("max_concurrent", or(c.MaxConcurrent, 0), maxCount)
	f.Duration("max_wait", c.MaxWait)
	if c.MaxWait > 0 && c.MaxConcurrent == nil {
		f.Add("max_wait", "needs max_concurrent")
	}
	f.Duration("max_mean_latency", or(c.MaxMeanLatency, 0))
	checkAmount(&f, "max_load", or(c.MaxLoad, 0))
	checkAmount(&f, "cpu_limit", c.CPULimit)
	f.Count("memory_limit_mib", c.MemoryLimitMiB, maxCount)
	return f.Err()
}

func (p Pressure) validate() error {
	var f check.Faults
	if p.CPU == nil && p.Memory == nil && p.Load == nil {
		f.Add("", "needs a threshold: cpu, memory or load")
	}
	f.Ratio("cpu", or(p.CPU, 0))
	f.Ratio("memory", or(p.Memory, 0))
	checkAmount(&f, "load", or(p.Load, 0))
	f.Ratio("keep", or(p.Keep, 0))
	f.Ratio("hysteresis", or(p.Hysteresis, 0))
	if or(p.Hysteresis, 0) == 1 {
		f.Add("hysteresis", "must be less than 1, or shedding would never end")
	}
	f.Duration("interval", p.Interval)
	if p.Interval > 0 && p.Interval < minInterval {
		f.Add("interval", "must be at least %v, not %v", minInterval, p.Interval)
	}
	if p.CPUWindow < 0 || p.CPUWindow > maxCPUWindow {
		f.Add("cpu_window", "must be from 0 to %v, not %v", maxCPUWindow, p.CPUWindow)
	}
	return f.Err()
}

func checkAmount(f *check.Faults, key string, v float64) {
	if !(v >= 0) || math.IsInf(v, 0) { // NaN too
		f.Add(key, "must be a finite number of at least 0, not %v", v)
	}
}

// String says in one line what the rules do.
func (c Config) String() string {
	if c.Disabled {
		return "switched off"
	}
	var parts []string
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	if or(c.Adaptive, true) {
		add("when the service is overloaded, refuses inbound calls, lowest priority first")
	}
	if c.Pressure != nil {
		add("%s", c.Pressure.describe())
	}
	if c.MaxRate != nil {
		add("admits at most %s calls a second", number(*c.MaxRate))
	}
	if c.MaxConcurrent != nil && c.MaxWait > 0 {
		add("admits at most %d calls at once, and others wait up to %v", *c.MaxConcurrent, c.MaxWait)
	} else if c.MaxConcurrent != nil {
		add("admits at most %d calls at once", *c.MaxConcurrent)
	}
	if c.MaxMeanLatency != nil {
		add("refuses calls while mean latency is above %v", *c.MaxMeanLatency)
	}
	if c.MaxLoad != nil {
		add("limits calls in flight to the measured capacity while load is above %s", number(*c.MaxLoad))
	}
	if len(parts) == 0 {
		add("sheds nothing")
	}
	if c.CPULimit > 0 {
		add("assumes a CPU limit of %s cores", number(c.CPULimit))
	}
	if c.MemoryLimitMiB > 0 {
		add("assumes a memory limit of %d MiB", c.MemoryLimitMiB)
	}
	if len(c.Exempt) > 0 {
		add("never refuses %q", c.Exempt)
	}
	if c.DryRun {
		add("dry run")
	}
	return strings.Join(parts, "; ")
}

func (p Pressure) describe() string {
	var over []string
	if p.CPU != nil {
		over = append(over, fmt.Sprintf("CPU use over %v is above %s", p.cpuWindow(), percent(*p.CPU)))
	}
	if p.Memory != nil {
		over = append(over, "memory use is above "+percent(*p.Memory))
	}
	if p.Load != nil {
		over = append(over, "load is above "+number(*p.Load))
	}
	return fmt.Sprintf("keeps %s of calls while %s, checked every %v",
		percent(or(p.Keep, defaultKeep)), strings.Join(over, " or "), p.interval())
}

func (p Pressure) interval() time.Duration  { return cmp.Or(p.Interval, defaultInterval) }
func (p Pressure) cpuWindow() time.Duration { return cmp.Or(p.CPUWindow, defaultCPUWindow) }

// clone returns a copy that shares no memory with c, without Exempt, which a
// Shedder does not read.
func (c Config) clone() Config {
	c.Exempt = nil
	c.Adaptive, c.MaxConcurrent, c.MaxMeanLatency = copyOf(c.Adaptive), copyOf(c.MaxConcurrent), copyOf(c.MaxMeanLatency)
	c.MaxRate, c.MaxLoad, c.Pressure = copyOf(c.MaxRate), copyOf(c.MaxLoad), copyOf(c.Pressure)
	if p := c.Pressure; p != nil {
		p.CPU, p.Memory, p.Load = copyOf(p.CPU), copyOf(p.Memory), copyOf(p.Load)
		p.Keep, p.Hysteresis = copyOf(p.Keep), copyOf(p.Hysteresis)
	}
	return c
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func or[T any](p *T, absent T) T {
	if p == nil {
		return absent
	}
	return *p
}

func number(v float64) string  { return strconv.FormatFloat(v, 'f', -1, 64) }
func percent(v float64) string { return number(math.Round(v*1000)/10) + "%" }
