package admit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Errors to test a refusal for, with [errors.Is]. Every refusal matches
// ErrRejected and one of the others.
var (
	ErrRejected     = errors.New("call refused")
	ErrOpen         = errors.New("breaker open")
	ErrRateLimited  = errors.New("rate limited")
	ErrBulkheadFull = errors.New("bulkhead full")
	ErrOverloaded   = errors.New("overloaded")
	ErrDenied       = errors.New("caller denied")
)

// ErrTimeout reports that a timeout or deadline rule ended a call. It is a
// failure, not a refusal, and also matches [context.DeadlineExceeded].
var ErrTimeout error = timeoutError{}

type timeoutError struct{}

func (timeoutError) Error() string        { return "timed out" }
func (timeoutError) Timeout() bool        { return true }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// A Reason is the kind of rule that refused a call.
type Reason uint8

// The reasons for a refusal.
const (
	ReasonOpen         Reason = iota // matches ErrOpen
	ReasonThrottled                  // the adaptive throttle; matches ErrOpen
	ReasonRateLimited                // matches ErrRateLimited
	ReasonBulkheadFull               // matches ErrBulkheadFull
	ReasonOverloaded                 // matches ErrOverloaded
	ReasonDenied                     // matches ErrDenied
)

var (
	reasonNames  = []string{"open", "throttled", "rate_limited", "bulkhead_full", "overloaded", "denied"}
	reasonErrors = []error{ErrOpen, ErrOpen, ErrRateLimited, ErrBulkheadFull, ErrOverloaded, ErrDenied}
)

// String returns the name that the reason has in metrics and JSON.
func (r Reason) String() string { return nameOf(reasonNames, int(r)) }

// MarshalText returns the reason's name.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText accepts a reason's name.
func (r *Reason) UnmarshalText(text []byte) error {
	i, err := indexOf(reasonNames, "reason", text)
	if err == nil {
		*r = Reason(i)
	}
	return err
}

// A Rejection is the error for a call that was refused before it ran. Each
// refusal has its own, which never changes once the caller has it.
type Rejection struct {
	// Resource names the resource. It is empty for a mechanism used alone.
	Resource string
	// Rule is the place of the refusing rule in the rule file, such as
	// `resources."payments.*".breaker[1]`. It is empty for a mechanism used alone.
	Rule string
	// Reason is the kind of rule.
	Reason Reason
	// Detail says why, in words. It never includes a key's value or a caller's name.
	Detail string
	// RetryAfter is the soonest that another try may pass, or 0 if unknown.
	RetryAfter time.Duration
}

// Error says who refused the call, why, and when to try again.
func (r *Rejection) Error() string {
	var b strings.Builder
	if r.Resource != "" {
		b.WriteString(r.Resource + ": ")
	}
	b.WriteString(r.kind().Error())
	if r.Detail != "" {
		b.WriteString(": " + r.Detail)
	}
	if r.Rule != "" {
		b.WriteString(" (" + r.Rule + ")")
	}
	if r.RetryAfter > 0 {
		fmt.Fprintf(&b, "; retry in %v", max(r.RetryAfter.Round(time.Millisecond), time.Millisecond))
	}
	return b.String()
}

// Is reports whether target is [ErrRejected] or the error of r's Reason.
func (r *Rejection) Is(target error) bool { return target == ErrRejected || target == r.kind() }

func (r *Rejection) kind() error {
	if int(r.Reason) >= len(reasonErrors) {
		return ErrRejected
	}
	return reasonErrors[r.Reason]
}
