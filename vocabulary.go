package spillway

import (
	"context"

	"github.com/spillway/spillway/admit"
)

type (
	// An Outcome is how a call ended.
	Outcome = admit.Outcome
	// A Priority ranks calls. The lowest is shed first, and waits longest in a queue.
	Priority = admit.Priority
	// A Rejection is the error for a call that was refused before it ran. It says
	// which rule refused, why, and when to try again; [admit.Rejection] has its fields.
	Rejection = admit.Rejection
	// A Clock stands in for the system clock, in a test or a simulation.
	Clock = admit.Clock
)

// The outcomes of a call.
const (
	Success = admit.Success // an answer that shows the dependency to be working
	Failure = admit.Failure // counts against the dependency
	Ignored = admit.Ignored // says nothing about it, as when the caller gave up
)

// The priorities, lowest first. Normal is the default.
const (
	Background = admit.Background
	Low        = admit.Low
	Normal     = admit.Normal
	Critical   = admit.Critical
)

// Errors to test a refusal for, with [errors.Is]. Every refusal matches
// ErrRejected and one of the others, and [errors.As] gives its [*Rejection].
var (
	ErrRejected     = admit.ErrRejected
	ErrOpen         = admit.ErrOpen
	ErrRateLimited  = admit.ErrRateLimited
	ErrBulkheadFull = admit.ErrBulkheadFull
	ErrOverloaded   = admit.ErrOverloaded
	ErrDenied       = admit.ErrDenied
)

// ErrTimeout reports that a timeout or deadline rule ended a call. It is a
// failure, not a refusal, and also matches [context.DeadlineExceeded].
var ErrTimeout = admit.ErrTimeout

// Expected marks err as an ordinary answer, such as [database/sql.ErrNoRows].
// The call is a success, with no retry and no fallback, and the caller gets err
// itself. Expected(nil) is nil.
func Expected(err error) error { return admit.Expected(err) }

// Permanent marks err as a failure that is not worth retrying. The result has
// err's text and wraps it. Permanent(nil) is nil.
func Permanent(err error) error { return admit.Permanent(err) }

// WithPriority returns a context whose calls have priority p.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return admit.WithPriority(ctx, p)
}

// WithKey returns a context whose calls have this value for the named key. A
// per-key rule names its key; calls without it share one allowance.
func WithKey(ctx context.Context, name, value string) context.Context {
	return admit.WithKey(ctx, name, value)
}

// WithPlan returns a context whose calls are on the named plan, such as "pro". A
// keyed rate limit or quota that lists the plan gives their key that plan's limit.
func WithPlan(ctx context.Context, plan string) context.Context { return admit.WithPlan(ctx, plan) }

// WithEntry returns a context whose calls count as made while serving the named
// entry point, for limits that list entries. Inbound resources set this themselves;
// use it for other work, such as a job.
func WithEntry(ctx context.Context, entry string) context.Context { return admit.WithEntry(ctx, entry) }

// WithCaller returns a context whose calls come from the named caller, for
// rules about callers.
func WithCaller(ctx context.Context, caller string) context.Context {
	return admit.WithCaller(ctx, caller)
}
