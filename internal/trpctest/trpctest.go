// Package trpctest runs real tRPC servers and clients on loopback, for the tests
// of the tRPC adapters. It stands in for generated stubs.
package trpctest

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"
	trpc "trpc.group/trpc-go/trpc-go"
	"trpc.group/trpc-go/trpc-go/client"
	"trpc.group/trpc-go/trpc-go/codec"
	_ "trpc.group/trpc-go/trpc-go/http" // registers its protocols
	"trpc.group/trpc-go/trpc-go/log"
	"trpc.group/trpc-go/trpc-go/restful"
	"trpc.group/trpc-go/trpc-go/server"
	"trpc.group/trpc-go/trpc-go/stream"
	"trpc.group/trpc-go/trpc-go/transport"
)

// The service and its RPCs. Echo and Ping share a handler. RESTful clients reach
// Echo at RESTPath.
const (
	Service  = "trpc.test.shop.Cart"
	Echo     = "/trpc.test.Cart/Echo"
	Ping     = "/trpc.test.Cart/Ping"
	Stream   = "/trpc.test.Cart/Stream"
	RESTPath = "/v1/echo"
)

// Transport names the transport to test on: tRPC's default, unless the race
// detector is on, whose pointer checks tnet does not pass.
func Transport() string {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return "go-net"
	}
	return ""
}

// Text is the message of every RPC.
type Text = wrapperspb.StringValue

// Handlers are the service's code. A nil Unary echoes.
type Handlers struct {
	Unary  func(ctx context.Context, text string) (string, error)
	Stream func(server.Stream) error
}

// A Server is a running service.
type Server struct {
	Addr string
	// Callee, if set, is the entry of the client's configuration that calls use.
	Callee string
}

// Start serves h until the test ends. The protocol is trpc unless opts say otherwise.
func Start(t testing.TB, h Handlers, opts ...server.Option) Server {
	t.Helper()
	log.SetLevel("0", log.LevelError)
	listener := listen(t)
	service := server.New(append([]server.Option{
		server.WithTransport(transport.GetServerTransport(Transport())),
		server.WithServiceName(Service), server.WithProtocol("trpc"), server.WithNetwork("tcp"),
		server.WithListener(listener), server.WithServerAsync(true),
	}, opts...)...)
	t.Cleanup(func() { _ = service.Close(nil) })
	return serve(t, service, h, listener)
}

// StartFrom serves h as a program would, from the text of a trpc_go.yaml whose one
// service is named Service. In it ${TRANSPORT} stands for [Transport].
func StartFrom(t testing.TB, config string, h Handlers) Server {
	t.Helper()
	t.Setenv("TRANSPORT", Transport())
	trpc.ServerConfigPath = filepath.Join(t.TempDir(), "trpc_go.yaml")
	if err := os.WriteFile(trpc.ServerConfigPath, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	listener := listen(t)
	s := trpc.NewServer(server.WithListener(listener))
	t.Cleanup(func() { _ = s.Close(nil) })
	return serve(t, s.Service(Service), h, listener)
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serve(t testing.TB, service server.Service, h Handlers, listener net.Listener) Server {
	if err := service.Register(describe(h), nil); err != nil {
		t.Fatal(err)
	}
	go func() { _ = service.Serve() }()
	return Server{Addr: listener.Addr().String()}
}

func describe(h Handlers) *server.ServiceDesc {
	handle := func(ctx context.Context, req any) (any, error) {
		if h.Unary == nil {
			return req, nil
		}
		text, err := h.Unary(ctx, req.(*Text).Value)
		return &Text{Value: text}, err
	}
	unary := func(_ any, ctx context.Context, decode server.FilterFunc) (any, error) { //nolint:revive // tRPC's signature
		req := &Text{}
		filters, err := decode(req)
		if err != nil {
			return nil, err
		}
		return filters.Filter(ctx, req, handle)
	}
	rest := &restful.Binding{
		Name: Echo, HTTPMethod: "GET", Pattern: restful.Enforce(RESTPath),
		Input:  func() restful.ProtoMessage { return &Text{} },
		Filter: func(_ any, ctx context.Context, req any) (any, error) { return handle(ctx, req) },
	}
	desc := &server.ServiceDesc{ServiceName: Service, Methods: []server.Method{
		{Name: Echo, Func: unary, Bindings: []*restful.Binding{rest}},
		{Name: Ping, Func: unary},
	}}
	if h.Stream != nil {
		desc.StreamHandle = stream.NewStreamDispatcher()
		desc.Streams = []server.StreamDesc{{
			StreamName: Stream, ClientStreams: true, ServerStreams: true,
			Handler: func(_ any, s server.Stream) error { return h.Stream(s) },
		}}
	}
	return desc
}

func (s Server) prepare(ctx context.Context, rpc string, opts []client.Option) (context.Context, codec.Msg, []client.Option) {
	ctx, msg := codec.WithCloneMessage(ctx)
	msg.WithClientRPCName(rpc)
	msg.WithCalleeServiceName(cmp.Or(s.Callee, Service))
	msg.WithSerializationType(codec.SerializationTypePB)
	return ctx, msg, append([]client.Option{
		client.WithTarget("ip://" + s.Addr), client.WithTransport(transport.GetClientTransport(Transport())),
	}, opts...)
}

// Call makes a unary call.
func (s Server) Call(ctx context.Context, rpc, text string, opts ...client.Option) (string, error) {
	ctx, msg, opts := s.prepare(ctx, rpc, opts)
	defer codec.PutBackMessage(msg)
	req, rsp := &Text{Value: text}, &Text{}
	err := client.DefaultClient.Invoke(ctx, req, rsp, opts...)
	reply := rsp.Value
	req.Value, rsp.Value = "", "" // callers reuse messages; the race detector sees any attempt that still holds them
	return reply, err
}

// Open opens a stream of this shape.
func (s Server) Open(ctx context.Context, shape client.ClientStreamDesc, opts ...client.Option) (client.ClientStream, error) {
	ctx, _, opts = s.prepare(ctx, Stream, opts)
	shape.StreamName = Stream
	return stream.DefaultStreamClient.NewStream(ctx, &shape, Stream, opts...)
}

// Await waits until done reports true, and fails the test if it never does.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
