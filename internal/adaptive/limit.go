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

// A Limit is a limit on calls in flight that follows their latency. There is
// none until calls are slow. The zero value is ready to use.
type Limit struct {
	// DryRun says that the limit is not enforced, so that no experiment can work.
	// It is then only an estimate, set while calls are slow and piling up.
	DryRun bool

	limit   float64 // 0 for none
	proven  bool
	probing bool
	epoch   uint32
	reason  string

	round round
	mark  round // the round that a descent is judged against; empty if none
	// draining says that more calls are in flight than a new limit allows.
	draining bool

	latency                             time.Duration // of the last round
	heardAt, reachedAt, probeAt, settle time.Duration
}

// Value returns the limit, or 0 if there is none.
func (l *Limit) Value() int { return int(math.Round(l.limit)) }

// OnTrial reports whether there is a limit that has not yet been shown to cost
// nothing. Calls over it should wait, for up to Patience, and not be refused.
func (l *Limit) OnTrial() bool { return l.limit > 0 && !l.proven }

// Patience returns how long a trial may hold a call back.
func (l *Limit) Patience() time.Duration { return time.Second + 4*l.latency }

// Epoch goes up whenever the baselines of the calls under this limit are found
// to be wrong. Each should then be rebased.
func (l *Limit) Epoch() uint32 { return l.epoch }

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
func (l *Limit) Stale(now time.Duration) bool { return now-l.heardAt > 2*l.Patience() }

// Reset lifts the limit, and sets DryRun.
func (l *Limit) Reset(dryRun bool) { *l = Limit{DryRun: dryRun, epoch: l.epoch} }

// Observe learns from a call that ended at now, one of inFlight.
func (l *Limit) Observe(now time.Duration, s Sample, inFlight int) {
	if l.limit == 0 || l.DryRun {
		l.watch(now, s, inFlight)
		return
	}
	l.heardAt = now
	full := inFlight >= l.Value()
	if full {
		l.reachedAt = now
	}
	if l.draining && inFlight <= l.Value() {
		l.draining, l.round.began = false, now+l.settle
	}
	if l.draining || now < l.round.began {
		return // the call belongs to the limit before
	}
	if l.round.add(s, inFlight, full); l.round.complete(now) {
		l.review(now, l.round)
	}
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
	switch slow := r.slow() && queued >= crowd; {
	case slow && r.swamped():
		l.start(now, max(rate*r.target(), crowd), "calls take %v, not the usual %v, and are piling up")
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
	l.latency, l.reachedAt = time.Duration(r.latency()), now
	l.proven, l.probing, l.mark, l.limit = l.DryRun, false, round{}, 0
	l.reason = fmt.Sprintf(why, rounded(r.latency()), rounded(r.baseline()))
	l.planProbe(now)
	l.set(now, limit)
}

// review sets the limit for the next round from the one that has ended.
func (l *Limit) review(now time.Duration, r round) {
	latency, goal, n := r.latency(), r.target(), r.concurrency()
	l.latency = time.Duration(latency)
	if l.probing {
		l.endProbe(now, r)
		return
	}
	if l.cutHurt(r) {
		l.epoch++
		l.proven, l.probeAt = false, now
		l.reason = fmt.Sprintf("calls take %v however few run, so that is now usual", rounded(latency))
		l.set(now, 2*max(l.mark.concurrency(), n)+crowd)
		l.mark = round{}
		return
	}
	l.judge(r)
	switch {
	case latency <= goal && now-l.reachedAt > spare:
		l.lift()
	case l.proven && r.full > 0 && latency > 0.8*goal && latency < 1.25*goal && now >= l.probeAt:
		l.probe(now, r, r.baseline())
	case latency > goal && l.proven:
		l.set(now, n*max(goal/latency, 0.25))
	case latency > goal:
		l.set(now, n*max(goal/latency, 0.5))
	case r.full > 0:
		l.set(now, max(l.limit, n*min(goal/latency, 4)+1))
	default:
		l.set(now, l.limit)
	}
}

// descended reports whether r ran few enough calls to be compared with the mark.
func (l *Limit) descended(r round) bool {
	return l.mark.calls > 0 && r.concurrency() <= 0.6*l.mark.concurrency()
}

// cutHurt reports whether calls are still slow, and holding them back has cost
// most of the goodput that it would if they had never queued.
func (l *Limit) cutHurt(r round) bool {
	if r.latency() <= 0.8*r.target() {
		return false
	}
	if l.Value() == 1 && r.latency() > r.target() && r.ok > r.calls/2 {
		if l.mark.calls == 0 {
			l.mark = r
		}
		return true // a call alone cannot queue behind another
	}
	return l.descended(r) && r.goodput() < l.mark.goodput()*math.Pow(r.concurrency()/l.mark.concurrency(), 0.65)
}

// judge notes whether r shows the limit to be holding back a queue, and moves the mark.
func (l *Limit) judge(r round) {
	latency := r.latency()
	onTarget := latency > lateMark(r.baseline()) && latency < 1.25*r.target() && r.full > r.calls/2
	if !l.proven && (onTarget || l.descended(r) && latency > r.target()) {
		l.proven = true
		l.reason = fmt.Sprintf("calls that usually take %v queue behind the handlers; more than %d at once only take longer",
			rounded(r.baseline()), l.Value())
	}
	if latency <= 0.8*r.target() {
		l.mark = round{}
	} else if l.mark.calls == 0 || l.descended(r) || r.concurrency() > l.mark.concurrency() {
		l.mark = r
	}
}

// probe lets in a little less than the bottleneck could use if base were right.
// If base is too high, calls will then take less than it.
func (l *Limit) probe(now time.Duration, r round, base float64) {
	l.probing, l.mark = true, round{}
	l.set(now, r.concurrency()*probeShare*base/r.latency())
}

func (l *Limit) endProbe(now time.Duration, r round) {
	latency := r.latency()
	if latency < (1+probeShare)/2*r.baseline() && r.ok > r.calls/2 {
		l.epoch++
		l.probe(now, r, latency)
		return
	}
	l.probing = false
	l.planProbe(now)
	l.set(now, r.concurrency()*r.target()/latency+1)
}

// planProbe picks a time by chance, so that replicas do not probe together.
func (l *Limit) planProbe(now time.Duration) {
	every := max(probeEvery, 25*l.latency)
	l.probeAt = now + every + rand.N(every)
}

// set starts a round. After a large change it first lets the calls turn over.
func (l *Limit) set(now time.Duration, limit float64) {
	limit = min(max(limit, 1), maxLimit)
	l.draining, l.settle = limit < 0.8*l.limit || limit > 1.25*l.limit, l.latency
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
