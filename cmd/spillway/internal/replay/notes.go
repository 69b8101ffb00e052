package replay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/ratelimit"
)

// notes lists the ways in which this replay may differ from the real thing.
func notes(s *source, ls *lanes, report *Report) (list []string) {
	add := func(applies bool, format string, args ...any) {
		if applies {
			list = append(list, fmt.Sprintf(format, args...))
		}
	}
	anyRule := func(has func(spillway.ResourceRules) bool) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(ls.rules.Resources)), has)
	}
	anyLimit := func(rules spillway.ResourceRules, has func(ratelimit.Config) bool) bool {
		return slices.ContainsFunc(rules.RateLimit, has) || rules.Quota != nil && has(ls.rules.Quotas[*rules.Quota])
	}
	unmatched, overflowed := slices.Sorted(maps.Keys(ls.rules.Resources)), false
	for _, l := range ls.all {
		snapshot := l.guard.Snapshot()
		overflowed = overflowed || snapshot.Overflowed > 0
		unmatched = slices.DeleteFunc(unmatched, func(key string) bool {
			_, found := slices.BinarySearch(snapshot.Rules.Unmatched, key)
			return !found
		})
	}

	add(s.bad > 0, "Skipped %s, first %v.", count(s.bad, "bad line"), s.firstBad)
	add(s.cut > 0, "Skipped %s that had been cut short. The first is %v.", count(s.cut, "line"), s.firstCut)
	for _, format := range slices.Sorted(maps.Keys(s.passed)) {
		passed := s.passed[format]
		add(passed == 0, "Read as a log of %s.", format)
		add(passed > 0, "Read as a log of %s, skipping %s with no call.", format, count(passed, "line"))
	}
	for _, pair := range s.copies {
		add(true, "%q and %q begin with the same calls. If one is a copy, its calls were counted twice.", pair[0], pair[1])
	}
	add(s.late > 0, "%s came too far out of order to be replayed at the right time. The first is %s.", count(s.late, "call"), s.firstLate)
	add(s.unknown > 0, "%s had been refused when recorded. The log has no result for those. If these rules admit one, it takes as long as the call before it, and counts as neither success nor failure.", count(s.unknown, "call"))
	add(!s.fractions && report.Calls > 2*int64(report.End.Sub(report.Start).Seconds()+1),
		"The log's times are whole seconds, so each second's calls arrive together: limits refuse more than they would have.")
	add(s.guessedDecimal, "Durations such as 1.234 were read as fractions; if the point marks thousands, give --decimal , (a comma).")
	add(overflowed, "The log has more than %s; the rest are counted together as (overflow). Check whether the names are raw paths with IDs in them.", count(maxResources, "resource"))
	add(len(unmatched) > 0, "No call matched the rules for %s.", quoted(unmatched))
	for _, key := range keysOf(ls.rules) {
		add(!slices.Contains(s.keys, key), "Some rules count by the key %q, but no call has it; name its column with --column key.%[1]s=NAME.", key)
	}
	add(!s.hasCaller && anyRule(needsCaller), "Some rules depend on the caller, but no call has one; name its column with --column caller=NAME.")
	add(anyRule(func(rules spillway.ResourceRules) bool {
		return rules.Retry != nil || rules.Hedge != nil || rules.Fallback != nil || rules.Collapse != nil || rules.RequestCache != nil || rules.LastGood != nil
	}), "Each line is one attempt: retries, hedges, fallbacks, batches and caches are not replayed.")
	add(anyRule(func(rules spillway.ResourceRules) bool {
		return anyLimit(rules, func(c ratelimit.Config) bool { return c.Scope.Shared() }) ||
			rules.Bulkhead != nil && rules.Bulkhead.Scope.Shared() || rules.Pool != nil && ls.rules.Pools[*rules.Pool].Scope.Shared()
	}), "Fleet limits apply to this log as a whole, so it should hold every instance's calls.")
	add(anyRule(func(rules spillway.ResourceRules) bool {
		return anyLimit(rules, func(c ratelimit.Config) bool { return len(c.Plans)+len(c.Entries) > 0 }) ||
			slices.ContainsFunc(rules.KeyConcurrency, func(c bulkhead.KeyedConfig) bool { return len(c.Entries) > 0 })
	}), "A log does not say which plan a key is on, or which route made a call. So each key gets the plain limit, and limits with entries miss the calls made inside a route.")
	if o := ls.rules.Overload; s.hasInbound || ls.inbound {
		add(o == nil || !o.Disabled, "Shedding by CPU, memory or load is not replayed, because a log does not record them.")
	} else {
		add(capsInbound(ls.rules), "The overload rules were not used, because no call is inbound; --inbound marks every call as inbound.")
	}
	return list
}

func needsCaller(rules spillway.ResourceRules) bool {
	return rules.Callers != nil ||
		slices.ContainsFunc(rules.RateLimit, func(c ratelimit.Config) bool { return c.PerCaller || len(c.Callers)+len(c.ExceptCallers) > 0 }) ||
		slices.ContainsFunc(rules.KeyConcurrency, func(c bulkhead.KeyedConfig) bool { return c.PerCaller || len(c.Callers)+len(c.ExceptCallers) > 0 })
}

func quoted(names []string) string {
	const most = 10
	list := make([]string, min(len(names), most))
	for i := range list {
		list[i] = fmt.Sprintf("%q", names[i])
	}
	if len(names) > most {
		list = append(list, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(list, ", ")
}
