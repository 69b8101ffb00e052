package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// barNames lists the bars, which the package comment explains.
var barNames = []string{"harm", "bystander", "held", "useful", "critical", "p99", "tenants", "free", "recovery"}

// A verdict is how a run fared against one bar.
type verdict struct {
	bar    string
	used   float64 // of what the bar allows, so that over 1 is a miss
	figure string
}

func (v verdict) missed() bool { return v.used > 1 }

type calls []*call

func (cs calls) where(keep func(*call) bool) (kept calls) {
	for _, c := range cs {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (cs calls) of(r role) calls { return cs.where(func(c *call) bool { return c.flow.role == r }) }
func (cs calls) critical() calls { return cs.where(func(c *call) bool { return c.critical }) }
func (cs calls) lost() int       { return len(cs) - len(cs.where((*call).useful)) }

// p99 is that of the useful replies.
func (cs calls) p99() time.Duration {
	var times []time.Duration
	for _, c := range cs.where((*call).useful) {
		times = append(times, c.took)
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[(len(times)-1)*99/100]
}

func (cs calls) longestHeld() (longest time.Duration) {
	for _, c := range cs {
		longest = max(longest, c.held)
	}
	return longest
}

// sentIn returns the calls that clients sent in a span.
func (r *run) sentIn(s span) calls {
	return calls(r.calls).where(func(c *call) bool { return !c.nested && s.has(c.sent) })
}

func (r *run) sent() calls { return calls(r.calls).where(func(c *call) bool { return !c.nested }) }

// A result is the judgement of one scenario.
type result struct {
	scenario
	verdicts []verdict
	calls    int
	held     time.Duration // the longest, on routes with no waits of their own
	// The figures of a surge, with its start included.
	useful, critical float64
	timeline         string
}

func judge(t *testing.T, s scenario, p protection, withTimeline bool) result {
	got := play(t, s, p, withTimeline)
	plain := got // a shedder that held and refused nothing has shown the unprotected run
	if p == ideal || got.interfered() {
		plain = play(t, s, unprotected, false)
	}
	res := result{scenario: s, calls: len(got.calls), verdicts: []verdict{got.heldBar()}}
	res.held = calls(got.calls).where(func(c *call) bool { return c.route.ownWait == 0 }).longestHeld()
	if s.surge == nil && plain.sent().lost() == 0 && plain.swamped.Load() == 0 {
		res.verdicts = append(res.verdicts, harmBar("harm", got.sent()))
	}
	if others := plain.sent().of(bystander); len(others) > 0 && others.lost() == 0 {
		res.verdicts = append(res.verdicts, harmBar("bystander", got.sent().of(bystander)))
	}
	if s.surge != nil {
		judged := span{plain.onset(), s.surge.to}
		verdicts := got.surgeBars(judged)
		if p == shedder && slices.ContainsFunc(verdicts, verdict.missed) {
			best := play(t, s, ideal, false).surgeBars(judged)
			verdicts = slices.DeleteFunc(verdicts, func(v verdict) bool {
				return v.missed() && slices.ContainsFunc(best, func(b verdict) bool { return b.bar == v.bar && b.missed() })
			})
		}
		res.verdicts = append(res.verdicts, verdicts...)
		critical := got.sentIn(s.surge.span).critical()
		res.useful, res.critical = got.usefulShare(s.surge.span), 1-float64(critical.lost())/float64(max(len(critical), 1))
	}
	if withTimeline {
		res.timeline = timeline(got, plain)
	}
	return res
}

func (r *run) interfered() bool {
	return slices.ContainsFunc(r.calls, func(c *call) bool { return !c.ran || c.held > 0 })
}

func harmBar(bar string, cs calls) verdict {
	return lossBar(bar, cs.lost(), len(cs), 0.001*float64(len(cs))-1e-9)
}

func servedBar(bar string, cs calls) verdict {
	return lossBar(bar, cs.lost(), len(cs), max(0.01*float64(len(cs)), 1))
}

func lossBar(bar string, lost, of int, allowed float64) verdict {
	return verdict{bar, float64(lost) / allowed, fmt.Sprintf("lost %d of %d (%.2f%%)", lost, of, 100*float64(lost)/float64(max(of, 1)))}
}

func (r *run) heldBar() verdict {
	worst := verdict{"held", 0, "held no call"}
	for _, c := range r.calls {
		rt := c.route
		allowed := 2*sec + scale(5*rt.latency.mean, rt.change.peak()) + rt.ownWait
		if rt.rules != nil && rt.rules.Deadline != nil {
			if allowed = min(allowed, *rt.rules.Deadline); c.expired {
				return verdict{"held", 2, fmt.Sprintf("ran a call to %s with no time left, after %v", rt.path, short(c.held))}
			}
		}
		if used := float64(c.held) / float64(allowed); used > worst.used {
			worst = verdict{"held", used, fmt.Sprintf("held a call to %s for %v, of %v allowed", rt.path, short(c.held), short(allowed))}
		}
	}
	return worst
}

// notice returns how long a surge needs to show in the calls that end.
func (u *surge) notice() time.Duration {
	return scale(3*u.route.latency.mean+scale(sec, 20/u.route.capacity()), u.route.change.peak())
}

// settle returns how long after its start a surge must be held, given how long it
// could pass for a burst.
func (u *surge) settle(doubt time.Duration) time.Duration {
	return scale(max(doubt, u.notice()), u.load) + sec
}

// onset returns, from an unprotected run, when the bars of its surge begin to apply.
func (r *run) onset() time.Duration {
	u, plain := r.surge, r.surge.to
	if at := time.Duration(r.swamped.Load()); at > 0 {
		plain = at
	}
	if lost := r.sentIn(u.span).where(func(c *call) bool { return !c.useful() }); len(lost) >= 10 {
		c := lost[9]
		if c.late() {
			plain = min(plain, c.sent+c.flow.patience)
		} else {
			plain = min(plain, c.sent+c.took)
		}
	}
	return u.from + u.settle(plain-u.from)
}

// usefulShare returns the share of the pool's time that went to useful replies.
// Counting time, not replies, takes out the luck of which calls were short.
func (r *run) usefulShare(s span) float64 {
	var used time.Duration
	p := r.surge.route.pool
	for _, c := range r.calls {
		if c.route.pool == p && c.useful() {
			used += max(min(c.slot.to, s.to)-max(c.slot.from, s.from), 0)
		}
	}
	return float64(used) / float64(p.slots) / float64(s.to-s.from)
}

func (r *run) surgeBars(judged span) (verdicts []verdict) {
	u := r.surge
	add := func(bar string, cs calls) {
		if len(cs) > 0 {
			verdicts = append(verdicts, servedBar(bar, cs))
		}
	}
	p99Bar := func(bar string, cs calls) verdict {
		p99 := cs.where(func(c *call) bool { return c.route == u.route }).p99()
		return verdict{bar, float64(p99) / float64(u.route.p99Bar()), fmt.Sprintf("p99 %v, of %v allowed", short(p99), short(u.route.p99Bar()))}
	}
	add("free", r.sent().of(free))
	if judged.to-judged.from < sec {
		return verdicts // by chance, too little of it was overload
	}

	useful, want := r.usefulShare(judged), 0.9
	if u.load > 3 {
		want = 0.8
	}
	during := r.sentIn(judged)
	verdicts = append(verdicts, verdict{"useful", (1 - useful) / (1 - want), fmt.Sprintf("%.0f%% useful %v", 100*useful, judged)}, p99Bar("p99", during))
	add("critical", during.critical())
	add("tenants", during.of(otherTenant))

	after := r.sentIn(span{u.to + sec, r.length})
	recovery := lossBar("recovery", after.lost(), len(after), max(0.001*float64(len(after)), 0.5))
	if slow := p99Bar("recovery", after); slow.used > recovery.used {
		recovery = slow
	}
	return append(verdicts, recovery)
}
