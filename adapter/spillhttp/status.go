package spillhttp

import (
	"net/http"
	"strconv"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

// A statusError stands for a reply in the Guard, which deals in errors.
type statusError int

func (e statusError) Error() string { return "HTTP status " + strconv.Itoa(int(e)) }

// retryError returns the error that tells a retry rule about a reply, or nil if
// the reply is final.
func retryError(reply *http.Response, outcome spillway.Outcome) error {
	status := reply.StatusCode
	if outcome != spillway.Failure && (outcome != spillway.Success || status != http.StatusTooManyRequests) {
		return nil
	}
	wait, asked := retryAfter(reply.Header, time.Now())
	switch {
	case asked:
		return admit.RetryAfter(statusError(status), wait)
	case outcome == spillway.Success: // too many requests, and no word on when to return
		return nil
	case status == http.StatusNotImplemented, status == http.StatusHTTPVersionNotSupported:
		return spillway.Permanent(statusError(status))
	}
	return statusError(status)
}

// retryAfter reads Retry-After, which is a count of seconds or a date.
func retryAfter(header http.Header, now time.Time) (wait time.Duration, ok bool) {
	value := header.Get("Retry-After")
	// Too large a count gives the largest, which no rule will wait for.
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || seconds > 0 {
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent // the server's clock may differ from ours
	}
	return max(date.Sub(now), 0), true
}
