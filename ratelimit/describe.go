package ratelimit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/check"
)

// String says in one line what the rule does, with its defaults filled in.
func (c Config) String() string {
	parts := []string{c.describeAllowance() + c.describeWho()}
	add := func(format string, args ...any) { parts = append(parts, fmt.Sprintf(format, args...)) }
	if n := len(c.overridden()); n == 1 {
		add("%q has an allowance of its own", c.overridden()[0])
	} else if n > 1 {
		add("%d values have allowances of their own", n)
	}
	for _, plan := range slices.Sorted(maps.Keys(c.Plans)) {
		add("%s on the plan %q", c.spec(c.Plans[plan], c.Burst), plan)
	}
	if len(c.Entries) > 0 {
		add("only for calls made while serving %s", check.Quoted(c.Entries))
	}
	if c.SkipMissing {
		add("calls with none pass")
	}
	if c.MaxWait > 0 {
		add("a call waits up to %s for its turn", period(c.MaxWait))
	}
	if c.WarmUp > 0 {
		add("starts at 1/%s of that and warms up over %s", number(cmp.Or(c.ColdFactor, defaultColdFactor)), period(c.WarmUp))
	}
	if c.Related != "" {
		add("the calls counted are those of %q", c.Related)
	}
	switch c.Scope {
	case ScopeFleet:
		add("shared by the fleet")
	case ScopeGlobal:
		add("shared by all services that use this name")
	}
	if c.Disabled {
		add("disabled")
	} else if c.DryRun {
		add("dry run")
	}
	return strings.Join(parts, "; ")
}

func (c Config) describeAllowance() string {
	switch {
	case c.Limit == nil:
		return "sets no limit"
	case *c.Limit == 0:
		return "refuses every call"
	}
	s := c.spec(*c.Limit, c.Burst)
	rate := "admits " + s.String()
	switch {
	case c.Window == WindowFixed:
		return rate + " in fixed windows"
	case c.Window == WindowSliding:
		return fmt.Sprintf("%s in a sliding window of %d buckets", rate, s.buckets)
	case c.Window == WindowStrict:
		return fmt.Sprintf("%s, and never more in any span of %s", rate, period(s.per))
	case s.burst == 1:
		return rate + ", evenly spaced"
	}
	return fmt.Sprintf("%s, in bursts of up to %d", rate, s.burst)
}

func (c Config) describeWho() string {
	var who string
	switch {
	case c.PerCaller:
		who = ", for each caller"
	case c.Key == "*":
		who = ", for each value of the first key"
	case c.Key != "":
		who = fmt.Sprintf(", for each value of the key %q", c.Key)
	}
	switch {
	case len(c.Callers) > 0:
		who += ", only from " + check.Quoted(c.Callers)
	case len(c.ExceptCallers) > 0:
		who += ", except from " + check.Quoted(c.ExceptCallers)
	}
	return who
}

// String returns a form such as "500 calls per 1s".
func (s spec) String() string {
	if s.limit == 1 {
		return "1 call per " + period(s.per)
	}
	return number(s.limit) + " calls per " + period(s.per)
}

func number(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// period writes an hour as 1h, not 1h0m0s.
func period(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
