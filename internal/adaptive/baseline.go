// Package adaptive finds, from latency alone, how many calls a bottleneck can
// use at once. It is pure logic: time is an argument, and callers do the locking.
//
// Slow calls do not prove a queue, since a dependency may simply have become
// slower. So a [Limit] treats every cut as an experiment. If useful throughput
// holds, calls were queueing and the cut stays. If it falls, the cut is undone
// and the higher latency becomes the [Baseline]. Nothing else raises a baseline,
// so it cannot creep up under load.
package adaptive

import (
	"math"
	"time"
)

const (
	// warmCalls is the number of good calls that make a first baseline.
	warmCalls = 8
	// usualCalls and recentCalls are about how many calls each mean looks back over.
	usualCalls  = 1024
	recentCalls = 8
	// unknownBase stands in for the baseline of calls that have never succeeded.
	unknownBase = float64(500 * time.Millisecond)
)

// A Baseline knows how long one kind of call takes when it does not queue. It is
// a mean, not a minimum, so that a mix of fast and slow calls does not fool it.
// The zero value is ready to use.
type Baseline struct {
	calls         int
	corrected     uint32
	base          float64 // the lowest that usual has been, once there were calls enough
	first         float64 // the mean of the first calls
	usual, recent float64
	last          float64
	// variance comes from the steps between calls, so a trend adds little to it.
	variance float64
}

// A Sample is one finished call, beside what is normal for its kind.
type Sample struct {
	took, base, variance float64
	ok                   bool
}

// Observe learns from a call. Limited says that calls are being held back, so
// that they are not normal ones. The result is false if the call says
// nothing about queueing: it is one of the first, or it failed fast.
func (b *Baseline) Observe(d time.Duration, ok, limited bool) (Sample, bool) {
	took := float64(d)
	s := Sample{took, b.base, b.variance, ok}
	warm := b.calls >= warmCalls
	if !warm {
		s.base = unknownBase
	}
	if !ok {
		if slow := took > s.base; !slow || !warm {
			return s, slow
		}
	}
	b.calls = min(b.calls+1, usualCalls)
	weight := 1 / float64(b.calls)
	b.usual += (took - b.usual) * weight
	b.recent += (took - b.recent) / recentCalls
	if step := took - b.last; b.calls > 1 && !limited {
		b.variance += (step*step/2 - b.variance) * max(weight, 4.0/usualCalls)
	}
	b.last = took
	switch {
	case !warm:
		b.base, b.first, b.recent = b.usual, b.usual, b.usual
	case limited:
	case b.calls < usualCalls:
		// The first calls to end are the fast ones, so a young baseline may rise.
		// Only by the spread, though: a surge may have begun with the process.
		b.base = min(b.usual, b.first+math.Sqrt(b.variance))
	default:
		b.base = min(b.base, b.usual)
	}
	return s, warm
}

// Late reports whether s, the latest sample, or the calls just before it took
// longer than chance explains. It errs towards yes.
func (b *Baseline) Late(s Sample) bool {
	mark := lateMark(s.base)
	if s.took <= mark {
		return false
	}
	spread := math.Sqrt(s.variance)
	return s.took > mark+3*spread || b.recent > mark+spread/2
}

// Behind is like Late, but errs towards no: it takes more than one unlucky call.
func (b *Baseline) Behind(s Sample) bool {
	mark := lateMark(s.base)
	return s.took > mark && b.recent > mark+math.Sqrt(s.variance)
}

// A Correction says that baselines were found to be wrong, and by how much.
type Correction struct {
	number uint32
	factor float32
}

// Correct applies c, once, if b's calls were among those that it was found from.
func (b *Baseline) Correct(c Correction, among bool) {
	if c.number == b.corrected {
		return
	}
	if b.corrected = c.number; !among {
		return
	}
	// The factor is exact, but a mean over every kind of call under the limit.
	base := min(max(b.base*float64(c.factor), b.recent/2), b.recent*2)
	if b.calls >= warmCalls {
		b.variance *= math.Pow(base/max(b.base, 1), 2)
		b.base, b.first, b.usual, b.calls = base, base, base, usualCalls
	}
}

// lateMark is the latency above which calls of this baseline seem to queue.
func lateMark(base float64) float64 { return 1.25*base + float64(5*time.Millisecond) }

// target is the latency to hold calls to. Twice the baseline keeps a bottleneck
// busy however its service times vary, and the rest allows for the scheduler.
func target(base float64) float64 { return 2*base + float64(20*time.Millisecond) }
