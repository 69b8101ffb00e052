package adaptive

import (
	"math"
	"time"
)

// drain counts a call that was let in before the cut.
func (l *limit) drain(now, took time.Duration, end End) {
	if l.drained++; l.settled && l.drained >= stepCalls {
		l.latency = max(l.latency, min(took, now-l.began).Seconds())
		l.rate = min(l.rate, l.drained/(now-l.began).Seconds())
	}
	l.peers.drainedAt.Store(int64(now))
	if end != Served {
		l.drainedLost++
		l.trialEnd = max(l.trialEnd, now+checkEvery) // to hold calls costs nothing while they are lost anyway
	}
}

// drainsLong reports whether calls have kept ending for seconds after a deep cut,
// as they do from a queue, and a second of them is still to come.
func (l *limit) drainsLong(now time.Duration) bool {
	return l.phase == trial && !l.settled && l.sure && now-l.began >= longWait+seconds(3*l.floor) &&
		l.drained >= 4*stepCalls && float64(l.running)-l.value > l.rate
}

// mayRefuse reports whether the calls over the limit may be refused. Before it is
// proven, that takes the loss or long wait of those that were let in before the cut.
func (l *limit) mayRefuse(now time.Duration) bool {
	return l.proven || l.drainsLong(now) || l.phase == trial && l.sure && l.drainedLost > max(2*stepCalls, l.drained/2)
}

// judge ends a round of the trial.
func (l *limit) judge(now time.Duration, latency, rate float64) {
	switch passed := l.good > 0 && (rate > 0.7*l.rate || !l.alone()); {
	case l.round.n == 0 || latency > 0.75*l.latency || l.retries == 3 && !passed:
		l.phase = mistaken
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
		l.proven = true
		l.settle(now, l.unprobed)
	case good > 2.5*l.rate && latency < 2*(l.floor+l.slack()): // far more calls end than the bottleneck seemed to allow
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
	return l.reached && l.good+l.late < 0.7*due-2*math.Sqrt(due) && latency > 2*(l.floor+l.slack())
}

func (l *limit) goodRate(now time.Duration) float64 { return l.good / (now - l.changed).Seconds() }
