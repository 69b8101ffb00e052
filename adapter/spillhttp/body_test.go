package spillhttp_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/retry"
)

func TestHedgeWinnerIsReadableAndLoserIsCancelled(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		var attempts atomic.Int64
		returned, loserEnded := make(chan struct{}), make(chan struct{})
		s := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if attempts.Add(1) == 1 {
				hang(w, r)
				close(loserEnded)
				return
			}
			w.(http.Flusher).Flush()
			<-returned
			_, _ = w.Write(make([]byte, 1<<20))
		}))
		g := newGuard(t, resources{"*": {Timeout: new(time.Minute), Hedge: &retry.HedgeConfig{After: time.Millisecond}}})
		reply, err := client(g, s).Get(s.URL)
		close(returned)
		check(t, err)
		defer reply.Body.Close()
		<-loserEnded
		if n, err := io.Copy(io.Discard, reply.Body); n != 1<<20 || err != nil {
			t.Errorf("read %d bytes, %v", n, err)
		}
		wantCounts(t, g, counts{1, 0, 1, 0})
	})
}

func TestAttemptsContextEndsWhenTheBodyIsClosed(t *testing.T) {
	var attempt context.Context
	server := mock(func(w http.ResponseWriter, r *http.Request) { attempt = r.Context(); fmt.Fprint(w, "reply") })
	c := &http.Client{Transport: spillhttp.Transport(newGuard(t, resources{"*": {Timeout: new(time.Minute)}}), server)}
	reply, err := c.Get("http://mock")
	check(t, err)
	check(t, attempt.Err())
	check(t, reply.Body.Close())
	if attempt.Err() == nil {
		t.Error("the context outlived the body")
	}
}

// drip sends pieces with a pause after each, and then a trailer.
func drip(kind string, pieces int, pause time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", kind)
		for range pieces {
			fmt.Fprint(w, "x")
			w.(http.Flusher).Flush()
			select {
			case <-time.After(pause):
			case <-r.Context().Done():
			}
		}
		w.Header().Set(http.TrailerPrefix+"Done", "yes")
	}
}

func TestHealthyRepliesOutliveTheTimeout(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		for name, tt := range map[string]struct {
			server http.Handler
			dawdle time.Duration
		}{
			"download":     {drip("text/plain", 30, brief/25), 0},
			"silent event": {drip("text/event-stream; charset=utf-8", 1, brief+brief/5), 0},
			"slow reader":  {drip("text/plain", 3, 0), brief + brief/5},
		} {
			g, s := newGuard(t, resources{"*": {Timeout: new(brief), Deadline: new(brief)}}), start(tt.server)
			reply, err := client(g, s).Get(s.URL)
			check(t, err)
			_, err = reply.Body.Read(make([]byte, 1))
			check(t, err)
			time.Sleep(tt.dawdle)
			if _, err := io.ReadAll(reply.Body); err != nil || reply.Trailer.Get("Done") != "yes" {
				t.Errorf("%s: %v, with trailer %v", name, err, reply.Trailer)
			}
			wantCounts(t, g, counts{1, 0, 0, 0})
			check(t, reply.Body.Close())
		}
	})
}

func TestStalledBodyTimesOutAndOpensTheBreaker(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		g, s := newGuard(t, resources{"*": {Timeout: new(brief), Breaker: hairTrigger}}), start(drip("text/plain", 1, time.Hour))
		if _, body, err := fetch(client(g, s), s.URL); body != "x" || !errors.Is(err, spillway.ErrTimeout) || !os.IsTimeout(err) {
			t.Errorf("got %q, %v; want x and a timeout", body, err)
		}
		wantCounts(t, g, counts{0, 1, 0, 0})
		if _, _, err := fetch(client(g, s), s.URL); !errors.Is(err, spillway.ErrOpen) {
			t.Errorf("the next request gave %v", err)
		}
	})
}

func TestSlotIsHeldUntilCloseOrCancel(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		g, s := newGuard(t, resources{"*": {Bulkhead: oneSlot}}), start(drip("text/plain", 1, time.Hour))
		for i := range uint64(2) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			r, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL, nil)
			check(t, err)
			reply, err := client(g, s).Do(r)
			check(t, err)
			defer reply.Body.Close()
			if _, _, err := fetch(client(g, s), s.URL); !errors.Is(err, spillway.ErrBulkheadFull) {
				t.Errorf("a second request gave %v", err)
			}
			if i == 0 {
				check(t, reply.Body.Close())
			} else {
				cancel()
			}
			wantCounts(t, g, counts{i + 1, 0, 0, 0})
		}
	})
}

func TestReplyWithNoBodyNeedsNoClose(t *testing.T) {
	bothProtocols(t, func(t *testing.T, start starter) {
		g := newGuard(t, resources{"*": {Bulkhead: oneSlot}})
		s := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodHead {
				fmt.Fprint(w, "only its length is sent")
			}
		}))
		for _, ask := range []func(string) (*http.Response, error){client(g, s).Head, client(g, s).Get} {
			reply, err := ask(s.URL)
			check(t, err)
			defer reply.Body.Close()
		}
		wantCounts(t, g, counts{2, 0, 0, 0})
	})
}

func TestUpgradedConnectionOutlivesTheTimeoutAtBothEnds(t *testing.T) {
	t.Parallel()
	g := newGuard(t, resources{"*": {Timeout: new(brief)}})
	s := start(t, false, spillhttp.Middleware(g)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := w.(http.Hijacker).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		line, _ := io.ReadAll(buffered)
		fmt.Fprintln(conn, string(line), r.Context().Err() == context.DeadlineExceeded)
	})))
	r, err := http.NewRequest(http.MethodGet, s.URL, nil)
	check(t, err)
	r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	reply, err := client(g, s).Do(r)
	check(t, err)
	time.Sleep(brief + brief/5)
	fmt.Fprint(reply.Body.(io.Writer), "hello")
	check(t, reply.Body.(interface{ CloseWrite() error }).CloseWrite())
	if line, err := bufio.NewReader(reply.Body).ReadString('\n'); line != "hello false\n" {
		t.Errorf("got %q, %v", line, err)
	}
	check(t, reply.Body.Close())
	wantCounts(t, g, counts{2, 0, 0, 0})
}
