package spillotel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillotel"
)

func Example() {
	guard, err := spillway.New(spillway.Config{OnRefusal: spillotel.RecordRefusal})
	if err != nil {
		log.Panic(err)
	}
	defer guard.Close()

	// A periodic reader takes the same option.
	reader := metric.NewManualReader(metric.WithProducer(spillotel.NewLatencyProducer(guard)))
	if _, err := spillotel.Register(guard, metric.NewMeterProvider(metric.WithReader(reader))); err != nil {
		log.Panic(err)
	}

	_ = guard.Resource("reviews").Do(context.Background(), func(context.Context) error { return nil })
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		log.Panic(err)
	}
	for _, scope := range collected.ScopeMetrics {
		fmt.Println(scope.Metrics[0].Name)
	}
	// Output:
	// spillway.calls
	// spillway.call.duration
}
