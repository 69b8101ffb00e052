package adaptive

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"
)

const ms = time.Millisecond

var realJitter = jitter

// A dependency is what the simulated calls go to. It may change between runs.
type dependency struct {
	slots   int // 0 for no queueing at all
	service func(*rand.Rand) time.Duration
	// timeout, if set, fails the calls that last that long.
	timeout time.Duration
}

func always(d time.Duration) func(*rand.Rand) time.Duration {
	return func(*rand.Rand) time.Duration { return d }
}

func exponential(mean time.Duration) func(*rand.Rand) time.Duration {
	return func(r *rand.Rand) time.Duration { return time.Duration(r.ExpFloat64() * float64(mean)) }
}

func either(a time.Duration, share float64, b time.Duration) func(*rand.Rand) time.Duration {
	return func(r *rand.Rand) time.Duration {
		if r.Float64() < share {
			return b
		}
		return a
	}
}

// A sim sends Poisson arrivals through a Limit to a dependency. Calls over the
// limit wait 40 ms, or as long as a trial asks.
type sim struct {
	dependency
	rand     *rand.Rand
	now      time.Duration
	baseline Baseline
	limit    Limit

	running calls
	waiting []time.Duration // arrival times
	freeAt  []time.Duration // of each slot
}

type call struct {
	start, end time.Duration
	ok         bool
}

// calls is a heap by end.
type calls []call

func (c calls) Len() int           { return len(c) }
func (c calls) Less(i, j int) bool { return c[i].end < c[j].end }
func (c calls) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *calls) Push(x any)        { *c = append(*c, x.(call)) }
func (c *calls) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}

func newSim(seed uint64, d dependency) *sim {
	s := &sim{dependency: d, rand: rand.New(rand.NewPCG(seed, 0))}
	jitter = func(d time.Duration) time.Duration { return time.Duration(s.rand.Int64N(int64(d))) }
	return s
}

// A spell is what happened in one run.
type spell struct {
	sent, refused, good int
	highest             int // limit
	latencies           []time.Duration
	length              time.Duration
}

func (s spell) refusedShare() float64 { return float64(s.refused) / float64(s.sent) }
func (s spell) goodput() float64      { return float64(s.good) / s.length.Seconds() }

func (s spell) p99() time.Duration {
	slices.Sort(s.latencies)
	return s.latencies[len(s.latencies)*99/100]
}

func (s *sim) run(rate float64, length time.Duration) spell {
	out, end := spell{length: length}, s.now+length
	for s.now < end {
		arrival := s.now + time.Duration(s.rand.ExpFloat64()/rate*float64(time.Second))
		for len(s.running) > 0 && s.running[0].end <= arrival {
			s.finish(&out)
			s.serve(&out)
		}
		s.now = arrival
		out.sent++
		s.limit.Arrive(s.now, 1)
		s.waiting = append(s.waiting, s.now)
		s.serve(&out)
		out.highest = max(out.highest, s.limit.Value())
	}
	return out
}

func (s *sim) finish(out *spell) {
	inFlight := len(s.running)
	c := heap.Pop(&s.running).(call)
	s.now = c.end
	if c.ok {
		out.good++
		out.latencies = append(out.latencies, c.end-c.start)
	}
	if sample, useful := s.baseline.Observe(c.end-c.start, c.ok, s.limit.Value() > 0); useful {
		s.limit.Observe(s.now, sample, inFlight)
	}
	s.baseline.Correct(s.limit.Correction(), true)
}

func (s *sim) serve(out *spell) {
	patience := 40 * ms
	if s.limit.OnTrial() {
		patience = s.limit.Patience()
	}
	for ; len(s.waiting) > 0; s.waiting = s.waiting[1:] {
		switch limit := s.limit.Value(); {
		case limit == 0 || len(s.running) < limit:
			s.start()
		case s.now-s.waiting[0] > patience:
			out.refused++
		default:
			return
		}
	}
}

func (s *sim) start() {
	end := s.now + s.service(s.rand)
	if s.slots > 0 {
		s.freeAt = append(s.freeAt, make([]time.Duration, max(s.slots-len(s.freeAt), 0))...)[:s.slots]
		i := slices.Index(s.freeAt, slices.Min(s.freeAt))
		end += max(s.freeAt[i]-s.now, 0)
		s.freeAt[i] = end
	}
	c := call{s.now, end, true}
	if s.timeout > 0 && end-s.now >= s.timeout {
		c = call{s.now, s.now + s.timeout, false}
	}
	heap.Push(&s.running, c)
}
