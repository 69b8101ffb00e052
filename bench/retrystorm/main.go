// Command retrystorm measures what retries do to a failing service.
//
// It chains HTTP services on loopback, each calling the next with up to three
// attempts, and sends the first a steady stream of requests. Then the last
// begins to answer 503. The figure is the load on the last during that outage
// over its load before, with the default retry budget and with none. It exits
// with status 1 if the budget lets the load reach 1.3 times normal.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/retry"
)

const bar = 1.3

type scenario struct {
	tiers, rate  int
	calm, outage int // seconds
}

func main() {
	var s scenario
	flag.IntVar(&s.tiers, "tiers", 3, "services in the chain")
	flag.IntVar(&s.rate, "rate", 200, "requests a second to the first")
	flag.IntVar(&s.calm, "calm", 5, "seconds before the outage")
	flag.IntVar(&s.outage, "outage", 15, "seconds of outage")
	flag.Parse()
	log.SetFlags(0)
	if err := s.report(os.Stdout); err != nil {
		log.Fatal("retrystorm: ", err)
	}
}

func (s scenario) report(out io.Writer) error {
	if s.tiers < 2 || min(s.rate, s.calm, s.outage) < 1 {
		return errors.New("-tiers must be at least 2, and -rate, -calm and -outage at least 1")
	}
	with, err := s.run(nil)
	if err != nil {
		return err
	}
	without, err := s.run(&retry.BudgetConfig{Disabled: true})
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "budget\tnormal\toutage\tload\tworst second")
	fmt.Fprintf(w, "default\t%v\nnone\t%v\n", with, without)
	if err := w.Flush(); err != nil {
		return err
	}
	if ratio := with.outage / with.normal; ratio >= bar {
		return fmt.Errorf("with the default budget the load is %.2f times normal; the bar is %v", ratio, bar)
	}
	return nil
}

// A load is the requests a second that reached the last tier.
type load struct{ normal, outage, worst float64 }

func (l load) String() string {
	return fmt.Sprintf("%.0f/s\t%.0f/s\t%.2fx\t%.2fx", l.normal, l.outage, l.outage/l.normal, l.worst/l.normal)
}

func (s scenario) run(budget *retry.BudgetConfig) (load, error) {
	seconds := s.calm + s.outage
	arrivals := make([]atomic.Int64, seconds)
	start := time.Now()
	next := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// Retries that trail the outage count against its last second.
		second := min(int(time.Since(start).Seconds()), seconds-1)
		arrivals[second].Add(1)
		if second >= s.calm {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer next.Close()
	for range s.tiers - 1 {
		// Nothing but the budget holds the load down: no breaker and no shedding.
		g, err := spillway.New(spillway.Config{Rules: spillway.Rules{
			Overload: &overload.Config{Disabled: true},
			Resources: map[string]spillway.ResourceRules{
				"*": {Retry: &retry.Config{Attempts: 3, Backoff: new(10 * time.Millisecond)}, RetryBudget: budget},
			},
		}})
		if err != nil {
			return load{}, err
		}
		defer g.Close()
		next = httptest.NewServer(relay(&http.Client{Transport: spillhttp.Transport(g, pool())}, next.URL))
		defer next.Close()
	}

	client := &http.Client{Transport: pool()}
	var requests sync.WaitGroup
	for i := range s.rate * seconds {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(s.rate))))
		requests.Go(func() { get(client, next.URL) })
	}
	requests.Wait()

	counts := make([]float64, seconds)
	for i := range arrivals {
		counts[i] = float64(arrivals[i].Load())
	}
	return load{mean(counts[:s.calm]), mean(counts[s.calm:]), slices.Max(counts[s.calm:])}, nil
}

// relay is a service that passes on the status of the next.
func relay(client *http.Client, url string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(get(client, url)) })
}

func get(client *http.Client, url string) (status int) {
	response, err := client.Get(url)
	if err != nil {
		return http.StatusBadGateway
	}
	defer response.Body.Close()
	return response.StatusCode
}

func pool() *http.Transport { return &http.Transport{MaxIdleConnsPerHost: 256} }

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}
