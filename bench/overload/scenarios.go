//go:build linux

package main

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	ms = time.Millisecond
	// before and after are the calm spells around a surge, at calmLoad.
	before, after = 3 * time.Second, 4 * time.Second
	calmLoad      = 0.5
	criticalShare = 0.1
	poolSlots     = 8
)

// A step is one thing that a handler does.
type step struct {
	CPU, Sleep time.Duration
	Pool       time.Duration // a sleep that holds one of poolSlots
	Varies     bool          // the times are exponential, with these means
}

// A workload is a server's handlers and its place on the machine.
type workload struct {
	Main, Second []step
	SecondShare  float64 // of the requests
	OneRoute     bool    // both handlers go by one name
	Quota        float64 // in cores; by default the whole of one
	Procs        int     // GOMAXPROCS, if not 1
	Garbage      bool    // a large heap, and handlers that litter it
	Jobs         int     // goroutines that spin in the background
}

// service returns the time that a request to the main handler takes alone.
func (w workload) service() (total time.Duration) {
	for _, s := range w.Main {
		total += s.CPU + s.Sleep + s.Pool
	}
	return total
}

// deadline is how long a client waits. A later reply is useless, and costs its connection.
func (w workload) deadline() time.Duration {
	if w.SecondShare > 0 || w.Jobs > 0 || w.Main[0].CPU >= 10*ms || w.service() > 30*ms {
		return max(time.Second, 10*w.service())
	}
	return 250 * ms
}

var (
	cpu   = workload{Main: []step{{CPU: 2 * ms}}}
	mixed = workload{Main: []step{{CPU: ms}, {Sleep: 20 * ms}, {CPU: ms}}}
	pool  = workload{Main: []step{{Pool: 16 * ms}}}
	slow  = workload{Main: []step{{CPU: 20 * ms}}}
	quota = workload{Main: cpu.Main, Quota: 0.5, Procs: 2}

	fastAndSlow = workload{Main: []step{{CPU: ms}}, Second: []step{{CPU: ms}, {Sleep: 299 * ms}}, SecondShare: 0.2}
	oneRoute    = workload{Main: fastAndSlow.Main, Second: fastAndSlow.Second, SecondShare: 0.05, OneRoute: true}
)

// A scenario is a workload and the traffic sent to it.
type scenario struct {
	name string
	workload
	load    float64       // times capacity; above 1 it is a surge between calm spells
	burst   time.Duration // of work that arrives all at once, every two seconds
	retries int           // of each request that fails
}

var scenarios = []scenario{
	{name: "surge/cpu", workload: cpu, load: 3},
	{name: "surge/mixed", workload: mixed, load: 3},
	{name: "surge/pool", workload: pool, load: 3},
	{name: "surge/slow", workload: slow, load: 3},
	{name: "surge/quota", workload: quota, load: 3},
	{name: "flood/cpu", workload: cpu, load: 10},
	{name: "retry/cpu", workload: cpu, load: 3, retries: 2},
	{name: "retry/pool", workload: pool, load: 3, retries: 2},
	{name: "retry/slow", workload: slow, load: 3, retries: 2},
	{name: "calm/cpu", workload: cpu, load: 0.7},
	{name: "calm/mixed", workload: mixed, load: 0.7},
	{name: "calm/pool", workload: pool, load: 0.7},
	{name: "calm/slow", workload: slow, load: 0.7},
	{name: "calm/quota", workload: quota, load: 0.7},
	{name: "calm/bursts-cpu", workload: cpu, load: 0.5, burst: 200 * ms},
	{name: "calm/bursts-pool", workload: pool, load: 0.5, burst: 200 * ms},
	{name: "calm/garbage", workload: workload{Main: cpu.Main, Garbage: true}, load: 0.7},
	{name: "calm/two-routes", workload: fastAndSlow, load: 0.7},
	{name: "calm/one-route", workload: oneRoute, load: 0.7},

	{name: "other/mild-cpu", workload: cpu, load: 1.2},
	{name: "other/mild-pool", workload: pool, load: 1.2},
	{name: "other/flood-mixed", workload: mixed, load: 10},
	{name: "other/flood-pool", workload: pool, load: 10},
	{name: "other/cpu-0.25ms", workload: workload{Main: []step{{CPU: ms / 4}}}, load: 3},
	{name: "other/cpu-100ms", workload: workload{Main: []step{{CPU: 100 * ms}}}, load: 3},
	{name: "other/cpu-varies", workload: workload{Main: []step{{CPU: 5 * ms, Varies: true}}}, load: 3},
	{name: "other/cpu-last", workload: workload{Main: []step{{Sleep: 50 * ms}, {CPU: 3 * ms}}}, load: 3},
	{name: "other/pool-varies", workload: workload{Main: []step{{Pool: 16 * ms, Varies: true}}}, load: 3},
	{name: "other/pool-200ms", workload: workload{Main: []step{{Pool: 200 * ms}}}, load: 3},
	{name: "other/procs-4", workload: workload{Main: cpu.Main, Procs: 4}, load: 3},
	{name: "other/garbage", workload: workload{Main: cpu.Main, Garbage: true}, load: 3},
	{name: "other/two-routes", workload: fastAndSlow, load: 3},
	{name: "other/job", workload: workload{Main: mixed.Main, Jobs: 1}, load: 0.4},
	{name: "other/jobs-4", workload: workload{Main: mixed.Main, Jobs: 4}, load: 0.2},
}

func (s scenario) surges() bool { return s.load > 1 }

// A request is one that the generator is to send.
type request struct {
	at               time.Duration
	critical, second bool
}

// schedule returns Poisson arrivals, in order.
func (s scenario) schedule(capacity float64, length time.Duration) []request {
	var requests []request
	add := func(at time.Duration) {
		requests = append(requests, request{at, s.load <= 3 && s.surges() && rand.Float64() < criticalShare, rand.Float64() < s.SecondShare})
	}
	fill := func(from, to time.Duration, load float64) {
		for at := from; ; add(at) {
			if at += time.Duration(rand.ExpFloat64() / (load * capacity) * float64(time.Second)); at >= to {
				return
			}
		}
	}
	end := before + length
	fill(0, before, min(calmLoad, s.load))
	fill(before, end, s.load)
	if s.surges() {
		fill(end, end+after, calmLoad)
	}
	for at := before; s.burst > 0 && at < end; at += 2 * time.Second {
		for range int(capacity * s.burst.Seconds()) {
			add(at)
		}
	}
	slices.SortFunc(requests, func(a, b request) int { return cmp.Compare(a.at, b.at) })
	return requests
}
