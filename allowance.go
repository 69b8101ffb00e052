package spillway

import (
	"context"
	"time"
)

// An Allowance is how much of one rate limit or quota a caller has left.
type Allowance struct {
	// Name is that of the quota, or else of the resource.
	Name string
	// Rule is the limit's place in the rule file, as in [Rejection].
	Rule string
	// Limit is the calls admitted in each Per, for this key, caller or plan.
	Limit float64
	Per   time.Duration
	// Remaining is how many calls would be admitted now, and Refill is the time until
	// that number grows. In a fleet both are estimated from the store's latest answer.
	Remaining int64
	Refill    time.Duration
}

// Allowances returns what is left of each enforced limit that a call to r
// with this context is under. It spends nothing.
func (r *Resource) Allowances(ctx context.Context) []Allowance {
	p, now := r.plan.Load(), r.timeline.Now()
	var all []Allowance
	for i := range p.limiters {
		l, name := &p.limiters[i], r.name
		if i >= len(p.ownLimiters()) {
			name = p.quota
		}
		if l.dry {
			continue
		}
		if a, ok := l.live.Allowance(ctx, now); ok {
			all = append(all, Allowance{name, l.place, a.Limit, a.Per, a.Remaining, a.Refill})
		}
	}
	return all
}
