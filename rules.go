package spillway

import (
	"fmt"
	"strings"
	"time"

	"github.com/spillway/spillway/batch"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
	"github.com/spillway/spillway/retry"
)

// Rules is the contents of a rule file. It holds only data. Code, such as a
// classifier, goes in [Config], so that a reload cannot remove it. With the zero
// value, overload protection is on and nothing else is limited.
type Rules struct {
	// Version is the version of the rule format. It is 1, which is also the default.
	Version int `yaml:"version,omitempty"`
	// DryRun makes every rule count what it would do, without doing it: no call is
	// refused, delayed, timed out or repeated.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches every rule off. Calls are still measured.
	Disabled bool `yaml:"disabled,omitempty"`
	// Overload governs inbound calls. Nil means on, with the defaults.
	Overload *overload.Config `yaml:"overload,omitempty"`
	// Pools are bulkheads that several resources share, by name.
	Pools map[string]bulkhead.Config `yaml:"pools,omitempty"`
	// Quotas are rate limits that several resources share, by name.
	Quotas map[string]ratelimit.Config `yaml:"quotas,omitempty"`
	// Resources holds rules by resource name or pattern. In a pattern, * matches any
	// run of characters and \* matches a star. Each resource that matches gets its own
	// state. If several entries match, each section comes from the most specific entry
	// that sets it: the exact name, then the pattern with the most literal text.
	Resources map[string]ResourceRules `yaml:"resources,omitempty"`
}

// ResourceRules is one entry of [Rules.Resources]. A nil section is inherited
// from a less specific entry, or limits nothing. To drop an inherited section,
// set it to an empty list, a zero duration or a disabled rule.
type ResourceRules struct {
	// Timeout bounds each attempt.
	Timeout *time.Duration `yaml:"timeout,omitempty"`
	// Deadline bounds the whole call, retries and waits included.
	Deadline *time.Duration `yaml:"deadline,omitempty"`
	// MinDeadline is how long an attempt must have run before the expiry of the
	// caller's own deadline counts as a failure. A shorter attempt is ignored, so that
	// one caller with a very short deadline cannot open a breaker for everyone. Once
	// nothing has succeeded for five seconds, short attempts count too. The default is
	// 100ms.
	MinDeadline *time.Duration `yaml:"min_deadline,omitempty"`
	// Callers allows or denies calls by caller name.
	Callers *CallerRules `yaml:"callers,omitempty"`
	// Optional marks work that a reply can do without. While the service is short of
	// capacity, as many of its calls are refused as is needed, so that their fallbacks
	// run before any inbound call is shed.
	Optional *bool `yaml:"optional,omitempty"`
	// Breaker lists circuit breakers, all of which must admit a call.
	Breaker []breaker.Config `yaml:"breaker,omitempty"`
	// Throttle refuses a share of calls that grows with the share that fails.
	Throttle *breaker.ThrottleConfig `yaml:"throttle,omitempty"`
	// RateLimit lists rate limits, all of which must admit a call.
	RateLimit []ratelimit.Config `yaml:"rate_limit,omitempty"`
	// Quota names one of [Rules.Quotas], which must admit each call as well. The
	// empty name means none.
	Quota *string `yaml:"quota,omitempty"`
	// KeyConcurrency lists limits on the calls in flight for one key or caller.
	KeyConcurrency []bulkhead.KeyedConfig `yaml:"key_concurrency,omitempty"`
	// Bulkhead limits this resource's calls in flight.
	Bulkhead *bulkhead.Config `yaml:"bulkhead,omitempty"`
	// Pool names one of [Rules.Pools], in which each call takes a slot as well.
	// The empty name means none.
	Pool *string `yaml:"pool,omitempty"`
	// Retry repeats failed calls, one after another.
	Retry *retry.Config `yaml:"retry,omitempty"`
	// Hedge starts a second attempt while a slow one is still running. It applies only
	// to [Go] and [Send], since other calls stay on the caller's goroutine.
	Hedge *retry.HedgeConfig `yaml:"hedge,omitempty"`
	// RetryBudget bounds retries and hedges together. Nil means the default
	// budget, not none.
	RetryBudget *retry.BudgetConfig `yaml:"retry_budget,omitempty"`
	// Fallback limits the fallbacks of [CallOr] and [GoOr].
	Fallback *FallbackRules `yaml:"fallback,omitempty"`
	// Collapse gathers a [Loader]'s lookups into batches.
	Collapse *batch.CollapseConfig `yaml:"collapse,omitempty"`
	// RequestCache shares a [Loader]'s results within one request.
	RequestCache *batch.CacheConfig `yaml:"request_cache,omitempty"`
	// LastGood makes a [Loader] serve an older value when a fetch fails.
	LastGood *batch.LastGoodConfig `yaml:"last_good,omitempty"`
	// Reply is sent instead of an HTTP route's own reply if that is refused or fails.
	Reply *ReplyRules `yaml:"reply,omitempty"`
	// DryRun makes this resource's rules count what they would do, without doing it.
	// It does not affect [Rules.Overload], which has its own DryRun. If [Rules.DryRun]
	// is set, a resource cannot turn it off.
	DryRun *bool `yaml:"dry_run,omitempty"`
	// Disabled switches this resource's rules off. Its calls are still measured.
	Disabled *bool `yaml:"disabled,omitempty"`
}

// CallerRules admits or refuses calls by the name given to [WithCaller]. A call
// with no caller has the empty name.
type CallerRules struct {
	// Allow lists the only callers admitted. Nil admits all; empty admits none.
	Allow []string `yaml:"allow,omitempty"`
	// Deny lists callers that are refused.
	Deny []string `yaml:"deny,omitempty"`
	// DryRun reports what the lists would refuse, and refuses nothing.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the lists off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// String says what the rule does.
func (c CallerRules) String() string {
	var parts []string
	if c.Allow != nil && len(c.Allow) == 0 {
		return "refuses every caller"
	}
	if c.Allow != nil {
		parts = append(parts, "admits only the callers "+check.Quoted(c.Allow))
	}
	if len(c.Deny) > 0 {
		parts = append(parts, "refuses the callers "+check.Quoted(c.Deny))
	}
	if parts == nil {
		return "admits every caller"
	}
	return strings.Join(parts, "; ")
}

// FallbackRules limits the fallbacks that run at once, so that a slow fallback cannot
// use up the service's goroutines or memory.
type FallbackRules struct {
	// MaxConcurrent is how many fallbacks may run at once. A call over it gets
	// its original error. Nil means no limit.
	MaxConcurrent *int `yaml:"max_concurrent,omitempty"`
	// DryRun counts the fallbacks over the limit as refused, but runs them.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled lifts the limit.
	Disabled bool `yaml:"disabled,omitempty"`
}

// String says what the rule does.
func (f FallbackRules) String() string {
	if f.MaxConcurrent == nil {
		return "runs any number of fallbacks at once"
	}
	return fmt.Sprintf("runs at most %d fallbacks at once", *f.MaxConcurrent)
}

// bulkhead returns the limit that f stands for, or nil if there is none.
func (f *FallbackRules) bulkhead() *bulkhead.Config {
	if f == nil || f.MaxConcurrent == nil {
		return nil
	}
	return &bulkhead.Config{MaxConcurrent: f.MaxConcurrent, DryRun: f.DryRun, Disabled: f.Disabled}
}
