package explain

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/pattern"
	"github.com/spillway/spillway/internal/ruledoc"
)

// Warnings lists what is valid in a file but probably not meant, by line.
func Warnings(file ruledoc.File) []spillway.RuleError {
	w := &warner{file: file, said: map[string]bool{}}
	w.values(reflect.ValueOf(file.Rules), nil)
	all, usedPools, usedQuotas := newEntries(file.Rules), map[string]bool{}, map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(file.Rules.Resources)) {
		rules := all.ofEntry(key)
		usedPools[valueOf(rules.Pool)], usedQuotas[valueOf(rules.Quota)] = true, true
		w.name(key, check.Path{"resources", key})
		w.indentation(key)
		w.timing(rules)
		w.limits(rules)
		w.placement(key, rules)
		if name, exact := pattern.Parse(key).Exact(); exact && exempt(valueOf(file.Rules.Overload), name) && !reflect.ValueOf(file.Rules.Resources[key]).IsZero() {
			w.warn(check.Path{"resources", key}, "is listed in overload.exempt, so its inbound calls skip these rules")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.Rules.Pools)) {
		if !usedPools[name] {
			w.warn(check.Path{"pools", name}, "no resource uses it; add pool: %s to those that should", printable(name))
		}
	}
	w.quotas(usedQuotas)
	for i, name := range valueOf(file.Rules.Overload).Exempt {
		path := check.Path{"overload", "exempt", check.Index(i)}
		if w.name(name, path); strings.Trim(name, "*") == "" {
			w.warn(path, "exempts every inbound call from every rule")
		}
	}
	slices.SortStableFunc(w.list, func(a, b spillway.RuleError) int { return cmp.Compare(a.Line, b.Line) })
	if len(w.list) > ruledoc.MaxListed {
		w.list[ruledoc.MaxListed] = spillway.RuleError{File: file.Name, Message: fmt.Sprintf("stopped after %d warnings; there are more", ruledoc.MaxListed)}
	}
	return w.list
}

type warner struct {
	file ruledoc.File
	list []spillway.RuleError
	said map[string]bool // a pattern's rule is met again in each entry that inherits it
}

func (w *warner) warn(path check.Path, format string, args ...any) {
	if len(w.list) > ruledoc.MaxListed {
		return
	}
	line, path := w.file.Locate(path)
	warning := spillway.RuleError{File: w.file.Name, Line: line, Path: path, Message: fmt.Sprintf(format, args...)}
	if text := warning.Error(); !w.said[text] {
		w.said[text], w.list = true, append(w.list, warning)
	}
}

// values looks at each value by itself, whatever rule it is in.
func (w *warner) values(v reflect.Value, path check.Path) {
	under := func(step string) check.Path { return append(slices.Clip(path), step) }
	optional := v.Kind() == reflect.Pointer
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		if off := v.FieldByName("Disabled"); off.Kind() == reflect.Bool && off.Bool() {
			return
		}
		for _, f := range ruledoc.Fields(v.Type()) {
			if field := v.FieldByIndex(f.Index); reflect.Indirect(field).IsValid() {
				w.values(field, under(f.Key))
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			if item := v.Index(i); item.Kind() == reflect.String && strings.Contains(item.String(), ", ") {
				w.warn(path, "%q is one name; for several, write [%s]", item, printable(item.String()))
			}
			w.values(v.Index(i), under(check.Index(i)))
		}
		if v.Type().Elem().Kind() == reflect.String && !v.IsNil() && v.Len() == 0 && path[len(path)-1] == "callers" {
			w.warn(path, "an empty list is ignored, so the rule applies to every caller")
		}
	case reflect.String:
		key := path[len(path)-1]
		if strings.HasPrefix(key, "[") {
			key = path[len(path)-2]
		}
		if slices.Contains(exactNames, key) && strings.Contains(v.String(), "*") {
			w.warn(path, "%q is not a pattern here, and matches only that exact name", v)
		}
	case reflect.Map:
		for _, key := range slices.SortedFunc(v.Seq(), func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) }) {
			if item := v.MapIndex(key); item.Kind() == reflect.Struct {
				w.values(item, under(key.String()))
			}
		}
	case reflect.Int, reflect.Int64, reflect.Float64:
		w.number(v, path, optional)
	}
}

// exactNames lists the fields in which a star might be taken for a wildcard.
var exactNames = []string{"allow", "deny", "callers", "except_callers", "related"}

// offAtZero lists the plain fields whose default is none, which is what 0 looks like.
var offAtZero = []string{
	"version", "max_wait", "window_calls", "failure_count", "consecutive_failures", "slow_call", "open_jitter",
	"half_open_for", "ramp", "warm_up", "after", "percentile",
}

func (w *warner) number(v reflect.Value, path check.Path, optional bool) {
	key := path[len(path)-1]
	switch {
	case v.IsZero() && optional && slices.Contains([]string{"limit", "max_concurrent", "max_rate"}, key):
		w.warn(path, "0 refuses everything; for no limit, leave the rule out")
	case v.IsZero() && !optional && (!slices.Contains(offAtZero, key) || slices.Contains(path, "collapse")) && w.file.Text(path) != "":
		w.warn(path, "0 does not turn this off; it selects the default")
	case !v.IsZero() && thousands.MatchString(w.file.Text(path)):
		w.warn(path, "%s is %v, because the dot is a decimal point", w.file.Text(path), v)
	case v.Type() == reflect.TypeFor[time.Duration]() && slices.Contains([]string{"timeout", "deadline", "max_wait", "backoff", "slow_call", "after"}, key):
		if d := time.Duration(v.Int()); d >= 50*time.Minute && manyMinutes.MatchString(w.file.Text(path)) {
			w.warn(path, "is %v, because m means minutes; for milliseconds, write %dms", d, d/time.Minute)
		}
	}
}

var (
	manyMinutes = regexp.MustCompile(`^\d+ *m$`)
	thousands   = regexp.MustCompile(`^[1-9]\d{0,2}\.\d00$`)
	regexpLike  = regexp.MustCompile(`^\^|\$$|\.\+|\\[.dw]|^\.\*|/\.\*`)
	lowerMethod = regexp.MustCompile(`^(get|post|put|patch|delete|head|options) /`)
)

func (w *warner) name(name string, path check.Path) {
	switch {
	case name != strings.TrimSpace(name):
		w.warn(path, "starts or ends with a space, which is part of the name")
	case lowerMethod.MatchString(name):
		w.warn(path, "write the method in capitals, as in GET /path, or the name matches no route")
	case regexpLike.MatchString(name):
		w.warn(path, "looks like a regular expression, but only * is special in a name")
	}
}

// indentation looks for a section that has slipped out of its entry.
func (w *warner) indentation(key string) {
	rules := w.file.Rules.Resources[key]
	rules.DryRun, rules.Disabled = nil, nil // which a section has too
	isSection := func(f ruledoc.Field) bool { return f.Key == key }
	if reflect.ValueOf(rules).IsZero() && slices.ContainsFunc(ruledoc.Fields(reflect.TypeOf(rules)), isSection) {
		w.warn(check.Path{"resources", key}, "is read as a resource's name; to make it a rule, indent it under a name")
	}
}

// at returns the path to a field of a section, in the entry that sets it.
func (l layered) at(section string, rest ...string) check.Path {
	return append(check.Path{"resources", l.from[section], section}, rest...)
}

// timing looks for rules that a time limit keeps from ever acting.
func (w *warner) timing(r layered) {
	timeout, deadline := valueOf(r.Timeout), valueOf(r.Deadline)
	limit, limitKey := timeout, "timeout"
	if deadline > 0 && (timeout == 0 || deadline < timeout) {
		limit, limitKey = deadline, "deadline"
	}
	retries := r.Retry != nil && !r.Retry.Disabled && r.Retry.Attempts != 1
	switch {
	case deadline > 0 && timeout > deadline && r.from["timeout"] == r.from["deadline"]:
		w.warn(r.at("timeout"), "%v is never reached, since the deadline of the whole call is %v", timeout, deadline)
	case deadline > 0 && timeout == deadline && retries:
		w.warn(r.at("timeout"), "is as long as the deadline, so an attempt that times out is never retried")
	}
	if retries && deadline > 0 && valueOf(r.Retry.Backoff) >= deadline {
		w.warn(r.at("retry", "backoff"), "%v leaves no time to retry within the deadline of %v", *r.Retry.Backoff, deadline)
	}
	if r.Hedge != nil && !r.Hedge.Disabled && limit > 0 && r.Hedge.After >= limit {
		w.warn(r.at("hedge", "after"), "%v is never reached, since the %s is %v", r.Hedge.After, limitKey, limit)
	}
	for i, b := range r.Breaker {
		if !b.Disabled && limit > 0 && b.SlowCall > limit {
			w.warn(r.at("breaker", check.Index(i), "slow_call"), "%v is never reached, since the %s is %v", b.SlowCall, limitKey, limit)
		}
	}
	if r.Bulkhead != nil && !r.Bulkhead.Disabled && deadline > 0 && r.Bulkhead.MaxWait >= deadline {
		w.warn(r.at("bulkhead", "max_wait"), "%v can use up the whole deadline of %v, and leave the call no time to run", r.Bulkhead.MaxWait, deadline)
	}
}

// limits looks for rules that admit everything or nothing.
func (w *warner) limits(r layered) {
	if c := r.Callers; c != nil && !c.Disabled {
		if c.Allow != nil && len(c.Allow) == 0 {
			w.warn(r.at("callers", "allow"), "an empty list refuses every caller; to admit all, leave it out")
		}
		allowed := slices.Sorted(slices.Values(c.Allow))
		isAllowed := func(name string) bool { _, found := slices.BinarySearch(allowed, name); return found }
		if i := slices.IndexFunc(c.Deny, isAllowed); i >= 0 {
			w.warn(r.at("callers", "deny"), "%q is in both allow and deny, so it is refused", c.Deny[i])
		}
	}
	for i, limit := range r.RateLimit {
		if limit.Disabled {
			continue
		}
		if limitsNothing(limit) {
			w.warn(r.at("rate_limit", check.Index(i)), "has no limit, so it admits every call")
		}
		if valueOf(limit.Limit) == 0 || limit.DryRun || limit.Key != "" || limit.PerCaller || limit.Related != "" || limit.Callers != nil || limit.ExceptCallers != nil || limit.Entries != nil {
			continue
		}
		for j, b := range r.Breaker {
			// A generous count: a burst, and each period that the window touches.
			periods := float64(b.Window)/float64(cmp.Or(limit.Per, time.Second)) + 1
			if most := *limit.Limit*periods + float64(limit.Burst); !b.Disabled && b.Window > 0 && float64(b.MinCalls) > most+1 {
				w.warn(r.at("breaker", check.Index(j), "min_calls"), "the rate limit admits fewer than %d calls in %v, so this breaker never opens", b.MinCalls, b.Window)
			}
		}
	}
}
