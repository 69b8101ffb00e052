package spillway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/deadline"
)

// A timeLimit is a timeout or deadline rule. The zero value is none.
type timeLimit struct {
	length time.Duration
	cause  *timeoutError // made once, so that a context's cause shows whose limit it was
}

func newTimeLimit(resource string, e *entry, key string, length *time.Duration) timeLimit {
	if valueOf(length) == 0 {
		return timeLimit{}
	}
	text := fmt.Sprintf("%s: timed out after %v (%s)", resource, *length, e.place(key))
	return timeLimit{*length, &timeoutError{text: text}}
}

// A timeoutError matches ErrTimeout, and what the work returned, if anything.
type timeoutError struct {
	text string
	work error
}

func (e *timeoutError) Error() string {
	if e.work == nil {
		return e.text
	}
	return e.text + ": " + e.work.Error()
}

func (e *timeoutError) Timeout() bool { return true }
func (e *timeoutError) Is(target error) bool {
	return target == admit.ErrTimeout || target == context.DeadlineExceeded
}
func (e *timeoutError) Unwrap() error { return e.work }

// around returns the error for work that returned err once e had struck.
func (e *timeoutError) around(err error) error {
	switch {
	case errors.Is(err, e):
		return err
	case err == context.DeadlineExceeded: //nolint:errorlint // only the bare error adds nothing
		return e
	}
	return &timeoutError{e.text, err}
}

// startClock times the attempt from now, against the sooner of its timeout and the call's deadline.
func (a *attempt) startClock(now time.Duration) {
	a.start, a.limit = now, a.plan.timeout
	if left := a.deadline - now; a.deadline != admit.Forever && (a.limit.length == 0 || left < a.limit.length) {
		a.limit = timeLimit{max(left, 1), a.plan.deadline.cause}
	}
}

// restartClock is startClock for an attempt under way, unless its time is up or
// its context's deadline is fixed.
func (a *attempt) restartClock(now time.Duration) {
	timed := a.limit.length > 0 && !a.plan.dry
	if a.opened || a.settled || a.timedOut(now) || timed && (a.stopTimer == nil || !a.stopTimer()) {
		return
	}
	a.startClock(now)
	if timed {
		a.stopTimer = a.setTimer()
	}
}

// startTimer gives the attempt a context that ends with its time limit.
func (a *attempt) startTimer(streaming bool) {
	timeline := a.r.timeline
	if !streaming && !timeline.Virtual() {
		a.timed = deadline.New(a.ctx, timeline.Time(a.start+a.limit.length), a.limit.cause)
		a.ctx = a.timed
		return
	}
	// A deadline could not be taken back, and may travel to the server.
	ctx, cancel := context.WithCancelCause(a.ctx)
	a.ctx, a.expire = timedContext{ctx}, cancel
	if stop := a.setTimer(); streaming {
		a.stopTimer = stop
	} else {
		a.cancel = func() { stop() }
	}
}

func (a *attempt) setTimer() (stop func() bool) {
	expire, cause := a.expire, a.limit.cause
	return a.r.timeline.AfterFunc(a.limit.length, func() { expire(cause) })
}

// endTimer frees what startTimer set up for a context with no deadline.
func (a *attempt) endTimer() {
	if a.stopTimer != nil {
		a.stopTimer()
	}
	a.expire(nil)
}

// A timedContext reports cancellation by our timer as a deadline would be.
type timedContext struct{ context.Context }

func (c timedContext) Err() error {
	err := c.Context.Err()
	if err != nil && errors.Is(context.Cause(c.Context), ErrTimeout) {
		return context.DeadlineExceeded
	}
	return err
}

// timedOut reports whether the attempt's own time limit struck before the
// caller's context ended.
func (a *attempt) timedOut(now time.Duration) bool {
	return a.limit.length > 0 && now-a.start >= a.limit.length &&
		(a.ctx.Err() == nil || errors.Is(context.Cause(a.ctx), a.limit.cause))
}
