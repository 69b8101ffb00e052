package fit

import (
	"math"
	"time"

	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/internal/stats"
)

// MinCalls is the fewest normal calls that rules are fitted to.
const MinCalls = 200

const (
	// minTimeout allows for a pause of the collector or the scheduler.
	minTimeout = 100 * time.Millisecond
	// A bulkhead has headroom times the peak, for a busier day, and minSlots at least.
	headroom = 3
	minSlots = 20

	// A window by time is at least the default, and grows to quietWindow to hold
	// enough calls at night. It may reach maxWindow to outlast clumps, or where a
	// window by count would be slower still.
	minWindow   = 10 * time.Second
	quietWindow = time.Minute
	maxWindow   = 3 * time.Minute
	// A breaker first opens briefly, so that opening for a clump costs little. It
	// stays open longer where calls are rare, or every one would be a probe.
	firstOpen        = time.Second
	longestOpen      = 8 * time.Second
	longestQuietOpen = time.Minute
	// With more failures than mostFailed, an outage is too like any other time.
	mostFailed = 0.6
)

// Options say what the steps do not.
type Options struct {
	// Instances is how many processes made the calls, each with its own breaker.
	Instances int
	// Inbound says that the calls are served, and not made.
	Inbound bool
}

// Rules are what suits one resource. A rule that is zero was not fitted.
type Rules struct {
	Timeout       time.Duration
	MaxConcurrent int
	Breaker       breaker.Config
	// Outages lists the times that were left out, earliest first.
	Outages []Outage

	options Options
	profile *Profile
	factor  float64 // from the slowest calls to Timeout
}

// Empty reports whether there was too little to fit any rule to.
func (r Rules) Empty() bool {
	return r.Timeout == 0 && r.MaxConcurrent == 0 && r.Breaker == breaker.Config{}
}

// Fit returns the rules for the steps that were added.
func (p *Profile) Fit(options Options) Rules {
	p.settle()
	options.Instances = max(options.Instances, 1)
	r := Rules{Outages: p.outages, options: options, profile: p}
	if p.normal.calls < MinCalls {
		return r
	}
	if p.failed() <= mostFailed {
		r.Breaker = p.breaker(float64(options.Instances))
	}
	if p.normal.calls-p.normal.failures < MinCalls/2 {
		return r
	}
	r.factor = p.tailFactor()
	r.Timeout = roundUp(max(time.Duration(r.factor*float64(p.slowest())), minTimeout))
	if !options.Inbound {
		r.MaxConcurrent = roundUp(max(headroom*p.normal.inFlight, minSlots, r.needsSlots()))
	}
	return r
}

// needsSlots is how many calls must hang at once for the breaker to open. A hung
// call fails only at its timeout, and one that the bulkhead refuses does not count.
func (r Rules) needsSlots() int {
	if r.Breaker.Window > 0 {
		return r.Breaker.MinCalls * 3 / 2
	}
	// A window by count keeps its failures, so a slot may give one at each timeout.
	turns := max(int(quietWindow/r.Timeout), 1)
	return int(r.Breaker.FailureRatio*float64(r.Breaker.WindowCalls)) * 3 / 2 / turns
}

func (p *Profile) failed() float64 { return p.normal.failures / p.normal.calls }

// slowest returns the duration that all but one success in 10,000 stayed within.
func (p *Profile) slowest() time.Duration {
	l := &p.normal.successes
	spare := l.Count() / 10_000
	for bin := len(l) - 1; bin > 0; bin-- {
		if l[bin] > spare {
			return min(stats.Bound(bin), p.normal.longest)
		}
		spare -= l[bin]
	}
	return 0
}

// tailFactor allows for the slow calls that a small sample has not met. The slowest
// of n is beaten by one call in n, so it follows the tail's slope to one in 100,000.
func (p *Profile) tailFactor() float64 {
	l := &p.normal.successes
	n := float64(l.Count())
	perDecade := float64(l.Quantile(1-5/n)) / float64(max(l.Quantile(1-50/n), 1))
	return math.Ceil(min(max(math.Pow(perDecade, math.Log10(100_000/n)), 2), 10))
}

func (p *Profile) breaker(instances float64) breaker.Config {
	failed := max(p.failed(), leastChance)
	ratio := max(0.5, math.Ceil((failed+0.3)*20)/20)
	// So many calls reach the ratio by chance less than once in a log of this size.
	calls := int(math.Ceil(math.Log(max(p.normal.calls, 2000)) / divergence(ratio, failed)))
	room := (ratio - p.failed()) / 2 // for a clump twice the worst

	c := breaker.Config{FailureRatio: ratio, MinCalls: roundUp(max(calls, 20)), OpenFor: firstOpen, OpenGrowth: 2, MaxOpenFor: longestOpen}
	if p.usualRate/instances < 1 {
		c.MaxOpenFor = longestQuietOpen
	}
	toFill := 2 * float64(c.MinCalls) * instances / p.quietRate
	// A clump in a burst of traffic outweighs the seconds around it, which have the usual rate.
	inBurst := min(p.worst.extra/p.usualRate/room, quietWindow.Seconds())
	window := max(p.worst.weight.Seconds()/room, inBurst, toFill, minWindow.Seconds())
	// A window by count must not be a mere instant either.
	const most = 1_000_000
	last := max(p.worst.extra/room, p.usualRate*minWindow.Seconds()) / instances
	count := roundUp(min(max(calls, int(last), 10), most))
	// A count that outlasts the clumps of a busy hour may take far longer to fill at night.
	if quicker := window < float64(count)*instances/p.quietRate; window <= maxWindow.Seconds() && (toFill <= quietWindow.Seconds() || quicker) {
		c.Window = time.Duration(math.Ceil(window/5)) * 5 * time.Second
	} else {
		c.WindowCalls, c.MinCalls = count, count
	}
	return c
}

// roundUp returns the next number that a person would have chosen.
func roundUp[N int | time.Duration](n N) N {
	for unit := N(1); unit <= n; unit *= 10 {
		for _, round := range []N{10, 12, 15, 20, 25, 30, 40, 50, 60, 80} {
			if round*unit >= n {
				return round * unit
			}
		}
	}
	return n
}
