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
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
)

func (im *importer) importSentinel() {
	im.readAPIGroups()
	callers := map[string][]string{} // by resource, those that a flow rule names
	apps := map[string]bool{}
	for _, r := range im.sentinelRules {
		resource, caller := r.values["resource"].text, r.values["limitapp"].text
		if r.has("count") && !r.has("paramIdx", "timeWindow") && !slices.Contains([]string{"", "default", "other"}, caller) {
			callers[resource] = append(callers[resource], caller)
		}
		if app := r.text("app", ""); app != "" {
			if apps[app] = true; len(apps) > 1 {
				im.warn(r.file, "the rules of several applications are merged")
			}
		}
	}
	for resource, names := range callers {
		callers[resource] = sortedSet(names)
	}
	for _, r := range im.sentinelRules {
		r.skip("id", "ip", "port", "gmtCreate", "gmtModified")
		if r.format == SentinelGo {
			im.sentinelGoRule(r)
		} else {
			im.sentinelJavaRule(r.block, callers[r.values["resource"].text])
		}
	}
	for _, r := range im.rules.Resources {
		if r.Callers != nil {
			r.Callers.Deny = sortedSet(r.Callers.Deny)
		}
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (im *importer) sentinelJavaRule(b *block, namedCallers []string) {
	if b.has(javaSystemFields...) {
		im.sentinelSystem(b)
		return
	}
	switch key, ok := im.sentinelKey(b); {
	case !ok:
	case b.has("resourceMode", "intervalSec", "paramItem", "burst", "maxQueueingTimeoutMs", "intervalUnit"), im.apiGroups[b.text("resource", "")] != nil && b.has("count") && !b.has("limitApp", "timeWindow", "paramIdx"):
		im.sentinelGateway(b, key)
	case b.has("paramIdx", "paramFlowItemList", "durationInSec"):
		im.sentinelHotParameter(b, key)
	case b.has("timeWindow", "slowRatioThreshold", "minRequestAmount", "statIntervalMs"):
		im.sentinelDegrade(b, key)
	case b.has("limitApp") && !b.has("count", "grade", "controlBehavior", "threshold"):
		im.sentinelAuthority(b, key)
	default:
		im.sentinelFlow(b, key, namedCallers)
	}
}

var sentinelRoute = regexp.MustCompile(`^([A-Z]+:)?/`)

// sentinelKey returns the pattern for a rule's resource, if there is one.
func (im *importer) sentinelKey(b *block) (string, bool) {
	name := b.text("resource", "")
	if b.require("resource"); b.has("resource") {
		im.checkName(b.place, name)
	}
	if sentinelRoute.MatchString(name) {
		im.warn(b.file, `names are kept as they were; spillhttp names a route as its mux does, such as "GET /items/{id}", so rename those that are routes`)
	}
	if !b.flag("regex", false) {
		return pattern.Escape(name), name != ""
	}
	parts := strings.Split(strings.TrimSuffix(strings.TrimPrefix(name, "^"), "$"), ".*")
	for i, part := range parts {
		literal := strings.ReplaceAll(part, `\`, "")
		if parts[i] = pattern.Escape(literal); regexp.QuoteMeta(literal) != part {
			b.loseRule("a pattern has only *, which cannot express this regular expression")
			return "", false
		}
	}
	b.warn("from the regular expression %s; a more specific name's rules of this kind replace these", name)
	return strings.Join(parts, "*"), name != ""
}

// loseRule says that nothing is written for this rule.
func (b *block) loseRule(why string) {
	b.im.warn(b.file, "not carried over: %s, for %s: %s", strings.TrimPrefix(b.place, b.file+": "), b.values["resource"].text, why)
}

// A flow is a rate limit in the terms of either Sentinel.
type flow struct {
	ratelimit.Config
	paced bool
}

func (im *importer) sentinelFlow(b *block, key string, namedCallers []string) {
	b.require("count")
	count := b.number("count", 0, 0, 1e12)
	f := flow{Config: ratelimit.Config{Limit: &count, Per: time.Second}}
	switch caller := b.text("limitApp", ""); caller {
	case "", "default":
	case "other":
		f.PerCaller, f.SkipMissing, f.ExceptCallers = true, true, namedCallers
	default:
		f.Callers = []string{caller}
	}
	concurrency := b.whole("grade", 1, 0, 1) == 0
	strategy, behavior := b.whole("strategy", 0, 0, 2), b.whole("controlBehavior", 0, 0, 3)
	b.skip("refResource", "warmUpPeriodSec", "maxQueueingTimeMs")
	if strategy == 2 {
		f.Entries = sentinelEntry(b, f)
	}
	switch {
	case strategy == 1 && concurrency:
		b.loseRule("it limits by the concurrency of another resource")
		return
	case concurrency:
		sentinelScope(b, false)
		im.addConcurrency(b, key, bulkhead.KeyedConfig{
			MaxConcurrent: new(b.atMost("count", int(min(count, most)), check.MaxCalls)), PerCaller: f.PerCaller, SkipMissing: f.SkipMissing,
			Callers: f.Callers, ExceptCallers: f.ExceptCallers, Entries: f.Entries,
		})
		return
	case strategy == 1:
		b.require("refResource")
		f.Related = b.text("refResource", "")
	}
	if behavior == 1 || behavior == 3 {
		f.WarmUp = b.count("warmUpPeriodSec", time.Second, 10, 1)
	}
	if f.paced = behavior >= 2; f.paced {
		f.MaxWait = b.count("maxQueueingTimeMs", time.Millisecond, 500, 0)
	}
	if whole := int(math.Round(min(count, most))); behavior == 2 && whole > 0 && count <= 1000 && 1000%whole == 0 && count != float64(whole) {
		f.Limit, f.Per = new(1.0), time.Duration(math.Round(1000/count))*time.Millisecond
		b.explain("Sentinel rounds the spacing of %v calls a second to whole milliseconds.", count)
	}
	f.Scope = sentinelScope(b, f.WarmUp == 0 && f.Related == "")
	im.addFlow(b, key, f)
}

// sentinelEntry reads the entry of a rule in chain mode.
func sentinelEntry(b *block, f flow) []string {
	b.require("refResource")
	entry := b.text("refResource", "")
	b.warn("applies to calls made while serving %s; write the name of your inbound resource there, or name the entry with spillway.WithEntry", entry)
	if f.PerCaller || len(f.Callers) > 0 {
		b.warn("Sentinel counted every caller's calls through that entry; this counts only those that it limits")
	}
	return []string{pattern.Escape(entry)}
}

// sentinelScope reads a rule's cluster settings. Possible says whether the rest
// of the rule allows a shared limit.
func sentinelScope(b *block, possible bool) ratelimit.Scope {
	cluster := b.objects("clusterConfig")
	if !b.flag("clusterMode", false) {
		return ""
	}
	for _, c := range cluster {
		c.skip("flowId", "thresholdType")
		c.lose("there is no token server", c.unread()...)
		b.notes = append(b.notes, c.notes...)
	}
	switch {
	case len(cluster) == 0 || cluster[0].whole("thresholdType", 0, 0, 1) == 0:
		b.warn("in Sentinel's cluster mode, the instances pooled this limit; here each instance has its own")
	case !possible:
		b.warn("not carried over: clusterMode, which cannot be combined with the rest of this rule; each instance gets the whole limit")
	default:
		b.warn("shared through Redis, not a token server; without Redis each instance gets the whole limit")
		return ratelimit.ScopeFleet
	}
	return ""
}

func (im *importer) addFlow(b *block, key string, f flow) {
	// Sentinel counts in half seconds, for up to ten seconds.
	const bucket, longest = 500 * time.Millisecond, 10 * time.Second
	if f.paced && f.Related != "" {
		b.warn("not carried over: pacing with a wait of %v, because these calls take no tokens; they are refused while %s is over the limit", f.MaxWait, f.Related)
		f.paced, f.MaxWait = false, 0
	}
	switch {
	case f.paced:
		f.Burst = 1
	case f.Per%bucket == 0 && f.Per <= longest:
		f.Window, f.Buckets = ratelimit.WindowSliding, int(f.Per/bucket)
	default:
		f.Window = ratelimit.WindowFixed
	}
	least := 1.0
	if f.WarmUp > 0 {
		least = cmp.Or(f.ColdFactor, 3)
	}
	if limit := *f.Limit; !f.paced && limit > 0 && limit < least {
		b.warn("with a limit under %v Sentinel never admits a call; this rule admits some", least)
	}
	if len(f.Callers) > 0 || f.PerCaller {
		b.warn(nameCallers)
	}
	b.loseRest()
	im.addRateLimit(b, key, f.Config)
}

const nameCallers = "name each call's caller with spillway.WithCaller"

func (im *importer) addConcurrency(b *block, key string, c bulkhead.KeyedConfig) {
	b.loseRest()
	if !c.PerCaller && len(c.Callers)+len(c.Entries) == 0 {
		im.addBulkhead(b, key, bulkhead.Config{MaxConcurrent: c.MaxConcurrent})
		return
	}
	if c.PerCaller || len(c.Callers) > 0 {
		b.warn(nameCallers)
	}
	im.addKeyConcurrency(b, key, c)
}

// leastRatio is above zero, and below the share of one call in any real window.
const leastRatio = 1e-9

func (im *importer) sentinelDegrade(b *block, key string) {
	b.require("count")
	b.require("timeWindow")
	c := breaker.Config{
		Window: b.count("statIntervalMs", time.Millisecond, 1000, 1), Buckets: 1,
		MinCalls: b.whole("minRequestAmount", 5, 1, most),
		OpenFor:  b.count("timeWindow", time.Second, 1, 1),
	}
	above := func(ratio float64) float64 {
		if ratio < 1 {
			b.explain("Sentinel opens above %v, not at it, hence the next number up.", ratio)
		}
		return max(math.Nextafter(ratio, 1), leastRatio)
	}
	switch b.whole("grade", 0, 0, 2) {
	case 0:
		c.SlowCall = slowerThan(b, time.Duration(math.Round(b.number("count", 0, 0, most)))*time.Millisecond)
		c.SlowRatio = above(b.number("slowRatioThreshold", 1, 0, 1))
	case 1:
		ratio := b.number("count", 0, 0, 1)
		if c.FailureRatio = above(ratio); ratio == 1 {
			b.warn("with an error ratio of 1 Sentinel never opens; this opens when every call fails")
		}
	default:
		errors := int(b.number("count", 0, 0, most-1))
		c.FailureCount = errors + 1
		b.explain("Sentinel opens at more than %d errors.", errors)
	}
	b.skip("limitApp", "slowRatioThreshold")
	b.loseRest()
	im.addBreaker(b, key, c)
}

func slowerThan(b *block, limit time.Duration) time.Duration {
	if limit > 0 {
		return limit
	}
	b.explain("Sentinel counts whole milliseconds, so a limit of 0 makes a call slow from 1ms.")
	return time.Millisecond - 1
}

func (im *importer) sentinelAuthority(b *block, key string) {
	list, deny := b.text("limitApp", ""), b.whole("strategy", 0, 0, 1) == 1
	callers := splitList(list, ",")
	for _, caller := range callers {
		im.checkName(b.place, caller)
	}
	if len(callers) == 0 {
		b.loseRule("it lists no caller, and so admits all")
		return
	}
	if strings.Contains(list, ", ") || strings.Contains(list, " ,") {
		b.warn("Sentinel took the spaces in %q as part of the names; here they are trimmed", list)
	}
	b.warn(nameCallers)
	im.edit(key, func(r *spillway.ResourceRules) {
		c := cmp.Or(r.Callers, &spillway.CallerRules{})
		switch r.Callers = c; {
		case deny:
			c.Deny = append(c.Deny, callers...)
		case c.Allow == nil:
			c.Allow = slices.Concat(callers, []string{""})
			b.explain(`Sentinel admits calls that name no caller. Delete "" to refuse them.`)
		default: // every rule must admit a call
			slices.Sort(callers)
			c.Allow = slices.DeleteFunc(c.Allow, func(caller string) bool {
				_, listed := slices.BinarySearch(callers, caller)
				return caller != "" && !listed
			})
		}
	})
	b.loseRest()
	b.placeNotes("resources", key, "callers")
}

func (im *importer) sentinelSystem(b *block) {
	c := im.overload()
	if qps := b.number("qps", -1, -most, math.MaxFloat64); qps >= 0 {
		lower(&c.MaxRate, qps)
	}
	if threads := b.limit("maxThread", -1, -most); threads >= 0 {
		lower(&c.MaxConcurrent, min(threads+1, check.MaxCalls))
		b.explain("Sentinel refuses a call when more than %d others are running.", threads)
		b.placeNotes("overload", "max_concurrent")
	}
	if latency := b.count("avgRt", time.Millisecond, -1, -most); latency >= 0 {
		lower(&c.MaxMeanLatency, latency)
	}
	if load := b.number("highestSystemLoad", -1, -most, math.MaxFloat64); load >= 0 {
		lower(&c.MaxLoad, load)
	}
	if cpu := b.number("highestCpuUsage", -1, -most, 1); cpu >= 0 {
		lower(&im.cutOff(b).CPU, cpu)
	}
	b.skip("resource", "limitApp", "regex")
	b.loseRest()
	b.placeNotes("overload")
}

// cutOff returns the pressure rule that refuses all calls over a threshold.
func (im *importer) cutOff(b *block) *overload.Pressure {
	c := im.overload()
	if c.Pressure == nil {
		c.Pressure = &overload.Pressure{Keep: new(0.0), Hysteresis: new(0.0), CPUWindow: time.Second}
		b.warn("as in Sentinel, every inbound call is refused while over the threshold; the adaptive shedder alone does better")
		b.placeNotes("overload", "pressure")
	}
	return c.Pressure
}
