package spillhttp

import (
	"net/http"
	"strconv"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

// Refuse answers a refused request: 429 for a rate limit, 403 for a denied
// caller, and otherwise 503. All but 403 carry Retry-After. The body gives the
// kind of refusal, but nothing of the rules.
//
// It is Middleware's default reply, and suits a handler whose own call was refused.
func Refuse(w http.ResponseWriter, _ *http.Request, refusal *spillway.Rejection) {
	status := http.StatusServiceUnavailable
	switch refusal.Reason {
	case admit.ReasonRateLimited:
		status = http.StatusTooManyRequests
	case admit.ReasonDenied:
		status = http.StatusForbidden
	}
	if status != http.StatusForbidden {
		seconds := max(refusal.RetryAfter-1, 0)/time.Second + 1 // rounded up
		w.Header().Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	}
	http.Error(w, http.StatusText(status)+": "+refusal.Reason.String(), status)
}
