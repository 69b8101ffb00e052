package degrade

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"
	"trpc.group/trpc-go/trpc-go/log"

	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/sysload"
)

// Config is the plugin's block of trpc_go.yaml. Shedding starts when any reading
// is past its threshold, and ends when all are back. An absent threshold is off.
type Config struct {
	// Load5 is the threshold for the 5-minute load. Recovery goes by the 1-minute load.
	Load5 float64 `yaml:"load5"`
	// CPUIdle is the least share of the container's CPU to be idle, in percent.
	CPUIdle int `yaml:"cpu_idle"`
	// MemoryUsePercent is the most of its memory to be in use.
	MemoryUsePercent int `yaml:"memory_use_p"`
	// DegradeRate is the percentage of requests kept while shedding. With 0 or 100
	// nothing is shed, but MaxConcurrentCnt still applies.
	DegradeRate int `yaml:"degrade_rate"`
	// Interval is the seconds between decisions. The default is 60.
	Interval int `yaml:"interval"`
	// Modulename labels the plugin's logs and its count of refusals.
	Modulename string `yaml:"modulename"`
	// Whitelist holds the RPC names that are never refused, with commas between.
	// The file may have a list instead.
	Whitelist string `yaml:"whitelist"`
	// IsActive reports whether a reading is past its threshold now.
	IsActive bool `yaml:"-"`
	// MaxConcurrentCnt caps the requests in flight, if it is above 0.
	MaxConcurrentCnt int `yaml:"max_concurrent_cnt"`
	// MaxTimeOutMs is how long a request over the cap may wait, in milliseconds. By
	// default it is refused at once.
	MaxTimeOutMs int `yaml:"max_timeout_ms"`
}

const (
	defaultInterval = 60
	maxSeconds      = 24 * 60 * 60
	maxConcurrent   = 1_000_000_000
)

// settings is the block as it is written, in which absent is not zero.
type settings struct {
	Load5         *float64       `yaml:"load5"`
	CPUIdle       *float64       `yaml:"cpu_idle"`
	MemoryUse     *float64       `yaml:"memory_use_p"`
	Rate          float64        `yaml:"degrade_rate"`
	Interval      whole          `yaml:"interval"`
	Module        string         `yaml:"modulename"`
	Whitelist     names          `yaml:"whitelist"`
	MaxConcurrent whole          `yaml:"max_concurrent_cnt"`
	MaxWaitMs     int            `yaml:"max_timeout_ms"`
	DryRun        bool           `yaml:"dry_run"`
	Unknown       map[string]any `yaml:",inline"`
}

// whole refuses a fraction, which the decoder would cut off: 0.5 would mean absent.
type whole int

func (w *whole) UnmarshalYAML(node *yaml.Node) error {
	var x float64
	if node.Decode(&x) == nil && x != math.Trunc(x) {
		return fmt.Errorf("line %d: %s is not a whole number", node.Line, node.Value)
	}
	return node.Decode((*int)(w))
}

// names is a YAML list, or a string with commas.
type names []string

func (n *names) UnmarshalYAML(decode func(any) error) error {
	items := make([]string, 1)
	if decode(&items[0]) != nil {
		if err := decode(&items); err != nil {
			return err
		}
	}
	*n = strings.Fields(strings.ReplaceAll(strings.Join(items, " "), ",", " "))
	return nil
}

func (s settings) validate() error {
	var faults []error
	fault := func(key, format string, args ...any) {
		faults = append(faults, fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...)))
	}
	within := func(key string, value *float64, most float64) {
		switch {
		case value == nil:
		case !(*value >= 0):
			fault(key, "must be 0 or more, not %v", *value)
		case *value > most:
			fault(key, "must be at most %.0f, not %v", most, *value)
		}
	}
	// Users switch these two off with a huge value.
	within("load5", s.Load5, math.MaxFloat64)
	within("memory_use_p", s.MemoryUse, math.MaxFloat64)
	within("cpu_idle", s.CPUIdle, 100)
	within("degrade_rate", &s.Rate, 100)
	percent := func(key string, value float64) {
		if value > 0 && value < 1 {
			fault(key, "is a percentage; for a share of %v write %.4g", value, 100*value)
		}
	}
	percent("cpu_idle", valueOf(s.CPUIdle))
	percent("memory_use_p", valueOf(s.MemoryUse))
	percent("degrade_rate", s.Rate)
	within("interval", new(float64(s.Interval)), maxSeconds)
	within("max_timeout_ms", new(float64(max(s.MaxWaitMs, 0))), 1000*maxSeconds)
	return errors.Join(faults...)
}

func (s settings) config() Config {
	return Config{
		Load5: valueOf(s.Load5), CPUIdle: int(valueOf(s.CPUIdle)), MemoryUsePercent: int(min(valueOf(s.MemoryUse), math.MaxInt32)),
		DegradeRate: int(s.Rate), Interval: cmp.Or(int(s.Interval), defaultInterval),
		Modulename: s.Module, Whitelist: strings.Join(s.Whitelist, ","),
		MaxConcurrentCnt: int(s.MaxConcurrent), MaxTimeOutMs: s.MaxWaitMs,
	}
}

func (s settings) sheds() bool {
	return s.Rate > 0 && s.Rate < 100 && (s.Load5 != nil || s.CPUIdle != nil || s.MemoryUse != nil)
}

func (s settings) rules() overload.Config {
	c := overload.Config{DryRun: s.DryRun}
	for _, name := range s.Whitelist {
		c.Exempt = append(c.Exempt, strings.ReplaceAll(name, "*", `\*`)) // a name, not a pattern
	}
	if s.MaxConcurrent > 0 {
		c.MaxConcurrent = new(min(int(s.MaxConcurrent), maxConcurrent))
		c.MaxWait = time.Duration(max(s.MaxWaitMs, 0)) * time.Millisecond
	}
	if !s.sheds() {
		return c
	}
	c.Pressure = &overload.Pressure{
		Load: s.Load5, Keep: new(s.Rate / 100), Random: true, Hysteresis: new(0.0),
		Interval: time.Duration(cmp.Or(s.Interval, defaultInterval)) * time.Second, CPUWindow: seconds(WaitCPUTime),
	}
	if s.CPUIdle != nil {
		c.Pressure.CPU = new(1 - *s.CPUIdle/100)
	}
	if s.MemoryUse != nil {
		c.Pressure.Memory = new(min(*s.MemoryUse/100, 1))
	}
	return c
}

func (s settings) label() string { return strings.TrimSpace(pluginName + " " + s.Module) }

func (s settings) dryRunNote() string {
	if s.DryRun {
		return " (dry run: nothing is refused)"
	}
	return ""
}

// report logs each reading beside its threshold, so that nobody is surprised by
// a trigger that never worked before.
func (s settings) report(now sysload.Stats) {
	info := func(format string, args ...any) { log.Infof("%s: %s", s.label(), fmt.Sprintf(format, args...)) }
	warn := func(format string, args ...any) { log.Warnf("%s: %s", s.label(), fmt.Sprintf(format, args...)) }
	compare := func(key string, threshold *float64, what, reading string, from sysload.Source, past bool) {
		switch {
		case threshold == nil:
			info("%s is absent, and so off", key)
		case !from.Known():
			warn("%s is %v, but is off: %s is unknown here", key, *threshold, what)
		case past && s.sheds():
			warn("%s is %v, and %s is already past it at %s (%s)%s", key, *threshold, what, reading, from, s.dryRunNote())
		default:
			info("%s is %v, and %s is %s (%s)", key, *threshold, what, reading, from)
		}
	}
	idle := 100 * (1 - now.CPUUsed)
	memory, known := now.MemoryShare()
	if !known {
		now.Sources.MemoryUsed = ""
	}
	compare("load5", s.Load5, "the 5-minute load", fmt.Sprintf("%.2f", now.Load5), now.Sources.Load, now.Load5 > valueOf(s.Load5))
	compare("cpu_idle", s.CPUIdle, "idle CPU", fmt.Sprintf("%.1f%%", idle), now.Sources.CPUUsed, idle < valueOf(s.CPUIdle))
	compare("memory_use_p", s.MemoryUse, "memory use", fmt.Sprintf("%.1f%%", 100*memory), now.Sources.MemoryUsed, 100*memory > valueOf(s.MemoryUse))

	if s.sheds() {
		info("keeps %v%% of requests while shedding%s", s.Rate, s.dryRunNote())
	} else {
		info("never sheds: that needs a threshold, and a degrade_rate other than 0 or 100")
	}
	for _, key := range slices.Sorted(maps.Keys(s.Unknown)) {
		warn("the key %q is unknown, and does nothing", key)
	}
}

func valueOf(p *float64) float64 {
	if p == nil {
		return 0
	}
	return *p
}
