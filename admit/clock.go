package admit

import (
	"context"
	"math"
	"time"
)

// A Clock stands in for the system clock, in a test or a simulation. It must be
// safe for concurrent use.
type Clock interface {
	// Now returns the current time.
	Now() time.Time
	// AfterFunc calls f once d has passed, unless stop is called first.
	// Stop reports whether it prevented the call.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// A parker is a Clock that runs every caller on one thread of control, as a
// replay does, and so has to know when one of them blocks.
type parker interface {
	Park(d time.Duration, wake <-chan struct{})
}

// Forever is the time left to a call that has no deadline.
const Forever time.Duration = math.MaxInt64

// A Timeline measures time since its start. Mechanisms that share one can share one
// reading of it, so that a call through all of them reads the clock once. On the
// system clock it is monotonic.
type Timeline struct {
	clock Clock // nil for the system's
	start time.Time
}

// NewTimeline starts a Timeline on clock, or on the system clock if that is nil.
func NewTimeline(clock Clock) *Timeline {
	if clock == nil {
		return &Timeline{start: time.Now()}
	}
	return &Timeline{clock: clock, start: clock.Now()}
}

// Now returns the time since the start, which is never negative.
func (t *Timeline) Now() time.Duration {
	if t.clock == nil {
		return time.Since(t.start) // one clock read, where time.Now makes two
	}
	return max(t.clock.Now().Sub(t.start), 0)
}

// Virtual reports whether t runs on a Clock other than the system's.
func (t *Timeline) Virtual() bool { return t.clock != nil }

// Time returns the wall time of a reading, for labelling it.
func (t *Timeline) Time(at time.Duration) time.Time { return t.start.Add(at) }

// AfterFunc calls f once d has passed, unless stop is called first.
func (t *Timeline) AfterFunc(d time.Duration, f func()) (stop func() bool) {
	if t.clock == nil {
		return time.AfterFunc(d, f).Stop
	}
	return t.clock.AfterFunc(d, f)
}

// Left returns the time until ctx's deadline, or limit if that is less.
func (t *Timeline) Left(ctx context.Context, limit time.Duration) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return min(limit, time.Until(deadline))
	}
	return limit
}

// Sleep blocks until d has passed, wake is closed or ctx ends. In the last case
// it returns ctx's error. Wake may be nil.
func (t *Timeline) Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	if d <= 0 {
		return ctx.Err()
	}
	if p, ok := t.clock.(parker); ok {
		p.Park(d, wake)
		return ctx.Err()
	}
	passed := make(chan struct{})
	stop := t.AfterFunc(d, func() { close(passed) })
	defer stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-passed:
	case <-wake:
	}
	return nil
}
