package sim

import (
	"time"

	"github.com/spillway/spillway"
)

// A namedScenario is one that a shedder is known to get wrong, and the bar that it is there for.
type namedScenario struct {
	name, bar string
	scenario
}

func namedScenarios() []namedScenario {
	plain := func(path string, mean time.Duration, sigma float64) *route {
		return &route{path: path, latency: latency{mean: mean, sigma: sigma}, heeds: true}
	}
	pooled := func(o order, slots int, mean time.Duration) *route {
		return &route{path: "/a", latency: latency{mean: mean}, pool: &bottleneck{o, slots}, heeds: o == atRandom}
	}
	lasting := func(length time.Duration, flows ...*flow) scenario { return scenario{length: length, flows: flows} }
	closed := func(rt *route, clients int) scenario {
		return lasting(12*sec, &flow{route: rt, clients: clients, start: 2 * sec}, &flow{route: rt, rate: 10})
	}
	changing := func(rt *route, c change) *route { rt.change = c; return rt }
	hanging := func() *flow {
		rt := plain("/hangs", 20*ms, 0)
		rt.hang, rt.timeout = span{5 * sec, time.Hour}, 30*sec
		return &flow{route: rt, rate: 20}
	}
	healthy := func(sigma float64) *flow {
		return &flow{route: plain("/other", 20*ms, sigma), role: bystander, rate: 60}
	}
	proxied := func(f *flow) scenario {
		return scenario{length: 45 * sec, oneRoute: true, flows: []*flow{f, healthy(0.5)}}
	}
	surging := func(rt *route, load float64, beside ...*flow) scenario {
		s := surgeOf(rt, load, 3*sec)
		s.flows[0].patience, s.flows = 400*ms, append(s.flows, beside...)
		return s
	}

	upload := plain("/upload", 4*sec, 0)
	upload.upload = true
	outer := plain("/outer", 5*ms, 0)
	outer.inner = changing(plain("/inner", 20*ms, 0.3), change{span: span{5 * sec, 7 * sec}, by: 25})
	paced, queued, hurried := plain("/a", 10*ms, 0), plain("/a", 40*ms, 0), pooled(firstCome, 4, 40*ms)
	paced.pace(100)
	queued.queueFor(4)
	hurried.rules = &spillway.ResourceRules{Deadline: new(350 * ms)}
	tenants := surging(pooled(firstCome, 4, 20*ms), 5)
	tenants.addTenants(5, false)

	return []namedScenario{
		{"closed-16", "harm", closed(pooled(firstCome, 1, 5*ms), 16)},
		{"closed-64", "harm", closed(pooled(firstCome, 1, 5*ms), 64)},
		{"closed-160", "harm", closed(pooled(firstCome, 1, 5*ms), 160)},
		{"closed-64-pool", "harm", closed(pooled(firstCome, 12, 30*ms), 64)},
		{"closed-64-sql", "harm", closed(pooled(atRandom, 12, 30*ms), 64)},
		{"flap", "harm", lasting(40*sec, &flow{rate: 100, patience: 2 * sec,
			route: changing(plain("/a", 20*ms, 0), change{span: span{4 * sec, time.Hour}, by: 20, flap: 2 * sec})})},
		{"cache-flush", "harm", lasting(30*sec, &flow{rate: 100, patience: 3 * sec,
			route: changing(plain("/a", 100*ms, 0), change{span: span{5 * sec, 20 * sec}, by: 20})})},
		{"hang", "bystander", lasting(60*sec, hanging(), healthy(1))},
		{"flood-beside", "bystander", surging(pooled(firstCome, 4, 20*ms), 3, healthy(1))},
		{"proxy-hang", "bystander", proxied(hanging())},
		{"proxy-uploads", "harm", proxied(&flow{route: upload, rate: 20, start: 5 * sec})},
		{"long-polls", "harm", lasting(60*sec, &flow{rate: 30,
			route: changing(plain("/poll", 100*ms, 0.3), change{span: span{10 * sec, time.Hour}, by: 200})})},
		{"self-call", "harm", lasting(15*sec, &flow{route: outer, rate: 100, patience: 5 * sec})},
		{"paced", "harm", closed(paced, 64)},
		{"bulkhead", "harm", closed(queued, 64)},
		{"deadline", "held", surging(hurried, 3)},
		{"pool-1.2x", "useful", surging(pooled(firstCome, 4, 20*ms), 1.2)},
		{"pool-3x", "useful", surging(pooled(firstCome, 8, 16*ms), 3)},
		{"pool-10x", "useful", surging(pooled(firstCome, 4, 20*ms), 10)},
		{"sql-3x", "critical", surging(pooled(atRandom, 12, 30*ms), 3)},
		{"sql-10x", "critical", surging(pooled(atRandom, 12, 50*ms), 10)},
		{"sql-from-the-start", "critical", generate(11801)},
		{"mild-and-patient", "critical", generate(10416)},
		{"creep-with-bursts", "harm", generate(11501)},
		{"hang-beside-long-calls", "bystander", generate(11782)},
		{"slowdown-after-start", "harm", generate(10184)},
		{"uploads-from-the-start", "harm", generate(21013)},
		{"hang-after-start", "harm", generate(40336)},
		{"wide-latency-from-the-start", "harm", generate(51826)},
		{"flap-during-the-raise", "harm", generate(207)},
		{"slowdown-as-traffic-rises", "harm", generate(11813)},
		{"long-tail-as-traffic-rises", "harm", generateKind("busy-slow", 137)},
		{"flap-as-traffic-rises", "harm", generateKind("busy-slow", 1798)},
		{"hang-leaves-the-slow-calls", "bystander", generateKind("shared-hang", 173)},
		{"hang-ends-in-a-failure", "bystander", generateKind("shared-hang", 149)},
		{"hang-beside-a-long-tail", "harm", generateKind("shared-hang", 936)},
		{"pool-slows", "useful", generateKind("slow-pool", 167)},
		{"pool-slows-critical", "critical", generateKind("slow-pool", 67)},
		{"tenant", "tenants", tenants},
		{"free", "free", surging(pooled(firstCome, 4, 20*ms), 3, &flow{route: plain("/free", 0, 0), role: free, rate: 50})},
	}
}
