package adaptive

import (
	"math"
	"time"
)

const (
	minRound      = 20 * time.Millisecond
	minRoundCalls = 8
	// longRound ends a round whose latencies vary too much to be pinned down.
	longRound = time.Second
)

// A round is the calls that ended while the limit stood still.
type round struct {
	began               time.Duration
	calls, ok, arrivals float64
	full                float64 // calls that ended with the limit reached
	prompt              float64 // calls that ended within their own target
	turn                float64 // the limit: calls that end in bunches are judged by a whole bunch
	first, last         int     // in flight when the first call ended, and the last
	// Sums over the calls.
	took, squares, base, variance, inFlight float64
}

func (r *round) add(s Sample, inFlight int, full bool) {
	if r.last = inFlight; r.calls == 0 {
		r.first = inFlight
	}
	r.calls++
	r.took += s.took
	r.squares += s.took * s.took
	r.base += s.base
	r.variance += s.variance
	r.inFlight += float64(inFlight)
	if s.ok {
		r.ok++
	}
	if s.took <= target(s.base) {
		r.prompt++
	}
	if full {
		r.full++
	}
}

func (r *round) latency() float64     { return max(r.took/r.calls, 1) }
func (r *round) baseline() float64    { return max(r.base/r.calls, 1) }
func (r *round) target() float64      { return target(r.baseline()) }
func (r *round) concurrency() float64 { return r.inFlight / r.calls }

// goodput is the rate of good calls by Little's law, which is steadier than a
// count when calls end in bunches.
func (r *round) goodput() float64 { return r.ok / r.calls * r.concurrency() / r.latency() }

// slow reports whether latency is above the target by three standard errors.
func (r *round) slow() bool { return r.latency() > r.target()+3*math.Sqrt(r.variance)/r.calls }

// skewed reports whether the mean comes from a few long calls, such as uploads,
// while the rest are as fast as ever and nothing piles up. A cut would leave the
// long ones holding every place.
func (r *round) skewed() bool {
	// Calls that fail fast or are cancelled arrive, but are not seen to end.
	piling := r.swamped() && float64(r.last-r.first) > (r.arrivals-r.calls)/2
	return r.prompt >= 0.75*r.calls && !piling
}

// spread returns the variance of the latencies.
func (r *round) spread() float64 { return r.squares/r.calls - r.latency()*r.latency() }

// even reports whether every call was held up by about the same time, as in a
// first-come queue. A dependency that slows down still answers some calls fast.
func (r *round) even() bool {
	return r.calls >= minRoundCalls && r.spread()-r.variance/r.calls < 0.09*r.latency()*r.latency()
}

// swamped reports whether more calls arrived than ended, by more than chance explains.
func (r *round) swamped() bool { return r.arrivals-r.calls > 3*math.Sqrt(r.arrivals+r.calls) }

// complete reports whether the round has seen a whole turn of calls, and enough
// of them to know their mean latency and their rate to about a tenth.
func (r *round) complete(now time.Duration) bool {
	span, mean := float64(now-r.began), r.latency()
	if r.calls < max(minRoundCalls, r.turn) || span < max(mean, float64(minRound)) {
		return false
	}
	// A queue evens out latencies, but the rate still varies as service times do.
	usual := min(r.variance/r.calls/(r.baseline()*r.baseline()), 1)
	return r.calls >= 100*max(usual, r.spread()/(mean*mean)) || r.calls >= 3*minRoundCalls && span > max(2*mean, float64(longRound))
}
