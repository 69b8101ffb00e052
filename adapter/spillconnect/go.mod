module github.com/spillway/spillway/adapter/spillconnect

go 1.26.0

require (
	connectrpc.com/connect v1.17.0 // newest: v1.21.1
	github.com/spillway/spillway v0.0.0-20261231014114-6dce352bfc0d
	google.golang.org/protobuf v1.34.2
)

replace github.com/spillway/spillway => ../..
