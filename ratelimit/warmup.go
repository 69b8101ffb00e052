package ratelimit

import (
	"math"
	"time"
)

// A ramp turns a level of cold into a limit. Each call takes one off the level,
// and quiet periods add to it. From top down to knee, the time between calls
// falls in a straight line from coldFactor times the full rate's to the full
// rate's own; top is set so that full traffic takes warmUp to get there. The
// roundings are those of Sentinel, so that its rules decide the same here.
type ramp struct {
	knee, top float64 // whole numbers; equal if there is no warm-up
	slope     float64
}

func newRamp(s spec) ramp {
	calls := float64(s.warmUp) / float64(s.per) * s.limit
	knee := math.Floor(math.Floor(calls) / (s.coldFactor - 1))
	top := knee + math.Floor(2*calls/(1+s.coldFactor))
	if top == knee {
		return ramp{}
	}
	return ramp{knee, top, (s.coldFactor - 1) / s.limit / (top - knee)}
}

// warmth is a meter's place on its ramp.
type warmth struct {
	cold     float64
	period   time.Duration // the start of the latest period with a call
	admitted int64         // in that period
}

// advance settles the level at the first call of each period.
func (w *warmth) advance(s *shape, now time.Duration) {
	passed := (now - w.period) / s.per
	if passed <= 0 {
		return
	}
	var previous float64
	if passed == 1 {
		previous = float64(w.admitted)
	}
	light := previous < math.Floor(math.Floor(s.limit)/s.coldFactor)
	// At the knee, or at a limit too low for any traffic to be light, only a long rest cools.
	rested := now-w.period > 2*max(s.warmUp, time.Duration(s.coldFactor)*s.per)
	if w.cold < s.ramp.knee || w.cold > s.ramp.knee && light || rested {
		w.cold = min(math.Floor(w.cold+float64(float64(passed)*s.limit)), s.ramp.top)
	}
	w.cold = max(w.cold-previous, 0)
	w.period, w.admitted = now-now%s.per, 0
}

// limit is the calls per period that the meter allows at its present warmth.
func (m *meter) limit() float64 {
	s := m.shape
	if m.warmth == nil || m.warmth.cold <= s.ramp.knee {
		return s.limit
	}
	// The conversion forbids a fused multiply-add, which would differ by processor.
	gap := float64((m.warmth.cold-s.ramp.knee)*s.ramp.slope) + 1/s.limit
	return math.Nextafter(1/gap, math.Inf(1))
}

// rewarm puts the meter on the ramp of a new shape, as far up as it was on the
// old one. A meter that was in use with no ramp is warm.
func (m *meter) rewarm(old *shape) {
	s := m.shape
	switch {
	case s.ramp.top == 0:
		m.warmth = nil
		return
	case old == nil:
		m.warmth = &warmth{cold: s.ramp.top}
	case m.warmth == nil:
		m.warmth = &warmth{}
	default:
		m.warmth.cold = math.Floor(m.warmth.cold / old.ramp.top * s.ramp.top)
	}
	m.warmth.period = m.now - m.now%s.per
}
