package migrate

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
)

// This file puts translated rules in their places, merging them with those there.

// longList is past the longest valid list of rules, so no search need go further.
const longList = 100

// edit changes the rules under key, which is a pattern: escape a plain name.
func (im *importer) edit(key string, change func(*spillway.ResourceRules)) {
	if im.rules.Resources == nil {
		im.rules.Resources = map[string]spillway.ResourceRules{}
	}
	r := im.rules.Resources[key]
	change(&r)
	im.rules.Resources[key] = r
}

// include adds rule to list unless it is there already, and returns its path.
func include[T any](list *[]T, rule T, key, section string) []string {
	i := slices.IndexFunc((*list)[:min(len(*list), longList)], func(other T) bool { return reflect.DeepEqual(other, rule) })
	if i < 0 {
		i = len(*list)
		*list = append(*list, rule)
	}
	return []string{"resources", key, section, check.Index(i)}
}

func (im *importer) addBreaker(b *block, key string, rule breaker.Config) {
	im.edit(key, func(r *spillway.ResourceRules) { b.placeNotes(include(&r.Breaker, rule, key, "breaker")...) })
}

func (im *importer) addRateLimit(b *block, key string, rule ratelimit.Config) {
	im.edit(key, func(r *spillway.ResourceRules) { b.placeNotes(include(&r.RateLimit, rule, key, "rate_limit")...) })
}

func (im *importer) addKeyConcurrency(b *block, key string, rule bulkhead.KeyedConfig) {
	im.edit(key, func(r *spillway.ResourceRules) {
		b.placeNotes(include(&r.KeyConcurrency, rule, key, "key_concurrency")...)
	})
}

// addBulkhead keeps the tighter of two bulkheads, which is the one that refuses.
func (im *importer) addBulkhead(b *block, key string, rule bulkhead.Config) {
	im.edit(key, func(r *spillway.ResourceRules) {
		if old := r.Bulkhead; old != nil && !reflect.DeepEqual(*old, rule) {
			b.warn("two limits on concurrency, %d and %d: the lower is kept", *old.MaxConcurrent, *rule.MaxConcurrent)
			if *old.MaxConcurrent <= *rule.MaxConcurrent {
				return
			}
		}
		r.Bulkhead = &rule
	})
	b.placeNotes("resources", key, "bulkhead")
}

func (im *importer) addPool(b *block, name string, rule bulkhead.Config) {
	if im.rules.Pools == nil {
		im.rules.Pools = map[string]bulkhead.Config{}
	}
	if _, taken := im.rules.Pools[name]; taken {
		b.warn("replaces another library's pool of this name")
	}
	im.rules.Pools[name] = rule
	b.placeNotes("pools", name)
}

func (im *importer) overload() *overload.Config {
	if im.rules.Overload == nil {
		im.rules.Overload = &overload.Config{}
	}
	return im.rules.Overload
}

// lower sets a limit, unless it is lower already.
func lower[T ~int | ~int64 | ~float64](limit **T, value T) {
	if *limit == nil || value < **limit {
		*limit = &value
	}
}

// addTimeout keeps the shorter of two timeouts. Zero is none.
func (im *importer) addTimeout(b *block, key string, timeout time.Duration) {
	im.edit(key, func(r *spillway.ResourceRules) {
		if old := r.Timeout; old != nil && *old > 0 && *old != timeout {
			b.warn("two timeouts, %v and %v: the shorter is kept", *old, timeout)
			timeout = min(cmp.Or(timeout, *old), *old)
		}
		r.Timeout = &timeout
	})
	b.placeNotes("resources", key, "timeout")
}
