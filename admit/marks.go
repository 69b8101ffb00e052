package admit

import (
	"time"

	"github.com/spillway/spillway/internal/mark"
)

// Expected marks err as an ordinary answer, such as [database/sql.ErrNoRows].
// The call is a success, with no retry and no fallback, and the caller gets err
// itself. Expected(nil) is nil.
func Expected(err error) error {
	if err == nil {
		return nil
	}
	return &mark.Expected{Err: err}
}

// Permanent marks err as a failure that is not worth retrying. The result has
// err's text and wraps it. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &mark.Permanent{Err: err}
}

// RetryAfter marks err as a failure that may be retried no sooner than d from
// now, as a server says with Retry-After. The result has err's text and wraps
// it. RetryAfter(nil, d) is nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &mark.RetryAfter{Err: err, Wait: d}
}
