// Package trpctest runs real tRPC servers and clients on loopback, for the tests
// of the tRPC adapters. It stands in for generated stubs, and may change in any
// release.
package trpctest

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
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

// goNet is the transport that the tests use. The default on Linux, tnet, fails
// the race detector's pointer checks, and can lose a listener when another has
// just been closed.
const goNet = "go-net"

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

	transport string
}

// Start serves h until the test ends. The protocol is trpc unless opts say otherwise.
func Start(t testing.TB, h Handlers, opts ...server.Option) Server {
	t.Helper()
	listener := Listen(t)
	service := newService(listener, goNet, opts)
	t.Cleanup(func() { _, _ = listener.Close(), service.Close(nil) })
	return serve(t, service, h, listener)
}

// StartOnTnet is Start on tRPC's default transport for Linux, until the process
// ends. It skips the test where that cannot run.
func StartOnTnet(t testing.TB, h Handlers, opts ...server.Option) Server {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	if !ok || runtime.GOOS != "linux" || transport.GetServerTransport("tnet") == nil ||
		slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("skipped: tnet needs Linux, and fails the race detector's pointer checks")
	}
	listener := Listen(t)
	s := serve(t, newService(listener, "tnet", opts), h, listener)
	s.transport = "tnet"
	return s
}

func newService(listener net.Listener, transportName string, opts []server.Option) server.Service {
	log.SetLevel("0", log.LevelError)
	return server.New(append([]server.Option{
		server.WithTransport(transport.GetServerTransport(transportName)),
		server.WithServiceName(Service), server.WithProtocol("trpc"), server.WithNetwork("tcp"),
		server.WithListener(listener), server.WithServerAsync(true),
	}, opts...)...)
}

// StartFrom serves h as a program would, from the text of a trpc_go.yaml whose one
// service is named Service. Its transport should be go-net.
func StartFrom(t testing.TB, config string, h Handlers) Server {
	t.Helper()
	trpc.ServerConfigPath = filepath.Join(t.TempDir(), "trpc_go.yaml")
	if err := os.WriteFile(trpc.ServerConfigPath, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	listener := Listen(t)
	s := trpc.NewServer(server.WithListener(listener))
	t.Cleanup(func() { _, _ = listener.Close(), s.Close(nil) })
	return serve(t, s.Service(Service), h, listener)
}

var usedAddresses sync.Map

// Listen listens on a port that it has not used before. tRPC's global pools
// reconnect to the port of an earlier test's server, and have a data race if that works.
func Listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if _, used := usedAddresses.LoadOrStore(listener.Addr().String(), true); used {
		_ = listener.Close()
		return Listen(t)
	}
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
	unary := func(_ any, ctx context.Context, decode server.FilterFunc) (any, error) {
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
		client.WithTarget("ip://" + s.Addr), client.WithTransport(transport.GetClientTransport(cmp.Or(s.transport, goNet))),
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

// Sample returns the trpc_go.yaml in the manual that has this line. The test must
// be two directories below the module's root.
func Sample(t testing.TB, line string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/trpc.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, rest := range strings.Split(string(page), "```yml")[1:] {
		if sample, _, _ := strings.Cut(rest, "```"); strings.Contains(sample, line) {
			return sample
		}
	}
	t.Fatalf("the manual has no sample with %q", line)
	return ""
}
