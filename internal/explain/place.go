package explain

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/ruledoc"
	"github.com/spillway/spillway/ratelimit"
)

// inboundName matches what the adapters call routes and a server's methods.
var inboundName = regexp.MustCompile(`^(([A-Z]+|\*) )?/`)

// outboundName matches the proxy's upstream, and what the HTTP client calls a host.
var outboundName = regexp.MustCompile(`^(upstream|[\w.-]+:\d+)$`)

const (
	neverRepeated = "an inbound call is never repeated"
	onlyLoaders   = "only a Loader follows this rule"
)

// outboundOnly says why each of these sections does nothing for an inbound call.
var outboundOnly = []struct{ section, why string }{
	{"retry", neverRepeated},
	{"hedge", neverRepeated},
	{"retry_budget", neverRepeated},
	{"fallback", "only CallOr and GoOr have fallbacks"},
	{"collapse", onlyLoaders},
	{"request_cache", onlyLoaders},
	{"last_good", onlyLoaders},
}

// placement looks for an entry's rules that cannot act where they stand. What it
// inherits may be meant for other resources.
func (w *warner) placement(key string, r layered) {
	if outboundName.MatchString(key) && r.from["reply"] == key && r.isOn("reply") {
		w.warn(r.at("reply"), "has no effect on outbound calls; put it on a route, or on \"*\" for every route")
	}
	if inboundName.MatchString(key) {
		for _, s := range outboundOnly {
			if r.from[s.section] == key && r.isOn(s.section) {
				w.warn(r.at(s.section), "has no effect on an inbound route: %s; put it on the resource that the handler calls", s.why)
			}
		}
	} else if r.from["retry_budget"] == key && !w.repeats() {
		w.warn(r.at("retry_budget"), "has no effect without retry or hedge")
	}
}

// isOn reports whether a section of one rule, which is set, is not disabled.
func (l layered) isOn(section string) bool {
	v := reflect.ValueOf(l.ResourceRules)
	fields := ruledoc.Fields(v.Type())
	f := fields[slices.IndexFunc(fields, func(f ruledoc.Field) bool { return f.Key == section })]
	return !v.FieldByIndex(f.Index).Elem().FieldByName("Disabled").Bool()
}

// repeats reports whether any entry retries or hedges.
func (w *warner) repeats() bool {
	for _, r := range w.file.Rules.Resources {
		if r.Retry != nil || r.Hedge != nil {
			return true
		}
	}
	return false
}

// quotas looks for those that limit nothing.
func (w *warner) quotas(used map[string]bool) {
	for _, name := range slices.Sorted(maps.Keys(w.file.Rules.Quotas)) {
		switch quota, path := w.file.Rules.Quotas[name], (check.Path{"quotas", name}); {
		case !used[name]:
			w.warn(path, "no resource uses it; add quota: %s to those that should", printable(name))
		case limitsNothing(quota) && !quota.Disabled:
			w.warn(path, "has no limit, so it admits every call")
		}
	}
}

func limitsNothing(c ratelimit.Config) bool {
	return c.Limit == nil && len(c.Overrides)+len(c.Plans) == 0
}
