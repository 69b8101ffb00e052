package spilltrpc_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"trpc.group/trpc-go/trpc-go/client"
	"trpc.group/trpc-go/trpc-go/errs"
	"trpc.group/trpc-go/trpc-go/server"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spilltrpc"
	. "github.com/spillway/spillway/adapter/spilltrpc/trpctest" //nolint:revive // the tests read as scripts
	"github.com/spillway/spillway/breaker"
)

var (
	bothWays = client.ClientStreamDesc{ClientStreams: true, ServerStreams: true}
	shapes   = map[string]client.ClientStreamDesc{"upload": {ClientStreams: true}, "download": {ServerStreams: true}, "both ways": bothWays}
)

func guardedStreams(g *spillway.Guard, opts ...spilltrpc.Option) server.Option {
	return server.WithStreamFilter(spilltrpc.ServerStreamFilter(g, opts...))
}

func streamThrough(g *spillway.Guard, opts ...spilltrpc.Option) client.Option {
	return client.WithStreamFilter(spilltrpc.ClientStreamFilter(g, opts...))
}

// echoThen echoes until the client stops sending, then ends with err.
func echoThen(end error) Handlers {
	return Handlers{Stream: func(s server.Stream) error {
		for {
			var text Text
			if err := s.RecvMsg(&text); err == io.EOF { //nolint:errorlint // only the bare value is a clean end
				return end
			} else if err != nil {
				return err
			}
			if err := s.SendMsg(&text); err != nil {
				return err
			}
		}
	}}
}

func open(ctx context.Context, t *testing.T, s Server, shape client.ClientStreamDesc, opts ...client.Option) client.ClientStream {
	t.Helper()
	stream, err := s.Open(ctx, shape, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

// converse sends one message and reads as a generated stub would.
func converse(stream client.ClientStream, shape client.ClientStreamDesc) error {
	_ = stream.SendMsg(&Text{Value: "hi"})
	_ = stream.CloseSend()
	for {
		if err := stream.RecvMsg(&Text{}); err == io.EOF { //nolint:errorlint // only the bare value is a clean end
			return nil
		} else if err != nil || !shape.ServerStreams {
			return err
		}
	}
}

func TestEveryShapeOfStreamEndsOnce(t *testing.T) {
	for name, shape := range shapes {
		for ending, c := range map[string]struct {
			err      error
			failures uint64
		}{
			"cleanly":               {nil, 0},
			"with an answer":        {errs.New(10001, "no such cart"), 0},
			"with a fault":          {errBroken, 1},
			"with a codeless fault": {errors.New("broken"), 1},
		} {
			t.Run(name+" "+ending, func(t *testing.T) {
				g := guard(t, `bulkhead: {max_concurrent: 1}`)
				s := Start(t, echoThen(c.err), guardedStreams(g))
				for range 2 {
					if err := converse(open(t.Context(), t, s, shape, streamThrough(g)), shape); (err != nil) != (c.err != nil) {
						t.Errorf("got %v", err)
					}
				}
				wantEnded(t, g, calleeStream, 2-2*c.failures, 2*c.failures, 0)
				wantEnded(t, g, Stream, 2-2*c.failures, 2*c.failures, 0)
			})
		}
	}
}

func TestStreamsAreLimited(t *testing.T) {
	g := guard(t, `bulkhead: {max_concurrent: 1}`)
	s := Start(t, echoThen(nil), guardedStreams(g))
	first := open(t.Context(), t, s, bothWays, streamThrough(g))
	Await(t, "the first stream", func() bool { return g.Resource(Stream).Snapshot().InFlight == 1 })

	_, err := s.Open(t.Context(), bothWays, streamThrough(g))
	wantError(t, err, errs.ErrorTypeFramework, 124)
	err = open(t.Context(), t, s, bothWays).RecvMsg(&Text{})
	wantError(t, errors.Unwrap(err), errs.ErrorTypeCalleeFramework, 22)

	if err := converse(first, bothWays); err != nil {
		t.Error(err)
	}
}

func TestALongStreamIsNeitherSlowNorAProbeNorTimedOut(t *testing.T) {
	const rules = `timeout: 500ms, breaker: {slow_call: 500ms, min_calls: 1, consecutive_failures: 1, open_for: 1ms}`
	g := guard(t, rules)
	for _, name := range []string{Stream, calleeStream} {
		_ = g.Resource(name).Do(t.Context(), func(context.Context) error { return errBroken })
	}
	time.Sleep(2 * time.Millisecond)

	s := Start(t, echoThen(nil), guardedStreams(g))
	stream := open(t.Context(), t, s, bothWays, streamThrough(g))
	closed := func() bool {
		return g.Resource(Stream).State() == breaker.Closed && g.Resource(calleeStream).State() == breaker.Closed
	}
	Await(t, "the probes to close both breakers", closed) // which takes longer than the timeout
	if err := converse(stream, bothWays); err != nil || !closed() {
		t.Errorf("got %v; closed is %v", err, closed())
	}
	wantEnded(t, g, calleeStream, 1, 1, 0)
}

func TestAStreamThatFailsAtOnceIsABadProbe(t *testing.T) {
	g := guard(t, `breaker: {min_calls: 2, open_for: 1ms}`)
	r := g.Resource(Stream)
	for range 2 {
		_ = r.Do(t.Context(), func(context.Context) error { return errBroken })
	}
	time.Sleep(2 * time.Millisecond)
	s := Start(t, Handlers{Stream: func(server.Stream) error { return errBroken }}, guardedStreams(g))
	_ = converse(open(t.Context(), t, s, bothWays), bothWays)
	if moves := r.Snapshot().Transitions; moves.Closed != 0 || moves.Open != 2 {
		t.Errorf("the breaker made these transitions: %+v", moves)
	}
}

func TestAStreamThatIsLeftFreesItsSlot(t *testing.T) {
	t.Run("cancelled", func(t *testing.T) {
		g := guard(t, "")
		ctx, cancel := context.WithCancel(t.Context())
		stream := open(ctx, t, Start(t, echoThen(nil)), bothWays, streamThrough(g))
		cancel()
		wantEnded(t, g, calleeStream, 0, 0, 1)
		runtime.KeepAlive(stream)
	})
	t.Run("dropped", func(t *testing.T) {
		g := guard(t, "")
		open(t.Context(), t, Start(t, echoThen(nil)), bothWays, streamThrough(g))
		Await(t, "the collector", func() bool { runtime.GC(); return g.Resource(calleeStream).Snapshot().InFlight == 0 })
		wantEnded(t, g, calleeStream, 0, 0, 1)
	})
	t.Run("after a failed send", func(t *testing.T) {
		g := guard(t, "")
		s := Start(t, Handlers{Stream: func(server.Stream) error { return errBroken }})
		stream := open(t.Context(), t, s, bothWays, streamThrough(g))
		Await(t, "a send to fail", func() bool { return stream.SendMsg(&Text{}) != nil })
		wantEnded(t, g, calleeStream, 0, 1, 0)
		runtime.KeepAlive(stream)
	})
}

func TestPriorityTravelsWithAStream(t *testing.T) {
	g := guard(t, "")
	s := Start(t, Handlers{Stream: func(s server.Stream) error {
		text, _ := describeCall(s.Context(), "")
		return s.SendMsg(&Text{Value: text})
	}}, guardedStreams(g, spilltrpc.TrustPriority(spilltrpc.PriorityKey)))
	ctx := spillway.WithPriority(t.Context(), spillway.Background)
	var text Text
	if err := open(ctx, t, s, bothWays, streamThrough(g, spilltrpc.SendPriority())).RecvMsg(&text); text.Value != "background,," {
		t.Errorf("got %q, %v", text.Value, err)
	}
}

func TestAClientThatVanishesIsNoFaultOfTheServer(t *testing.T) {
	g := guard(t, "")
	s := Start(t, echoThen(nil), guardedStreams(g))
	wire := newWire(t, s.Addr)
	open(t.Context(), t, Server{Addr: wire.Addr().String()}, bothWays)
	Await(t, "the stream", func() bool { return g.Resource(Stream).Snapshot().InFlight == 1 })
	wire.cut()
	wantEnded(t, g, Stream, 0, 0, 1)
}

func TestAServerThatVanishesIsAFailure(t *testing.T) {
	g := guard(t, "")
	wire := newWire(t, Start(t, echoThen(nil)).Addr)
	stream := open(t.Context(), t, Server{Addr: wire.Addr().String()}, bothWays, streamThrough(g))
	wire.cut()
	_ = stream.RecvMsg(&Text{})
	wantEnded(t, g, calleeStream, 0, 1, 0)
}

// A wire relays connections until it is cut.
type wire struct {
	net.Listener
	cut func()
}

func newWire(t *testing.T, to string) wire {
	listener := Listen(t)
	ctx, cancel := context.WithCancel(context.Background())
	cut := func() {
		_ = listener.Close() // first, so that the client cannot reconnect
		cancel()
	}
	t.Cleanup(cut)
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", to)
			if err != nil {
				_ = in.Close()
				continue
			}
			context.AfterFunc(ctx, func() { _, _ = in.Close(), out.Close() })
			go func() { _, _ = io.Copy(in, out) }()
			go func() { _, _ = io.Copy(out, in) }()
		}
	}()
	return wire{listener, cut}
}

func TestAStreamsContextEndsWithIt(t *testing.T) {
	var below context.Context
	spy := client.WithStreamFilter(func(ctx context.Context, desc *client.ClientStreamDesc, next client.Streamer) (client.ClientStream, error) {
		below = ctx
		return next(ctx, desc)
	})
	stream := open(t.Context(), t, Start(t, echoThen(nil)), bothWays, streamThrough(guard(t, "")), spy)
	if err := converse(stream, bothWays); err != nil || below.Err() == nil {
		t.Errorf("the stream ended with %v, and its context with %v", err, below.Err())
	}
}
