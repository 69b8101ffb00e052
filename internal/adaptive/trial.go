package adaptive

import (
	"math"
	"time"
)

// A drain follows the calls that were let in before a cut, as they end.
type drain struct {
	began, lastAt time.Duration
	ended, lost   float64
	behind        float64 // what [limit.overdue] returned at lastAt
}

// drained counts a call that was let in before the cut.
func (l *limit) drained(now, took time.Duration, end End) {
	d := &l.drain
	d.behind, d.lastAt = max(l.overdue(now)-1, 0), now
	if d.ended++; l.settled && d.ended >= stepCalls {
		l.latency = max(l.latency, min(took, now-d.began).Seconds())
		l.rate = min(l.rate, d.ended/(now-d.began).Seconds())
	}
	l.peers.drainedAt.Store(int64(now))
	if end != Served {
		d.lost++
		l.trialEnd = max(l.trialEnd, now+checkEvery) // to hold calls costs nothing while they are lost anyway
	}
	if !l.sure && d.lost > max(2*stepCalls, d.ended/2) {
		l.deepen(now)
	}
}

// overdue returns by how many calls the drain has lately fallen behind.
func (l *limit) overdue(now time.Duration) float64 {
	d := &l.drain
	least := l.rate / 3 // the rate may have been luck, and other routes may take more
	if l.alone() && now > d.began {
		least = max(least, 0.6*min(l.rate, d.ended/(now-d.began).Seconds()))
	}
	return d.behind + least*(now-d.lastAt).Seconds()
}

// drainsUnlikeAQueue reports whether the drain has shown the cut to be wrong. A queue
// drains as fast as it was served, down to its last call. Calls that are only slow
// end less and less often, and those that hung end all at once.
func (l *limit) drainsUnlikeAQueue(now time.Duration) bool {
	d := &l.drain
	expected := l.rate * (now - d.began).Seconds()
	pause := max(2*stepCalls, l.rate/10) // the calls that one slow call, or a collector's pause, holds up
	return l.overdue(now) > pause+(d.ended+float64(l.running))/20 || d.ended-d.lost > 2.5*expected+4*stepCalls
}

// deepCut returns the limit that would leave only a short queue.
func (l *limit) deepCut() float64 { return l.rate * (l.floor + l.slack()) }

// deepen makes a cautious cut deep.
func (l *limit) deepen(now time.Duration) {
	l.sure = true
	l.set(now, min(l.deepCut(), l.value))
}

// judge ends a round of the trial.
func (l *limit) judge(now time.Duration, latency, rate float64) {
	switch passed := l.good > 0 && (rate > 0.7*l.rate || !l.alone()); {
	case l.round.n == 0 || latency > 0.75*l.latency || l.retries == 3 && !passed:
		l.phase = mistaken
	case !l.sure && (passed || l.good == 0) && l.goodRate(now) < 1.5*l.rate && l.deepCut() < l.value/2:
		// Fewer calls were served as often and sooner, and not because the service recovered.
		l.latency, l.drain = max(latency, l.value/l.rate), drain{began: now, lastAt: now}
		l.deepen(now)
	case l.good == 0:
		l.retries++
		l.set(now, l.value)
	case passed:
		if l.setFloor(l.floor); l.alone() {
			l.promised = l.rate
			l.startRaise(now, max(latency, l.value/rate)) // the trial saw only the first calls to end
		} else { // a raise would gain at the cost of the others
			l.promised, l.latency = l.rate/2, latency
			l.settle(now, l.value)
		}
	case l.sure && float64(l.calls())/rate > max(l.latency/2, checkEvery.Seconds()):
		// By Little's law calls are not much faster, and to try again would hold many.
		l.phase = mistaken
	default: // there was a queue, but the service is slower too
		l.retries++
		l.floor = max(l.floor, latency)
		l.set(now, l.value*min(max(l.rate/rate, 1.5), 16))
	}
}

func (l *limit) startRaise(now time.Duration, latency float64) {
	l.phase, l.latency, l.unprobed, l.goodBefore = raise, latency, l.value, l.goodRate(now)
	l.set(now, 2*l.value)
}

// endRaise takes the limit back if it has only made calls slower.
func (l *limit) endRaise(now time.Duration, latency float64) {
	switch good := l.goodRate(now); {
	case l.fallsShort(now, latency), !l.alone(): // perhaps for the raise, so the next round decides
		l.settle(now, l.unprobed)
	case !l.reached:
		l.set(now, l.value)
	case good < 1.2*l.goodBefore, good < 1.7*l.goodBefore && latency > 1.4*l.latency:
		// Only the plainest result is proof enough. Any other waits for a steady round.
		l.proven = good > 0.8*max(l.goodBefore, l.rate) && good < 1.3*min(l.goodBefore, l.rate) && latency > 1.4*l.latency
		l.settle(now, l.unprobed)
	case good > 2.5*l.rate && !l.slow(latency): // far more calls end than the bottleneck seemed to allow
		l.phase = mistaken
	default:
		l.retries++
		l.setFloor(max(l.floor, min(l.latency, latency)))
		l.startRaise(now, latency)
	}
}

// settle makes the limit steady.
func (l *limit) settle(now time.Duration, value float64) {
	l.phase, l.probeAt, l.unprobed = steady, now, value
	l.peers.nextProbe.Store(max(l.peers.nextProbe.Load(), int64(now+probeEvery/2)))
	l.set(now, value)
}

// fallsShort reports whether calls are slow again, and fewer end than was promised.
func (l *limit) fallsShort(now time.Duration, latency float64) bool {
	due := l.promised * (now - l.changed).Seconds()
	return l.reached && l.good+l.late < 0.7*due-2*math.Sqrt(due) && l.slow(latency)
}

func (l *limit) goodRate(now time.Duration) float64 { return l.good / (now - l.changed).Seconds() }
