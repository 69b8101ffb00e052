module github.com/spillway/spillway/adapter/spillotel

go 1.26.0

require (
	github.com/spillway/spillway v0.0.0-20261231014114-6dce352bfc0d
	go.opentelemetry.io/otel v1.28.0 // newest: v1.48.0
	go.opentelemetry.io/otel/metric v1.28.0 // newest: v1.48.0
	go.opentelemetry.io/otel/sdk v1.28.0 // newest: v1.48.0
	go.opentelemetry.io/otel/sdk/metric v1.28.0 // newest: v1.48.0
	go.opentelemetry.io/otel/trace v1.28.0 // newest: v1.48.0
)

require (
	github.com/go-logr/logr v1.4.2 // indirect
	github.com/go-logr/stdr v1.2.2 // indirect
	github.com/google/uuid v1.6.0 // indirect
	golang.org/x/sys v0.22.0 // indirect
)

replace github.com/spillway/spillway => ../..
