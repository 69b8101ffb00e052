package console

import (
	"math"
	"time"

	"github.com/spillway/spillway"
)

// figures sum up traffic. All but the latencies and InFlight are per second.
type figures struct {
	Rate        rate          `json:"rate,omitzero"` // refused calls included
	Successes   rate          `json:"successes,omitzero"`
	Failures    rate          `json:"failures,omitzero"`
	Refused     refusalRates  `json:"refused,omitzero"`
	WouldRefuse rate          `json:"would_refuse,omitzero"`
	P50         time.Duration `json:"p50_ns,omitzero"`
	P99         time.Duration `json:"p99_ns,omitzero"`
	InFlight    int           `json:"in_flight,omitzero"`
}

type refusalRates struct {
	Open         rate `json:"open,omitzero"`
	Throttled    rate `json:"throttled,omitzero"`
	RateLimited  rate `json:"rate_limited,omitzero"`
	BulkheadFull rate `json:"bulkhead_full,omitzero"`
	Overloaded   rate `json:"overloaded,omitzero"`
	Denied       rate `json:"denied,omitzero"`
}

// A rate has two decimals at most, which keeps frames short.
type rate = float32

func newFigures(p spillway.Point) figures {
	per := func(n uint64) rate { return rate(math.Round(100*float64(n)/seconds(p.Span)) / 100) }
	r := p.Refused
	return figures{
		Rate:        per(p.Successes + p.Failures + p.Ignored + r.Total()),
		Successes:   per(p.Successes),
		Failures:    per(p.Failures),
		Refused:     refusalRates{per(r.Open), per(r.Throttled), per(r.RateLimited), per(r.BulkheadFull), per(r.Overloaded), per(r.Denied)},
		WouldRefuse: per(p.WouldRefuse),
		P50:         p.P50,
		P99:         p.P99,
		InFlight:    p.InFlight,
	}
}

// seconds is at least 1, or a resource's first call would look like a flood.
func seconds(span time.Duration) float64 { return max(span.Seconds(), 1) }

func (f figures) refused() rate {
	r := f.Refused
	return r.Open + r.Throttled + r.RateLimited + r.BulkheadFull + r.Overloaded + r.Denied
}

// commonSpan is what each instance's recent counts are scaled to before they are
// added, since their own spans differ. It is long, so that rounding loses little.
const commonSpan = 1000 * time.Second

// A sum adds up the recent traffic of resources.
type sum struct {
	point   spillway.Point
	latency spillway.Histogram
}

func (s *sum) addCounts(r *spillway.ResourceSnapshot) {
	scale := scaler(r.Recent.Span)
	s.point.Successes += scale(r.Recent.Successes)
	s.point.Failures += scale(r.Recent.Failures)
	s.point.Ignored += scale(r.Recent.Ignored)
	s.point.WouldRefuse += scale(r.Recent.WouldRefuse.Total())
	s.point.InFlight += r.InFlight
	addRefusals(&s.point.Refused, r.Recent.Refused, scale)
}

func (s *sum) add(r *spillway.ResourceSnapshot) {
	s.addCounts(r)
	if len(r.Recent.Latency.Bins) == 0 {
		return
	}
	scale := scaler(r.Recent.Span)
	scaled := spillway.Histogram{Bins: make([]spillway.Bin, len(r.Recent.Latency.Bins))}
	for i, bin := range r.Recent.Latency.Bins {
		scaled.Bins[i] = spillway.Bin{UpTo: bin.UpTo, Count: scale(bin.Count)}
	}
	s.latency = s.latency.Merge(scaled)
}

func (s *sum) figures() figures {
	p := s.point
	p.Span = commonSpan
	if len(s.latency.Bins) > 0 {
		p.P50, p.P99 = s.latency.Quantile(0.5), s.latency.Quantile(0.99)
	}
	return newFigures(p)
}

func scaler(span time.Duration) func(uint64) uint64 {
	factor := commonSpan.Seconds() / seconds(span)
	return func(n uint64) uint64 { return uint64(math.Round(float64(n) * factor)) }
}

func addRefusals(to *spillway.Refusals, r spillway.Refusals, scale func(uint64) uint64) {
	to.Open += scale(r.Open)
	to.Throttled += scale(r.Throttled)
	to.RateLimited += scale(r.RateLimited)
	to.BulkheadFull += scale(r.BulkheadFull)
	to.Overloaded += scale(r.Overloaded)
	to.Denied += scale(r.Denied)
}
