package migrate

import (
	"fmt"
	"time"

	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/ratelimit"
)

// A hotRule is a hot parameter rule in the terms of either Sentinel.
type hotRule struct {
	key           string // empty for one limit on all calls
	limit         int
	overrides     map[string]int
	fromRequest   bool // the key is a part of an HTTP request, not an argument
	onlyOverrides bool // other values have no limit
	concurrency   bool
	paced         bool
	scope         ratelimit.Scope
}

func (im *importer) sentinelHotParameter(b *block, key string) {
	b.require("count")
	h := hotRule{
		key:         fmt.Sprintf("arg%d", b.whole("paramIdx", 0, -most, most)),
		limit:       b.atMost("count", int(b.number("count", 0, 0, most)), check.MaxCalls),
		concurrency: b.whole("grade", 1, 0, 1) == 0,
		paced:       b.whole("controlBehavior", 0, 0, 3) == 2,
		overrides:   hotOverrides(b, "paramFlowItemList", "object", "count"),
	}
	h.scope = sentinelScope(b, !h.concurrency)
	b.skip("limitApp")
	im.addHotRule(b, key, h)
}

func hotOverrides(b *block, list, valueField, limitField string) map[string]int {
	var overrides map[string]int
	for _, item := range b.objects(list) {
		item.require(valueField)
		item.require(limitField)
		if overrides == nil {
			overrides = map[string]int{}
		}
		value := item.text(valueField, "")
		limit := b.atMost("The limit for "+clip(value), item.whole(limitField, 0, 0, most), check.MaxCalls)
		if old, ok := overrides[value]; ok && old != limit {
			b.warn("keys are text, so the two limits for %s are one: %d replaces %d", value, limit, old)
		}
		overrides[value] = limit
	}
	return overrides
}

// hotRateFields mean nothing in a rule on concurrency.
var hotRateFields = []string{"durationInSec", "burstCount", "maxQueueingTimeMs"}

func (im *importer) addHotRule(b *block, key string, h hotRule) {
	if h.key != "" && !h.fromRequest {
		b.warn("pass the argument with spillway.WithKey(ctx, %q, value)", h.key)
	}
	b.skip(hotRateFields...)
	b.loseRest()
	switch {
	case !h.concurrency:
		im.addRateLimit(b, key, h.rateLimit(b))
	case h.key == "":
		im.addBulkhead(b, key, bulkhead.Config{MaxConcurrent: &h.limit})
	case h.onlyOverrides:
		b.explain("Other values had no limit, so they get the largest limit allowed.")
		im.addKeyConcurrency(b, key, bulkhead.KeyedConfig{MaxConcurrent: new(check.MaxCalls), Key: h.key, SkipMissing: true, Overrides: h.overrides})
	default:
		im.addKeyConcurrency(b, key, bulkhead.KeyedConfig{MaxConcurrent: &h.limit, Key: h.key, SkipMissing: true, Overrides: h.overrides})
	}
}

func (h hotRule) rateLimit(b *block) ratelimit.Config {
	c := ratelimit.Config{
		Limit: new(float64(h.limit)), Per: b.count("durationInSec", time.Second, 1, 1),
		Key: h.key, SkipMissing: h.key != "", Scope: h.scope,
	}
	extra := 0
	if h.paced {
		c.Burst = 1
		if wait := b.count("maxQueueingTimeMs", time.Millisecond, 0, 0); wait > 0 {
			c.MaxWait = wait - 1
			b.explain("Sentinel admits a wait of under %v, hence a nanosecond less.", wait)
		}
	} else if extra = b.whole("burstCount", 0, 0, most); extra > 0 {
		c.Burst = h.limit + extra
		b.explain("The burst is the limit and burstCount together.")
	}
	if len(h.overrides) > 0 {
		c.Overrides = map[string]float64{}
		if extra > 0 {
			c.BurstOverrides = map[string]int{}
		}
	}
	for value, limit := range h.overrides {
		if c.Overrides[value] = float64(limit); extra > 0 {
			c.BurstOverrides[value] = limit + extra
		}
	}
	if h.onlyOverrides {
		if c.Limit = nil; !h.paced {
			c.Burst = 0
		}
	}
	return c
}
