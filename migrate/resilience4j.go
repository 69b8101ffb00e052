package migrate

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/pattern"
	"github.com/spillway/spillway/ratelimit"
	"github.com/spillway/spillway/retry"
)

// An r4jModule is the settings under resilience4j.NAME.
type r4jModule struct {
	name      string
	translate func(b *block, key string)
	wait      string // the field that backoff settings must share a block with
	instances named
	configs   named
	inherited map[string]bool // the configs that some block builds on
}

func (im *importer) importResilience4j(settings []setting) {
	modules := []*r4jModule{
		{name: "timelimiter", translate: im.r4jTimeLimiter}, // first, as a breaker goes by it
		{name: "circuitbreaker", translate: im.r4jBreaker, wait: "waitDurationInOpenState"},
		{name: "ratelimiter", translate: im.r4jRateLimiter},
		{name: "bulkhead", translate: im.r4jBulkhead},
		{name: "threadpoolbulkhead", translate: im.r4jThreadPool},
		{name: "retry", translate: im.r4jRetry, wait: "waitDuration"},
	}
	for _, m := range modules {
		m.instances, m.configs, m.inherited = named{}, named{}, map[string]bool{}
	}
	for _, s := range settings {
		if s.format() == Resilience4j && !slices.ContainsFunc(modules, func(m *r4jModule) bool { return m.take(im, s) }) {
			im.loseSetting(s)
		}
	}
	for _, m := range modules {
		for _, name := range m.instances.names() {
			m.translate(m.resolve(name, m.instances[name]), pattern.Escape(name))
		}
		// Code picks these by annotations that we cannot see. As "*" they would
		// limit every resource, so they are written where they limit none.
		for _, name := range m.configs.names() {
			if key := pattern.Escape("configs." + name); name == "default" || !m.inherited[name] {
				m.translate(m.resolve(name, m.configs[name]), key)
				im.note(Note{File: m.configs[name].file, Path: []string{"resources", key}, Warning: true,
					Text: "a template, which limits nothing here; copy what you need to the names that only your code mentions"})
			}
		}
	}
}

// r4jField matches the folded names of fields. An instance's name may hold dots,
// so this is how its end is found if a field has a section in place of a value.
var r4jField = regexp.MustCompile(`^(\w*wait|timeout|slowcall|keepalive)duration|^limit(refresh|for)period$|ratethreshold$|^slidingwindow|numberofcalls|^(record|ignore|retry)exceptions$|^max(attempts|concurrentcalls)$`)

func (m *r4jModule) take(im *importer, s setting) bool {
	rest, ok := s.under("resilience4j", m.name)
	if !ok || len(rest) < 2 || len(rest) == 2 && s.text != "" {
		return false
	}
	name, field := rest[1], ""
	if last := len(rest) - 1; last > 1 {
		if i := slices.IndexFunc(rest[2:], func(step string) bool { return r4jField.MatchString(fold(step)) }); i >= 0 {
			last = i + 2
		}
		name, field = strings.Join(rest[1:last], "."), strings.Join(rest[last:], ".")
	}
	switch fold(rest[0]) {
	case "instances", "backends", "limiters":
		m.instances.put(im, name, field, s)
	case "configs":
		m.configs.put(im, name, field, s)
	default:
		return false
	}
	return true
}

var r4jBackoffFields = []string{
	"enableExponentialBackoff", "exponentialBackoffMultiplier", "enableRandomizedWait", "randomizedWaitFactor",
	"exponentialMaxWaitDuration", "exponentialMaxWaitDurationInOpenState",
}

// r4jRenamed lists the settings of resilience4j 1 that are still common in files.
var r4jRenamed = []struct{ was, now string }{
	{"ringBufferSizeInClosedState", "slidingWindowSize, with minimumNumberOfCalls the same,"},
	{"ringBufferSizeInHalfOpenState", "permittedNumberOfCallsInHalfOpenState"},
	{"maxRetryAttempts", "maxAttempts"},
}

// resolve returns own with all that it inherits.
func (m *r4jModule) resolve(name string, own *block) *block {
	chain := []*block{own}
	for b := own; ; {
		base := b.values["baseconfig"]
		switch {
		case base.text != "":
			name = base.text
		case m.name != "circuitbreaker" || m.configs[name] == nil || m.configs[name] == b:
			name = "default"
		}
		b = m.configs[name]
		if seen := slices.Contains(chain, b); b == nil || seen || len(chain) > maxBases {
			if base.text != "" && b == nil {
				own.im.fail(base.place, "%s names %.40q, which is not under configs", base.name, name)
			} else if base.text != "" {
				own.im.fail(base.place, "%s goes in a circle, or through too many configs, at %.40q", base.name, name)
			}
			break
		}
		m.inherited[name] = true
		chain = append(chain, b)
	}

	var merged *block
	for _, b := range slices.Backward(chain) {
		merged = b.over(merged)
	}
	if m.wait != "" {
		m.keepBackoff(merged, chain)
	}
	for _, name := range r4jRenamed {
		merged.lose("resilience4j 2 ignores it; if yours is older, rename it "+name.now+" and import again", name.was)
	}
	merged.skip("baseConfig", "registerHealthIndicator", "allowHealthIndicatorToFail", "eventConsumerBufferSize",
		"subscribeForEvents", "writableStackTraceEnabled")
	return merged
}

// keepBackoff leaves in merged only the backoff of the nearest block that sets
// the wait, as resilience4j does.
func (m *r4jModule) keepBackoff(merged *block, chain []*block) {
	nearest := slices.IndexFunc(chain, func(b *block) bool { return b.has(m.wait) })
	for _, field := range r4jBackoffFields {
		key := fold(field)
		v, ok := merged.values[key]
		delete(merged.values, key)
		if nearest >= 0 && chain[nearest].has(field) {
			merged.set(chain[nearest].values[key])
		}
		if ok && v.place != merged.values[key].place {
			merged.warn("%s = %s is left out: resilience4j uses it only in the block that sets %s", v.name, clip(v.text), m.wait)
		}
	}
}

// r4jBackoff returns a multiplier, or 1; a jitter, or 0; and a longest wait, or 0.
func r4jBackoff(b *block, longestField string) (multiplier, jitter float64, longest time.Duration) {
	multiplier = 1
	if b.flag("enableExponentialBackoff", false) {
		if b.has("exponentialBackoffMultiplier") {
			longest = b.duration(longestField, 0, time.Millisecond)
		} else {
			b.lose("resilience4j uses it only with exponentialBackoffMultiplier", longestField)
		}
		multiplier = b.number("exponentialBackoffMultiplier", 1.5, 1, 1000)
	}
	if b.flag("enableRandomizedWait", false) {
		jitter = b.number("randomizedWaitFactor", 0.5, 0, 1)
	}
	b.skip(longestField, "exponentialBackoffMultiplier", "randomizedWaitFactor")
	return multiplier, jitter, longest
}

// r4jRatio returns the ratio at which a percentage is reached in resilience4j's
// float32 arithmetic. There 1 of 3 reaches 33.3333334.
func r4jRatio(b *block, field string, otherwise float64) float64 {
	percent := b.number(field, otherwise, 1, 100)
	ratio := fraction(percent)
	exact := ratio
	for calls := 1.0; calls <= 1000; calls++ {
		bad := math.Ceil(ratio*calls) - 1
		if float32(bad)*100/float32(calls) >= float32(percent) {
			exact = min(exact, bad/calls)
		}
	}
	if exact != ratio {
		b.explain("%s %v is reached at the ratio %v in resilience4j's 32-bit arithmetic.", field, percent, exact)
	}
	return exact
}

// fraction divides by 100 without leaving 33.3 as 0.33299999999999996.
func fraction(percent float64) float64 { return math.Round(percent*1e10) / 1e12 }

// maxBuckets is the most that a breaker's window may have.
const maxBuckets = 3600

func (im *importer) r4jBreaker(b *block, key string) {
	size, minimum := b.whole("slidingWindowSize", 100, 1, most), b.whole("minimumNumberOfCalls", 100, 1, most)
	c := breaker.Config{
		MinCalls:     minimum,
		FailureRatio: r4jRatio(b, "failureRateThreshold", 50),
		SlowCall:     b.duration("slowCallDurationThreshold", time.Minute, 1),
		SlowRatio:    r4jRatio(b, "slowCallRateThreshold", 100),
		OpenFor:      b.duration("waitDurationInOpenState", time.Minute, time.Millisecond),
		Probes:       b.whole("permittedNumberOfCallsInHalfOpenState", 10, 1, most),
		HalfOpenFor:  b.duration("maxWaitDurationInHalfOpenState", 0, 0),
	}
	if timeout := im.rules.Resources[key].Timeout; timeout != nil && *timeout > 0 && *timeout <= c.SlowCall && !b.has("slowCallDurationThreshold") {
		b.lose("no call is slow, as the timeout comes before the default slowCallDurationThreshold", "slowCallRateThreshold")
		c.SlowCall, c.SlowRatio = 0, 0
	}
	if b.choice("slidingWindowType", "COUNT_BASED", "TIME_BASED") == "TIME_BASED" {
		c.Window, c.Buckets = time.Duration(size)*time.Second, min(size, maxBuckets)
		if size > maxBuckets {
			b.warn("the window slides in %d steps, not every second", maxBuckets)
		}
	} else if c.WindowCalls = size; minimum > size {
		c.MinCalls = size
		b.explain("resilience4j cuts the minimum of %d calls to the window's size.", minimum)
	}
	if minimum < c.Probes {
		c.MinProbes = minimum
	}
	c.CloseUndecided = b.choice("transitionToStateAfterWaitDuration", "OPEN", "CLOSED") == "CLOSED" && c.HalfOpenFor > 0
	if !b.flag("automaticTransitionFromOpenToHalfOpenEnabled", false) {
		b.explain("resilience4j probes after more than %v, hence the extra nanosecond.", c.OpenFor)
		c.OpenFor++
	}
	growth, jitter, longest := r4jBackoff(b, "exponentialMaxWaitDurationInOpenState")
	if c.OpenJitter = jitter; growth > 1 {
		c.OpenGrowth, c.MaxOpenFor = growth, max(cmp.Or(longest, check.MaxDuration), c.OpenFor)
		if longest == 0 {
			b.warn("as in resilience4j, the open time grows almost without end; consider a lower max_open_for")
		}
	}
	switch state := b.choice("initialState", "CLOSED", "DISABLED", "METRICS_ONLY", "OPEN", "FORCED_OPEN", "HALF_OPEN"); state {
	case "CLOSED":
	case "DISABLED":
		c.Disabled = true
	case "METRICS_ONLY":
		c.DryRun = true
	default:
		b.warn("not carried over: initialState = %s; a breaker starts closed, and an override can force it open", state)
	}
	b.lose("every error is a failure unless spillway.Expected or Config.Classify says otherwise",
		"recordExceptions", "ignoreExceptions", "recordFailurePredicate", "recordResultPredicate", "ignoreExceptionPredicate")
	b.loseRest()
	im.addBreaker(b, key, c)
}

func (im *importer) r4jRateLimiter(b *block, key string) {
	const fastest = 1e11 // calls a second, within what a limiter can count
	per := b.duration("limitRefreshPeriod", 500*time.Nanosecond, 1)
	limit := b.atMost("limitForPeriod", b.whole("limitForPeriod", 50, 1, most), int(min(fastest*per.Seconds(), most)))
	c := ratelimit.Config{
		Limit:   new(float64(limit)),
		Per:     per,
		MaxWait: b.duration("timeoutDuration", 5*time.Second, 0),
		Window:  ratelimit.WindowFixed,
	}
	if !b.has("limitRefreshPeriod") {
		b.warn("resilience4j's default period is 500ns, so this limit has almost no effect")
	}
	b.loseRest()
	im.addRateLimit(b, key, c)
}

func (im *importer) r4jBulkhead(b *block, key string) {
	c := bulkhead.Config{MaxConcurrent: new(b.limit("maxConcurrentCalls", 25, 0)), MaxWait: b.duration("maxWaitDuration", 0, 0)}
	b.skip("fairCallHandlingStrategyEnabled")
	b.loseRest()
	im.addBulkhead(b, key, c)
}

// endlessWait stands in for the wait in a thread pool's queue, which has no limit.
const endlessWait = time.Minute

func (im *importer) r4jThreadPool(b *block, key string) {
	const guessedCPUs = 8
	size := b.limit("maxThreadPoolSize", max(b.limit("coreThreadPoolSize", 1, 0), guessedCPUs), 1)
	if !b.has("maxThreadPoolSize") {
		b.warn("maxThreadPoolSize defaults to the number of CPUs; %d is a guess", size)
	}
	c := bulkhead.Config{MaxConcurrent: &size, MaxQueue: b.limit("queueCapacity", 100, 0)}
	if c.MaxQueue > 0 {
		c.MaxWait = endlessWait
		b.warn("calls queue only once max_concurrent is reached, not coreThreadPoolSize, and for at most %v", endlessWait)
	}
	b.skip("keepAliveDuration")
	b.loseRest()
	if im.rules.Resources[key].Bulkhead == nil {
		im.addBulkhead(b, key, c)
		return
	}
	b.warn("the thread pool of a name that also has a semaphore bulkhead; to use it, add pool: %s to the resource", key)
	im.addPool(b, key, c)
}

func (im *importer) r4jRetry(b *block, key string) {
	wait := b.duration("waitDuration", 500*time.Millisecond, 0)
	multiplier, jitter, longest := r4jBackoff(b, "exponentialMaxWaitDuration")
	const maxAttempts = 1_000_000
	attempts := b.atMost("maxAttempts", b.whole("maxAttempts", 3, 1, most), maxAttempts)
	c := retry.Config{Attempts: attempts, Backoff: &wait, Multiplier: multiplier, Jitter: &jitter}
	const defaultCap = 30 * time.Second
	if last := float64(wait) * math.Pow(multiplier, float64(c.Attempts-2)) * (1 + jitter); longest > 0 {
		c.Backoff, c.MaxBackoff = new(min(wait, longest)), longest
	} else if multiplier > 1 && last > float64(defaultCap) {
		c.MaxBackoff = max(time.Duration(min(last, float64(check.MaxDuration))), wait)
	}
	b.lose("every failure is retried unless it is marked with spillway.Permanent",
		"retryExceptions", "ignoreExceptions", "retryExceptionPredicate", "resultPredicate", "failAfterMaxAttempts",
		"intervalBiFunction", "consumeResultBeforeRetryAttempt")
	b.loseRest()
	b.placeNotes("resources", key, "retry")
	b.explain("resilience4j has no retry budget. Delete this to hold retries to 10%% of calls.")
	b.placeNotes("resources", key, "retry_budget")
	im.edit(key, func(r *spillway.ResourceRules) { r.Retry, r.RetryBudget = &c, &retry.BudgetConfig{Disabled: true} })
}

func (im *importer) r4jTimeLimiter(b *block, key string) {
	timeout := b.duration("timeoutDuration", time.Second, 1)
	if !b.flag("cancelRunningFuture", true) {
		b.warn("not carried over: cancelRunningFuture = false; the work's context always ends at the timeout")
	}
	b.loseRest()
	im.addTimeout(b, key, timeout)
}
