// Package spillhttp puts a [spillway.Guard] in the path of net/http.
//
// To protect a server, start it with [ListenAndServe], or wrap its handler in
// [Middleware]. To protect the calls that a client makes, give it a [Transport].
//
// A 5xx status, a transport error and a handler's panic are failures. Any other
// reply is a success. Streams, WebSockets and HTTP/2 keep working.
package spillhttp

import (
	"context"
	"net/http"

	"github.com/spillway/spillway"
)

// PriorityHeader is the header in which [SendPriority] puts a call's priority:
// background, low, normal or critical.
const PriorityHeader = "Spillway-Priority"

// An Option changes how [Middleware] or [Transport] works. Each ignores the
// options that are for the other.
type Option func(*options)

type options struct {
	name         func(*http.Request) string
	classify     func(*http.Request, int) spillway.Outcome
	refuse       func(http.ResponseWriter, *http.Request, *spillway.Rejection)
	trusted      []func(context.Context, *http.Request) context.Context
	tellLimits   bool
	alsoLimits   []string
	sendPriority bool
	repeats      func(*http.Request) (retry, hedge bool)
}

func newOptions(opts []Option) options {
	o := options{
		name:     func(*http.Request) string { return "" },
		classify: Classify,
		refuse:   Refuse,
		repeats:  repeatsByMethod,
	}
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Classify is the default classifier: a status of 500 or above is a failure.
func Classify(_ *http.Request, status int) spillway.Outcome {
	if status >= http.StatusInternalServerError {
		return spillway.Failure
	}
	return spillway.Success
}

// WithName names each request's resource. Middleware uses it when no route pattern
// matches, and Transport uses it instead of the host. Return "" for the default.
// Return one of a few names, never a raw path.
func WithName(name func(*http.Request) string) Option {
	return func(o *options) { o.name = name }
}

// WithClassifier replaces [Classify] in deciding how a reply with this status
// counts. Transport may retry the failures. A gRPC status is given as the HTTP
// status that stands for it, such as 503 for Unavailable.
func WithClassifier(classify func(r *http.Request, status int) spillway.Outcome) Option {
	return func(o *options) { o.classify = classify }
}

// WithRefusal replaces [Refuse] as Middleware's reply to a refused request.
func WithRefusal(reply func(http.ResponseWriter, *http.Request, *spillway.Rejection)) Option {
	return func(o *options) { o.refuse = reply }
}

// TrustPriority makes Middleware take a request's priority from header, usually
// [PriorityHeader]. Trust only a header that outside clients cannot set.
func TrustPriority(header string) Option {
	return trust(header, func(ctx context.Context, value string) context.Context {
		var p spillway.Priority
		if p.UnmarshalText([]byte(value)) == nil { // a bad hint must not fail the call
			return spillway.WithPriority(ctx, p)
		}
		return ctx
	})
}

// TrustCaller makes Middleware take the caller, for caller rules, from header.
// Trust only a header that outside clients cannot set.
func TrustCaller(header string) Option { return trust(header, spillway.WithCaller) }

// TrustKey makes Middleware take the value of the named key, for per-key rules,
// from header. It may be given once for each key. For a client's address, use
// [AddressKey].
func TrustKey(name, header string) Option {
	return trust(header, func(ctx context.Context, value string) context.Context {
		return spillway.WithKey(ctx, name, value)
	})
}

func trust(header string, set func(context.Context, string) context.Context) Option {
	header = http.CanonicalHeaderKey(header)
	return func(o *options) {
		o.trusted = append(o.trusted, func(ctx context.Context, r *http.Request) context.Context {
			if values := r.Header[header]; len(values) > 0 {
				return set(ctx, values[0])
			}
			return ctx
		})
	}
}

// SendPriority makes Transport send the priority of each request's context in
// [PriorityHeader], so that the next service can shed in the same order.
func SendPriority() Option { return func(o *options) { o.sendPriority = true } }

// WithRepeatable decides which requests Transport may retry and hedge. Whatever it
// says, a request that has a body and no GetBody is sent once.
//
// By default both apply to GET, HEAD, OPTIONS and TRACE. PUT, DELETE and any
// request with an Idempotency-Key or X-Idempotency-Key header are only retried:
// the slower copy of a hedged write can land after a later write, and undo it.
func WithRepeatable(repeatable func(*http.Request) bool) Option {
	return func(o *options) {
		o.repeats = func(r *http.Request) (retry, hedge bool) {
			ok := repeatable(r)
			return ok, ok
		}
	}
}

func repeatsByMethod(r *http.Request) (retry, hedge bool) {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true, true
	case http.MethodPut, http.MethodDelete:
		return true, false
	}
	_, standard := r.Header["Idempotency-Key"]
	_, older := r.Header["X-Idempotency-Key"]
	return standard || older, false
}
