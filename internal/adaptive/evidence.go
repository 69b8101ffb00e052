package adaptive

import (
	"math"
	"time"
)

// A step of evidence lasts this long, and until this many calls have ended. Half
// as many will do if calls come much faster than they end.
const (
	stepTime  = 15 * time.Millisecond
	stepCalls = 8
)

// standFor is how long a pile of slow calls must stop growing before it counts as usual.
const standFor = 3 * time.Second

// A sample sums up latencies, in seconds.
type sample struct {
	moments // of their logarithms
	total   float64
}

// instant is the sample of any call too short for its latency to tell of a queue.
var instant = newSample(100e-6)

func newSample(seconds float64) sample {
	log := math.Log(seconds)
	return sample{moments{1, log, log * log}, seconds}
}

func sampleOf(took time.Duration) sample {
	if took <= 100*time.Microsecond {
		return instant
	}
	return newSample(took.Seconds())
}

func (s sample) plus(u sample, weight float64) sample {
	return sample{moments{weight*s.n + u.n, weight*s.sum + u.sum, weight*s.squares + u.squares}, weight*s.total + u.total}
}

// typical returns the geometric mean, which a few long calls hardly move.
func (s sample) typical() float64 {
	if s.n == 0 {
		return 0
	}
	return math.Exp(s.mean())
}

// skew returns how many times longer the mean is than typical, long polls aside.
func (s sample) skew() float64 { return min(s.total/s.n/s.typical(), 4) }

// A stretch is what a route's calls did in a span of time.
type stretch struct {
	good           sample
	entered, ended float64
	span           float64 // in seconds
}

func (s stretch) plus(u stretch, weight float64) stretch {
	return stretch{s.good.plus(u.good, weight), weight*s.entered + u.entered, weight*s.ended + u.ended, weight*s.span + u.span}
}

func (s stretch) rate() float64 { return s.ended / s.span }

// A suspicion is evidence that a route's calls queue, with what a limit needs to know.
type suspicion struct {
	rate    float64 // at which good calls end
	latency float64 // that a call would have if it came now
	floor   float64 // the mean latency with no queue
	sure    bool    // a deep cut is warranted
}

// evidence watches a route that has no limit, for signs that its calls queue.
//
// Slow calls are no such sign, since a dependency may just be slower. In a queue,
// good calls get slower step by step as more are in flight, while the rate at
// which they end stays flat. A dependency that slows down steadily looks the same,
// so one more thing must hold: more calls arrive than before, callers give up, or
// the queue is seconds long.
type evidence struct {
	began          time.Duration // the present step
	entered, ended int64         // the route's counts at that time
	good, lost     sample        // in the present step

	usual  stretch // the last second or so in which calls did not pile up
	steps  int     // that have gone into it
	known  float64 // their seconds
	level  float64 // calls in flight then
	best   float64 // the typical latency of the last minute's better times
	latest sample  // the last few good calls
	steady stretch // the last few steps in which no call was lost
	recent stretch // the steps of the last two dozen good calls
	// swollen says that, since calls were last as usual, far more good ones have been
	// in flight. If some calls hang, the rest may be the slower kind, but are no more.
	swollen      bool
	swollenUntil time.Duration // at the least

	collapse collapse

	strained bool // its queue is why optional work is given up

	// While calls pile up, a stage ends each time that the pile has grown by a quarter.
	stages []stretch // the last few
	stage  stretch
	pile   float64 // at the end of the last stage
	piling stretch // all of them
}

// restart begins a step, and forgets any pile.
func (e *evidence) restart(now time.Duration, entered, ended int64) {
	e.began, e.entered, e.ended, e.good, e.lost = now, entered, ended, sample{}, sample{}
	e.stages, e.stage, e.pile, e.piling = nil, stretch{}, 0, stretch{}
	e.collapse, e.swollenUntil = collapse{}, now+standFor
}

// surroundings is what evidence knows beyond its route's own calls.
type surroundings struct {
	entered, ended int64 // the route's counts
	othersQueue    bool  // some other route has a limit
	shortage       *Shortage
}

// observe hears of a call that has ended.
func (e *evidence) observe(now, took time.Duration, end End, at surroundings) (suspicion, bool) {
	entered, ended := at.entered, at.ended
	if e.good.n+e.lost.n+e.usual.span == 0 {
		e.began = now // the time before the first call ended is no part of its rate
		e.entered, e.ended = entered, ended
	}
	switch {
	case end == Served:
		one := sampleOf(took)
		e.good, e.latest = e.good.plus(one, 1), e.latest.plus(one, 0.8)
	case end == Abandoned && took.Seconds() > e.usual.good.typical()/2, end == Failed && took.Seconds() > 2*e.usual.good.typical():
		e.lost = e.lost.plus(sampleOf(took), 1)
	}
	n := e.good.n + e.lost.n
	if n < stepCalls/2 || n < stepCalls && float64(entered-e.entered) < 2.5*n || now-e.began < stepTime {
		return suspicion{}, false
	}
	step := stretch{e.good, float64(entered - e.entered), float64(ended - e.ended), (now - e.began).Seconds()}
	lost, running := e.lost, float64(entered-ended)
	e.began, e.entered, e.ended, e.good, e.lost = now, entered, ended, sample{}, sample{}

	if e.usual.good.n == 0 {
		e.learn(step, min(running, step.good.total/step.span))
		return suspicion{}, false
	}
	if lost.n == 0 || e.steady.span == 0 {
		e.steady = e.steady.plus(step, 0.8)
	}
	e.recent = e.recent.plus(step, math.Exp(-step.good.n/(3*stepCalls)))
	e.swollen = e.swollen || e.farAboveUsual(e.recent.good.total/e.recent.span) // by Little's law
	if s, ok := e.losing(step, lost, running); ok {
		return s, true
	}
	if s, ok := e.collapsing(step, lost, running); ok {
		return s, true
	}
	// While optional work is given up, calls are not as usual, and queue by design.
	givenUp := at.shortage.Share(now)
	e.strained = e.strained && givenUp > 0
	if !e.pilesUp(step, running, lost.n > 0 || e.strained && givenUp > 0 && givenUp < 1) {
		if lost.n == 0 && !e.strained {
			e.learn(step, running)
		}
		return suspicion{}, false
	}
	s, queued, act := e.queueing(running - e.level)
	// To give up optional work does less harm than a limit, so it takes less evidence.
	if e.strained = queued || e.strained; e.strained && e.slower(step.good) {
		at.shortage.Report(now, seconds(step.good.total/step.good.n-e.usual.good.total/e.usual.good.n)-shortWait/2)
	}
	if joined, ok := e.joining(step, lost, running-e.level); ok && at.othersQueue {
		return joined, true
	}
	return s, act
}

func (e *evidence) learn(step stretch, running float64) {
	if step.good.n == 0 {
		return
	}
	e.steps, e.known = e.steps+1, e.known+step.span
	// A lifted limit lets its queue in all at once, and that pile may pass for usual.
	e.swollen = e.swollen && e.began < e.swollenUntil
	e.usual = e.usual.plus(step, max(math.Exp2(-step.span), 0.875))
	e.level += (running - e.level) * step.span / e.usual.span
	if typical := e.usual.good.typical(); typical < e.best || e.best == 0 {
		e.best = typical
	} else {
		e.best += (typical - e.best) * min(step.span/60, 1)
	}
}

// accept takes the present latency as usual, since a cut did not lower it.
func (e *evidence) accept() {
	e.usual.good = e.latest
	e.best = e.latest.typical()
}

// pilesUp follows the pile of calls in flight beyond the usual, and reports
// whether there is one. A pile that stands becomes usual, unless it is known not to be.
func (e *evidence) pilesUp(step stretch, running float64, unusual bool) bool {
	pile := running - e.level
	e.stage, e.piling = e.stage.plus(step, 1), e.piling.plus(step, 1)
	switch {
	case pile >= max(1.25*e.pile, 4+math.Sqrt(e.level)):
		e.stages = append(e.stages[max(len(e.stages)-4, 0):], e.stage)
		e.stage, e.pile = stretch{}, pile
		return true
	case e.pile > 0 && pile > e.pile/2:
		if e.stage.span < e.piling.span/2 || e.stage.span < standFor.Seconds() && !e.cold() && e.slower(e.stage.good) {
			return true
		}
		if unusual && e.slower(e.stage.good) {
			return true
		}
		e.level = running // it stands
	}
	e.stages, e.stage, e.pile, e.piling = e.stages[:0], stretch{}, 0, stretch{}
	return false
}

// joining looks for a surge that waits in another route's queue. Routes that share
// a bottleneck must be cut together, or none would see any good come of it.
func (e *evidence) joining(step stretch, lost sample, pile float64) (suspicion, bool) {
	step.good = step.good.plus(lost, 1)
	floor, rate := e.usual.good.typical(), e.piling.rate()
	wait := step.good.typical() - floor
	ok := e.surges(e.piling) && step.entered > 1.2*step.ended && pile > 2*e.level+stepCalls &&
		e.slower(step.good) && wait > floor && explains(wait, pile, step)
	return suspicion{rate: rate, latency: floor + pile/rate, floor: floor * e.usual.good.skew(), sure: true}, ok
}

// cold reports whether too little has been seen to know what is usual.
func (e *evidence) cold() bool { return e.steps < 3 }

// surges reports whether more calls arrive than before, and no fewer end.
func (e *evidence) surges(s stretch) bool {
	chance := 2.5 * math.Sqrt(1/s.entered+1/e.usual.entered)
	return s.entered/s.span > (1.2+chance)*e.usual.entered/e.usual.span && e.keepsUp(s)
}

// farAboveUsual reports whether this many calls in flight are far more than usual.
func (e *evidence) farAboveUsual(calls float64) bool { return calls > 2*e.level+4 }

// keepsUp reports whether calls end as often as before, unlike in a slowdown.
func (e *evidence) keepsUp(s stretch) bool { return s.rate() > 0.8*e.usual.rate() }

// slower reports whether calls are slower than usual, by more than chance explains.
func (e *evidence) slower(s sample) bool {
	return s.n > 0 && math.Log(s.typical()/e.usual.good.typical()) > e.chance(s)
}

// chance returns how far the logarithm of a sample's typical latency may stray.
func (e *evidence) chance(s sample) float64 {
	return 3 * e.usual.good.deviation() * math.Sqrt(1/s.n+1/e.usual.good.n)
}

// explains reports whether good calls that wait this long could make up the pile.
// If not, it is of other calls, such as uploads.
func explains(wait, pile float64, s stretch) bool { return wait*s.entered/s.span > pile/5 }

// queueing looks for the marks of a queue in a growing pile, and reports too
// whether they warrant a limit.
func (e *evidence) queueing(pile float64) (s suspicion, queued, act bool) {
	n := len(e.stages)
	if n < 4 || e.stage.span > 0 {
		return s, false, false
	}
	var early, late stretch
	var rises int
	for i := 1; i < n; i++ { // the first stage may have begun before the queue
		s := e.stages[i]
		if i < n-2 {
			early = early.plus(s, 1)
		} else {
			late = late.plus(s, 1)
		}
		if s.good.typical() > 1.05*e.stages[i-1].good.typical() {
			rises++
		}
	}
	all, floor := early.plus(late, 1), e.usual.good.typical()
	wait, backlog := e.stages[n-1].good.typical()-floor, pile/all.rate()
	flat := late.rate() < 1.7*early.rate() && early.rate() < 1.7*late.rate()
	inLine := e.stages[n-1].good.deviation() < 0.25 // no call is fast, as in a first-come queue
	// A surge that was on from the start passes for the usual rate of arrival.
	young := e.cold() || e.known < 0.5
	before := all.plus(e.piling, -1).plus(e.usual, 1) // all that a young route did before these stages
	stalled := young && e.stalled(before, all)
	queued = (rises >= 3 || stalled) && (flat || inLine) && wait > floor/2+0.01 && e.slower(late.good) && explains(wait, pile, all)
	surge := e.surges(all) && backlog > floor+0.05
	plain := e.cold() && (inLine || floor < 0.1 && wait > 4*floor && all.rate() < 3*before.rate()) || young && inLine && e.keepsUp(all)
	cold := (plain || stalled) && flat && all.entered > 1.3*all.ended && wait > floor && backlog > floor+0.05
	s = suspicion{rate: all.rate(), latency: floor + backlog, floor: floor * e.usual.good.skew(), sure: surge || cold}
	return s, queued, queued && (s.sure || inLine && backlog > 1.5 && backlog < 2*longWait.Seconds() && wait > 4*floor)
}

// stalled reports whether good calls have lately got much slower, though as many of
// them end. With no queue, that could only come of the slow kind of call beginning
// to end too, as after a cold start, which would raise the rate.
func (e *evidence) stalled(before, lately stretch) bool {
	if before.good.n < 4*stepCalls {
		return false
	}
	slowed := lately.good.mean() - before.good.mean()
	if slowed > math.Log(5) {
		return false // such a leap is one kind of call giving way to another
	}
	slowShare := slowed / (math.Log(before.span+lately.span+e.usual.good.typical()) - before.good.mean()) // at the least
	return slowShare > 0.3 && lately.rate()*(1-slowShare/2) < before.rate() && lately.rate() > 0.9*before.rate()
}
