package spillhttp

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway"
)

// The fields of draft-ietf-httpapi-ratelimit-headers, as keys of an [http.Header].
const (
	policyField = "Ratelimit-Policy"
	limitField  = "Ratelimit"
)

// maxInteger is the largest in a structured field (RFC 9651).
const maxInteger = 999_999_999_999_999

// RateLimitHeaders makes Middleware send the IETF fields RateLimit-Policy and
// RateLimit, with an item for each rate limit and quota that applies to the request.
// Also names further resources whose limits are reported, such as a gateway's
// upstream.
func RateLimitHeaders(also ...string) Option {
	return func(o *options) { o.tellLimits, o.alsoLimits = true, also }
}

// A limitReport is the RateLimit fields of one reply.
type limitReport struct {
	*server
	ctx           context.Context
	resource      *spillway.Resource
	policy, limit string // as last added
}

// report returns nil if the reply is to have no such fields.
func (s *server) report(ctx context.Context, resource *spillway.Resource, isExempt bool) *limitReport {
	if !s.tellLimits || isExempt {
		return nil
	}
	return &limitReport{server: s, ctx: ctx, resource: resource}
}

// add puts the fields in h, beside any that an upstream has sent. If the request
// was refused, retryAfter is the wait that it is told.
func (l *limitReport) add(h http.Header, retryAfter time.Duration) {
	if l == nil {
		return
	}
	allowances := l.resource.Allowances(l.ctx)
	for _, name := range l.alsoLimits {
		for _, a := range l.guard.Resource(name).Allowances(l.ctx) {
			if !slices.ContainsFunc(allowances, func(b spillway.Allowance) bool { return a.Rule == b.Rule && a.Name == b.Name }) {
				allowances = append(allowances, a)
			}
		}
	}
	var names, policies, limits []string
	for _, a := range allowances {
		name := policyName(a.Name, names)
		quota, window := wholeRate(a.Limit, a.Per)
		left, reset := min(a.Remaining, maxInteger), a.Refill
		if left == 0 && retryAfter > 0 { // the draft wants no Retry-After before the reset
			reset = min(reset, retryAfter)
		}
		names = append(names, name)
		policies = append(policies, fmt.Sprintf(`"%s";q=%d;w=%d`, name, quota, window))
		// Drafts 8 to 11 call these r and t, and draft 12 a and w. A client ignores
		// the parameters that it does not know.
		limits = append(limits, fmt.Sprintf(`"%s";r=%d;t=%s;a=%[2]d;w=%[3]s`, name, left, roundUp(max(reset, 1), time.Second)))
	}
	replaceValue(h, policyField, &l.policy, strings.Join(policies, ", "))
	replaceValue(h, limitField, &l.limit, strings.Join(limits, ", "))
}

// refresh is for a reply that is about to go. By then a gateway has called its
// upstream, and may have cleared the headers after an interim reply.
func (l *limitReport) refresh(w http.ResponseWriter) {
	if l != nil && (len(l.alsoLimits) > 0 || l.limit != "" && !slices.Contains(w.Header()[limitField], l.limit)) {
		l.add(w.Header(), 0)
	}
}

func replaceValue(h http.Header, name string, old *string, value string) {
	values := slices.DeleteFunc(slices.Clone(h[name]), func(v string) bool { return v == *old })
	if *old = value; value != "" {
		values = slices.Insert(values, 0, value)
	}
	if h[name] = values; len(values) == 0 {
		delete(h, name)
	}
}

// policyName makes a name fit in a quoted string, and differ from those taken.
func policyName(name string, taken []string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || strings.IndexByte(`"\,;`, c) >= 0 { // many clients split at the last two
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	name = b.String()
	for n := 2; slices.ContainsFunc(taken, func(other string) bool { return strings.EqualFold(name, other) }); n++ {
		name = fmt.Sprintf("%s #%d", b.String(), n)
	}
	return name
}

// wholeRate restates a limit in whole calls and seconds, and never overstates it.
func wholeRate(limit float64, per time.Duration) (calls, seconds int64) {
	const slack = 1e-9 // for a limit such as 0.1, which no float64 holds
	window, rate := math.Ceil(per.Seconds()), limit/per.Seconds()
	if rate > 0 && rate*window < 1 {
		window = math.Ceil(1/rate - slack)
	}
	if per == time.Duration(window)*time.Second {
		return int64(min(limit, maxInteger)), int64(window)
	}
	return int64(min(rate*window+slack, maxInteger)), int64(min(window, maxInteger))
}
