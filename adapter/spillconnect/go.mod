module github.com/spillway/spillway/adapter/spillconnect

go 1.26.0

require (
	connectrpc.com/connect v1.17.0 // newest: v1.21.1
	github.com/spillway/spillway v0.0.0-20261231003325-fa01211ce12b
	google.golang.org/protobuf v1.34.2
)

replace github.com/spillway/spillway => ../..
