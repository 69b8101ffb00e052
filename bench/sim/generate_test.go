package sim

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/ratelimit"
)

// usualCalls is about how many calls a scenario makes. One with a high rate makes
// up to five times as many, to last a few seconds.
const usualCalls = 2000

// generate returns the scenario of a seed.
func generate(seed uint64) scenario { return generateKind("mix", seed) }

type generator struct{ *rand.Rand }

func (g generator) mix() scenario {
	return pick(g, g.steady, g.steady, g.steady, g.steady, g.closedLoop, g.closedLoop, g.ownWaits, g.selfCall, g.hang, g.surge, g.surge, g.surge)()
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) chance(p float64) bool { return g.Float64() < p }

// between is even on a log scale.
func (g generator) between(low, high float64) float64 { return low * math.Pow(high/low, g.Float64()) }

func (g generator) time(low, high time.Duration) time.Duration {
	return time.Duration(g.between(float64(low), float64(high)))
}

func lengthFor(rate float64) time.Duration {
	return min(max(scale(sec, usualCalls/rate), 4*sec), 90*sec)
}

func (g generator) route(path string, mean time.Duration) *route {
	return &route{path: path, heeds: g.chance(0.5), latency: pick(g,
		latency{mean: mean},
		latency{mean: mean, sigma: g.between(0.2, 1.2)},
		latency{mean: mean, sigma: g.between(0.2, 1.2)},
		latency{mean: mean, slowShare: g.between(0.02, 0.4), slowBy: g.between(3, 30)})}
}

// change returns a step, a creep or a flap, of up to most times.
func (g generator) change(length time.Duration, most float64) change {
	c := change{span: span{scale(length, g.between(0.1, 0.5)), length}, by: g.between(1.5, most)}
	switch g.IntN(5) {
	case 0:
		c.to = c.from + scale(length, g.between(0.03, 0.4))
	case 1:
		c.creep = true
	case 2, 3:
		c.flap = g.time(200*ms, max(length/6, sec))
	}
	return c
}

// clients gives f's clients their habits. They wait for at least least.
func (g generator) clients(f *flow, least time.Duration) *flow {
	if g.chance(0.7) {
		f.patience, f.deadline = scale(least, g.between(1, 5)), g.chance(0.5)
	}
	if g.chance(0.3) {
		f.tenant, f.tenants, f.byCaller = "user", int(g.between(2, 1000)), g.chance(0.3)
	}
	return f
}

// patient gives f clients that wait as long as its route ever takes.
func (g generator) patient(f *flow, queue time.Duration) *flow {
	for rt := f.route; rt != nil; rt = rt.inner {
		queue += scale(rt.latency.quantile(4), rt.change.peak()) + min(rt.hang.to-rt.hang.from, 5*sec)
	}
	f.critical, f.retries = pick(g, 0, 0, 0.1), pick(g, 0, 0, 2)
	return g.clients(f, queue+300*ms)
}

// steady is open-loop traffic to a service with capacity to spare.
func (g generator) steady() scenario {
	rate := g.between(3, 2500)
	s := scenario{length: lengthFor(rate), oneRoute: g.chance(0.2)}
	shared := &bottleneck{order: pick(g, firstCome, atRandom)}
	paths := []string{"/a", "/b", "/c"}[:pick(g, 1, 1, 2, 3)]
	for _, path := range paths {
		f := &flow{route: g.route(path, g.time(ms, s.length/10)), rate: rate / float64(len(paths))}
		rt := f.route
		if g.chance(0.6) {
			rt.change = g.change(s.length, min(30, float64(s.length/3)/float64(rt.latency.mean)))
		}
		switch g.IntN(6) {
		case 0:
			f.change = g.change(s.length, 8)
			f.rate /= math.Sqrt(f.change.by)
		case 1:
			f.every = g.time(sec, s.length/2)
			f.rate /= 2
			f.burst = 1 + int(f.rate*g.between(0.1, 1)*min(f.every.Seconds(), 5))
		case 2:
			f.start = scale(s.length, g.between(0.1, 0.5))
		}
		// The slots that it keeps busy at its peak, and that serve a burst within a second.
		busy := (f.rate*f.change.peak() + float64(f.burst)) * rt.latency.mean.Seconds() * rt.change.peak()
		slots := int(busy/g.between(0.4, 0.9) + math.Sqrt(busy) + 1)
		var queue time.Duration
		switch g.IntN(10) {
		case 0:
			rt.upload, rt.latency.mean, rt.change, f.rate = true, g.time(sec, 8*sec), change{}, f.rate/4
		case 1: // long polls, which are answered at once until the news stops
			rt.latency, rt.heeds = latency{mean: g.time(20*ms, 300*ms), sigma: 0.5}, true
			rt.change = change{span: span{s.length / 3, s.length}, by: g.between(20, 100)}
		case 2:
			from := scale(s.length, g.between(0.1, 0.6))
			rt.hang = span{from, from + g.time(200*ms, 3*sec)}
		case 3, 4:
			rt.pool, queue = shared, 3*sec
			shared.slots += slots
		case 5:
			rt.pool, queue = &bottleneck{pick(g, firstCome, atRandom), slots}, 3*sec
		case 6:
			rt.pool, rt.outside, queue = &bottleneck{lock, 1}, max(1-g.between(0.2, 0.7)/max(busy, 1e-3), 0), 2*sec
		}
		s.flows = append(s.flows, g.patient(f, queue))
	}
	return s
}

// pooled returns a route whose pool serves capacity calls a second, with no more than most slots.
func (g generator) pooled(capacity, most float64) *route {
	p, outside := &bottleneck{pick(g, firstCome, firstCome, atRandom, atRandom, lock), 1}, pick(g, 0, 0, 0.5)
	if p.order == lock {
		outside = pick(g, 0, 0.5, 0.8)
	} else {
		p.slots = int(g.between(1, max(most, 1)) + 0.5)
	}
	rt := g.route("/a", scale(sec, float64(p.slots)/capacity/(1-outside)))
	rt.pool, rt.outside = p, outside
	return rt
}

// closedLoop is clients that keep up to a second of work waiting for a pool.
func (g generator) closedLoop() scenario {
	clients := g.between(16, 500)
	capacity := clients / g.between(max(0.05, clients/1500), 1)
	rt := g.pooled(capacity, min(clients/2, 64))
	s := scenario{length: min(lengthFor(capacity), 40*sec) + 2*sec}
	queue := 2 * sec
	if rt.pool.order == atRandom {
		queue = 15 * sec // its unluckiest call waits many turns
	}
	s.flows = []*flow{g.patient(&flow{route: rt, clients: int(clients)}, queue)}
	if g.chance(0.6) { // the shedder first sees the route at ease
		s.flows[0].start = s.length / 4
		s.flows = append(s.flows, &flow{route: rt, rate: capacity * g.between(0.03, 0.15)})
	}
	return s
}

// ownWaits is a route whose rules make calls wait.
func (g generator) ownWaits() scenario {
	capacity, slots := g.between(10, 1000), int(g.between(1, 32))
	rt, s := g.route("/a", scale(sec, float64(slots)/capacity)), scenario{length: lengthFor(capacity)}
	if g.chance(0.5) {
		rt.pace(capacity)
	} else {
		rt.queueFor(slots)
	}
	if g.chance(0.3) {
		rt.rules.Deadline = new(rt.ownWait + rt.latency.quantile(4))
	}
	waiting := 2 + int(capacity*g.between(0.1, 2))
	s.flows = []*flow{g.patient(pick(g,
		&flow{route: rt, clients: min(slots+waiting, 500), start: pick(g, 0, s.length/4)},
		&flow{route: rt, rate: 0.3 * capacity, burst: waiting, every: scale(sec, 2*float64(waiting)/capacity)},
	), rt.ownWait), {route: rt, rate: 0.05 * capacity}}
	return s
}

// pace gives the route a rate limit that spaces its calls out.
func (r *route) pace(rate float64) {
	r.ownWait = 5 * sec
	r.rules = &spillway.ResourceRules{RateLimit: []ratelimit.Config{{Limit: new(math.Ceil(rate)), Burst: 1, MaxWait: r.ownWait}}}
}

// queueFor gives the route a bulkhead that calls wait for.
func (r *route) queueFor(slots int) {
	r.ownWait = 5 * sec
	r.rules = &spillway.ResourceRules{Bulkhead: &bulkhead.Config{MaxConcurrent: &slots, MaxWait: r.ownWait, MaxQueue: 5000}}
}

// selfCall is a route that calls another of the same service, which slows down.
func (g generator) selfCall() scenario {
	rate := g.between(5, 600)
	s := scenario{length: lengthFor(2 * rate), oneRoute: g.chance(0.3)}
	rt := g.route("/outer", g.time(ms, 50*ms))
	rt.inner = g.route("/inner", g.time(2*ms, 100*ms))
	rt.inner.change = g.change(s.length, 40)
	s.flows = []*flow{g.patient(&flow{route: rt, rate: rate}, 0)}
	return s
}

func (g generator) bystander(rate float64) *flow {
	return g.patient(&flow{route: g.route("/other", g.time(2*ms, sec)), role: bystander, rate: rate}, 0)
}

// hang is a route whose dependency stops answering, beside a healthy one.
func (g generator) hang() scenario {
	rate := g.between(10, 1000)
	s := scenario{length: lengthFor(rate), oneRoute: g.chance(0.3)}
	rt := g.route("/a", g.time(2*ms, 300*ms))
	rt.hang, rt.timeout = span{pick(g, 0, s.length/5, s.length/3), pick(g, s.length*2/3, s.length+30*sec)}, pick(g, 2*sec, 10*sec, 30*sec)
	share := g.between(0.1, 0.7)
	s.flows = []*flow{g.clients(&flow{route: rt, rate: share * rate, retries: pick(g, 0, 0, 2)}, sec), g.bystander((1 - share) * rate)}
	return s
}

// surge is 1.2 to 10 times what a pool can serve, between calm spells.
func (g generator) surge() scenario {
	load, oneTenant := pick(g, 1.2, 1.5, 2, 3, 3, 3, 5, 10), g.chance(0.25)
	if oneTenant {
		load = 5
	}
	capacity := g.between(20, pick(g, 600.0, 600, 600, 2000)/load)
	rt := g.pooled(capacity, min(capacity/8, 100))
	s := surgeOf(rt, load, pick(g, 0, 3*sec, 3*sec, 3*sec, 3*sec))
	f := g.clients(s.flows[0], max(400*ms, 2*rt.p99Bar()))
	if load <= 3 && g.chance(0.2) {
		f.retries = 2
	}
	if g.chance(0.15) {
		rt.rules = &spillway.ResourceRules{Deadline: new(max(300*ms, scale(rt.p99Bar(), 1.5)))}
	}
	switch {
	case oneTenant:
		s.addTenants(2+g.IntN(8), g.chance(0.3))
	case g.chance(0.2): // a second route brings half of the load
		twin, second := *rt, *f
		twin.path, second.route = "/b", &twin
		f.rate, second.rate = f.rate/2, f.rate/2
		s.flows = append(s.flows, &second)
	}
	if g.chance(0.5) {
		s.flows = append(s.flows, g.bystander(g.between(5, 100)))
	}
	if g.chance(0.3) {
		s.flows = append(s.flows, &flow{route: &route{path: "/free", heeds: true}, role: free, rate: g.between(2, 50)})
	}
	return s
}

// surgeOf returns a surge that lasts long enough to be judged. Around it the route
// is at half its capacity; during it, Critical calls take up to 30%.
func surgeOf(rt *route, load float64, from time.Duration) scenario {
	u := &surge{route: rt, load: load}
	u.span = span{from, from + u.settle(scale(sec, 1/(load-1))) + max(3*sec, scale(sec, 150/rt.capacity()))}
	f := &flow{route: rt, rate: rt.capacity() / 2, change: change{span: u.span, by: 2 * load}, critical: min(0.1, 0.3/load)}
	return scenario{length: u.to + 3*sec, surge: u, flows: []*flow{f}}
}

// addTenants makes a surge the work of one tenant, beside n that use 30% of capacity in all.
func (s *scenario) addTenants(n int, byCaller bool) {
	f := s.flows[0]
	f.tenant, f.tenants, f.byCaller, f.critical = "heavy", 1, byCaller, 0
	f.rate, f.change.by = f.rate/2, 2*f.change.by
	others := *f
	others.role, others.tenant, others.tenants, others.rate, others.change = otherTenant, "light", n, 0.3*f.route.capacity(), change{}
	s.flows = append(s.flows, &others)
}
