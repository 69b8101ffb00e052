// Package spillprom exports a [spillway.Guard]'s statistics to Prometheus: register
// the result of [NewCollector].
//
// The statistics are read at scrape time, so they add no cost to calls. No series is
// labelled by key or caller, so the Guard's cap on resources also caps the series.
package spillprom

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/metrics"
)

// NewCollector returns a collector of g's metrics, to be registered. To register
// several Guards, tell them apart with [prometheus.WrapRegistererWith].
func NewCollector(g *spillway.Guard) prometheus.Collector {
	c := &collector{guard: g, duration: describe(metrics.Duration())}
	for _, m := range metrics.All() {
		c.families = append(c.families, family{m, describe(m)})
	}
	return c
}

type collector struct {
	guard    *spillway.Guard
	families []family
	duration *prometheus.Desc
}

type family struct {
	metrics.Metric
	desc *prometheus.Desc
}

var unitSuffixes = map[string]string{"s": "_seconds", "By": "_bytes", "1": "_ratio"}

func describe(m metrics.Metric) *prometheus.Desc {
	name := strings.ReplaceAll(m.Name, ".", "_") + unitSuffixes[m.Unit]
	if m.Counter {
		name += "_total"
	}
	return prometheus.NewDesc(name, m.Help, m.Labels, nil)
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- c.duration
	for _, f := range c.families {
		descs <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	snapshot := c.guard.Snapshot()
	for _, f := range c.families {
		kind := prometheus.GaugeValue
		if f.Counter {
			kind = prometheus.CounterValue
		}
		f.Read(&snapshot, func(value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(f.desc, kind, value, labels...)
		})
	}
	for i := range snapshot.Resources {
		out <- c.histogram(&snapshot.Resources[i])
	}
}

func (c *collector) histogram(r *spillway.ResourceSnapshot) prometheus.Metric {
	latency := r.Total.Latency
	bounds, counts := metrics.Buckets(latency)
	cumulative := make(map[float64]uint64, len(bounds))
	var sum uint64
	for i, bound := range bounds {
		sum += counts[i]
		cumulative[bound] = sum
	}
	return prometheus.MustNewConstHistogram(c.duration, latency.Count(), latency.Sum.Seconds(), cumulative, metrics.Label(r.Name))
}
