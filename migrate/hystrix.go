package migrate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/batch"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/pattern"
)

// hystrixGroups are the words that begin a property of several words. A name may
// hold dots, so these are how its end is found.
var hystrixGroups = []string{"circuitbreaker", "execution", "metrics", "fallback", "requestcache", "requestlog"}

// hystrixCosmetic are the properties that change no decision.
var hystrixCosmetic = []string{
	"metrics.rollingPercentile.enabled", "metrics.rollingPercentile.timeInMilliseconds", "metrics.rollingPercentile.numBuckets",
	"metrics.rollingPercentile.bucketSize", "metrics.rollingStats.timeInMilliseconds", "metrics.rollingStats.numBuckets",
	"requestLog.enabled", "keepAliveTimeMinutes",
}

const everyResource = `"*" matches every resource, inbound routes too; narrow it if your commands' names allow`

func (im *importer) importHystrix(settings []setting) {
	kinds := map[string]named{"command": {}, "threadpool": {}, "collapser": {}}
	for _, s := range settings {
		rest, ok := s.under("hystrix")
		if !ok {
			continue
		}
		if len(rest) < 3 || kinds[fold(rest[0])] == nil {
			im.loseSetting(s)
			continue
		}
		end := len(rest) - 1
		if i := slices.IndexFunc(rest[2:], func(step string) bool { return slices.Contains(hystrixGroups, fold(step)) }); i >= 0 {
			end = i + 2
		}
		kinds[fold(rest[0])].put(im, strings.Join(rest[1:end], "."), strings.Join(rest[end:], "."), s)
	}
	commands, pools, batches := kinds["command"], kinds["threadpool"], kinds["collapser"]
	if p := pools["default"]; p != nil && commands["default"] == nil {
		commands["default"] = im.newBlock(p.file, p.place)
	}
	for _, name := range commands.names() {
		im.hystrixCommand(commands[name].over(commands["default"]), hystrixKey(name), pools)
	}
	inThread := func(name string) bool {
		return commands[name].over(commands["default"]).choice("execution.isolation.strategy", "THREAD", "SEMAPHORE") == "THREAD"
	}
	if p := pools["default"]; p != nil && len(pools) == 1 && !slices.ContainsFunc(commands.names(), inThread) {
		p.lose("no command here runs on the default thread pool", slices.Sorted(maps.Keys(p.values))...)
		p.placeNotes()
	}
	for _, name := range pools.names() {
		if _, written := im.rules.Pools[name]; !written && name != "default" {
			b := pools[name].over(pools["default"])
			b.warn("only your code says which commands share this pool; give them pool: %s in place of their bulkhead", name)
			im.addPool(b, name, hystrixPool(b, cmp.Or(hystrixTimeout(im.newBlock("", "").over(commands["default"])), endlessWait)))
		}
	}
	for _, name := range batches.names() {
		im.hystrixCollapser(batches[name].over(batches["default"]), hystrixKey(name))
	}
}

func hystrixKey(name string) string {
	if name == "default" {
		return "*"
	}
	return pattern.Escape(name)
}

// hystrixTimeout returns 0 for none.
func hystrixTimeout(b *block) time.Duration {
	timeout := b.count("execution.isolation.thread.timeoutInMilliseconds", time.Millisecond, 1000, 1)
	if !b.flag("execution.timeout.enabled", true) {
		return 0
	}
	return timeout
}

func (im *importer) hystrixCommand(b *block, key string, pools named) {
	timeout := hystrixTimeout(b)
	if !b.flag("execution.isolation.thread.interruptOnTimeout", true) {
		b.warn("not carried over: interruptOnTimeout = false; the work's context always ends at the timeout")
	}
	im.addTimeout(b, key, timeout)
	forcedOpen := im.hystrixBreaker(b, key)
	im.hystrixIsolation(b, key, pools, cmp.Or(timeout, endlessWait), forcedOpen)

	fallbacks := b.limit("fallback.isolation.semaphore.maxConcurrentRequests", 10, 0)
	if !b.flag("fallback.enabled", true) {
		fallbacks = 0
	}
	im.edit(key, func(r *spillway.ResourceRules) {
		r.Fallback = &spillway.FallbackRules{MaxConcurrent: &fallbacks}
		if b.has("requestCache.enabled") {
			r.RequestCache = &batch.CacheConfig{KeepFailures: true, Disabled: !b.flag("requestCache.enabled", true)}
		}
	})
	if key == "*" {
		b.warn("from Hystrix's default: " + everyResource)
	}
	b.skip(hystrixCosmetic...)
	b.lose("cancelling the caller's context always ends the work's", "execution.isolation.thread.interruptOnFutureCancel")
	b.loseRest()
	b.placeNotes("resources", key)
}

func (im *importer) hystrixBreaker(b *block, key string) (forcedOpen bool) {
	c := breaker.Config{
		MinCalls: max(b.whole("circuitBreaker.requestVolumeThreshold", 20, 0, most), 1),
		OpenFor:  b.count("circuitBreaker.sleepWindowInMilliseconds", time.Millisecond, 5000, 0),
		DryRun:   b.flag("circuitBreaker.forceClosed", false),
		Disabled: !b.flag("circuitBreaker.enabled", true),
	}
	setErrorPercent(b, &c, b.whole("circuitBreaker.errorThresholdPercentage", 50, 0, most))
	c.Window, c.Buckets = hystrixWindow(b)
	forcedOpen = b.flag("circuitBreaker.forceOpen", false) && !c.Disabled
	im.addHystrixBreaker(b, key, c)
	return forcedOpen
}

// hystrixWindow returns the window of Hystrix's breaker, which slides by one
// snapshot interval. A file that sets only numBuckets gets the number it asks for.
func hystrixWindow(b *block) (window time.Duration, buckets int) {
	const intervalField, bucketsField = "metrics.healthSnapshot.intervalInMilliseconds", "metrics.rollingStats.numBuckets"
	window = b.count("metrics.rollingStats.timeInMilliseconds", time.Millisecond, 10000, 1)
	if b.has(bucketsField) && !b.has(intervalField) {
		return window, min(b.whole(bucketsField, 10, 1, most), maxBuckets)
	}
	interval := min(b.count(intervalField, time.Millisecond, 500, 1), window)
	if window%interval != 0 {
		b.explain("Hystrix's window of %v holds only whole snapshot intervals of %v.", window, interval)
	}
	return window.Truncate(interval), int(min(window/interval, maxBuckets))
}

func setErrorPercent(b *block, c *breaker.Config, percent int) {
	switch c.FailureRatio = fraction(float64(min(percent, 100))); {
	case percent == 0:
		c.FailureCount = 1
		b.warn("with a threshold of 0%%, Hystrix opens even when no call fails; this breaker needs one failure")
	case percent > 100:
		b.warn("a threshold of %d%% can never be reached; this opens when every call fails", percent)
	}
}

func (im *importer) addHystrixBreaker(b *block, key string, c breaker.Config) {
	b.explain("Hystrix probes after more than %v, hence the extra nanosecond.", c.OpenFor)
	c.OpenFor++
	im.addBreaker(b, key, c)
}

func (im *importer) hystrixIsolation(b *block, key string, pools named, wait time.Duration, forcedOpen bool) {
	permits := b.limit("execution.isolation.semaphore.maxConcurrentRequests", 10, 0)
	poolName := b.text("threadPoolKeyOverride", "")
	threads := b.choice("execution.isolation.strategy", "THREAD", "SEMAPHORE") == "THREAD"
	pool := im.newBlock(b.file, b.place).over(pools["default"])
	c, shared := bulkhead.Config{MaxConcurrent: &permits}, ""
	switch {
	case forcedOpen:
		c.MaxConcurrent = new(0)
		b.warn("forceOpen is written as a bulkhead of 0, which refuses every call")
	case threads && poolName != "":
		pool, shared = pools[poolName].over(pool), poolName
		c = hystrixPool(pool, wait)
		if _, written := im.rules.Pools[poolName]; !written {
			im.addPool(pool, poolName, c)
		}
		c = bulkhead.Config{MaxConcurrent: c.MaxConcurrent, Disabled: true} // lifts that of "*"
	case threads:
		c = hystrixPool(pool, wait)
		pool.placeNotes("resources", key, "bulkhead")
		b.warn("the size of Hystrix's default thread pool, which a group of commands shared; here each has its own")
		b.lose("it applies only to SEMAPHORE isolation", "execution.isolation.semaphore.maxConcurrentRequests")
	}
	im.addBulkhead(b, key, c)
	if shared != "" || b.has("threadPoolKeyOverride") {
		im.edit(key, func(r *spillway.ResourceRules) { r.Pool = &shared })
	}
}

func hystrixPool(b *block, wait time.Duration) bulkhead.Config {
	size, largest := b.limit("coreSize", 10, 0), b.limit("maximumSize", 10, 0)
	queue, threshold := b.limit("maxQueueSize", -1, -most), b.limit("queueSizeRejectionThreshold", 5, 0)
	// A pool grows only when its queue is full, which a lower threshold prevents.
	if b.flag("allowMaximumSizeToDivergeFromCoreSize", false) && (queue <= 0 || queue < threshold) {
		if largest > size {
			b.explain("The pool's maximumSize; it grew to that from a coreSize of %d.", size)
		}
		size = max(size, largest)
	} else if largest > size {
		b.lose("Hystrix never grows this pool past its coreSize", "maximumSize")
	}
	c := bulkhead.Config{MaxConcurrent: &size}
	if min(queue, threshold) > 0 {
		c.MaxQueue, c.MaxWait = min(queue, threshold), wait
		b.explain("The queue holds the lower of maxQueueSize and queueSizeRejectionThreshold.")
	}
	b.skip(hystrixCosmetic...)
	b.loseRest()
	return c
}

func (im *importer) hystrixCollapser(b *block, key string) {
	c := batch.CollapseConfig{
		MaxWait:  b.count("timerDelayInMilliseconds", time.Millisecond, 10, 1),
		MaxBatch: b.whole("maxRequestsInBatch", most, 1, most),
	}
	if !b.flag("requestCache.enabled", true) {
		b.warn("not carried over: requestCache.enabled = false; duplicate keys always share one result")
	}
	b.skip(hystrixCosmetic...)
	b.loseRest()
	b.placeNotes("resources", key, "collapse")
	im.edit(key, func(r *spillway.ResourceRules) { r.Collapse = &c })
}
