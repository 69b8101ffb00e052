package spillprom_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillprom"
)

func ExampleNewCollector() {
	guard, err := spillway.New(spillway.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(spillprom.NewCollector(guard))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	_ = guard.Resource("reviews").Do(context.Background(), func(context.Context) error { return nil })
	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(reply.Body.String()) {
		if strings.HasPrefix(line, "spillway_calls_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// spillway_calls_total{outcome="failure",resource="reviews"} 0
	// spillway_calls_total{outcome="ignored",resource="reviews"} 0
	// spillway_calls_total{outcome="success",resource="reviews"} 1
}
