package adaptive

import (
	"math"
	"time"
)

const (
	minRound      = 20 * time.Millisecond
	minRoundCalls = 8
	// longRound ends a round whose latencies vary too much to be pinned down.
	longRound = 500 * time.Millisecond
)

// A round is the calls that ended while the limit stood still.
type round struct {
	began               time.Duration
	calls, ok, arrivals float64
	full                float64 // calls that ended with the limit reached
	// Sums over the calls.
	took, squares, base, variance, inFlight float64
}

func (r *round) add(s Sample, inFlight int, full bool) {
	r.calls++
	r.took += s.took
	r.squares += s.took * s.took
	r.base += s.base
	r.variance += s.variance
	r.inFlight += float64(inFlight)
	if s.ok {
		r.ok++
	}
	if full {
		r.full++
	}
}

func (r *round) latency() float64     { return max(r.took/r.calls, 1) }
func (r *round) baseline() float64    { return r.base / r.calls }
func (r *round) target() float64      { return target(r.baseline()) }
func (r *round) concurrency() float64 { return r.inFlight / r.calls }

// goodput is the rate of good calls by Little's law, which is steadier than a
// count when calls end in bunches.
func (r *round) goodput() float64 { return r.ok / r.calls * r.concurrency() / r.latency() }

// slow reports whether latency is above the target by three standard errors.
func (r *round) slow() bool { return r.latency() > r.target()+3*math.Sqrt(r.variance)/r.calls }

// swamped reports whether more calls arrived than ended, by more than chance explains.
func (r *round) swamped() bool { return r.arrivals-r.calls > 3*math.Sqrt(r.arrivals+r.calls) }

// complete reports whether the round has seen a whole turn of calls, and enough
// of them to know their mean latency to about an eighth.
func (r *round) complete(now time.Duration) bool {
	span, mean := float64(now-r.began), r.latency()
	if r.calls < minRoundCalls || span < max(mean, float64(minRound)) {
		return false
	}
	variance := max(r.variance/r.calls, r.squares/r.calls-mean*mean)
	return r.calls >= 64*variance/(mean*mean) || span > max(4*mean, float64(longRound))
}
