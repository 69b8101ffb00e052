module github.com/spillway/spillway/adapter/spillgrpc

go 1.26.0

require (
	github.com/spillway/spillway v0.0.0-20261231014114-6dce352bfc0d
	google.golang.org/grpc v1.64.1 // newest: v1.86.0
	google.golang.org/protobuf v1.34.2
)

require (
	golang.org/x/net v0.26.0 // indirect
	golang.org/x/sys v0.22.0 // indirect
	golang.org/x/text v0.16.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20240318140521-94a12d6c2237 // indirect
)

replace github.com/spillway/spillway => ../..
