//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	"github.com/zeromicro/go-zero/core/load"
	"github.com/zeromicro/go-zero/core/stat"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

const (
	ours        = "spillway"
	unprotected = "none"
)

var contenderNames = []string{ours, unprotected, "go-zero", "kratos", "failsafe-go"}

// A setup is all that a server process is told.
type setup struct {
	Workload  workload
	Contender string
	Verbose   bool
}

// serve prints its address, and serves until it is killed.
func serve(encoded string) error {
	var s setup
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	if !s.Verbose {
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	handler, err := protect(s.Contender, s.Workload.handler())
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	for range s.Workload.Jobs {
		go burn(time.Hour)
	}
	fmt.Println(listener.Addr())
	return http.Serve(listener, handler)
}

// protect wraps next in a contender, at its defaults.
func protect(contender string, next http.Handler) (http.Handler, error) {
	gate := func(allow func() (done func(), ok bool)) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			done, ok := allow()
			if !ok {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			next.ServeHTTP(w, r)
			done()
		})
	}
	switch contender {
	case ours:
		g, err := spillway.New(spillway.Config{})
		if err != nil {
			return nil, err
		}
		return spillhttp.Middleware(g, spillhttp.TrustPriority(spillhttp.PriorityHeader))(next), nil
	case "go-zero":
		shedder := load.NewAdaptiveShedder()
		go tellWhenSaturated(contender, stat.CpuUsage, 900)
		return gate(func() (func(), bool) {
			promise, err := shedder.Allow()
			return func() { promise.Pass() }, err == nil
		}), nil
	case "kratos":
		limiter := bbr.NewLimiter()
		go tellWhenSaturated(contender, func() int64 { return limiter.Stat().CPU }, 800)
		return gate(func() (func(), bool) {
			done, err := limiter.Allow()
			return func() { done(ratelimit.DoneInfo{}) }, err == nil
		}), nil
	case "failsafe-go":
		limiter := adaptivelimiter.NewWithDefaults[struct{}]()
		return gate(func() (func(), bool) {
			permit, ok := limiter.TryAcquirePermit()
			return func() { permit.Record() }, ok
		}), nil
	}
	return next, nil
}

// tellWhenSaturated shows that a peer's own CPU reading, in thousandths, passed
// its threshold: if it never did, the peer would have had no chance.
func tellWhenSaturated(contender string, read func() int64, threshold int64) {
	began := time.Now()
	for read() < threshold {
		time.Sleep(250 * ms)
	}
	fmt.Fprintf(os.Stderr, "    (%s read a full CPU %v into the surge)\n", contender, (time.Since(began) - before).Round(time.Second))
}

func (w workload) handler() http.Handler {
	slots := make(chan struct{}, poolSlots)
	var heap []atomic.Pointer[[8]*int]
	if w.Garbage {
		heap = make([]atomic.Pointer[[8]*int], 200_000)
		for i := range heap {
			heap[i].Store(&[8]*int{new(int)})
		}
	}
	run := func(_ http.ResponseWriter, r *http.Request) {
		steps := w.Main
		if r.URL.Path == "/second" {
			steps = w.Second
		}
		for range len(heap) / 100 {
			heap[rand.N(len(heap))].Store(&[8]*int{new(int)})
		}
		for _, s := range steps {
			s.take(slots)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", run)
	if !w.OneRoute {
		mux.HandleFunc("GET /second", run)
	}
	return mux
}

func (s step) take(slots chan struct{}) {
	scaled := func(d time.Duration) time.Duration {
		if s.Varies {
			return time.Duration(float64(d) * rand.ExpFloat64())
		}
		return d
	}
	burn(scaled(s.CPU))
	time.Sleep(scaled(s.Sleep))
	if s.Pool > 0 {
		slots <- struct{}{}
		time.Sleep(scaled(s.Pool))
		<-slots
	}
}

// burn uses d of CPU time. It goes by the clock, so that a machine's changing
// speed does not change capacity, but leaves out the gaps when it was not running.
func burn(d time.Duration) {
	began := time.Now()
	for last := time.Duration(0); d > 0; {
		now := time.Since(began)
		if ran := now - last; ran < 20*time.Microsecond {
			d -= ran
		}
		last = now
	}
}
