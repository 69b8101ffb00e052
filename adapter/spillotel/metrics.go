// Package spillotel exports a [spillway.Guard]'s statistics to OpenTelemetry.
// [Register] adds the counters and gauges, [NewLatencyProducer] the latency
// histogram, and [RecordRefusal] shows refusals on the current trace span.
//
// Metrics are read when they are collected, so they add no cost to calls.
package spillotel

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/metrics"
)

const scope = "github.com/spillway/spillway/adapter/spillotel"

// Register adds g's counters and gauges to provider, until the result is
// unregistered. For the latency histogram, see [NewLatencyProducer].
func Register(g *spillway.Guard, provider metric.MeterProvider) (metric.Registration, error) {
	meter, all := provider.Meter(scope), metrics.All()
	instruments := make([]metric.Float64Observable, len(all))
	observed := make([]metric.Observable, len(all))
	for i, m := range all {
		instrument, err := newInstrument(meter, m)
		if err != nil {
			return nil, fmt.Errorf("spillotel: %s: %w", m.Name, err)
		}
		instruments[i], observed[i] = instrument, instrument
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		snapshot := g.Snapshot()
		for i, m := range all {
			// The SDK keeps an instrument's first 2,000 series and merges the rest, so
			// the zeros go last.
			for _, zeros := range []bool{false, true} {
				m.Read(&snapshot, func(value float64, labels ...string) {
					if (value == 0) == zeros {
						o.ObserveFloat64(instruments[i], value, metric.WithAttributeSet(attributes(m.Labels, labels)))
					}
				})
			}
		}
		return nil
	}, observed...)
}

func newInstrument(meter metric.Meter, m metrics.Metric) (metric.Float64Observable, error) {
	if m.Counter {
		return meter.Float64ObservableCounter(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Help))
	}
	return meter.Float64ObservableGauge(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Help))
}

func attributes(names, values []string) attribute.Set {
	pairs := make([]attribute.KeyValue, len(names))
	for i, name := range names {
		pairs[i] = attribute.String(name, values[i])
	}
	return attribute.NewSet(pairs...)
}
