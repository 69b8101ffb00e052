// Package spillgrpc protects grpc-go servers and clients with a [spillway.Guard]. On
// a server, install [UnaryServerInterceptor] and [StreamServerInterceptor]. On a
// client, install [UnaryClientInterceptor] and [StreamClientInterceptor].
//
// On a server each method is a resource, such as "/shop.Reviews/List". On a client
// the name begins with the address dialled: "reviews:443/shop.Reviews/List". Health
// checks skip all rules, and are not counted.
//
// A refusal is ResourceExhausted for a rate limit, PermissionDenied for a denied
// caller, and otherwise Unavailable. A server sends gRPC's retry pushback trailer
// with it, and a client's retry rule obeys that trailer. A call that the server
// sheds also has the trailer spillway-shed, and does not count against the client's
// breaker.
//
// A stream is admitted once, holds its slots until it ends, and is never repeated.
// Its duration and its timeout cover only its opening, so a stream that lasts an
// hour is neither slow nor timed out. The way it ends decides whether it is a
// failure.
package spillgrpc

import (
	"context"
	"strings"
	"sync"

	"github.com/spillway/spillway"
)

// PriorityKey is the metadata key that [SendPriority] writes.
// Give it to [TrustPriority] on the server.
const PriorityKey = "spillway-priority"

const healthService = "/grpc.health.v1.Health/"

// An Option configures an interceptor. Server interceptors ignore client options and
// the reverse, so all four can share one list.
type Option func(*adapter)

type adapter struct {
	guard        *spillway.Guard
	name         func(ctx context.Context, method string) string
	classify     func(method string, err error) spillway.Outcome
	refusal      func(ctx context.Context, refusal *spillway.Rejection) error
	repeatable   func(method string) bool
	trusted      []trustedKey
	sendPriority bool
	guardHealth  bool
	declared     sync.Map // the repeatability of each method that has a descriptor
}

// A trustedKey is a metadata key whose value may go into a call's context.
type trustedKey struct {
	key string
	set func(ctx context.Context, value string) context.Context
}

func newAdapter(g *spillway.Guard, options []Option) *adapter {
	a := &adapter{guard: g}
	for _, option := range options {
		option(a)
	}
	return a
}

// WithName names each call's resource, given its full method. An empty result
// keeps the default name. Calls with one name share a breaker and limits.
func WithName(name func(ctx context.Context, method string) string) Option {
	return func(a *adapter) { a.name = name }
}

// WithClassifier replaces [Classify]. It is not asked about a call that returned
// no error, timed out or was cancelled by its caller.
func WithClassifier(classify func(method string, err error) spillway.Outcome) Option {
	return func(a *adapter) { a.classify = classify }
}

// WithRefusal replaces the error with which a server answers a refused call. Reply
// may set trailers through ctx; no pushback trailer is added. If it returns nil, the
// default reply is sent.
func WithRefusal(reply func(ctx context.Context, refusal *spillway.Rejection) error) Option {
	return func(a *adapter) { a.refusal = reply }
}

// WithRepeatable says which unary methods a client's retry and hedge rules apply to.
// The others are sent once.
//
// By default a method's protobuf option idempotency_level decides: NO_SIDE_EFFECTS
// allows retries and hedges, and IDEMPOTENT allows retries. Any other method is
// retried only if it reached no server, or if the server refused it and asked for a
// retry.
func WithRepeatable(repeatable func(method string) bool) Option {
	return func(a *adapter) { a.repeatable = repeatable }
}

// SendPriority makes a client send each call's priority under [PriorityKey].
func SendPriority() Option { return func(a *adapter) { a.sendPriority = true } }

// TrustPriority makes a server take a call's priority from this metadata key.
// Trust only a key that outsiders cannot set.
func TrustPriority(key string) Option {
	return trust(key, func(ctx context.Context, value string) context.Context {
		var priority spillway.Priority
		if priority.UnmarshalText([]byte(value)) == nil { // a bad hint must not fail the call
			return spillway.WithPriority(ctx, priority)
		}
		return ctx
	})
}

// TrustCaller makes a server take the name for caller rules from this metadata key.
func TrustCaller(key string) Option { return trust(key, spillway.WithCaller) }

// TrustKey makes a server take the value of the named key, for per-key rules, from
// this metadata key. It may be given once for each name.
func TrustKey(name, key string) Option {
	return trust(key, func(ctx context.Context, value string) context.Context {
		return spillway.WithKey(ctx, name, value)
	})
}

func trust(key string, set func(context.Context, string) context.Context) Option {
	return func(a *adapter) { a.trusted = append(a.trusted, trustedKey{strings.ToLower(key), set}) }
}

// GuardHealth treats health checks as any other call, so that they fail under
// overload. That moves load to the other replicas, and may take them down too.
func GuardHealth() Option { return func(a *adapter) { a.guardHealth = true } }

func (a *adapter) exempt(method string) bool {
	return !a.guardHealth && strings.HasPrefix(method, healthService)
}

// resource returns the resource for a call. Address is empty on a server.
func (a *adapter) resource(ctx context.Context, address, method string) *spillway.Resource {
	if a.name != nil {
		if name := a.name(ctx, method); name != "" {
			return a.guard.Dynamic(name)
		}
	}
	return a.guard.Dynamic(address + method)
}
