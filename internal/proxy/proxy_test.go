package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/proxy"
	"github.com/spillway/spillway/internal/serve"
	"github.com/spillway/spillway/rulefile"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start puts a proxy with these resource rules in front of service, and returns its address.
func start(t *testing.T, scheme, resources string, service http.HandlerFunc) string {
	t.Helper()
	t.Parallel()
	logger := slog.New(slog.DiscardHandler)
	rules, err := rulefile.Parse([]byte("version: 1\noverload: {adaptive: false, exempt: [GET /healthz]}\nresources: " + resources))
	check(t, err)
	g, err := spillway.New(spillway.Config{Rules: rules, Logger: logger})
	check(t, err)
	t.Cleanup(func() { _ = g.Close() })

	back := httptest.NewUnstartedServer(service)
	back.Config.Protocols = new(http.Protocols)
	back.Config.Protocols.SetHTTP1(true)
	back.Config.Protocols.SetUnencryptedHTTP2(true)
	back.Start()
	t.Cleanup(back.Close)
	upstream, err := proxy.ParseUpstream(scheme + "://" + back.Listener.Addr().String())
	check(t, err)
	p := proxy.New(g, proxy.Config{Upstream: upstream, Logger: logger})
	t.Cleanup(p.Close)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	stopped := make(chan error)
	go func() { stopped <- serve.Server{Handler: p, Logger: logger}.Run(t.Context(), l) }()
	t.Cleanup(func() { check(t, <-stopped) })
	return l.Addr().String()
}

type exchange struct {
	rest   *bufio.Reader
	status int
	header http.Header
	body   io.Reader
}

// ask sends a request byte for byte, and reads the head of the reply.
func ask(t *testing.T, address, line, more string) exchange {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if !strings.Contains(more, "\r\n\r\n") {
		more += "\r\n"
	}
	fmt.Fprint(conn, line, " HTTP/1.1\r\nHost: shop.test\r\n", more)
	rest := bufio.NewReader(conn)
	reply, err := http.ReadResponse(rest, nil) //nolint:bodyclose // the connection is closed instead
	check(t, err)
	return exchange{rest, reply.StatusCode, reply.Header, reply.Body}
}

func wantStatuses(t *testing.T, address, path string, statuses ...int) {
	t.Helper()
	for i, want := range statuses {
		if got := ask(t, address, "GET "+path, "").status; got != want {
			t.Errorf("request %d for %s: status %d, want %d", i+1, path, got, want)
		}
	}
}

func ok(http.ResponseWriter, *http.Request) {}

func TestRequestAndReplyPassUnchanged(t *testing.T) {
	for scheme, major := range map[string]int{"http": 1, "h2c": 2} {
		t.Run(scheme, func(t *testing.T) {
			address := start(t, scheme, "{}", func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				w.Header()["Content-Type"] = nil
				w.WriteHeader(http.StatusTeapot)
				fmt.Fprint(w, r.ProtoMajor, " ", r.Host, r.RequestURI, " ", string(body),
					r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"], r.Header["Accept-Encoding"])
			})
			x := ask(t, address, "POST /a%2Fb//c?x=1;y=%zz", "X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\nContent-Length: 2\r\n\r\nhi")
			got, _ := io.ReadAll(x.body)
			want := fmt.Sprint(major, " shop.test/a%2Fb//c?x=1;y=%zz hi[192.0.2.1, 127.0.0.1] [https] []")
			if x.status != http.StatusTeapot || string(got) != want || x.header["Content-Type"] != nil {
				t.Errorf("got %d %v %q, want %q", x.status, x.header, got, want)
			}
		})
	}
}

func TestHungServiceTimesOutAndThenIsRefused(t *testing.T) {
	address := start(t, "http", "{upstream: {timeout: 20ms, breaker: {consecutive_failures: 2}}}",
		func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	wantStatuses(t, address, "/", 504, 504, 503)
}

func TestRouteTimeoutIsAGatewayTimeout(t *testing.T) {
	address := start(t, "http", "{/quick: {timeout: 10ms}}", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	wantStatuses(t, address, "/quick", 504)
}

func TestBrokenReplyIsABadGateway(t *testing.T) {
	address := start(t, "http", "{}", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	wantStatuses(t, address, "/", 502)
}

func TestRouteRulesAndTheClientAddressKey(t *testing.T) {
	address := start(t, "http", `{"GET /search": {rate_limit: {limit: 1, per: 1h, key: ip, skip_missing: true}}}`, ok)
	wantStatuses(t, address, "/search?q=1", 200, 429)
	wantStatuses(t, address, "/other", 200, 200)
}

func TestExemptRouteSkipsTheUpstreamsRulesToo(t *testing.T) {
	address := start(t, "http", "{upstream: {bulkhead: {max_concurrent: 0}}}", ok)
	wantStatuses(t, address, "/", 503)
	wantStatuses(t, address, "/healthz", 200)
}

func TestMalformedUploadDoesNotOpenTheBreaker(t *testing.T) {
	address := start(t, "http", "{upstream: {breaker: {consecutive_failures: 1}}}",
		func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) })
	if got := ask(t, address, "POST /", "Transfer-Encoding: chunked\r\n\r\nnot a chunk\r\n").status; got != 400 {
		t.Errorf("status %d, want 400", got)
	}
	wantStatuses(t, address, "/", 200)
}

func TestLongRepliesOutliveEveryTimeout(t *testing.T) {
	const timeout = 500 * time.Millisecond
	rules := fmt.Sprintf(`{"*": {timeout: %v}}`, timeout)
	for name, tt := range map[string]struct {
		request, head string
		pieces        int
	}{
		"download": {"", "200 OK\r\nContent-Length: 30", 30},
		"events":   {"", "200 OK\r\nContent-Type: text/event-stream", 1},
		"upgrade":  {"Connection: Upgrade\r\nUpgrade: websocket\r\n", "101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket", 1},
	} {
		t.Run(name, func(t *testing.T) {
			address := start(t, "http", rules, func(w http.ResponseWriter, _ *http.Request) {
				conn, _, _ := w.(http.Hijacker).Hijack()
				defer conn.Close()
				fmt.Fprint(conn, "HTTP/1.1 ", tt.head, "\r\n\r\n")
				for range tt.pieces {
					time.Sleep((timeout + timeout/2) / time.Duration(tt.pieces))
					fmt.Fprint(conn, "x")
				}
			})
			x := ask(t, address, "GET /", tt.request)
			if x.status == http.StatusSwitchingProtocols {
				x.body = x.rest
			}
			if got, err := io.ReadAll(x.body); string(got) != strings.Repeat("x", tt.pieces) || err != nil {
				t.Errorf("got %d %q, %v", x.status, got, err)
			}
		})
	}
}
