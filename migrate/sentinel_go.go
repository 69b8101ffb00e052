package migrate

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/ratelimit"
)

// goFlowFields are those that a flow rule may have, and an isolation rule may not.
var goFlowFields = []string{
	"tokenCalculateStrategy", "controlBehavior", "relationStrategy", "refResource", "maxQueueingTimeMs",
	"warmUpPeriodSec", "warmUpColdFactor", "statIntervalInMs",
}

// holdsIsolationRules goes by the other rules of a file, since a data source holds
// one kind, and a resource and a threshold alone make a flow rule as well.
func holdsIsolationRules(rules []*block) bool {
	some := func(fields ...string) bool {
		return slices.ContainsFunc(rules, func(b *block) bool { return b.has(fields...) })
	}
	return some("metricType") && !some(goFlowFields...) && !some(goHotspotFields...)
}

// The kinds of rule that sentinel-golang tells apart only by the parser that reads them.
const (
	flowKind      = "flow"
	isolationKind = "isolation"
)

var kindWord = regexp.MustCompile(`(?i:isolation)|(?:^|[^a-zA-Z])(?:flow|FLOW)|Flow`) // not overflow or workflow

// namedKind returns the kind that a name such as "isolation.json" or "flowRules"
// tells, or "" if it has neither word or both.
func namedKind(name string) string {
	words := strings.ToLower(strings.Join(kindWord.FindAllString(name, -1), " "))
	switch flow, isolation := strings.Contains(words, flowKind), strings.Contains(words, isolationKind); {
	case flow == isolation:
		return ""
	case flow:
		return flowKind
	}
	return isolationKind
}

var goHotspotFields = []string{"paramIndex", "paramKey", "durationInSec", "specificItems"}

func (im *importer) sentinelGoRule(r sentinelRule) {
	b := r.block
	if b.has("triggerCount") {
		im.sentinelGoSystem(b)
		return
	}
	key, ok := im.sentinelKey(b)
	if !ok {
		return
	}
	if b.whole("tokenCalculateStrategy", 0, 0, 2) == 2 {
		b.loseRule("its limit follows memory use; see overload.pressure")
		return
	}
	b.require("threshold")
	switch {
	case b.has("retryTimeoutMs", "minRequestAmount", "maxAllowedRtMs", "strategy"):
		im.sentinelGoBreaker(b, key)
	case b.has(goHotspotFields...) || b.whole("metricType", 0, 0, 1) == 1:
		im.sentinelGoHotspot(b, key)
	case b.has("metricType") || !b.has(goFlowFields...) && (r.named == isolationKind || r.named == "" && r.amongIsolation):
		if !b.has("metricType") && r.named == "" {
			b.warn(`read as an isolation rule, as others in its file are; if it is a flow rule, add "controlBehavior": 0 and import again`)
		}
		im.addConcurrency(b, key, bulkhead.KeyedConfig{MaxConcurrent: new(b.limit("threshold", 0, 0))})
	default:
		if !b.has(goFlowFields...) && r.named == "" {
			b.warn(`read as a flow rule, in calls a second, but it could be an isolation rule, in calls at once; if so, add "metricType": 0 and import again`)
		}
		im.sentinelGoFlow(b, key)
	}
}

func (im *importer) sentinelGoFlow(b *block, key string) {
	f := flow{paced: b.whole("controlBehavior", 0, 0, 1) == 1, Config: ratelimit.Config{
		Limit: new(b.number("threshold", 0, 0, 1e12)),
		Per:   cmp.Or(b.count("statIntervalInMs", time.Millisecond, 0, 0), time.Second),
	}}
	if f.paced {
		f.MaxWait = b.count("maxQueueingTimeMs", time.Millisecond, 0, 0)
	}
	if b.whole("relationStrategy", 0, 0, 1) == 1 {
		b.require("refResource")
		f.Related = b.text("refResource", "")
	}
	if b.whole("tokenCalculateStrategy", 0, 0, 2) == 1 {
		b.require("warmUpPeriodSec")
		f.WarmUp = b.count("warmUpPeriodSec", time.Second, 1, 1)
		if f.WarmUp < f.Per {
			b.warn("the warm-up of %v is lengthened to one interval, because the limit rises once per interval", f.WarmUp)
			f.WarmUp = f.Per
		}
		if factor := b.whole("warmUpColdFactor", 0, 0, most); factor > 1 {
			f.ColdFactor = float64(factor)
		}
	}
	b.skip("maxQueueingTimeMs", "refResource", "warmUpPeriodSec", "warmUpColdFactor",
		"lowMemUsageThreshold", "highMemUsageThreshold", "memLowWaterMarkBytes", "memHighWaterMarkBytes")
	im.addFlow(b, key, f)
}

// sentinelGoBreaker nudges no threshold: unlike Java's, these open when it is reached.
func (im *importer) sentinelGoBreaker(b *block, key string) {
	b.require("retryTimeoutMs")
	b.require("statIntervalMs")
	c := breaker.Config{
		Window: b.count("statIntervalMs", time.Millisecond, 1, 1), Buckets: 1,
		MinCalls: max(b.whole("minRequestAmount", 0, 0, most), 1),
		OpenFor:  b.count("retryTimeoutMs", time.Millisecond, 1, 1),
		Probes:   b.whole("probeNum", 0, 0, most),
	}
	if n := b.whole("statSlidingWindowBucketCount", 0, 0, most); n > 0 && c.Window.Milliseconds()%int64(n) == 0 {
		c.Buckets = min(n, maxBuckets)
	}
	switch b.whole("strategy", 0, 0, 2) {
	case 0:
		c.SlowCall = slowerThan(b, b.count("maxAllowedRtMs", time.Millisecond, 0, 0))
		c.SlowRatio = max(b.number("threshold", 0, 0, 1), leastRatio)
	case 1:
		c.FailureRatio = max(b.number("threshold", 0, 0, 1), leastRatio)
	default:
		c.FailureCount = max(int(b.number("threshold", 0, 0, most)), 1)
	}
	if b.number("threshold", 0, 0, most) == 0 {
		b.warn("with a threshold of 0, sentinel-golang opens even when every call is good; this breaker needs one bad call")
	}
	if c.Probes > 0 {
		b.warn("with probeNum, sentinel-golang admits every call while half-open and reopens at the first bad one; this admits %d and judges them by the threshold", c.Probes)
	}
	b.skip("maxAllowedRtMs")
	b.loseRest()
	im.addBreaker(b, key, c)
}

func (im *importer) sentinelGoHotspot(b *block, key string) {
	position := fmt.Sprintf("arg%d", b.whole("paramIndex", 0, -most, most))
	b.lose("see max_keys, which tracks 100,000 values by default", "paramsMaxCapacity")
	im.addHotRule(b, key, hotRule{
		key:         cmp.Or(b.text("paramKey", ""), position),
		limit:       b.limit("threshold", 0, 0),
		concurrency: b.whole("metricType", 0, 0, 1) == 0,
		paced:       b.whole("controlBehavior", 0, 0, 1) == 1,
		overrides:   hotOverrides(b, "specificItems", "valStr", "threshold"),
	})
}

func (im *importer) sentinelGoSystem(b *block) {
	const load, latency, concurrency, rate, cpu = 0, 1, 2, 3, 4
	c := im.overload()
	limit := b.number("triggerCount", 0, 0, most)
	bbr := b.whole("strategy", 0, -1, 1) == 1
	switch b.whole("metricType", load, load, cpu) {
	case load:
		if bbr {
			lower(&c.MaxLoad, limit)
			break
		}
		lower(&im.cutOff(b).Load, limit)
		b.warn("shedding starts when the five-minute load is over the threshold too")
	case latency:
		lower(&c.MaxMeanLatency, max(time.Duration(limit*float64(time.Millisecond))-1, 0))
		b.explain("sentinel-golang refuses at a mean of %vms, not above it, hence a nanosecond less.", limit)
	case concurrency:
		lower(&c.MaxConcurrent, int(math.Ceil(limit)))
	case rate:
		lower(&c.MaxRate, math.Ceil(limit))
	case cpu:
		if bbr {
			b.warn("not carried over: shedding by BBR above a CPU use of %v; the adaptive shedder, which is on, does that job", limit)
			break
		}
		lower(&im.cutOff(b).CPU, b.number("triggerCount", 0, 0, 1))
	}
	b.loseRest()
	b.placeNotes("overload")
}
