package fit

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/spillway/spillway/internal/stats"
)

const (
	// A spell goes on while this share of the calls that usually succeed fail.
	spellShare = 0.4
	// slowWeight is how many failures a slow call counts as. Far fewer of them
	// would spoil a timeout than it takes failures to spoil a breaker.
	slowWeight = 3
	// spellEnd is the most evidence of health, in failures, that a spell needs to end.
	spellEnd = 5
	// leastChance stands in for a share of bad calls that is usually nil.
	leastChance = 0.02
	// A spell that chance gives once in e^surprising, a million, is not chance.
	surprising = 14

	// A spell shorter than minOutage is never an outage. One of sureOutage, with
	// sureCalls bad calls, is one however often it comes.
	minOutage  = 3 * time.Second
	sureOutage = time.Minute
	sureCalls  = 100
	// maxSpells is how many await judgment, and maxOutages how many are listed.
	maxSpells  = 16
	maxOutages = 1000
)

// A tally sums steps.
type tally struct {
	calls, failures, slow float64
	span                  time.Duration // of the steps, without the gaps between them
	successes             stats.Latency
	longest               time.Duration
	inFlight              int
}

func (t *tally) add(u *tally) {
	t.calls, t.failures, t.slow, t.span = t.calls+u.calls, t.failures+u.failures, t.slow+u.slow, t.span+u.span
	t.longest, t.inFlight = max(t.longest, u.longest), max(t.inFlight, u.inFlight)
	addLatency(&t.successes, &u.successes)
}

// A spell is a run of steps in which far more calls than usual failed or were slow.
// It is either a clump, which is part of normal traffic, or an outage.
type spell struct {
	Outage
	tally
	// edges are the steps on either side, in which it began and ended.
	edges tally
}

// length does not count long silences, which say nothing.
func (s *spell) length() time.Duration { return min(s.To.Sub(s.From), 3*s.span) }

// An Outage is a time that was left out of the fit.
type Outage struct{ From, To time.Time }

// A clump is a spell that the breaker must sit through.
type clump struct {
	length time.Duration
	// extra counts the failures beyond the usual, and weight is the time that they
	// would take if every call failed.
	extra  float64
	weight time.Duration
}

// A Profile sums up a resource's normal traffic.
type Profile struct {
	// From the Survey. Rates are calls a second.
	usualFailed, quietRate, usualRate float64
	slow                              time.Duration

	first, last time.Time
	normal      tally
	worst       clump // the most of each figure
	outages     []Outage
	excluded    tally
	spells      []*spell // longest first

	// A step is held back, since a spell may have begun in it. While one is open,
	// this holds the steps since it was last at its worst.
	held            tally
	open            *spell
	score, recovery float64
	lastEnd         time.Time // of the open spell's calls
	draining        time.Time // until then, an outage's calls are still in flight
}

// Add takes the next step.
func (p *Profile) Add(step *Step) {
	abandoned := over(&step.Ignored, p.slow) // callers who gave up on a hang
	t := tally{
		calls: float64(step.Failures + step.Successes.Count() + abandoned), failures: float64(step.Failures),
		slow: float64(over(&step.Successes, p.slow) + abandoned),
		span: step.Span, successes: step.Successes, longest: step.Longest, inFlight: step.InFlight,
	}
	if step.Start.Before(p.draining) {
		t.inFlight = 0
	}
	if p.last = step.Start.Add(step.Span); p.first.IsZero() {
		p.first = step.Start
	}
	excess := t.failures + slowWeight*t.slow - t.calls*(p.usualFailed+spellShare*(1-p.usualFailed))
	if p.open == nil && excess <= 0 {
		p.normal.add(&p.held)
		p.held = t
		return
	}
	if p.open == nil {
		p.open = &spell{Outage: Outage{From: step.Start}, edges: p.held}
		p.held, p.score, p.recovery = tally{}, 0, 0
	}
	if step.LastEnd.After(p.lastEnd) {
		p.lastEnd = step.LastEnd
	}
	p.held.add(&t)
	switch p.recovery -= excess; {
	case p.recovery < 0:
		p.open.add(&p.held)
		p.open.To, p.held, p.score, p.recovery = p.last, tally{}, p.score-p.recovery, 0
	case p.recovery >= min(p.score, spellEnd):
		p.endSpell()
	}
}

func (p *Profile) endSpell() {
	s := p.open
	s.edges.add(&p.held)
	p.open, p.held = nil, tally{}
	chance := max(s.calls*divergence(s.failures/s.calls, max(p.usualFailed, leastChance)), s.calls*divergence(s.slow/s.calls, leastChance)) < surprising
	switch {
	case chance:
		p.normal.add(&s.tally)
		p.normal.add(&s.edges)
		return
	case s.length() < minOutage:
		p.accept(s)
		return
	case s.length() >= sureOutage && s.failures+s.slow >= sureCalls:
		p.exclude(s)
	default:
		at, _ := slices.BinarySearchFunc(p.spells, s, func(a, b *spell) int { return cmp.Compare(b.length(), a.length()) })
		if p.spells = slices.Insert(p.spells, at, s); len(p.spells) > maxSpells {
			p.accept(p.spells[maxSpells])
			p.spells = p.spells[:maxSpells]
		}
	}
	p.draining = p.lastEnd
}

// accept makes a spell part of the norm.
func (p *Profile) accept(s *spell) {
	p.normal.add(&s.tally)
	p.normal.add(&s.edges)
	p.sitThrough(s)
}

func (p *Profile) sitThrough(s *spell) {
	extra := s.failures - p.usualFailed*s.calls
	if weight := time.Duration(float64(s.length()) * extra / s.calls); weight > 0 {
		p.worst = clump{max(p.worst.length, s.length()), max(p.worst.extra, extra), max(p.worst.weight, weight)}
	}
}

func (p *Profile) exclude(s *spell) {
	p.excluded.add(&s.tally)
	p.excluded.add(&s.edges)
	if len(p.outages) < maxOutages {
		p.outages = append(p.outages, s.Outage)
	}
}

// settle judges the spells that are left. Those that come often are the norm, as
// are those not far longer, since opening for each would cost too many good calls.
func (p *Profile) settle() {
	if p.open != nil {
		p.endSpell()
	}
	p.normal.add(&p.held)
	var common time.Duration
	// An opening refuses a few seconds of good calls, and one in two hours can be borne.
	if often := min(max(int(p.last.Sub(p.first)/(2*time.Hour)), 4), 12); len(p.spells) >= often {
		common = p.spells[often-1].length()
	}
	for _, s := range p.spells {
		if s.length() <= 3*common {
			p.accept(s)
			continue
		}
		if p.exclude(s); s.length() < minWindow { // over before an opening could help
			p.sitThrough(s)
		}
	}
	p.held, p.spells = tally{}, nil
	slices.SortFunc(p.outages, func(a, b Outage) int { return a.From.Compare(b.From) })
}

// divergence is the evidence in each call that the share seen is no chance result
// of the usual one. By Chernoff's bound, n calls reach it once in e^(n×divergence).
func divergence(seen, usual float64) float64 {
	if seen <= usual {
		return 0
	}
	d := seen * math.Log(seen/usual)
	if seen < 1 {
		d += (1 - seen) * math.Log((1-seen)/(1-usual))
	}
	return d
}

// unseenQuiet is how many times quieter than the last few minutes a night may be.
const unseenQuiet = 5

// A Lifetime is all of a resource's calls, of which the steps are only the last.
type Lifetime struct {
	Span                          time.Duration
	Successes, Failures, Timeouts uint64
	// Latency holds the durations of successes and failures alike.
	Latency stats.Latency
}

// Widen fills in what a few minutes of steps cannot show: the slowest calls, and
// everything if the steps hold too few normal calls. It follows the last Add.
func (p *Profile) Widen(all Lifetime, now time.Time) {
	p.settle()
	n := &p.normal
	calls, failures := float64(all.Successes+all.Failures)-p.excluded.calls, float64(all.Failures)-p.excluded.failures
	var ongoing bool
	if n.calls < MinCalls || n.failures/n.calls > failures/calls+spellShare/2 {
		if ongoing = n.calls >= MinCalls; ongoing { // the steps are all one outage
			calls, failures = calls-n.calls, failures-n.failures
			p.outages, p.worst, *n = []Outage{{p.first, p.last}}, clump{}, tally{}
		}
		n.calls, n.failures = max(calls, 0), min(max(failures, 0), calls)
		p.first, p.last = now.Add(-all.Span), now
		p.usualRate = n.calls / max(all.Span.Seconds(), 1)
		p.quietRate = p.usualRate
	}
	p.quietRate /= unseenQuiet
	if n.calls < MinCalls || all.Latency.Count() < MinCalls {
		return
	}
	// The calls of outages cannot be told apart, so they are taken for the slowest.
	drop := uint64(max(float64(all.Timeouts), float64(all.Failures)-n.failures/n.calls*float64(all.Latency.Count())) + p.excluded.slow)
	if ongoing { // and began before the steps
		drop = max(drop, all.Failures)
	}
	keep := max(2*n.longest, 2*all.Latency.Quantile(0.5))
	for bin := len(all.Latency) - 1; bin > 0 && stats.Bound(bin-1) >= keep; bin-- {
		dropped := min(drop, all.Latency[bin])
		all.Latency[bin], drop = all.Latency[bin]-dropped, drop-dropped
	}
	n.successes, n.longest = all.Latency, all.Latency.Quantile(1)
	n.inFlight = max(n.inFlight, int(math.Ceil(p.usualRate*n.successes.Quantile(0.99).Seconds())))
}
