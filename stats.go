package spillway

import (
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/stats"
)

// Stats counts what happened to a resource's calls over a span of time. Each
// attempt is counted once: as a success, a failure, ignored or refused.
type Stats struct {
	Span      time.Duration `json:"span_ns"`
	Successes uint64        `json:"successes"`
	Failures  uint64        `json:"failures"`
	Ignored   uint64        `json:"ignored,omitempty"`
	Refused   Refusals      `json:"refused,omitzero"`
	// Timeouts counts the failures that a timeout or deadline rule caused.
	Timeouts uint64 `json:"timeouts,omitempty"`
	// Shed counts the failures in which the server replied that it was overloaded.
	Shed uint64 `json:"shed,omitempty"`
	// Latency holds the durations of successes and failures, without waits.
	Latency Histogram `json:"latency,omitzero"`

	// Retries and Hedges count the extra attempts begun, and OverBudget those
	// that the retry budget did not cover.
	Retries    uint64 `json:"retries,omitempty"`
	Hedges     uint64 `json:"hedges,omitempty"`
	OverBudget uint64 `json:"over_budget,omitempty"`

	// Fallbacks counts those that ran, FallbackFailures those of them that failed,
	// and FallbacksRefused those that were over their limit.
	Fallbacks        uint64 `json:"fallbacks,omitempty"`
	FallbackFailures uint64 `json:"fallback_failures,omitempty"`
	FallbacksRefused uint64 `json:"fallbacks_refused,omitempty"`

	// Collapsed counts the calls saved by joining a batch, CacheHits those
	// answered by the request cache, and StaleServed those answered with the last
	// good value.
	Collapsed   uint64 `json:"collapsed,omitempty"`
	CacheHits   uint64 `json:"cache_hits,omitempty"`
	StaleServed uint64 `json:"stale_served,omitempty"`
	// StandIns counts the refusals and failures that a reply rule answered.
	StandIns uint64 `json:"stand_ins,omitempty"`

	// DrillDelays and DrillFailures count the attempts that a drill delayed or failed.
	DrillDelays   uint64 `json:"drill_delays,omitempty"`
	DrillFailures uint64 `json:"drill_failures,omitempty"`

	// These count what rules in a dry run would have done. WouldShare is for
	// collapsing and the request cache.
	WouldRefuse     Refusals `json:"would_refuse,omitzero"`
	WouldTimeOut    uint64   `json:"would_time_out,omitempty"`
	WouldRepeat     uint64   `json:"would_repeat,omitempty"`
	WouldShare      uint64   `json:"would_share,omitempty"`
	WouldServeStale uint64   `json:"would_serve_stale,omitempty"`
	WouldStandIn    uint64   `json:"would_stand_in,omitempty"`
}

// Refusals counts refused calls by reason.
type Refusals struct {
	Open         uint64 `json:"open,omitempty"`
	Throttled    uint64 `json:"throttled,omitempty"`
	RateLimited  uint64 `json:"rate_limited,omitempty"`
	BulkheadFull uint64 `json:"bulkhead_full,omitempty"`
	Overloaded   uint64 `json:"overloaded,omitempty"`
	Denied       uint64 `json:"denied,omitempty"`
}

// Total returns the count for all reasons.
func (r Refusals) Total() uint64 {
	return r.Open + r.Throttled + r.RateLimited + r.BulkheadFull + r.Overloaded + r.Denied
}

func newRefusals[N uint32 | uint64](byReason []N) Refusals {
	return Refusals{
		Open:         uint64(byReason[admit.ReasonOpen]),
		Throttled:    uint64(byReason[admit.ReasonThrottled]),
		RateLimited:  uint64(byReason[admit.ReasonRateLimited]),
		BulkheadFull: uint64(byReason[admit.ReasonBulkheadFull]),
		Overloaded:   uint64(byReason[admit.ReasonOverloaded]),
		Denied:       uint64(byReason[admit.ReasonDenied]),
	}
}

func newStats(t *stats.Tally, span time.Duration) Stats {
	n := &t.Counts
	return Stats{
		Span:             max(span, 0),
		Successes:        n[stats.Successes],
		Failures:         n[stats.Failures],
		Ignored:          n[stats.Ignored],
		Refused:          newRefusals(n[stats.Refused:]),
		Timeouts:         n[stats.Timeouts],
		Shed:             n[stats.Shed],
		Latency:          newHistogram(&t.Latency, t.Sum),
		Retries:          n[stats.Retries],
		Hedges:           n[stats.Hedges],
		OverBudget:       n[stats.OverBudget],
		Fallbacks:        n[stats.Fallbacks],
		FallbackFailures: n[stats.FallbackFailures],
		FallbacksRefused: n[stats.FallbacksRefused],
		Collapsed:        n[stats.Collapsed],
		CacheHits:        n[stats.CacheHits],
		StaleServed:      n[stats.StaleServed],
		DrillDelays:      n[stats.DrillDelays],
		DrillFailures:    n[stats.DrillFailures],
		WouldRefuse:      newRefusals(n[stats.WouldRefuse:]),
		WouldTimeOut:     n[stats.WouldTimeOut],
		WouldRepeat:      n[stats.WouldRepeat],
		WouldShare:       n[stats.WouldShare],
		WouldServeStale:  n[stats.WouldServeStale],
		StandIns:         n[stats.StandIns],
		WouldStandIn:     n[stats.WouldStandIn],
	}
}

// A Histogram counts durations in bins from 1µs to 100s. The bounds are round
// decimal numbers, at most 20% apart, and include 1, 2.5 and 5 times each power of
// ten.
type Histogram struct {
	// Bins holds the bins that are not empty, shortest first.
	Bins []Bin         `json:"bins,omitempty"`
	Sum  time.Duration `json:"sum_ns"`
}

// A Bin counts the durations of at most UpTo that are in no lower bin.
type Bin struct {
	UpTo  time.Duration `json:"up_to_ns"`
	Count uint64        `json:"count"`
}

func newHistogram(l *stats.Latency, sum time.Duration) Histogram {
	h := Histogram{Sum: sum}
	for bin, count := range l {
		if count > 0 {
			h.Bins = append(h.Bins, Bin{stats.Bound(bin), count})
		}
	}
	return h
}

// Count returns the number of durations.
func (h Histogram) Count() (n uint64) {
	for _, bin := range h.Bins {
		n += bin.Count
	}
	return n
}

// Quantile estimates the q-quantile, such as 0.99 for p99. It returns 0 for an empty
// histogram.
func (h Histogram) Quantile(q float64) time.Duration {
	var l stats.Latency
	h.addTo(&l)
	return l.Quantile(q)
}

// Merge returns the histogram of the durations in h and in other.
func (h Histogram) Merge(other Histogram) Histogram {
	var l stats.Latency
	h.addTo(&l)
	other.addTo(&l)
	return newHistogram(&l, h.Sum+other.Sum)
}

func (h Histogram) addTo(l *stats.Latency) {
	for _, bin := range h.Bins {
		l.Add(bin.UpTo, bin.Count)
	}
}

// A Point sums up one step of a resource's history.
type Point struct {
	// Time is when the step began, and Span its length.
	Time        time.Time     `json:"time"`
	Span        time.Duration `json:"span_ns"`
	Successes   uint64        `json:"successes"`
	Failures    uint64        `json:"failures"`
	Ignored     uint64        `json:"ignored,omitempty"`
	Refused     Refusals      `json:"refused,omitzero"`
	WouldRefuse uint64        `json:"would_refuse,omitempty"`
	// InFlight is the number of attempts running at the end of the step.
	InFlight int           `json:"in_flight"`
	P50      time.Duration `json:"p50_ns"`
	P99      time.Duration `json:"p99_ns"`
}

// History returns the last five minutes of the named resource in steps of five
// seconds, oldest first, without the step under way. It returns nil if there is
// no such resource.
func (g *Guard) History(resource string) []Point {
	r := g.table.find(resource)
	if r == nil {
		return nil
	}
	points := r.history()
	return points[:len(points)-1]
}

// history ends with the step under way.
func (r *Resource) history() []Point {
	now, wall := r.timeline.Now(), r.guard.wallTime()
	history := r.stats.History(now)
	points := make([]Point, len(history))
	for i, p := range history {
		points[i] = Point{
			Time:        wall.Add(time.Duration(p.Index)*stats.Width - now).Round(time.Millisecond),
			Span:        min(max(now-time.Duration(p.Index)*stats.Width, 0), stats.Width),
			Successes:   uint64(p.Outcomes[Success]),
			Failures:    uint64(p.Outcomes[Failure]),
			Ignored:     uint64(p.Outcomes[Ignored]),
			Refused:     newRefusals(p.Refused[:]),
			WouldRefuse: uint64(p.WouldRefuse),
			InFlight:    int(p.InFlight),
			P50:         time.Duration(p.P50),
			P99:         time.Duration(p.P99),
		}
	}
	return points
}
