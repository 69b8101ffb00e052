package sim

import (
	"testing"
	"time"
)

// These surges are judged with their start, by how much of the pool's time is useful.
// The handlers ignore their context, so that with no shedder nearly none is.
func TestAwkwardSurgesAreHeld(t *testing.T) {
	pooled := func(slots int, mean time.Duration) *route {
		return &route{path: "/a", latency: latency{mean: mean, sigma: 0.2}, pool: &bottleneck{firstCome, slots}}
	}
	for name, c := range map[string]struct {
		route            *route
		load             float64
		length, patience time.Duration
		useful           float64
	}{
		"the proof outlasts the callers' patience": {pooled(60, sec), 3, 60 * sec, 6 * sec, 0.85},
		"callers leave before the queue shows":     {pooled(2, 50*ms), 3, 30 * sec, 200 * ms, 0.6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := &surge{span{c.length / 6, c.length}, c.route, c.load}
			f := &flow{route: c.route, rate: c.route.capacity() / 2, change: change{span: u.span, by: 2 * c.load}, patience: c.patience}
			s := scenario{length: c.length, surge: u, flows: []*flow{f}}
			got, plain := play(t, s, shedder, false).usefulShare(u.span), play(t, s, unprotected, false).usefulShare(u.span)
			t.Logf("%.0f%% useful, and %.0f%% with no shedder", 100*got, 100*plain)
			if got < c.useful || plain > c.useful/2 {
				t.Errorf("want at least %.0f%%, and half of that at most with no shedder", 100*c.useful)
			}
		})
	}
}
