package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spillway/spillway"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// short rounds d for reading.
func short(d time.Duration) time.Duration {
	switch {
	case d >= sec:
		return d.Round(100 * ms)
	case d >= 10*ms:
		return d.Round(ms)
	}
	return d.Round(ms / 10)
}

// A scenario is a service and the traffic sent to it.
type scenario struct {
	seed     uint64
	length   time.Duration
	flows    []*flow
	oneRoute bool   // every path goes by one name, as behind the proxy
	surge    *surge // if a pool is sent more than it can serve
}

// A surge is a span in which a route's pool is sent load times its capacity.
type surge struct {
	span
	route *route
	load  float64
}

type span struct{ from, to time.Duration }

func (s span) has(at time.Duration) bool { return at >= s.from && at < s.to }

func (s span) String() string { return fmt.Sprintf("from %v to %v", short(s.from), short(s.to)) }

// A latency is the distribution of the time that a handler takes alone.
type latency struct {
	mean      time.Duration
	sigma     float64 // lognormal, if not 0
	slowShare float64 // bimodal, if not 0: this share takes slowBy times as long as the rest
	slowBy    float64
}

func (l latency) draw(r *rand.Rand) time.Duration {
	by := math.Exp(l.sigma*r.NormFloat64()-l.sigma*l.sigma/2) / (1 + l.slowShare*(l.slowBy-1))
	if r.Float64() < l.slowShare {
		by *= l.slowBy
	}
	return scale(l.mean, by)
}

// quantile returns the time at z standard deviations, taking the slow mode if there is one.
func (l latency) quantile(z float64) time.Duration {
	return scale(l.mean, math.Exp(l.sigma*z-l.sigma*l.sigma/2)*max(l.slowBy, 1)/(1+l.slowShare*(l.slowBy-1)))
}

func (l latency) String() string {
	switch {
	case l.sigma > 0:
		return fmt.Sprintf("%v (lognormal, sigma %.1f)", short(l.mean), l.sigma)
	case l.slowShare > 0:
		return fmt.Sprintf("%v (%.0f%% take %.0fx the rest)", short(l.mean), 100*l.slowShare, l.slowBy)
	}
	return short(l.mean).String()
}

// A change multiplies a latency or a rate over time. The zero value is no change.
type change struct {
	span
	by    float64
	creep bool          // by is reached only at the end of the span
	flap  time.Duration // on and off in turns of this length
}

func (c change) at(t time.Duration) float64 {
	switch {
	case !c.has(t), c.flap > 0 && (t-c.from)/c.flap%2 == 1:
		return 1
	case c.creep:
		return 1 + (c.by-1)*float64(t-c.from)/float64(c.to-c.from)
	}
	return c.by
}

func (c change) peak() float64 { return max(c.by, 1) }

func (c change) String() string {
	switch {
	case c.by == 0:
		return ""
	case c.creep:
		return fmt.Sprintf(" creeping to %.1fx %v", c.by, c.span)
	case c.flap > 0:
		return fmt.Sprintf(" flapping to %.1fx every %v %v", c.by, short(c.flap), c.span)
	}
	return fmt.Sprintf(" stepping to %.1fx %v", c.by, c.span)
}

// An order says which waiter gets a pool's free slot.
type order string

const (
	firstCome order = "first-come pool"
	atRandom  order = "random-order pool" // as database/sql
	lock      order = "lock"              // first come, and a waiter cannot leave
)

// A bottleneck describes a pool. Routes that point to the same one share it.
type bottleneck struct {
	order order
	slots int
}

// A route is a handler.
type route struct {
	path    string
	latency latency
	change  change
	pool    *bottleneck
	outside float64 // the share of its time that it spends before it asks the pool
	heeds   bool    // it returns when its context ends
	hang    span    // calls that begin in it wait for its end
	timeout time.Duration
	upload  bool   // its time goes on reading a slow body
	inner   *route // which it calls last, through the middleware
	rules   *spillway.ResourceRules
	ownWait time.Duration // the longest that its rules make a call wait
}

// capacity returns the calls a second that the route's pool can serve.
func (r *route) capacity() float64 {
	return float64(r.pool.slots) / scale(r.latency.mean, 1-r.outside).Seconds()
}

// p99Bar is 100 ms + 5 x the handler, at its slowest.
func (r *route) p99Bar() time.Duration {
	return 100*ms + scale(4*r.latency.mean+r.latency.quantile(2.33), r.change.peak())
}

func (r *route) String() string {
	var b strings.Builder
	say := func(when bool, format string, args ...any) {
		if when {
			fmt.Fprintf(&b, format, args...)
		}
	}
	say(true, "%s takes %v%v", r.path, r.latency, r.change)
	say(r.upload, " reading an upload")
	if r.pool != nil {
		say(r.outside > 0, ", the last %.0f%%", 100*(1-r.outside))
		say(true, " in a %s of %d", r.pool.order, r.pool.slots)
	}
	say(r.hang.to > 0, ", hangs %v", r.hang)
	say(r.timeout > 0, ", fails after %v", r.timeout)
	say(!r.heeds, ", ignores its context")
	if rules := r.rules; rules != nil {
		say(rules.RateLimit != nil, ", has the rate limit %v", rules.RateLimit)
		say(rules.Bulkhead != nil, ", has the bulkhead [%v]", rules.Bulkhead)
		if rules.Deadline != nil {
			say(true, ", has a deadline of %v", short(*rules.Deadline))
		}
	}
	say(r.inner != nil, ", then calls its own service, where %v", r.inner)
	return b.String()
}

// A role says which bar, beyond those for all calls, protects a flow.
type role string

const (
	bystander   role = "bystander"
	otherTenant role = "other tenant"
	free        role = "free"
)

// A flow is a stream of calls to one route: an open loop if it has a rate, and a
// closed one if it has clients.
type flow struct {
	route *route
	role  role
	start time.Duration

	rate    float64 // Poisson arrivals a second
	change  change
	burst   int // calls that arrive together, every so often
	every   time.Duration
	retries int

	clients int // each asks again as soon as it is answered or refused

	patience time.Duration // 0 is endless
	deadline bool          // patience shows as a deadline, as over gRPC, and not only as a cancellation
	critical float64       // the share of calls that are Critical
	tenant   string        // the prefix of its keys
	tenants  int
	byCaller bool // tenants are callers, not keys
}

func (f *flow) String() string {
	var b strings.Builder
	say := func(when bool, format string, args ...any) {
		if when {
			fmt.Fprintf(&b, format, args...)
		}
	}
	say(f.role != "", "(%s) ", f.role)
	say(f.clients > 0, "%d closed-loop clients", f.clients)
	say(f.rate > 0, "%.0f calls/s%v", f.rate, f.change)
	say(f.start > 0, " starting at %v", short(f.start))
	say(f.burst > 0, " and %d at once every %v", f.burst, short(f.every))
	say(f.tenants > 0 && !f.byCaller, " under %d keys", f.tenants)
	say(f.tenants > 0 && f.byCaller, " from %d callers", f.tenants)
	say(f.critical > 0, ", %.0f%% Critical", 100*f.critical)
	say(f.patience > 0 && f.deadline, ", with a deadline of %v", short(f.patience))
	say(f.patience > 0 && !f.deadline, ", cancelled after %v", short(f.patience))
	say(f.retries > 0, ", retried %d times", f.retries)
	return b.String()
}

// String describes the scenario in one line.
func (s scenario) String() string {
	parts := []string{fmt.Sprint("for ", short(s.length))}
	if s.oneRoute {
		parts[0] += ", all under one route name"
	}
	if u := s.surge; u != nil {
		parts[0] += fmt.Sprintf(", %.1fx a capacity of %.0f/s %v", u.load, u.route.capacity(), u.span)
	}
	for i, f := range s.flows {
		if i > 0 && f.route == s.flows[i-1].route {
			parts[len(parts)-1] += fmt.Sprint(", and ", f)
		} else {
			parts = append(parts, fmt.Sprint(f.route, ": ", f))
		}
	}
	return strings.Join(parts, "; ")
}
