package stats

import (
	"math"
	"math/bits"
	"time"
)

// Latency is counted in bins with round decimal bounds from 1 µs to 100 s, so
// that a metrics system's buckets (1 ms, 2.5 ms, 5 ms and so on) are exact sums
// of them. No bin is more than a fifth wider than its lower bound.
const (
	perDecade = 18
	decades   = 8
	// Bins counts one bin below the first bound and one above the last.
	Bins = perDecade*decades + 2
)

var bounds = func() (b [Bins]time.Duration) {
	steps := [perDecade]int64{110, 120, 130, 150, 175, 200, 225, 250, 300, 350, 400, 450, 500, 600, 700, 800, 900, 1000}
	b[0], b[Bins-1] = time.Microsecond, math.MaxInt64
	for i := range Bins - 2 {
		b[i+1] = time.Duration(int64(b[i/perDecade*perDecade]) * steps[i%perDecade] / 100)
	}
	return b
}()

// firstBin maps a duration's length in bits and its next three bits to the
// lowest bin that it may fall in, which leaves at most two comparisons to make.
var firstBin = func() (t [64][8]uint8) {
	bin := 0
	for length := 4; length < len(t); length++ {
		for next := range t[length] {
			for bounds[bin] < time.Duration(8+next)<<(length-4) {
				bin++
			}
			t[length][next] = uint8(bin)
		}
	}
	return t
}()

func binOf(d time.Duration) int {
	if d <= time.Microsecond {
		return 0
	}
	length := bits.Len64(uint64(d))
	bin := int(firstBin[length&63][d>>(length-4)&7])
	for d > bounds[bin] {
		bin++
	}
	return bin
}

// Bound returns the longest duration that falls in a bin.
func Bound(bin int) time.Duration { return bounds[bin] }

// Latency counts durations by bin.
type Latency [Bins]uint64

// Add counts n durations of d.
func (l *Latency) Add(d time.Duration, n uint64) { l[binOf(d)] += n }

// Count returns the number of durations.
func (l *Latency) Count() (n uint64) {
	for _, c := range l {
		n += c
	}
	return n
}

// Quantile estimates the duration that the share q does not exceed, or returns
// 0 if there is none.
func (l *Latency) Quantile(q float64) time.Duration {
	rank := min(max(q, 0), 1) * float64(l.Count())
	var low time.Duration
	for bin, count := range l[:Bins-1] {
		n := float64(count)
		if n > 0 && rank <= n {
			return low + time.Duration(rank/n*float64(bounds[bin]-low))
		}
		rank -= n
		low = bounds[bin]
	}
	if l[Bins-1] > 0 {
		return low
	}
	return 0
}
