// Package metrics lists the metrics that Spillway exports. Programs use spillprom or
// spillotel, which are both built on it. To write another exporter, start with [All]
// and [Duration].
package metrics

import (
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/spillway/spillway"
)

// A Metric is one family of series.
type Metric struct {
	// Name is the OpenTelemetry name, without the unit.
	Name string
	// Unit is "s", "By", "1" for a ratio, or a counted thing in braces.
	Unit    string
	Help    string
	Counter bool
	Labels  []string
	// Read emits the series' values in a snapshot.
	Read func(*spillway.Snapshot, Emit)
}

// Emit takes one value, with a value for each of its metric's Labels.
type Emit func(value float64, labels ...string)

// resourceLabel is the label that holds a resource's name.
const resourceLabel = "resource"

// All returns every counter and gauge.
func All() []Metric { return slices.Concat(resourceMetrics(), guardMetrics(), replicaMetrics()) }

// Duration describes the latency histogram, which has no Read: see [Buckets].
func Duration() Metric {
	return Metric{
		Name: "spillway.call.duration", Unit: "s", Labels: []string{resourceLabel},
		Help: "Duration of attempts that succeeded or failed, without their waits.",
	}
}

// bounds are in seconds. Each is also a bound of a [spillway.Histogram], so no
// count is an estimate.
var bounds = [...]float64{0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25}

// Buckets regroups h into fewer buckets. It returns their upper bounds in
// seconds and their counts, with one more count for all that is above.
func Buckets(h spillway.Histogram) (upper []float64, counts []uint64) {
	counts = make([]uint64, len(bounds)+1)
	i := 0
	for _, bin := range h.Bins {
		for i < len(bounds) && float64(bin.UpTo)/float64(time.Second) > bounds[i] {
			i++
		}
		counts[i] += bin.Count
	}
	return new(bounds)[:], counts
}

// Label returns name as a label value. Exporters refuse a whole scrape for one
// that is not UTF-8, and quoting keeps such names distinct.
func Label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
