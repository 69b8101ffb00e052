// Middleware measures what spillhttp.Middleware costs an empty handler's
// throughput over loopback.
//
// The cost is smaller than a machine's drift, so the servers take short turns in
// random order, and each is compared with the bare one of the same round. A second
// bare server shows the noise. The client is a few lines on a socket, since a
// dearer one would flatter the result.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/rulefile"
)

const (
	// turn is long enough to hold its share of garbage collections.
	turn = 50 * time.Millisecond

	typicalRules = `
version: 1
overload: {exempt: ["GET /healthz"]}
resources:
  "GET /search":
    breaker: {}
    rate_limit: {limit: 10000000, per: 1s}
    bulkhead: {max_concurrent: 1000}
`
)

var request = []byte("GET /search HTTP/1.1\r\nHost: bench\r\n\r\n")

// A contender is a server and the client's connections to it.
type contender struct {
	name    string
	clients []*bufio.ReadWriter
	rates   []float64 // requests a second, by round
}

func main() {
	span := flag.Duration("for", 20*time.Second, "how long to measure")
	conns := flag.Int("conns", 8, "connections to each server")
	flag.Parse()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /search", func(http.ResponseWriter, *http.Request) {})
	contenders := []*contender{
		start("bare", mux, *conns),
		start("bare again", mux, *conns),
		start("no shedder", guarded("{version: 1, overload: {disabled: true}}", mux), *conns),
		start("middleware", guarded("version: 1", mux), *conns),
		start("with rules", guarded(typicalRules, mux), *conns),
	}
	for began := time.Now(); time.Since(began) < *span; {
		for _, i := range rand.Perm(len(contenders)) {
			contenders[i].play()
		}
	}

	bare := contenders[0]
	fmt.Printf("%d rounds, %d connections; median cost against bare, with its 95%% interval\n", len(bare.rates), *conns)
	for _, c := range contenders {
		_, rate, _ := median(c.rates)
		fmt.Printf("%-12s %7.0f requests/s  %s\n", c.name, rate, c.cost(bare))
	}
	fmt.Printf("the calm shedder alone, against no shedder: %s\n", contenders[3].cost(contenders[2]))
}

func (c *contender) cost(against *contender) string {
	costs := make([]float64, len(c.rates))
	for i, rate := range c.rates {
		costs[i] = 100 * (1 - rate/against.rates[i])
	}
	low, cost, high := median(costs)
	return fmt.Sprintf("%5.1f%%  (%.1f to %.1f)", cost, low, high)
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func guarded(rules string, h http.Handler) http.Handler {
	return spillhttp.Middleware(must(spillway.New(spillway.Config{Rules: must(rulefile.Parse([]byte(rules)))})))(h)
}

func start(name string, h http.Handler, conns int) *contender {
	c, server := &contender{name: name}, httptest.NewServer(h)
	for range conns {
		conn := must(net.Dial("tcp", server.Listener.Addr().String()))
		c.clients = append(c.clients, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)))
	}
	return c
}

// play keeps every connection busy for one turn.
func (c *contender) play() {
	var (
		served  atomic.Int64
		over    atomic.Bool
		clients sync.WaitGroup
	)
	began := time.Now()
	time.AfterFunc(turn, func() { over.Store(true) })
	for _, client := range c.clients {
		clients.Go(func() {
			var n int64
			for ; !over.Load(); n++ {
				get(client)
			}
			served.Add(n)
		})
	}
	clients.Wait()
	c.rates = append(c.rates, float64(served.Load())/time.Since(began).Seconds())
}

// get makes one request, whose reply has no body. Any other reply ends the run.
func get(client *bufio.ReadWriter) {
	must(client.Write(request))
	must(0, client.Flush())
	if status := must(client.ReadSlice('\n')); string(status) != "HTTP/1.1 200 OK\r\n" {
		log.Fatalf("the server answered %q", status)
	}
	for len(must(client.ReadSlice('\n'))) > len("\r\n") {
		continue // a header
	}
}

// median returns the median of values, between the ends of its 95% interval.
func median(values []float64) (low, mid, high float64) {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	reach := int(math.Ceil(0.98 * math.Sqrt(float64(n))))
	return sorted[max(n/2-reach, 0)], sorted[n/2], sorted[min(n/2+reach, n-1)]
}
