package console

import (
	"slices"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
)

// An outlier is a measure by which one instance of a resource is far worse than
// the median instance.
type outlier struct {
	Resource string  `json:"resource"`
	Measure  string  `json:"measure"`
	Value    float64 `json:"value"`
	Median   float64 `json:"median"`

	excess float64 // Value over the least that would stand out
}

// A measure compares instances. The margins are wide, and each needs enough
// calls, because a mark that comes and goes by chance is soon ignored.
type measure struct {
	name  string
	of    func(*spillway.ResourceSnapshot) (value float64, known bool)
	limit func(median float64) float64
}

const minCalls = 10

// measures has the most telling first.
var measures = []measure{
	{"open", isOpen, func(median float64) float64 { return median + 1 }},
	{"failures", failureRatio, muchLargerShare},
	{"refusals", refusalRatio, muchLargerShare},
	{"p50_ns", quantile(0.5, minCalls), muchSlower},
	{"p99_ns", quantile(0.99, 300), muchSlower},
}

func isOpen(r *spillway.ResourceSnapshot) (float64, bool) {
	if r.State != breaker.Closed {
		return 1, true
	}
	return 0, calls(&r.Recent) > 0
}

func failureRatio(r *spillway.ResourceSnapshot) (float64, bool) {
	ran := r.Recent.Successes + r.Recent.Failures
	return ratio(r.Recent.Failures, ran), ran >= minCalls
}

func refusalRatio(r *spillway.ResourceSnapshot) (float64, bool) {
	n := calls(&r.Recent)
	return ratio(r.Recent.Refused.Total(), n), n >= minCalls
}

func quantile(q float64, least uint64) func(*spillway.ResourceSnapshot) (float64, bool) {
	return func(r *spillway.ResourceSnapshot) (float64, bool) {
		if r.Recent.Latency.Count() < least {
			return 0, false
		}
		return float64(r.Recent.Latency.Quantile(q)), true
	}
}

func muchLargerShare(median float64) float64 { return median + 0.25 }

func muchSlower(median float64) float64 { return max(3*median, median+float64(20*time.Millisecond)) }

func markOutliers(members []member) {
	for _, shares := range sharesByName(members) {
		for _, m := range measures {
			m.mark(shares)
		}
	}
}

func (m measure) mark(shares []share) {
	var judged []share
	var values []float64
	for _, s := range shares {
		if value, known := m.of(s.resource); known {
			judged, values = append(judged, s), append(values, value)
		}
	}
	if len(values) < 2 {
		return
	}
	// The lower median, so that of two instances the worse can stand out.
	median := slices.Sorted(slices.Values(values))[(len(values)-1)/2]
	limit := m.limit(median)
	for i, s := range judged {
		name := s.resource.Name
		if _, marked := s.member.outliers[name]; marked || values[i] < limit {
			continue
		}
		if s.member.outliers == nil {
			s.member.outliers = map[string]outlier{}
		}
		s.member.outliers[name] = outlier{name, m.name, values[i], median, values[i] / limit}
	}
}
