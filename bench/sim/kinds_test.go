package sim

import (
	"math"
	"math/rand/v2"
)

// kinds are the families of scenarios. The mix holds the others too rarely to judge them.
var kinds = map[string]func(generator) scenario{
	"mix":         generator.mix,
	"shared-hang": generator.sharedHang,
	"busy-slow":   generator.busySlowdown,
	"slow-pool":   generator.slowPool,
}

func generateKind(kind string, seed uint64) scenario {
	s := kinds[kind](generator{rand.New(rand.NewPCG(seed, math.MaxUint64))})
	s.seed = seed
	return s
}

// sharedHang is calls that hang under one route name with slow, healthy ones. The
// good calls seem to get slower while callers give up, as in a queue.
func (g generator) sharedHang() scenario {
	s := g.hang()
	other := s.flows[1]
	s.oneRoute, s.flows[1] = true, g.patient(&flow{route: g.route("/other", g.time(200*ms, 2*sec)), role: bystander, rate: other.rate}, 0)
	return s
}

// busySlowdown is a dependency that slows down, with no queue, about when traffic rises.
func (g generator) busySlowdown() scenario {
	rate := g.between(3, 300)
	s := scenario{length: lengthFor(2*rate) + 10*sec}
	rt := g.route("/a", g.time(10*ms, s.length/30))
	rt.change = g.change(s.length, min(100, float64(s.length/3)/float64(rt.latency.mean)))
	f := &flow{route: rt, rate: rate, change: g.change(s.length, 8)}
	shift := scale(rt.change.from, g.between(0.7, 1.2)) - f.change.from
	f.change.from, f.change.to = f.change.from+shift, f.change.to+shift
	s.flows = []*flow{g.patient(f, 0)}
	return s
}

// slowPool is an overload with no more traffic: a pool's calls take longer.
func (g generator) slowPool() scenario {
	load := pick(g, 1.5, 2, 3, 5)
	capacity := g.between(20, 400) // once it is slow
	rt := g.pooled(capacity, min(capacity/8, 100))
	s := surgeOf(rt, load, 3*sec)
	f := g.clients(s.flows[0], max(400*ms, 2*rt.p99Bar()))
	rt.change, f.change, f.rate = f.change, change{}, load*capacity
	rt.latency.mean = scale(rt.latency.mean, 1/rt.change.by)
	return s
}
