package spilltrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	trpc "trpc.group/trpc-go/trpc-go"
	"trpc.group/trpc-go/trpc-go/client"
	"trpc.group/trpc-go/trpc-go/codec"
	"trpc.group/trpc-go/trpc-go/errs"
	thttp "trpc.group/trpc-go/trpc-go/http"
	"trpc.group/trpc-go/trpc-go/pool/connpool"
	"trpc.group/trpc-go/trpc-go/server"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spilltrpc"
	. "github.com/spillway/spillway/adapter/spilltrpc/trpctest" //nolint:revive // the tests read as scripts
)

const (
	touchy  = `breaker: {consecutive_failures: 1, open_for: 1h}`
	shedAll = `overload: {max_concurrent: 0}`
	shedKey = "spillway-shed"
	notUTF8 = "\xff"
)

func TestARequestThatWasNeverSentIsNotTheServersFault(t *testing.T) {
	for name, c := range map[string]struct {
		protocol, text string
		option         client.Option
	}{
		"unencodable":           {"trpc", notUTF8, client.WithMetaData("a", nil)},
		"too large":             {"trpc", strings.Repeat("x", trpc.DefaultMaxFrameSize), client.WithMetaData("a", nil)},
		"too much metadata":     {"trpc", "", client.WithMetaData("a", make([]byte, 1<<16))},
		"a key that is no text": {"trpc", "", client.WithMetaData(notUTF8, nil)},
		"an unknown compressor": {"trpc", "hi", client.WithCompressType(99)},
		"a newline in a header": {"http", "", client.WithReqHead(&thttp.ClientReqHeader{Method: "POST", Header: http.Header{"Token": {"abc\n"}}})},
		"an invalid method":     {"http", "", client.WithReqHead(&thttp.ClientReqHeader{Method: "GET "})},
	} {
		for _, opts := range [][]spilltrpc.Option{nil, {idempotent}} {
			t.Run(name, func(t *testing.T) {
				g, s := guard(t, touchy+", "+retry3), Start(t, Handlers{}, server.WithProtocol(c.protocol))
				_, err := s.Call(t.Context(), Echo, c.text, client.WithProtocol(c.protocol), through(g, opts...), c.option)
				if e, ok := err.(*errs.Error); !ok || e.Type != errs.ErrorTypeFramework { //nolint:errorlint // as tRPC does
					t.Errorf("got %v", err)
				}
				wantEnded(t, g, calleeEcho, 0, 0, 1)
			})
		}
	}
}

func TestAStreamsMessageThatWasNeverSentIsNotTheServersFault(t *testing.T) {
	s := Start(t, echoThen(nil))
	for range 20 { // the reader and the sender race
		g := guard(t, touchy)
		ctx, cancel := context.WithCancel(t.Context())
		stream := open(ctx, t, s, bothWays, streamThrough(g))
		read := make(chan struct{})
		go func() { _ = stream.RecvMsg(&Text{}); close(read) }()
		wantError(t, stream.SendMsg(&Text{Value: notUTF8}), errs.ErrorTypeFramework, 121)
		wantEnded(t, g, calleeStream, 0, 0, 1)
		cancel()
		<-read
	}
}

func TestAnUntrustedCertificateIsNotRetried(t *testing.T) {
	web := httptest.NewUnstartedServer(nil)
	web.Config.ErrorLog = log.New(io.Discard, "", 0)
	web.StartTLS()
	defer web.Close()
	for _, protocol := range []string{"trpc", "http"} {
		g := guard(t, retry3)
		_, err := Server{Addr: web.Listener.Addr().String()}.Call(t.Context(), Echo, "",
			client.WithProtocol(protocol), client.WithTLS("", "", "root", "example.com"), through(g, idempotent),
			client.WithPool(connpool.NewConnectionPool()), // the global one would use TLS for the next server on this port
			client.WithDialTimeout(time.Minute))           // the default is too short for a handshake on a busy machine
		if err == nil || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("%s: got %v", protocol, err)
		}
		wantEnded(t, g, calleeEcho, 0, 1, 0)
	}
}

// opens reports whether a failing call opens a breaker.
func opens(t *testing.T, call func(*spillway.Guard) error) bool {
	t.Helper()
	g := guard(t, touchy)
	if call(g) == nil {
		t.Error("the call succeeded")
	}
	return errors.Is(call(g), spillway.ErrOpen)
}

func unaryOpens(t *testing.T, s Server, opts ...client.Option) bool {
	t.Helper()
	return opens(t, func(g *spillway.Guard) error {
		_, err := s.Call(t.Context(), Echo, "", append(opts, through(g))...)
		return err
	})
}

func streamOpens(t *testing.T, s Server) bool {
	t.Helper()
	return opens(t, func(g *spillway.Guard) error {
		stream, err := s.Open(t.Context(), bothWays, streamThrough(g))
		if err != nil {
			return err
		}
		return stream.RecvMsg(&Text{})
	})
}

func TestOfAServersRefusalsOnlyBeingShedOpensNoBreaker(t *testing.T) {
	for rules, want := range map[string]bool{shedAll: false, `resources: {"*": {bulkhead: {max_concurrent: 0}}}`: true} {
		g := guardWith(t, rules)
		for _, protocol := range []string{"trpc", "http"} {
			s := Start(t, Handlers{}, guarded(g), server.WithProtocol(protocol))
			if unaryOpens(t, s, client.WithProtocol(protocol)) != want {
				t.Errorf("%s over %s: opened is %v", rules, protocol, !want)
			}
		}
		if streamOpens(t, Start(t, echoThen(nil), guardedStreams(g))) != want {
			t.Errorf("%s on a stream: opened is %v", rules, !want)
		}
	}
}

func TestHTTPCallersAreToldOfShedding(t *testing.T) {
	g := guardWith(t, shedAll)
	for protocol, path := range map[string]string{"http": Echo, "restful": RESTPath} {
		name := server.WithServiceName(fmt.Sprintf("%s%s%p", Service, protocol, t)) // RESTful routers are global, by name
		s := Start(t, Handlers{}, guarded(g), server.WithProtocol(protocol), name)
		if status, header, _ := get(t, "http://"+s.Addr+path, http.Header{}); status != http.StatusServiceUnavailable || header.Get(shedKey) != "1" {
			t.Errorf("%s: got %d with %v", protocol, status, header)
		}
	}
}

// tRPC echoes a request's metadata in the reply, and passes it on to the next service.
func TestACallerCannotMakeAFailureLookShed(t *testing.T) {
	if !unaryOpens(t, Start(t, failing(errBroken)), client.WithMetaData(shedKey, []byte("1"))) {
		t.Error("the breaker stayed closed")
	}
}

func TestAHandlerThatRelaysAShedReplyHasFailed(t *testing.T) {
	shedding := guardWith(t, shedAll)
	back := Start(t, echoThen(nil), guarded(shedding), guardedStreams(shedding))
	g := guard(t, "")
	s := Start(t, Handlers{
		Unary: func(ctx context.Context, _ string) (string, error) {
			_, err := back.Call(ctx, Echo, "")
			codec.Message(ctx).WithServerMetaData(codec.MetaData{shedKey: []byte("1")}) // as a gateway copies it
			return "", errs.NewFrameError(errs.Code(err), errs.Msg(err))
		},
		Stream: func(server.Stream) error {
			return errors.Unwrap(open(t.Context(), t, back, bothWays).RecvMsg(&Text{}))
		},
	}, guarded(g), guardedStreams(g))
	if unary, stream := unaryOpens(t, s), streamOpens(t, s); !unary || !stream {
		t.Errorf("opened is %v for a unary call and %v for a stream", unary, stream)
	}
}

func TestAClientsRefusalDoesNotLeakThroughAHandler(t *testing.T) {
	back, denying, g := Start(t, Handlers{}), guard(t, `callers: {allow: [nobody]}`), guard(t, "")
	_, refusal := back.Call(t.Context(), Echo, "", through(denying))
	for _, relayed := range []error{refusal, fmt.Errorf("pricing: %w", refusal), errors.Unwrap(refusal)} {
		h := failing(relayed)
		h.Stream = func(server.Stream) error { return relayed }
		s := Start(t, h, guarded(g), guardedStreams(g))
		_, unary := s.Call(t.Context(), Echo, "")
		for _, err := range []error{unary, errors.Unwrap(open(t.Context(), t, s, bothWays).RecvMsg(&Text{}))} {
			if errs.Code(err) != 124 || errs.Msg(err) != "a dependency is unavailable" {
				t.Errorf("the outside caller got %v", err)
			}
		}
	}
}
