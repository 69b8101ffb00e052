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
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/cmd/spillway/internal/proxy"
	"github.com/spillway/spillway/rulefile"
)

// eventually waits for a request for "/" to get this status.
func eventually(t *testing.T, address string, want int) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ask(t, address, "GET /", "").status != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the status never became %d", want)
		}
	}
}

func TestIdleConnectionIsLeftBeforeTheServiceClosesIt(t *testing.T) {
	t.Parallel()
	for hint, idle := range map[string]time.Duration{"Server: gunicorn": 2 * time.Second, "Keep-Alive: max=5, timeout=1": time.Second} {
		t.Run(hint, func(t *testing.T) {
			// As in the worst race, the service closes just as the late request comes.
			address := start(t, "http", "{}", ok, rawService(t, func(conn net.Conn, in *bufio.Reader) {
				for last := time.Now().Add(time.Hour); ; last = time.Now() {
					if _, err := http.ReadRequest(in); err != nil || time.Since(last) >= idle {
						return
					}
					fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\n", hint, "\r\n\r\n")
				}
			}))
			for i, pause := range []time.Duration{0, 0, idle} {
				time.Sleep(pause)
				if got := ask(t, address, "POST /", "").status; got != http.StatusNoContent {
					t.Errorf("request %d: status %d", i+1, got)
				}
			}
		})
	}
}

func TestConnectionIsKeptForAsLongAsTheServiceOffers(t *testing.T) {
	address := start(t, "http", "{}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Keep-Alive", "timeout=60")
		fmt.Fprint(w, r.RemoteAddr)
	})
	text(t, ask(t, address, "GET /", ""))
	before := text(t, ask(t, address, "GET /", ""))
	time.Sleep(1500 * time.Millisecond)
	if after := text(t, ask(t, address, "GET /", "")); after != before {
		t.Errorf("the connection from %s gave way to one from %s", before, after)
	}
}

// A mutable is a writer that can be made to lose all that it is given.
type mutable struct {
	io.Writer
	muted func() bool
}

func (m mutable) Write(p []byte) (int, error) {
	if m.muted() {
		return len(p), nil
	}
	return m.Writer.Write(p)
}

func TestSilentHTTP2ConnectionIsLeft(t *testing.T) {
	var epoch atomic.Int64
	var service atomic.Value
	relay := rawService(t, func(conn net.Conn, in *bufio.Reader) {
		back, err := net.Dial("tcp", service.Load().(string))
		if err != nil {
			return
		}
		defer back.Close()
		born := epoch.Load()
		go io.Copy(mutable{conn, func() bool { return epoch.Load() > born }}, back) //nolint:errcheck // it ends with back
		_, _ = io.Copy(back, in)
	})
	address := start(t, "h2c", "{upstream: {timeout: 500ms}}", ok, func(c *proxy.Config) { service.Store(c.Upstreams[0].Host) }, relay)
	eventually(t, address, 200)
	epoch.Add(1)
	eventually(t, address, 200)
}

func TestUpgradeThatAnHTTP2ServiceCannotTakeOpensNoBreaker(t *testing.T) {
	address := start(t, "h2c", "{upstream: {breaker: {consecutive_failures: 1}}}", func(_ http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 1 {
			panic(http.ErrAbortHandler)
		}
	})
	x := ask(t, address, "GET /", webSocket)
	if got := text(t, x); x.status != http.StatusBadGateway || !strings.Contains(got, "need HTTP/1") {
		t.Errorf("got %d %q", x.status, got)
	}
	wantStatuses(t, address, "/", 200)
}

// leave makes requests at once, and hangs up on them after a while. It reports
// whether any was refused.
func leave(t *testing.T, address, path string, after time.Duration) bool {
	var refused atomic.Bool
	var clients sync.WaitGroup
	for range 25 {
		clients.Go(func() {
			c := http.Client{Timeout: after}
			if reply, err := c.Get("http://" + address + path); err == nil {
				refused.Store(true)
				check(t, reply.Body.Close())
			}
		})
	}
	clients.Wait()
	return refused.Load()
}

func TestDefaultBreakerIsNotOpenedByOnePath(t *testing.T) {
	address := start(t, "http", "{/hang: {timeout: 150ms}}", func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/error":
			w.WriteHeader(http.StatusInternalServerError)
		case "/crash":
			panic(http.ErrAbortHandler)
		case "/poll", "/hang":
			<-r.Context().Done()
		}
	}, func(c *proxy.Config) { c.CheckTimeout = time.Minute })
	for range 25 {
		wantStatuses(t, address, "/error", 500)
	}
	for range 25 {
		wantStatuses(t, address, "/crash", 502)
	}
	leave(t, address, "/hang", time.Minute)
	wantStatuses(t, address, "/", 200)
	for range 3 {
		if leave(t, address, "/poll", silence+silence/2) {
			t.Error("a long poll was refused")
		}
	}
	wantStatuses(t, address, "/", 200)
}

func TestDefaultBreakerOpensOnAHungServiceAndCloses(t *testing.T) {
	var hung atomic.Bool
	address := start(t, "http", `{"GET /search": {rate_limit: {limit: 1}}}`, func(_ http.ResponseWriter, r *http.Request) {
		if hung.Load() {
			<-r.Context().Done()
		}
	})
	wantStatuses(t, address, "/", 200)
	hung.Store(true)
	for deadline := time.Now().Add(20 * time.Second); !leave(t, address, "/", 200*time.Millisecond); {
		if time.Now().After(deadline) {
			t.Fatal("no request was refused")
		}
	}
	hung.Store(false)
	eventually(t, address, 200)
}

func TestDefaultsLieUnderTheRules(t *testing.T) {
	t.Parallel()
	const patience = 300 * time.Millisecond
	for rules, tt := range map[string]struct {
		slow  int
		opens bool
	}{
		`{/other: {rate_limit: {limit: 1}}}`:                         {504, true},
		`{upstream: {bulkhead: {max_concurrent: 9}}}`:                {504, true},
		`{upstream: {timeout: 100ms, dry_run: true}}`:                {504, true},
		`{upstream: {breaker: {min_calls: 999, dry_run: true}}}`:     {504, true},
		`{"*": {breaker: {min_calls: 999, dry_run: true}}}`:          {504, true},
		`{upstream: {breaker: [{dry_run: true}, {min_calls: 999}]}}`: {504, false},
		`{upstream: {disabled: true}}`:                               {200, false},
		`{/slow: {timeout: 1m}}`:                                     {200, true},
		`{upstream: {timeout: 0s, breaker: []}}`:                     {200, false},
		`{"*": {timeout: 1m, breaker: {consecutive_failures: 999}}}`: {200, false},
	} {
		t.Run(rules, func(t *testing.T) {
			t.Parallel()
			t.Run("timeout", func(t *testing.T) {
				address := start(t, "http", rules, func(http.ResponseWriter, *http.Request) { time.Sleep(3 * patience) },
					func(c *proxy.Config) { c.Timeout = patience })
				wantStatuses(t, address, "/slow", tt.slow)
			})
			t.Run("breaker", func(t *testing.T) {
				address, opened := start(t, "http", rules, nil), false
				for range 30 {
					opened = strings.Contains(text(t, ask(t, address, "GET /", "")), "open") || opened
				}
				if opened != tt.opens {
					t.Errorf("opened = %v", opened)
				}
			})
		})
	}
}

func TestABreakerOnTrialSeesTheWholeOutage(t *testing.T) {
	t.Parallel()
	rules, err := rulefile.Parse([]byte("dry_run: true\nresources: {upstream: {breaker: {consecutive_failures: 25}}}"))
	check(t, err)
	logger := slog.New(slog.DiscardHandler)
	g, err := spillway.New(spillway.Config{Rules: rules, Logger: logger})
	check(t, err)
	defer g.Close()
	upstreams, err := proxy.ParseUpstreams("http://127.0.0.1:0")
	check(t, err)
	p := proxy.New(g, proxy.Config{Upstreams: upstreams, Logger: logger})
	defer p.Close()
	refused := 0
	for range 30 {
		reply := httptest.NewRecorder()
		if p.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil)); strings.Contains(reply.Body.String(), "open") {
			refused++
		}
	}
	if state := g.Resource("upstream").Snapshot().Breakers[0].Status.State; refused == 0 || state != breaker.Open {
		t.Errorf("the default refused %d requests, and the breaker on trial is %v", refused, state)
	}
}

func TestTheDefaultBreakerOfADryRunObeysAnOperator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules, err := rulefile.Parse([]byte("resources: {upstream: {breaker: {min_calls: 999, dry_run: true}}}"))
		check(t, err)
		var log strings.Builder
		g, err := spillway.New(spillway.Config{Rules: rules, Logger: slog.New(slog.DiscardHandler)})
		check(t, err)
		defer g.Close()
		upstreams, err := proxy.ParseUpstreams("http://127.0.0.1:0")
		check(t, err)
		p := proxy.New(g, proxy.Config{Upstreams: upstreams, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		defer p.Close()
		refusedOf := func(requests int) (refused int) {
			for range requests {
				reply := httptest.NewRecorder()
				if p.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil)); strings.Contains(reply.Body.String(), "open") {
					refused++
				}
			}
			synctest.Wait()
			return refused
		}
		if refusedOf(30) == 0 || !strings.Contains(log.String(), "closed -> open") {
			t.Fatalf("the default breaker did not open, or did not say so:\n%s", &log)
		}
		for _, step := range []struct {
			action  spillway.Action
			refused int
		}{{spillway.ForceClosed, 0}, {spillway.Release, 5}, {spillway.Reset, 0}} {
			check(t, g.Override("upstream", spillway.Override{Action: step.action}))
			synctest.Wait()
			if got := refusedOf(5); got != step.refused {
				t.Errorf("after %s, %d of 5 requests were refused", step.action, got)
			}
		}
	})
}

func TestDefaultTimeoutSparesASlowUpload(t *testing.T) {
	const patience = 500 * time.Millisecond
	address := start(t, "http", "{}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}, func(c *proxy.Config) { c.Timeout = patience })
	x := ask(t, address, "PUT /", "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	time.Sleep(patience + patience/2)
	fmt.Fprint(x.conn, "hi")
	if got := text(t, x.next(t)); got != "hi" {
		t.Errorf("got %q", got)
	}
}

func TestShedRepliesPassOnAndOpenNoBreaker(t *testing.T) {
	address := start(t, "http", `{"*": {breaker: {consecutive_failures: 1}}}`, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Spillway-Shed", "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	for range 100 { // the proxy soon drops some of them itself
		if x := ask(t, address, "GET /", ""); x.status != http.StatusServiceUnavailable || x.header.Get("Spillway-Shed") != "1" {
			t.Fatalf("got %d %v", x.status, x.header)
		}
	}
}
