// Package explain says in plain words what a rule file does, and what in it is
// probably a mistake.
package explain

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/internal/pattern"
	"github.com/spillway/spillway/internal/ruledoc"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/retry"
)

// File writes a description of every rule in a file.
func File(w io.Writer, file ruledoc.File) error {
	rules := file.Rules
	b := bufio.NewWriter(w)
	fmt.Fprintf(b, "%s is valid.\n%s", file.Name, mode(rules))
	fmt.Fprintf(b, "\noverload (for inbound calls)\n  %s\n", printable(valueOf(rules.Overload).String()))
	for _, name := range slices.Sorted(maps.Keys(rules.Pools)) {
		fmt.Fprintf(b, "\npool %s (shared by the resources that name it)\n  %s\n", printable(name), rule(reflect.ValueOf(rules.Pools[name])))
	}
	for _, name := range slices.Sorted(maps.Keys(rules.Quotas)) {
		fmt.Fprintf(b, "\nquota %s (shared by the resources that name it)\n  %s\n", printable(name), rule(reflect.ValueOf(rules.Quotas[name])))
	}
	all := newEntries(rules)
	for _, key := range slices.Sorted(maps.Keys(rules.Resources)) {
		title := printable(key)
		if _, exact := pattern.Parse(key).Exact(); !exact {
			title += " (a pattern: each resource that matches gets these rules, and is counted separately)"
		}
		fmt.Fprintf(b, "\n%s\n%s", title, all.ofEntry(key).describe(key))
	}
	if !all.hasCatchAll() {
		fmt.Fprint(b, "\nOther resources have no rules: their calls are only measured.\n")
	}
	return b.Flush()
}

// Resource describes the rules that apply to one name.
func Resource(rules spillway.Rules, name string) string {
	text := mode(rules) + printable(name) + "\n" + newEntries(rules).ofName(name).describe(pattern.Escape(name))
	if exempt(valueOf(rules.Overload), name) {
		text += "  Its inbound calls are exempt: they skip every rule.\n"
	}
	return text
}

func exempt(o overload.Config, name string) bool {
	return slices.ContainsFunc(o.Exempt, func(text string) bool { return pattern.Parse(text).Match(name) })
}

func mode(rules spillway.Rules) string {
	switch {
	case rules.Disabled:
		return "The whole file is disabled: calls are measured, and no rule applies.\n"
	case rules.DryRun:
		return "The whole file is a dry run: rules report what they would do, but do not do it.\n"
	}
	return ""
}

// describe lists the sections, and where those that own does not set come from.
func (l layered) describe(own string) string {
	type line struct{ key, text string }
	var lines []line
	v := reflect.ValueOf(l.ResourceRules)
	for _, f := range ruledoc.Fields(v.Type()) {
		from, set := l.from[f.Key]
		if !set {
			if f.Key == "retry_budget" && (l.Retry != nil || l.Hedge != nil) {
				lines = append(lines, line{f.Key, retry.BudgetConfig{}.String() + " (the default)"})
			}
			continue
		}
		for _, text := range section(f.Key, reflect.Indirect(v.FieldByIndex(f.Index))) {
			if from != own {
				text += " (from " + strconv.Quote(from) + ")"
			}
			lines = append(lines, line{f.Key, text})
		}
	}
	if len(lines) == 0 {
		return "  has no rules, so its calls are only measured\n"
	}
	var b strings.Builder
	width := len(slices.MaxFunc(lines, func(a, b line) int { return len(a.key) - len(b.key) }).key)
	for _, l := range lines {
		fmt.Fprintf(&b, "  %-*s  %s\n", width, l.key, l.text)
	}
	return b.String()
}

// phrases words the sections that are one value, for when it is set and for zero.
var phrases = map[string]struct{ set, zero string }{
	"timeout":      {"each attempt is cut off after %v", "none"},
	"deadline":     {"the whole call, with its waits and retries, is cut off after %v", "none"},
	"min_deadline": {"an attempt that misses its caller's deadline counts as a failure only if it ran for %v or more", "an attempt that misses its caller's deadline always counts as a failure"},
	"optional":     {"while the service is short of capacity, calls are refused and their fallbacks run", "calls are made even when the service is short of capacity"},
	"pool":         {"each call also takes a slot in the pool %q", "none"},
	"quota":        {"each call also counts against the quota %q", "none"},
	"dry_run":      {"these rules report what they would do, but do not do it", "these rules are enforced"},
	"disabled":     {"calls are measured, and none of these rules applies", "these rules apply"},
}

// section returns a line for each rule in a section.
func section(key string, v reflect.Value) (lines []string) {
	phrase, worded := phrases[key]
	switch {
	case worded && v.IsZero():
		return []string{phrase.zero}
	case worded && v.Kind() == reflect.Bool:
		return []string{phrase.set}
	case worded:
		return []string{fmt.Sprintf(phrase.set, v.Interface())}
	case v.Kind() != reflect.Slice:
		return []string{rule(v)}
	case v.Len() == 0:
		return []string{"none"}
	}
	for _, item := range v.Seq2() {
		lines = append(lines, rule(item))
	}
	return lines
}

// rule lets a config speak for itself, and adds its mode.
func rule(v reflect.Value) string {
	flag := func(name string) bool {
		return v.Kind() == reflect.Struct && v.FieldByName(name).IsValid() && v.FieldByName(name).Bool()
	}
	text := printable(fmt.Sprint(v.Interface()))
	if b, ok := v.Interface().(breaker.Config); ok && b.SlowCall > 0 && b.FailureRatio == 0 && b.FailureCount+b.ConsecutiveFailures == 0 {
		text += "; quick failures never open it, unless you add failure_ratio"
	}
	switch {
	case flag("Disabled"):
		return "switched off"
	case flag("DryRun") && !strings.Contains(text, "dry run"):
		return text + "; dry run"
	}
	return text
}

func printable(text string) string {
	if text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
