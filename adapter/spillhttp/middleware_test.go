package spillhttp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/ratelimit"
)

func TestRefusalReplies(t *testing.T) {
	h := spillhttp.Middleware(newGuard(t, resources{
		"/rate":   {RateLimit: []ratelimit.Config{{Limit: new(1.0), Per: time.Hour}}},
		"/full":   {Bulkhead: noSlot},
		"/open":   {Breaker: hairTrigger},
		"/denied": {Callers: &spillway.CallerRules{Allow: list{"shop"}}},
	}))(status(500))
	for path, want := range map[string]string{"/rate": "429 4", "/full": "503 1", "/open": "503 4", "/denied": "403 0"} {
		serve(h, "GET", path)
		w := serve(h, "GET", path)
		if got := fmt.Sprint(w.Code, len(w.Header().Get("Retry-After"))); got != want {
			t.Errorf("%s: status and digits of Retry-After = %s, want %s", path, got, want)
		}
	}
	for wait, want := range map[time.Duration]string{0: "1", time.Second: "1", time.Second + 1: "2"} {
		w := httptest.NewRecorder()
		spillhttp.Refuse(w, nil, &spillway.Rejection{RetryAfter: wait})
		if got := w.Header().Get("Retry-After"); got != want {
			t.Errorf("Retry-After for %v = %s, want %s", wait, got, want)
		}
	}
}

func TestOnlyServerErrorsOpenARoute(t *testing.T) {
	for code, second := range map[int]int{200: 200, 404: 404, 429: 429, 500: 503, 502: 503} {
		h := spillhttp.Middleware(newGuard(t, resources{"inbound": {Breaker: hairTrigger}}))(status(code))
		if a, b := serve(h, "GET", "/").Code, serve(h, "GET", "/").Code; a != code || b != second {
			t.Errorf("got %d and %d, want %d and %d", a, b, code, second)
		}
	}
}

func TestClassifierAndRefusalCanBeReplaced(t *testing.T) {
	h := spillhttp.Middleware(newGuard(t, resources{"inbound": {Breaker: hairTrigger}}),
		spillhttp.WithClassifier(func(*http.Request, int) spillway.Outcome { return spillway.Failure }),
		spillhttp.WithRefusal(func(w http.ResponseWriter, _ *http.Request, r *spillway.Rejection) { fmt.Fprint(w, r.Reason) }),
	)(status(404))
	serve(h, "GET", "/")
	if got := serve(h, "GET", "/").Body.String(); got != "open" {
		t.Errorf("reply = %q, want the replacement's", got)
	}
}

func TestHeadersCountOnlyIfTrusted(t *testing.T) {
	show := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, _ := admit.KeyFrom(r.Context(), "user")
		fmt.Fprint(w, admit.PriorityFrom(r.Context()), ",", admit.CallerFrom(r.Context()), ",", user)
	})
	for want, opts := range map[string][]spillhttp.Option{
		"normal,,":          nil,
		"critical,shop,ann": {spillhttp.TrustPriority(spillhttp.PriorityHeader), spillhttp.TrustCaller("x-caller"), spillhttp.TrustKey("user", "X-User")},
	} {
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.Header = http.Header{"Spillway-Priority": {"critical"}, "X-Caller": {"shop"}, "X-User": {"ann"}}
		spillhttp.Middleware(newGuard(t, nil), opts...)(show).ServeHTTP(w, r)
		if w.Body.String() != want {
			t.Errorf("got %q, want %q", w.Body, want)
		}
	}
}

func TestPanicIsAFailureAndFreesTheSlot(t *testing.T) {
	g := newGuard(t, resources{"inbound": {Bulkhead: oneSlot}})
	h := spillhttp.Middleware(g)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("boom") }))
	for range 2 {
		func() {
			defer func() {
				if v := recover(); v != "boom" {
					t.Errorf("recovered %v, want the handler's panic", v)
				}
			}()
			serve(h, "GET", "/")
		}()
	}
	wantCounts(t, g, counts{0, 2, 0, 0})
}

func TestClientThatLeavesIsIgnored(t *testing.T) {
	for _, after := range []http.HandlerFunc{status(500), status(200), func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }} {
		g := newGuard(t, nil)
		ctx, leave := context.WithCancel(t.Context())
		s := start(t, false, spillhttp.Middleware(g)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			leave()
			<-r.Context().Done()
			after(w, r)
		})))
		if _, _, err := send(ctx, s.Client(), "GET", s.URL, nil); err == nil {
			t.Error("a cancelled request succeeded")
		}
		wantCounts(t, g, counts{0, 0, 1, 0})
	}
}

func TestTimeoutGivesOneCoherentReply(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		g := newGuard(t, resources{"inbound": {Timeout: new(time.Millisecond)}})
		s := start(spillhttp.Middleware(g)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			if r.URL.Path == "/late" {
				w.Header().Set("Late", "yes")
				w.WriteHeader(http.StatusAccepted)
				fmt.Fprint(w, r.Context().Err())
			}
		})))
		for range 20 {
			for path, want := range map[string]string{"/late": "202 context deadline exceeded", "/silent": "504 Gateway Timeout\n"} {
				if code, body, err := fetch(s.Client(), s.URL+path); fmt.Sprint(code, " ", body) != want {
					t.Fatalf("%s: got %d %q, %v; want %q", path, code, body, err, want)
				}
			}
		}
		wantCounts(t, g, counts{0, 40, 0, 0})
	})
}

func TestStreamIsFlushedAndOutlivesTheTimeout(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		g := newGuard(t, resources{"inbound": {Timeout: new(brief)}})
		read := make(chan struct{})
		h := spillhttp.Middleware(g)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, ok := w.(http.Hijacker); ok != (r.ProtoMajor == 1) {
				t.Errorf("Hijacker = %v on %s", ok, r.Proto)
			}
			fmt.Fprintln(w, "first")
			w.(http.Flusher).Flush()
			<-read
			time.Sleep(brief + brief/5)
			fmt.Fprint(w, http.NewResponseController(w).SetWriteDeadline(time.Time{}), r.Context().Err())
		}))
		s := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Earlier", "kept")
			h.ServeHTTP(w, r)
		}))
		reply, err := s.Client().Get(s.URL)
		check(t, err)
		defer reply.Body.Close()
		lines := bufio.NewReader(reply.Body)
		first, _ := lines.ReadString('\n')
		close(read)
		rest, _ := io.ReadAll(lines)
		if got := reply.Header.Get("Earlier") + " " + first + string(rest); got != "kept first\n<nil> <nil>" {
			t.Errorf("got %q", got)
		}
		wantCounts(t, g, counts{1, 0, 0, 0})
	})
}

func TestDownloadOutlivesTheTimeout(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		g, content := newGuard(t, resources{"inbound": {Timeout: new(brief)}}), strings.Repeat("0123456789", 20000)
		s := start(spillhttp.Middleware(g)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
			time.Sleep(brief + brief/5)
		})))
		if _, body, err := fetch(s.Client(), s.URL); body != content {
			t.Errorf("got %d bytes of %d, %v", len(body), len(content), err)
		}
		wantCounts(t, g, counts{1, 0, 0, 0})
	})
}

func TestEarlyHintsAreNotTheStatus(t *testing.T) {
	g := newGuard(t, nil)
	s := start(t, false, spillhttp.Middleware(g)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusInternalServerError)
	})))
	if code, _, err := fetch(s.Client(), s.URL); code != 500 {
		t.Errorf("got %d, %v", code, err)
	}
	wantCounts(t, g, counts{0, 1, 0, 0})
}

// ownWriter is a framework's writer, to which its handlers write directly.
type ownWriter struct{ *httptest.ResponseRecorder }

func (w ownWriter) Status() int { return w.Code }

func TestStatusIsReadFromAFrameworksWriter(t *testing.T) {
	g, own := newGuard(t, nil), ownWriter{httptest.NewRecorder()}
	r := httptest.NewRequest(http.MethodGet, "/users/7", nil)
	r.Pattern = "GET /users/:id"
	spillhttp.Middleware(g)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { own.WriteHeader(http.StatusBadGateway) })).ServeHTTP(own, r)
	if n := g.Resource("GET /users/:id").Snapshot().Total.Failures; n != 1 {
		t.Errorf("%d failures, want 1", n)
	}
}

func TestMiddlewareAllocatesOnlyItsWriter(t *testing.T) {
	// On the real clock this loop fills the CPU, and requests start to queue.
	synctest.Test(t, func(t *testing.T) {
		mux := http.NewServeMux()
		mux.HandleFunc("GET /search", func(http.ResponseWriter, *http.Request) {})
		mux.HandleFunc("GET /unruled", func(http.ResponseWriter, *http.Request) {})
		h := spillhttp.Middleware(newGuard(t, resources{"GET /search": {Bulkhead: oneSlot}}, "GET /healthz"))(mux)
		for _, path := range (list{"/search", "/unruled"}) {
			r, w := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
			if n := testing.AllocsPerRun(1000, func() { r.Pattern = ""; h.ServeHTTP(w, r) }); n > 1 {
				t.Errorf("%s: %v allocations, want 1", path, n)
			}
		}
	})
}
