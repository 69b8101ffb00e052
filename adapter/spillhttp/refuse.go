package spillhttp

import (
	"cmp"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/grpchttp"
)

// ShedHeader is set to 1 in the reply to a request that the server's overload
// shedder refused. [Transport] does not count such a reply against a breaker.
const ShedHeader = "Spillway-Shed"

// In a surge most replies are refusals, so they share these header values.
var (
	one       = []string{"1"}
	plainText = []string{"text/plain; charset=utf-8"}
)

// Refuse answers a refused request: 429 for a rate limit, 403 for a denied caller,
// and otherwise 503. All but 403 carry Retry-After. The body names the kind of
// refusal, and reveals nothing about the rules. A gRPC request gets the matching
// gRPC status.
//
// It is Middleware's default reply. A handler can also call it when its own outbound
// call was refused.
func Refuse(w http.ResponseWriter, r *http.Request, refusal *spillway.Rejection) {
	status := refusalStatus(refusal)
	if status == http.StatusTooManyRequests {
		noteRefusal(w)
	}
	h, wait := w.Header(), cmp.Or(max(refusal.RetryAfter, 0), time.Second)
	if r != nil && isGRPC(r) {
		if status != http.StatusForbidden {
			h.Set("Grpc-Retry-Pushback-Ms", roundUp(wait, time.Millisecond))
		}
		grpchttp.Error(w, r, status, "refused: "+refusal.Reason.String())
		return
	}
	switch {
	case status == http.StatusForbidden:
	case wait <= time.Second:
		h["Retry-After"] = one
	default:
		h.Set("Retry-After", roundUp(wait, time.Second))
	}
	delete(h, "Content-Length")
	h["Content-Type"] = plainText
	w.WriteHeader(status)
	text := "Service Unavailable: overloaded\n"
	if refusal.Reason != admit.ReasonOverloaded {
		text = http.StatusText(status) + ": " + refusal.Reason.String() + "\n"
	}
	_, _ = io.WriteString(w, text) // a client that has left needs no reason
}

func refusalStatus(refusal *spillway.Rejection) int {
	switch refusal.Reason {
	case admit.ReasonRateLimited:
		return http.StatusTooManyRequests
	case admit.ReasonDenied:
		return http.StatusForbidden
	}
	return http.StatusServiceUnavailable
}

// roundUp counts the units in wait, in the 32 bits that some clients read.
func roundUp(wait, unit time.Duration) string {
	return strconv.FormatInt(min(int64((wait-1)/unit)+1, math.MaxInt32), 10)
}

func isGRPC(r *http.Request) bool { return r.Method == http.MethodPost && grpchttp.Is(r.Header) }

// isShed wants the one value alone: a gRPC server adds a 0 to a 1 that its handler copied.
func isShed(reply http.Header) bool { return slices.Equal(reply[ShedHeader], one) }
