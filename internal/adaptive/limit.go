package adaptive

import (
	"math"
	"sync/atomic"
	"time"
)

// A phase is what a limit is doing.
type phase uint8

const (
	// A trial is a first cut. If calls were queueing, good ones end as often as
	// before, and sooner.
	trial phase = iota
	// A raise doubles a limit that has passed its trial, which it may have done by
	// luck. If the bottleneck is full, the calls that this adds only queue there.
	raise
	// A steady limit keeps a short queue at the bottleneck.
	steady
	// A probe halves the limit for a moment, to measure the latency with no queue.
	probe
	// A probed limit stays halved until the other routes have measured too.
	probed
	// A mistaken limit did not make calls faster, and must be lifted.
	mistaken
)

// probeEvery is the least time between probes that nothing has prompted.
const probeEvery = 2 * time.Second

// peers is what the limits of several routes know of each other. They may share a
// bottleneck, whose queue empties only if all are cut at once. A route that
// measured alone would take the others' queue for normal, and then they its own.
type peers struct {
	count     atomic.Int64 // len(Routes.limited), for those who do not hold its lock
	slowest   atomic.Int64 // of their floors
	drainedAt atomic.Int64 // when a call last ended that was admitted before its route's trial
	probeAt   atomic.Int64 // the start of the last probe
	probingAt atomic.Int64 // when one was last seen still to be measuring
	nextProbe atomic.Int64
}

// A limit is a number of calls in flight, steered by their latency in rounds.
// Latencies are in seconds, and rates in calls a second.
type limit struct {
	value float64
	phase phase
	suspicion
	peers *peers

	changed time.Duration // the value, or when calls in flight came down to it
	settled bool          // they have
	round   moments
	good    float64 // calls that ended well in this round
	late    float64 // calls whose callers had left, which may have waited elsewhere
	reached bool    // a call had to wait in it
	endedAt time.Duration
	running int // at that time

	began, trialEnd time.Duration
	drain           drain
	retries         int
	raisedAgain     bool
	// promised is the rate that the limit must keep up until calls are shed. A
	// dependency may recover by itself during the trial, and then slow down again.
	promised float64
	proven   bool // it has, for a whole round; until then its queue does not shed

	probeAt    time.Duration // the start of the last probe that it took part in
	unprobed   float64       // the value before that, or before the present raise
	goodBefore float64       // the rate of good calls before that raise
}

func newLimit(s suspicion, p *peers, now time.Duration, running int) *limit {
	l := &limit{suspicion: s, peers: p, began: now, endedAt: now, drain: drain{began: now, lastAt: now}, trialEnd: now + longWait + seconds(5*s.floor)}
	value := min(l.deepCut(), 0.75*float64(running))
	if !s.sure {
		value = max(value, float64(running)/2)
	}
	l.set(now, value)
	return l
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (l *limit) alone() bool { return l.peers.count.Load() <= 1 }

// slack is the wait at the bottleneck that keeps it busy. So that a route is not
// squeezed out by a slower one, it bears that one's wait too, within reason, and
// always keeps half a call queueing.
func (l *limit) slack() float64 {
	slowest := min(time.Duration(l.peers.slowest.Load()).Seconds(), 0.05+4*l.floor)
	if l.alone() {
		slowest = 0
	}
	return max(l.floor, slowest)/2 + 0.002 + min(0.5/l.rate, 0.025+l.floor/2)
}

// slow reports whether a latency is far above what the limit aims at.
func (l *limit) slow(latency float64) bool { return latency > 2*(l.floor+l.slack()) }

func (l *limit) calls() int { return int(math.Round(l.value)) }

func (l *limit) set(now time.Duration, value float64) {
	l.settled = value >= l.value && l.settled
	l.value, l.changed, l.round, l.good, l.late, l.reached = max(value, 1), now, moments{}, 0, 0, false
}

// observe hears of a call that has ended, leaving this many in flight. Costly says
// that calls are being shed, or optional work given up.
func (l *limit) observe(now, took time.Duration, end End, running int, costly bool) {
	if l.endedAt, l.running = now, running; costly {
		l.promised = 0
	}
	if !l.settled {
		l.settled, l.changed = running < l.calls(), now
		if l.phase == trial {
			l.drained(now, took, end)
		}
		return
	}
	if l.phase == trial && int64(l.changed) < l.peers.drainedAt.Load() {
		l.set(now, l.value) // it may have queued behind another route's backlog
		return
	}
	switch end {
	case Served:
		l.good++
	case Abandoned:
		l.late++
	}
	// Calls from before the change say nothing of it. But the first of the new ones
	// to end are the fast ones, so only a trial, which is in a hurry, goes by those.
	elapsed := (now - l.changed).Seconds()
	counts, least := elapsed > l.latency, 1.5*l.latency
	switch l.phase {
	case trial:
		counts, least = took <= now-l.changed, 2*l.round.mean()
	case raise:
		counts, least = elapsed > 1.75*l.latency, 2.25*l.latency
		l.reached = running+1 >= l.calls()
	}
	// A quick failure tells nothing, but a slow one is how a call that hangs may end.
	if counts && (end == Served || end == Abandoned || end == Failed && took.Seconds() > 2*l.floor) {
		l.round.add(min(took.Seconds(), 8*max(l.latency, l.floor))) // a long poll must not pass for a queue
	}
	n := l.round.n
	if enough := n >= 2*stepCalls && l.round.deviation() < 0.1*math.Sqrt(n)*l.round.mean() || n >= 128 || n >= stepCalls/2 && elapsed > 1; enough &&
		elapsed >= max(least, 0.025) {
		l.endRound(now, costly)
	}
}

// tick acts on what no call's end would show.
func (l *limit) tick(now time.Duration) {
	draining, usual := l.phase == trial && !l.settled, l.latency
	if draining {
		usual = l.floor
	}
	switch {
	case now-l.endedAt > max(checkEvery, seconds(4*usual), seconds(min(2*stepCalls/l.rate, 2*l.latency))),
		draining && (now > l.trialEnd && !l.sure || l.drainsUnlikeAQueue(now)):
		l.phase = mistaken
	case l.phase == trial && l.settled && now-l.changed > seconds(max(1.5*l.latency, 2*l.floor+2*stepCalls/l.rate)):
		l.endRound(now, false)
	case l.phase == steady && int64(l.probeAt) < l.peers.probeAt.Load():
		l.startProbe(now)
	case l.phase == probe:
		l.peers.probingAt.Store(int64(now))
	case l.phase == probed && (int64(now-tickEvery) > l.peers.probingAt.Load() || now-l.probeAt > longWait):
		l.endProbe(now)
	}
}

func (l *limit) endRound(now time.Duration, costly bool) {
	latency, rate := l.round.mean(), (l.good+l.late)/(now-l.changed).Seconds()
	switch l.phase {
	case trial:
		l.judge(now, latency, rate)
	case raise:
		l.endRaise(now, latency)
	case steady:
		switch {
		case l.fallsShort(now, latency):
			l.phase = mistaken
		case !l.proven && !l.raisedAgain && l.alone() && l.slow(latency):
			l.raisedAgain = true // the first raise was compared with a trial that saw only fast calls
			l.startRaise(now, latency)
		default:
			l.proven = true
			l.steer(now, latency, rate, costly)
		}
	case probe:
		l.measure(now, latency, rate)
	}
}

// measure ends a probe. The floor rises only if the cut did next to nothing, so
// that overload cannot become normal.
func (l *limit) measure(now time.Duration, latency, rate float64) {
	fell, floor := latency/l.latency, l.floor
	if chance := 2 * l.round.deviation() / math.Sqrt(l.round.n); fell > 0.8 && l.slow(latency-chance) && l.alone() {
		// The service has slowed, and steering would take many rounds to catch up.
		l.setFloor(latency)
		l.latency, l.unprobed = latency, l.unprobed*min(latency/floor, 4)
		l.endProbe(now)
		return
	}
	if fell > 0.8 || latency < floor {
		l.floor = latency
	}
	l.setFloor(l.floor)
	if l.phase = probed; fell < 0.65 && latency > floor+l.slack() {
		l.unprobed = l.value // calls still queue
	}
	if fell < 0.6 && latency < 0.8*floor && l.calls() > 1 {
		l.latency, l.rate = latency, rate // and may be faster still
		l.startProbe(now)
	} else if l.alone() {
		l.endProbe(now)
	}
}

// steer moves the limit by the calls that queue beyond the slack, or fall short
// of it. It is not lowered while calls only wait, since a cut has nothing to gain.
func (l *limit) steer(now time.Duration, latency, rate float64, costly bool) {
	l.latency, l.rate = latency, max(rate, l.rate/2)
	busy := l.rate * latency
	change := min(l.rate*(l.floor+l.slack()-latency), busy)
	if change < 0 {
		change /= 2 // a round may be slow by chance, and too low a limit costs throughput
	}
	if change < 0 && !costly || change > 0 && !l.reached {
		change = 0
	}
	// A limit that has had to halve may be chasing a latency that is gone.
	halved := l.value < l.unprobed/2 && now-l.probeAt > probeEvery/4
	if costly && (halved || int64(now) >= l.peers.nextProbe.Load()) {
		l.peers.probeAt.Store(int64(now))
		l.peers.nextProbe.Store(int64(now + probeEvery))
		l.peers.slowest.Store(0)
		l.startProbe(now)
		return
	}
	l.set(now, l.value+change)
}

func (l *limit) setFloor(latency float64) {
	l.floor = latency
	l.peers.slowest.Store(max(l.peers.slowest.Load(), int64(seconds(latency))))
}

func (l *limit) startProbe(now time.Duration) {
	l.phase, l.probeAt, l.unprobed = probe, now, l.value
	l.peers.probingAt.Store(int64(now + tickEvery)) // by when the others will have started
	l.set(now, l.value-min(l.rate*l.latency, l.value)/2)
}

// endProbe puts off the next probe for long enough that probes cost little.
func (l *limit) endProbe(now time.Duration) {
	l.peers.nextProbe.Store(max(l.peers.nextProbe.Load(), int64(now+10*(now-l.probeAt))))
	l.phase, l.probeAt = steady, now
	l.set(now, l.unprobed)
}
