package fit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Language holds the comments of a draft, as formats.
type Language struct {
	tooFew, traffic, shared, outage, moreOutages string
	timeout, leastTimeout, noTimeout             string
	bulkhead, inbound                            string
	errors, clumps, byTime, byCount, noBreaker   string
	opening, dryRun, dryTimeout, enforced        string
}

// The languages of the console.
var (
	English = &Language{
		tooFew:       "No rule: too few normal calls (%.0f); at least %d are needed.",
		traffic:      "%.0f normal calls in %v, usually %s.",
		shared:       "They seem to come from %d instances.",
		outage:       "Left out as an outage: %s, for %v.",
		moreOutages:  "Left out too: %d more outages.",
		timeout:      "Successes: p50 %v, p99 %v, p99.99 %v. The timeout is %.0f times the p99.99, rounded up.",
		leastTimeout: "Successes: p50 %v, p99 %v, p99.99 %v. A shorter timeout could expire in a garbage collection pause.",
		noTimeout:    "No timeout or bulkhead: too few calls succeeded.",
		bulkhead:     "Peak in flight: %d. The limit is %d times that or more, and never under %d.",
		inbound:      "No bulkhead: the calls are inbound, so the overload rules limit them.",
		errors:       "%.1f%% of calls normally fail, so %.0f%% of %d calls will rarely fail by chance.",
		clumps:       "The window is long enough to ignore the bursts of errors seen: up to %v, and %.0f extra failures.",
		byTime:       "Quiet times have %s, enough to reach min_calls within the window.",
		byCount:      "Quiet times have %s, so the window is a number of calls, not a time.",
		dryRun:       "While this is set, these rules only report.",
		enforced:     "A dry run would replace the rule in force, so this one is left as a comment.",
		dryTimeout:   "A timeout has no dry run of its own, so this one is left as a comment.",
		opening:      "It opens briefly at first, so that a false alarm costs little.",
		noBreaker:    "No breaker: %.0f%% of calls fail, so an outage would look no different.",
	}
	Chinese = &Language{
		tooFew:       "不给出规则：正常调用只有 %.0f 次，至少需要 %d 次。",
		traffic:      "%[2]v 内有 %.0[1]f 次正常调用，通常为 %[3]s。",
		shared:       "这些调用按来自 %d 个实例计算。",
		outage:       "作为故障排除：%s 起，持续 %v。",
		moreOutages:  "另有 %d 次故障也已排除。",
		timeout:      "成功调用：p50 %v，p99 %v，p99.99 %v。超时取最后一项的 %.0f 倍，向上取整。",
		leastTimeout: "成功调用：p50 %v，p99 %v，p99.99 %v。超时取能容忍短暂停顿的最小值。",
		noTimeout:    "不设超时和并发上限：成功的调用太少。",
		bulkhead:     "并发峰值：%d。上限至少为其 %d 倍，且不低于 %d。",
		inbound:      "不设并发上限：这些是入站调用，由过载规则限制。",
		errors:       "平时有 %.1[1]f%% 的调用失败；%[3]d 次调用中偶然达到 %.0[2]f%% 的情况很少。",
		clumps:       "窗口能容纳已出现的成批错误：最长 %v，最多多出 %.0f 次失败。",
		byTime:       "低峰期为 %s，足以填满窗口。",
		byCount:      "低峰期为 %s，因此窗口按调用次数计算。",
		dryRun:       "设置此项期间，这些规则只报告而不生效。",
		enforced:     "试运行会替换正在生效的规则，因此这里只作为注释。",
		dryTimeout:   "超时无法单独试运行，因此这里只作为注释。",
		opening:      "首次熔断的时间很短，因此误判的代价很小。",
		noBreaker:    "不设熔断器：%.0f%% 的调用失败，故障与平时无从区分。",
	}
)

const listedOutages = 3

// A DryRun says how rules are kept from acting.
type DryRun int

const (
	// Enforced lets them act.
	Enforced DryRun = iota
	// DryResource puts the whole resource in a dry run.
	DryResource
	// DryRules marks each rule, so that the resource's other rules still act.
	DryRules
)

// YAML returns the rules as they stand under a resource's name, unindented, each
// below a comment with its figures. Those whose keys are in enforced are comments too.
func (r Rules) YAML(in *Language, dryRun DryRun, enforced ...string) string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	say := func(format string, args ...any) { line("# "+format, args...) }
	p, n := r.profile, &r.profile.normal

	if n.calls < MinCalls {
		say(in.tooFew, n.calls, MinCalls)
	} else {
		say(in.traffic, n.calls, short(p.last.Sub(p.first)), rate(p.usualRate))
	}
	if r.options.Instances > 1 && !r.Empty() {
		say(in.shared, r.options.Instances)
	}
	for _, o := range r.Outages[:min(len(r.Outages), listedOutages)] {
		say(in.outage, o.From.UTC().Format("2006-01-02 15:04:05 UTC"), short(o.To.Sub(o.From)))
	}
	if more := len(r.Outages) - listedOutages; more > 0 {
		say(in.moreOutages, more)
	}
	if n.calls < MinCalls {
		return b.String()
	}
	dry := ""
	if dryRun == DryRules {
		dry = ", dry_run: true"
	} else if dryRun == DryResource && !r.Empty() {
		say(in.dryRun)
		line("dry_run: true")
	}

	rule := func(key, format string, args ...any) {
		fields := fmt.Sprintf(format, args...)
		if slices.Contains(enforced, key) {
			say(in.enforced)
			say("%s: {%s}", key, fields)
		} else {
			line("%s: {%s%s}", key, fields, dry)
		}
	}

	slowest := p.slowest()
	p50, p99 := min(n.successes.Quantile(0.5), slowest), min(n.successes.Quantile(0.99), slowest)
	switch r.Timeout {
	case 0:
		say(in.noTimeout)
	case minTimeout:
		say(in.leastTimeout, short(p50), short(p99), short(slowest))
	default:
		say(in.timeout, short(p50), short(p99), short(slowest), r.factor)
	}
	if r.Timeout > 0 && dryRun == DryRules {
		say(in.dryTimeout)
		say("timeout: %v", r.Timeout)
	} else if r.Timeout > 0 {
		line("timeout: %v", r.Timeout)
	}

	if r.MaxConcurrent > 0 {
		say(in.bulkhead, n.inFlight, headroom, max(minSlots, r.needsSlots()))
		rule("bulkhead", "max_concurrent: %d", r.MaxConcurrent)
	} else if r.Timeout > 0 {
		say(in.inbound)
	}

	c := r.Breaker
	if c.FailureRatio == 0 {
		say(in.noBreaker, 100*p.failed())
		return b.String()
	}
	say(in.errors, 100*p.failed(), 100*c.FailureRatio, c.MinCalls)
	if p.worst.length > 0 {
		say(in.clumps, short(p.worst.length), p.worst.extra)
	}
	quiet := rate(p.quietRate / float64(r.options.Instances))
	window := fmt.Sprint("window: ", c.Window)
	if c.Window > 0 {
		say(in.byTime, quiet)
	} else {
		say(in.byCount, quiet)
		window = fmt.Sprint("window_calls: ", c.WindowCalls)
	}
	say(in.opening)
	rule("breaker", "%s, min_calls: %d, failure_ratio: %v, open_for: %v, open_growth: %v, max_open_for: %v",
		window, c.MinCalls, c.FailureRatio, c.OpenFor, c.OpenGrowth, c.MaxOpenFor)
	return b.String()
}

// short keeps three digits of a duration, or whole seconds.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}

func rate(perSecond float64) string {
	n, unit := perSecond, "/s"
	if n < 1 {
		n, unit = 60*n, "/min"
	}
	if n >= 10 {
		return strconv.FormatFloat(n, 'f', 0, 64) + unit
	}
	return strconv.FormatFloat(n, 'g', 2, 64) + unit
}
