package ratelimit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/check"
)

// A Window is a way to count calls by period, in place of a token bucket.
type Window string

const (
	// WindowFixed admits Limit calls in each period, counted from the start of
	// the timeline.
	WindowFixed Window = "fixed"
	// WindowSliding admits Limit calls in the latest Buckets parts of a period.
	WindowSliding Window = "sliding"
	// WindowStrict admits at most Limit calls in any span of one period, wherever it
	// starts. Use it for a quota that a provider enforces. It slides as WindowSliding
	// does, but counts each call for two more buckets, to allow for rounding and for
	// network delay.
	WindowStrict Window = "strict"
)

// A Scope says who shares a limit.
type Scope string

const (
	// ScopeLocal gives each process the whole limit.
	ScopeLocal Scope = "local"
	// ScopeFleet shares the limit among the instances of a [Fleet]. With no
	// Fleet, the process is a fleet of one.
	ScopeFleet Scope = "fleet"
	// ScopeGlobal shares a quota or pool among all the services that use one store
	// and give it the same name.
	ScopeGlobal Scope = "global"
)

// Shared reports whether s reaches beyond one process.
func (s Scope) Shared() bool { return s == ScopeFleet || s == ScopeGlobal }

// Validate returns an error unless s is empty or one of the scopes.
func (s Scope) Validate() error {
	if s != "" && s != ScopeLocal && !s.Shared() {
		return fmt.Errorf("must be local, fleet or global, not %.40q", s)
	}
	return nil
}

// Config is one rate limit. The zero value limits nothing.
type Config struct {
	// Limit is how many calls are admitted in each Per. It may be fractional. Zero
	// refuses every call. Nil means no limit.
	Limit *float64 `yaml:"limit,omitempty"`
	// Per is the period of Limit. The default is 1s.
	Per time.Duration `yaml:"per,omitempty"`
	// Burst is how many calls the token bucket admits at once after a quiet
	// time. The default is the limit, rounded up. A Burst of 1 with a MaxWait
	// spaces calls evenly.
	Burst int `yaml:"burst,omitempty"`
	// MaxWait is the longest that a call waits for its turn. A call that would
	// wait longer is refused at once. Higher priorities go first. The default is
	// not to wait.
	MaxWait time.Duration `yaml:"max_wait,omitempty"`

	// Window counts calls by period. The default is a token bucket. A window admits
	// only whole calls: a limit of 2.5 admits 2, and a limit of 0.2 admits 1 in 5
	// periods.
	Window Window `yaml:"window,omitempty"`
	// Buckets is how many steps a sliding window takes in one period. The
	// default is 10, or 40 if strict, and the most is 100.
	Buckets int `yaml:"buckets,omitempty"`

	// WarmUp is about how long full traffic takes to raise a cold limit to
	// Limit. Light traffic lets it cool again. The limit moves once in each Per.
	// The default is no warm-up.
	WarmUp time.Duration `yaml:"warm_up,omitempty"`
	// ColdFactor is what Limit is divided by when cold. The default is 3.
	ColdFactor float64 `yaml:"cold_factor,omitempty"`

	// Key gives each value of the named key an allowance of its own; see
	// [admit.WithKey]. "*" stands for the key that was set first.
	Key string `yaml:"key,omitempty"`
	// PerCaller gives each caller an allowance of its own; see [admit.WithCaller].
	PerCaller bool `yaml:"per_caller,omitempty"`
	// Callers applies the rule only to these callers. The default is all.
	Callers []string `yaml:"callers,omitempty"`
	// ExceptCallers applies the rule to all but these callers.
	ExceptCallers []string `yaml:"except_callers,omitempty"`
	// Entries applies the rule only to calls made while serving these inbound
	// resources, by name or pattern; see [admit.WithEntry]. The default is all calls.
	Entries []string `yaml:"entries,omitempty"`
	// SkipMissing lets calls pass that lack the key or, with PerCaller, a caller. By
	// default they share one allowance.
	SkipMissing bool `yaml:"skip_missing,omitempty"`
	// Plans replaces Limit for the keys or callers on these plans; see
	// [admit.WithPlan]. Overrides take precedence.
	Plans map[string]float64 `yaml:"plans,omitempty"`
	// Overrides replaces Limit for some values of the key, or some callers.
	Overrides map[string]float64 `yaml:"overrides,omitempty"`
	// BurstOverrides replaces Burst in the same way.
	BurstOverrides map[string]int `yaml:"burst_overrides,omitempty"`
	// MaxKeys is how many values are tracked at once, besides those with an
	// override. The default is 100,000, which takes about 18 MB.
	MaxKeys int `yaml:"max_keys,omitempty"`

	// Related, if set, names another resource whose calls spend the allowance. The
	// calls under this rule spend nothing, and are refused while none is left.
	Related string `yaml:"related,omitempty"`
	// Scope says who shares the limit. The default is ScopeLocal.
	Scope Scope `yaml:"scope,omitempty"`

	// DryRun decides as usual, but refuses and delays nothing.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off.
	Disabled bool `yaml:"disabled,omitempty"`
}

const (
	defaultBuckets       = 10
	defaultStrictBuckets = 40 // so that 95% of the limit can be used
	defaultColdFactor    = 3
	defaultMaxKeys       = 100_000

	maxBuckets    = 100
	maxColdFactor = 100
	maxMaxKeys    = 10_000_000

	// These keep a bucket's arithmetic within 64 bits.
	maxRate       = 1e12 // a second
	maxCount      = 1e15
	maxRefillTime = 100 * 365 * 24 * time.Hour
)

// Validate returns an error that lists every problem in c, or nil.
func (c Config) Validate() error {
	var f check.Faults
	f.Duration("per", c.Per)
	f.Duration("max_wait", c.MaxWait)
	c.checkAllowance(&f, c.Limit, c.Burst, "limit", "burst")
	if c.Limit == nil && len(c.Overrides)+len(c.Plans) == 0 && c.Burst > 0 {
		f.Add("burst", "has no effect without a limit")
	}
	c.checkWindow(&f)
	c.checkWarmUp(&f)
	c.checkKeys(&f)
	c.checkSharing(&f)
	return f.Err()
}

func (c Config) checkAllowance(f *check.Faults, limit *float64, burst int, limitKey, burstKey string) {
	f.Count(burstKey, burst, min(maxCount, math.MaxInt))
	if limit == nil || *limit == 0 {
		return
	}
	interval := float64(c.per()) / *limit
	switch {
	case !(*limit > 0): // NaN too
		f.Add(limitKey, "must be 0 or more, not %v", *limit)
	case c.Per < 0:
	case *limit > maxCount || *limit/c.per().Seconds() > maxRate:
		f.Add(limitKey, "%v per %s is too high to count; for no limit, leave it out", *limit, period(c.per()))
	case interval > float64(check.MaxDuration):
		f.Add(limitKey, "%v per %s is less than one call a year; to refuse every call, write 0", *limit, period(c.per()))
	case float64(burst)*interval > float64(maxRefillTime):
		f.Add(burstKey, "a burst of %d would take over 100 years to refill", burst)
	}
}

func (c Config) checkWindow(f *check.Faults) {
	if c.Window != "" && c.Window != WindowFixed && c.Window != WindowSliding && c.Window != WindowStrict {
		f.Add("window", "must be fixed, sliding or strict, not %.40q; the length of the window is per", c.Window)
		return
	}
	if c.Window != "" && c.Burst > 0 {
		f.Add("burst", "is for a token bucket; a window admits its whole limit at once")
	}
	if c.Window != "" && len(c.BurstOverrides) > 0 {
		f.Add("burst_overrides", "is for a token bucket; a window admits its whole limit at once")
	}
	f.Count("buckets", c.Buckets, maxBuckets)
	if c.Buckets > 0 && c.Window != WindowSliding && c.Window != WindowStrict {
		f.Add("buckets", "needs window: sliding or strict")
	} else if c.Per > 0 && c.Per < time.Duration(c.buckets()) {
		f.Add("per", "%v is too short to divide into %d buckets", c.Per, c.buckets())
	}
}

func (c Config) checkWarmUp(f *check.Faults) {
	f.Duration("warm_up", c.WarmUp)
	if c.WarmUp > 0 && c.WarmUp < c.per() {
		f.Add("warm_up", "must be at least per (%s), because the limit rises once per period; write the limit for a shorter period", period(c.per()))
	}
	switch {
	case c.ColdFactor == 0:
	case !(c.ColdFactor > 1 && c.ColdFactor <= maxColdFactor):
		f.Add("cold_factor", "must be over 1 and at most %d, not %v", maxColdFactor, c.ColdFactor)
	case c.WarmUp == 0:
		f.Add("cold_factor", "needs warm_up")
	}
}

func (c Config) checkKeys(f *check.Faults) {
	if c.Key != "" && c.PerCaller {
		f.Add("per_caller", "cannot be combined with key; write two rules")
	}
	if len(c.Callers) > 0 && len(c.ExceptCallers) > 0 {
		f.Add("except_callers", "cannot be combined with callers")
	}
	f.Count("max_keys", c.MaxKeys, maxMaxKeys)
	needsKey := func(key string, set bool) {
		if set && !c.keyed() {
			f.Add(key, "needs key or per_caller")
		}
	}
	needsKey("skip_missing", c.SkipMissing)
	needsKey("overrides", len(c.Overrides) > 0)
	needsKey("burst_overrides", len(c.BurstOverrides) > 0)
	needsKey("max_keys", c.MaxKeys > 0)
	needsKey("plans", len(c.Plans) > 0)

	for _, plan := range slices.Sorted(maps.Keys(c.Plans)) {
		var inner check.Faults
		c.checkAllowance(&inner, new(c.Plans[plan]), max(c.Burst, 0), "", "")
		f.Nest(inner.Err(), "plans", plan)
	}
	for _, value := range c.overridden() {
		var inner check.Faults
		limit, burst := c.allowance(value)
		_, ownLimit := c.Overrides[value]
		_, ownBurst := c.BurstOverrides[value]
		if ownLimit {
			c.checkAllowance(&inner, limit, max(c.Burst, 0), "", "")
			f.Nest(inner.Err(), "overrides", value)
		}
		if ownBurst && len(inner) == 0 {
			c.checkAllowance(&inner, limit, burst, "", "")
			f.Nest(inner.Err(), "burst_overrides", value)
		}
	}
}

func (c Config) checkSharing(f *check.Faults) {
	if c.Related != "" && c.MaxWait > 0 {
		f.Add("max_wait", "cannot be combined with related: these calls take no tokens, so they cannot wait for one")
	}
	switch {
	case !c.Scope.Shared():
		f.Nest(c.Scope.Validate(), "scope")
	case c.WarmUp > 0:
		f.Add("warm_up", "cannot be combined with scope: %s; add a local rule for it", c.Scope)
	case c.Related != "":
		f.Add("related", "cannot be combined with scope: %s", c.Scope)
	case c.Window != "" && c.Window != WindowStrict && c.MaxWait > 0:
		f.Add("max_wait", "with scope: %s needs a token bucket or window: strict", c.Scope)
	case c.Window != "" && c.per() < time.Duration(c.buckets())*time.Millisecond:
		f.Add("per", "with scope: %s must be at least 1ms for each bucket of the window", c.Scope)
	}
}

func (c Config) per() time.Duration { return cmp.Or(c.Per, time.Second) }

func (c Config) keyed() bool { return c.Key != "" || c.PerCaller }

// buckets is 0 for a token bucket.
func (c Config) buckets() int {
	switch c.Window {
	case WindowFixed:
		return 1
	case WindowSliding:
		return cmp.Or(c.Buckets, defaultBuckets)
	case WindowStrict:
		return cmp.Or(c.Buckets, defaultStrictBuckets)
	}
	return 0
}

// overridden lists, in order, the values that have an override of either kind.
func (c Config) overridden() []string {
	values := slices.AppendSeq(slices.Collect(maps.Keys(c.Overrides)), maps.Keys(c.BurstOverrides))
	slices.Sort(values)
	return slices.Compact(values)
}

func (c Config) allowance(value string) (limit *float64, burst int) {
	limit = c.Limit
	if own, ok := c.Overrides[value]; ok {
		limit = &own
	}
	return limit, cmp.Or(c.BurstOverrides[value], c.Burst)
}
