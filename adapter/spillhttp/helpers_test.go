package spillhttp_test

import (
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/overload"
)

type (
	rule      = spillway.ResourceRules
	resources = map[string]rule
)

// brief is a timeout that a test outlasts on purpose, yet long enough for a
// loopback request on a busy machine.
const brief = 500 * time.Millisecond

var (
	hairTrigger = []breaker.Config{{ConsecutiveFailures: 1, OpenFor: time.Hour}}
	oneSlot     = &bulkhead.Config{MaxConcurrent: new(1)}
	noSlot      = &bulkhead.Config{MaxConcurrent: new(0)}
)

// newGuard leaves the adaptive shedder off, since the test machine may be busy.
func newGuard(t testing.TB, rules resources, exempt ...string) *spillway.Guard {
	t.Helper()
	g, err := spillway.New(spillway.Config{
		Rules:  spillway.Rules{Resources: rules, Overload: &overload.Config{Adaptive: new(false), Exempt: exempt}},
		Logger: slog.New(slog.DiscardHandler),
	})
	check(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A starter starts a server that lasts as long as the test.
type starter func(http.Handler) *httptest.Server

func start(t *testing.T, http2 bool, h http.Handler) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if s.EnableHTTP2 = http2; http2 {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func bothProtocols(t *testing.T, test func(*testing.T, starter)) {
	t.Parallel()
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, func(h http.Handler) *httptest.Server { return start(t, http2, h) })
		})
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "the handler's own", code) }
}

func serve(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

// fetch gets url and reads the whole reply.
func fetch(c *http.Client, url string) (code int, body string, err error) {
	reply, err := c.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text), err
}

// counts is successes, failures, ignored and in flight.
type counts [4]uint64

// wantCounts waits for the counts of all resources together, which a server may
// settle after its client has the reply.
func wantCounts(t *testing.T, g *spillway.Guard, want counts) {
	t.Helper()
	var got counts
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		got = counts{}
		for _, r := range g.Snapshot().Resources {
			got = counts{got[0] + r.Total.Successes, got[1] + r.Total.Failures, got[2] + r.Total.Ignored, got[3] + uint64(r.InFlight)}
		}
		if got == want {
			return
		}
	}
	t.Fatalf("successes, failures, ignored, in flight = %v, want %v", got, want)
}
