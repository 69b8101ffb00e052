package suggest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/fit"
	"github.com/spillway/spillway/internal/pattern"
)

const (
	// listedWithout is how many resources with no rule are named.
	listedWithout = 20
	// mostLost is the share of a resource's calls that its rules should stay under.
	mostLost = 0.001
)

// RuleFile returns the rules, with the figures behind them in comments.
func (r *Result) RuleFile() string {
	var fitted, without strings.Builder
	others, listed := r.unfit, 0
	for _, e := range r.entries {
		key, body := strconv.Quote(pattern.Escape(e.name)), e.rules.YAML(fit.English, fit.Enforced)
		switch {
		case !e.rules.Empty():
			if len(key) > 1000 { // YAML takes a longer key only after a question mark
				key = "? " + key + "\n  "
			}
			fmt.Fprintf(&fitted, "\n  %s:\n", key)
			for line := range strings.Lines(body + e.outcome()) {
				fitted.WriteString("    " + line)
			}
		case listed < listedWithout:
			listed++
			fmt.Fprintf(&without, "# %s:%s", key, strings.TrimPrefix(strings.ReplaceAll(body, "\n# ", " "), "#"))
		default:
			others++
		}
	}
	if others > 0 {
		fmt.Fprintf(&without, "# No rule for %d other names, which had fewer calls.\n", others)
	}

	text := "# Fitted by spillway suggest. To watch these rules before they act, add dry_run: true.\nversion: 1\n"
	if fitted.Len() > 0 {
		text += "resources:" + fitted.String()
	}
	if without.Len() > 0 {
		text += "\n" + without.String()
	}
	return text
}

func (e *entry) outcome() string {
	r := e.replayed
	if r == nil {
		return ""
	}
	text := fmt.Sprintf("# In a replay of the log: %d good calls lost of %d (%s); breaker openings: %d.\n", e.lost.Load(), r.Calls, percent(e.lost.Load(), r.Calls), r.Opened)
	if len(e.rules.Outages) > 0 {
		text += fmt.Sprintf("# In outages, the rules lost %d more good calls, and refused %d that would have failed.\n", e.lostInOutages.Load(), r.RefusedFailed)
	}
	return text
}

func percent(part, whole int64) string {
	return fmt.Sprintf("%.3f%%", 100*float64(part)/float64(max(whole, 1)))
}

// Summary says what the replay showed, and where the log may mislead.
func (r *Result) Summary() string {
	var fitted, outages int
	var calls, lost, opened int64
	var warnings []string
	for _, e := range r.entries {
		if e.rules.Empty() {
			continue
		}
		fitted, outages = fitted+1, outages+len(e.rules.Outages)
		if e.replayed == nil {
			continue
		}
		calls, lost, opened = calls+e.replayed.Calls, lost+e.lost.Load(), opened+e.replayed.Opened
		if float64(e.lost.Load()) >= mostLost*float64(e.replayed.Calls) {
			warnings = append(warnings, fmt.Sprintf("The rules for %q would lose %s of its calls outside outages; spillway replay shows which rule is the cause.", e.name, percent(e.lost.Load(), e.replayed.Calls)))
		}
	}
	span := r.report.End.Sub(r.report.Start).Round(time.Second)
	text := fmt.Sprintf("Read %d calls in %v. Resources with rules: %d of %d.\n", r.report.Calls, span, fitted, len(r.entries)+r.unfit)
	if fitted == 0 {
		text += fmt.Sprintf("There is too little data for any rule: a resource needs %d normal calls.\n", fit.MinCalls)
	} else {
		text += fmt.Sprintf("In a replay with these rules: %d good calls lost outside outages (%s); outages: %d; breaker openings: %d.\n", lost, percent(lost, calls), outages, opened)
	}
	if fitted > 0 && span < 23*time.Hour {
		warnings = append(warnings, "The log is shorter than a day. If it misses the busiest hour, the bulkheads may be too small.")
	}
	if slices.ContainsFunc(r.entries, func(e *entry) bool { return strings.Contains(e.name, "{id}") && !e.rules.Empty() }) {
		warnings = append(warnings, "A name with {id} is a route, and covers every path that fits it in the HTTP middleware, the proxy and replay.")
	}
	for _, note := range append(warnings, r.report.Notes...) {
		text += "Note: " + note + "\n"
	}
	return text
}
