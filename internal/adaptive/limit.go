package adaptive

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// crowd is the fewest calls in flight that can be said to queue.
	crowd = 4
	// spare is how long a limit must go unreached to be lifted.
	spare = time.Second
	// probeEvery is the shortest time between looks for a lower baseline.
	probeEvery = 5 * time.Second
	// probeShare is the part of the supposed capacity that such a look lets in.
	probeShare = 0.75
	maxLimit   = 1 << 30
)

// jitter is a variable so that a simulation can repeat exactly.
var jitter = rand.N[time.Duration]

// A phase is how much is known of whether a limit does any good.
type phase uint8

const (
	unproven phase = iota
	rushed         // cut at once to what the rate of completions suggests
	halved         // to see what that costs
	proven
	probing // for a lower baseline
)

// A rush is a first cut that was made in one step.
type rush struct {
	piled int     // calls in flight before it
	rate  float64 // at which they ended, per nanosecond
	owed  float64 // calls by which half that rate has since been missed
}

// failed hears of a call that ended gap after the last, and reports whether the
// rate has fallen off. That of a real bottleneck holds while its queue drains.
func (r *rush) failed(gap time.Duration) bool {
	r.owed = max(r.owed+r.rate/2*float64(gap)-1, 0)
	return r.owed > float64(r.piled)/4+minRoundCalls
}

// A Limit is a limit on calls in flight that follows their latency. There is
// none until calls are slow. The zero value is ready to use.
type Limit struct {
	// DryRun says that the limit is not enforced, so that no experiment can work.
	// It is then only an estimate, set while calls are slow and piling up.
	DryRun bool

	limit      float64 // 0 for none
	phase      phase
	correction Correction
	reason     string

	round round
	mark  round // the round that a cut is judged against
	rush  rush
	// stragglers counts down the calls that may have begun under an earlier limit.
	// It is maxLimit until those in flight are within the new one.
	stragglers int

	latency                     time.Duration // of the last round, or more
	heardAt, reachedAt, probeAt time.Duration
	startedAt                   time.Duration
	wary                        time.Duration // no limit is rushed before this
}

// Value returns the limit, or 0 if there is none.
func (l *Limit) Value() int { return int(math.Round(l.limit)) }

// OnTrial reports whether there is a limit that has not yet been shown to cost
// nothing. Calls over it should wait, for up to Patience, and not be refused.
func (l *Limit) OnTrial() bool { return l.limit > 0 && l.phase < proven && !l.DryRun }

// Latency returns about how long calls take under the limit.
func (l *Limit) Latency() time.Duration { return l.latency }

// Patience returns how long a trial may hold a call back.
func (l *Limit) Patience() time.Duration { return time.Second + 6*l.latency }

// Correction returns the latest that the baselines under this limit need.
func (l *Limit) Correction() Correction { return l.correction }

// Reason says in words why there is a limit, or returns "" if there is none.
func (l *Limit) Reason() string {
	if l.limit == 0 {
		return ""
	}
	return l.reason
}

// Arrive notes that n calls wanted to start. It reports whether it lifted the
// limit because no call has ended for a long time: calls that hang for ever must
// not shut the others out.
func (l *Limit) Arrive(now time.Duration, n int) (lifted bool) {
	l.round.arrivals += float64(n)
	if l.limit == 0 || !l.Stale(now) {
		return false
	}
	l.lift()
	return true
}

// Stale reports whether no call has ended for so long that the limit is void.
func (l *Limit) Stale(now time.Duration) bool { return now-l.heardAt > l.Patience()+time.Second }

// Reset lifts the limit, and sets DryRun.
func (l *Limit) Reset(dryRun bool) { *l = Limit{DryRun: dryRun, correction: l.correction} }

// Observe learns from a call that ended at now, one of inFlight.
func (l *Limit) Observe(now time.Duration, s Sample, inFlight int) {
	if l.limit == 0 || l.DryRun {
		l.watch(now, s, inFlight)
		return
	}
	if !l.hear(now) {
		return
	}
	l.latency += max(time.Duration(s.took)-l.latency, 0) / recentCalls // rounds are too slow to show a rise
	full := inFlight >= l.Value()
	if full {
		l.reachedAt = now
	}
	if l.stragglers > 0 {
		if l.stragglers < maxLimit {
			l.stragglers--
		} else if inFlight <= l.Value() {
			l.stragglers = min(l.Value(), 2*inFlight)
		}
		l.round.began, l.round.arrivals = now, 0
		return
	}
	l.round.turn = min(float64(inFlight), l.limit)
	if l.round.add(s, inFlight, full); l.round.complete(now) {
		l.review(now, l.round)
	}
}

// Drain notes that a call which began at start has ended with no sample, and
// reports whether it was ahead of a limit that stands. In a flood the clients of
// all those calls give up, and their silence must not be taken for a hang.
func (l *Limit) Drain(now, start time.Duration) bool {
	return l.limit > 0 && !l.DryRun && start <= l.startedAt && l.hear(now)
}

// hear notes that a call has ended, and reports whether the limit still stands.
func (l *Limit) hear(now time.Duration) bool {
	if l.phase == rushed && l.rush.failed(now-l.heardAt) {
		l.lift()
		l.wary = now + probeEvery
		return false
	}
	l.heardAt = now
	return true
}

// watch gathers a run of slow calls, and sets a first limit if it lasts.
func (l *Limit) watch(now time.Duration, s Sample, inFlight int) {
	r := &l.round
	if r.calls == 0 || now-l.heardAt > time.Second+time.Duration(s.took) {
		*r = round{began: now}
	}
	l.heardAt = now
	r.add(s, inFlight, false)
	if r.latency() <= r.target() {
		l.limit, *r = 0, round{}
		return
	}
	span := float64(now - r.began)
	if r.calls < crowd || span < max(r.baseline(), float64(minRound))/2 {
		return
	}
	rate := (r.calls - 1) / span
	queued := max(float64(inFlight), rate*r.latency())
	switch slow := r.slow() && !r.skewed() && queued >= crowd; {
	case slow && (r.even() && now >= l.wary || l.DryRun) && (r.swamped() || r.complete(now) && float64(inFlight) > 2*rate*r.latency()):
		l.start(now, max(rate*r.target(), crowd), "calls take %v, not the usual %v, and are piling up")
		l.phase, l.rush = rushed, rush{piled: inFlight, rate: rate}
	case !r.complete(now):
	case slow && !l.DryRun:
		// This holds back next to nothing, but gives a round to judge a cut against.
		l.start(now, queued+2*math.Sqrt(queued), "calls take %v, not the usual %v")
	default:
		l.limit, *r = 0, round{}
	}
}

func (l *Limit) start(now time.Duration, limit float64, why string) {
	r := l.round
	l.latency, l.reachedAt, l.startedAt = time.Duration(r.latency()), now, now
	l.phase, l.limit = unproven, 0
	l.reason = fmt.Sprintf(why, rounded(r.latency()), rounded(r.baseline()))
	l.planProbe(now)
	l.set(now, limit)
}

// review sets the limit for the next round from the one that has ended.
func (l *Limit) review(now time.Duration, r round) {
	latency, goal := r.latency(), r.target()
	l.latency = time.Duration(latency)
	n, full := r.concurrency(), r.full > r.calls/2
	if full {
		n = l.limit // with its fraction, so that small steps add up
	}
	switch {
	case l.phase == probing:
		l.endProbe(now, r)
		return
	case l.phase == halved && l.cutHurt(r):
		l.rebase(r)
		l.reason = fmt.Sprintf("calls take %v however few run, so that is now usual", rounded(latency))
		demand := r.arrivals * latency / float64(now-r.began)
		l.set(now, 2*max(demand, l.mark.concurrency())+crowd)
		l.phase, l.probeAt = unproven, now
		return
	case l.phase == halved && latency > 1.5*goal && n > max(l.mark.concurrency()/3, 2):
		l.set(now, n/2) // one round can be lucky, and a deep cut would follow from it
		return
	case l.phase == rushed && !l.rushHelped(r, full):
		l.phase = unproven
	case l.phase == halved || l.phase == rushed:
		l.reason = fmt.Sprintf("calls that usually take %v queue behind the handlers, and more at once only take longer", rounded(r.baseline()))
		l.phase, l.mark = proven, r
	case l.phase == proven:
		l.doubt(r)
	}

	switch {
	case latency <= goal && now-l.reachedAt > spare:
		l.lift()
	case l.phase == unproven && (latency > goal || full && latency > 0.8*goal):
		l.phase, l.mark = halved, r
		l.set(now, n/2)
	case l.phase == proven && full && latency > 0.8*goal && latency < 1.25*goal && now >= l.probeAt:
		l.probe(now, r, r.baseline())
	case latency > goal:
		l.set(now, n*max(goal/latency, 0.25))
	case r.full > 0 && l.phase == proven && latency > lateMark(r.baseline()):
		l.set(now, max(l.limit, n*min(goal/latency, 1.2)+1))
	case r.full > 0:
		l.set(now, max(l.limit, n*min(goal/latency, 4)+1))
	default:
		l.set(now, l.limit)
	}
}

// cutHurt reports whether the cut from the mark to r has cost most of the
// goodput that it would if calls had never queued.
func (l *Limit) cutHurt(r round) bool {
	if l.mark.concurrency() < 1.5 {
		return r.ok > r.calls/2 // a call alone cannot queue behind another
	}
	return r.goodput() < l.mark.goodput()*math.Pow(r.concurrency()/l.mark.concurrency(), 0.6)
}

// rushHelped reports whether a first cut of half or more has brought latency to
// the target, and so kept the rate that it was worked out from.
func (l *Limit) rushHelped(r round, full bool) bool {
	return full && l.rush.piled >= 2*l.Value()+4*crowd && r.latency() > lateMark(r.baseline()) && r.latency() < 1.25*r.target()
}

// doubt puts a proven limit on trial again if it has been sinking to no avail.
func (l *Limit) doubt(r round) {
	switch n, from := r.concurrency(), l.mark.concurrency(); {
	case r.latency() <= 0.8*r.target() || n > from:
		l.mark = r
	case n <= 0.6*from || l.Value() == 1:
		if r.latency() > r.target() && l.cutHurt(r) {
			l.phase = unproven
		}
		l.mark = r
	}
}

// rebase takes the latency of r to be the baseline.
func (l *Limit) rebase(r round) {
	l.correction = Correction{l.correction.number + 1, float32(r.latency() / r.baseline())}
}

// probe lets in a little less than the bottleneck could use if base were right.
// If base is too high, calls will then take less than it.
func (l *Limit) probe(now time.Duration, r round, base float64) {
	l.phase = probing
	l.set(now, r.concurrency()*probeShare*base/r.latency())
}

func (l *Limit) endProbe(now time.Duration, r round) {
	latency := r.latency()
	if latency < (1+probeShare)/2*r.baseline() && r.ok > r.calls/2 {
		l.rebase(r)
		l.probe(now, r, latency)
		return
	}
	l.phase, l.mark = proven, r
	l.planProbe(now)
	l.set(now, r.concurrency()*r.target()/latency+1)
}

// planProbe picks a time by chance, so that replicas do not probe together.
func (l *Limit) planProbe(now time.Duration) {
	every := max(probeEvery, 25*l.latency, 15*(now-l.round.began))
	l.probeAt = now + every + jitter(every)
}

// set starts a round. After a large change it first lets the calls turn over.
func (l *Limit) set(now time.Duration, limit float64) {
	limit = min(max(limit, 1), maxLimit-1)
	if limit < 0.8*l.limit || limit > 1.25*l.limit {
		l.stragglers = maxLimit
	}
	l.limit, l.round = limit, round{began: now}
}

func (l *Limit) lift() { l.Reset(l.DryRun) }

func rounded(nanoseconds float64) time.Duration {
	d := time.Duration(nanoseconds)
	if d < 10*time.Millisecond {
		return d.Round(10 * time.Microsecond)
	}
	return d.Round(time.Millisecond)
}
