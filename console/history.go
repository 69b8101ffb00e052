package console

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// The step and length are those of a Guard's own history.
	historyStep   = 5 * time.Second
	historyLength = 5 * time.Minute
	// maxGap is the longest break in readings that a chart may draw a line across.
	maxGap = 30 * time.Second
	// maxSeries holds the history to about 25 MB, however large the fleet.
	maxSeries = 4000
)

// A fleetHistory keeps the charts of the fleet and of other instances. These
// publish no history, so it has only what this console has read.
type fleetHistory struct {
	mu      sync.Mutex
	last    time.Time
	series  map[seriesKey][]point
	watched string // the instance last looked at, which gets room before the others
}

type seriesKey struct{ instance, resource string }

func (h *fleetHistory) record(reading *fleetReading) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := reading.taken
	if now.Sub(h.last) < historyStep-frameEvery/2 {
		return
	}
	if now.Sub(h.last) > maxGap {
		h.series = nil
	}
	next := map[seriesKey][]point{}
	extend := func(instance string, shares ...share) {
		if len(next) == maxSeries {
			return
		}
		key := seriesKey{instance, shares[0].resource.Name}
		points := append(within(h.series[key], now), point{now, newRow(shares...).figures})
		if slices.ContainsFunc(points, func(p point) bool { return p.figures != figures{} }) {
			next[key] = points
		}
	}
	byName := sharesByName(reading.members)
	names := slices.Sorted(maps.Keys(byName))
	for _, name := range names {
		extend("", byName[name]...)
	}
	for _, watched := range []bool{true, false} {
		for _, name := range names {
			for _, s := range byName[name] {
				if (s.member.ID == h.watched) == watched {
					extend(s.member.ID, s)
				}
			}
		}
	}
	h.last, h.series = now, next
}

func (h *fleetHistory) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.series = nil
}

func (h *fleetHistory) points(instance, resource string) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	if instance != "" {
		h.watched = instance
	}
	return within(h.series[seriesKey{instance, resource}], time.Now())
}

// within returns a copy of the points that are recent at now, with room for another.
func within(points []point, now time.Time) []point {
	for len(points) > 0 && now.Sub(points[0].Time) > historyLength {
		points = points[1:]
	}
	return append(make([]point, 0, len(points)+1), points...)
}
