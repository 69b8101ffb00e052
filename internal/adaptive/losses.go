package adaptive

import "math"

// losing looks for callers who give up on calls that are slow in the way that
// good ones are. If the good ones are as fast as ever, something hangs instead.
func (e *evidence) losing(step stretch, lost sample, running float64) (suspicion, bool) {
	share, good := lost.n/(lost.n+step.good.n), step.good
	if good.n < e.latest.n {
		good = e.latest
	}
	slower := e.swollen && good.typical() >= 3*e.best && math.Log(good.typical()/e.best) > e.chance(good) && e.farAboveUsual(running)
	// In a first-come queue, the calls that are served have only just made it.
	justInTime := good.typical() >= 0.75*lost.typical() && (e.swollen && good.typical() >= 2*e.best || share > 0.9)
	ok := lost.n >= 3 && share >= lossShare && running >= 4 && good.typical() >= lost.typical()/4 && (slower || justInTime)
	return suspicion{rate: e.steady.rate(), latency: lost.typical(), floor: e.best * e.usual.good.skew(), sure: share >= 0.5 || e.pile > 0 && e.surges(e.piling)}, ok
}

// A collapse is a run of steps in which most calls are lost.
type collapse struct {
	stretch                  // its last few
	latency, running float64 // at its start
}

// collapsing looks for a queue whose callers left before any good call could show
// it. Handlers that ignore their context then work on, later and later, for nobody.
// Calls that hang are lost too, but each after the same time.
func (e *evidence) collapsing(step stretch, lost sample, running float64) (suspicion, bool) {
	c := &e.collapse
	if c.span == 0 {
		c.latency, c.running = lost.typical(), max(running, stepCalls/2)
	}
	if c.stretch = c.plus(step, 0.875); lost.n == 0 || c.good.n > c.ended/2 {
		*c = collapse{}
		return suspicion{}, false
	}
	ok := c.ended >= 2*stepCalls && c.good.n < 0.15*c.ended && lost.typical() > 2*c.latency && running > 2*c.running
	return suspicion{rate: c.rate(), latency: running / c.rate(), floor: e.best * e.usual.good.skew(), sure: true}, ok
}
