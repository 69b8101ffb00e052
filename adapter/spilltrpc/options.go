// Package spilltrpc puts a [spillway.Guard] in the path of tRPC-Go servers and
// clients, for unary calls and streams.
//
// Importing it registers a plugin and four filters, all named "spillway". List the
// filters in trpc_go.yaml, or make them in code with [ServerFilter], [ClientFilter],
// [ServerStreamFilter] and [ClientStreamFilter].
//
// A server's resources are its RPC names, such as "/trpc.shop.Cart/Add". A client's
// are the callee's service name and method, such as "trpc.shop.cart.Cart/Add".
//
// The plugin's block in trpc_go.yaml may be left out, as may each of its keys:
//
//	plugins:
//	  circuitbreaker:
//	    spillway:
//	      rules_file: spillway.yaml   # watched for changes; or
//	      rules: {resources: {}}      # the rules themselves; set neither with UseGuard
//	      repeatable: ["*/Get*"]      # WithRepeatable, by name or pattern
//	      send_priority: true         # SendPriority
//	      trust_priority: spillway-priority
//	      trust_caller: app           # or trust_caller_service: true
//	      trust_keys: {user: uid}     # TrustKey
package spilltrpc

import (
	"cmp"
	"context"
	"strings"

	"trpc.group/trpc-go/trpc-go/codec"
	thttp "trpc.group/trpc-go/trpc-go/http"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

// PriorityKey is the metadata key in which [SendPriority] puts
// a call's priority: background, low, normal or critical.
const PriorityKey = "spillway-priority"

// An Option changes how a filter works. Each filter ignores the options that are
// for the other side.
type Option func(*options)

type options struct {
	name         func(ctx context.Context, resource string) string
	classify     func(resource string, err error) spillway.Outcome
	refuse       func(context.Context, *spillway.Rejection) error
	trusted      []func(context.Context) context.Context
	sendPriority bool
	repeatable   func(resource string) bool
}

func newOptions(opts []Option) *options {
	o := &options{
		name:       func(_ context.Context, resource string) string { return resource },
		classify:   Classify,
		refuse:     refuse,
		repeatable: func(string) bool { return false },
	}
	for _, opt := range opts {
		opt(o)
	}
	return o
}

// WithName names each call's resource, given the name that it would have had.
// The call's message is codec.Message(ctx). Return one of a few names, or the empty
// one to keep the default.
func WithName(name func(ctx context.Context, resource string) string) Option {
	return func(o *options) {
		o.name = func(ctx context.Context, resource string) string { return cmp.Or(name(ctx, resource), resource) }
	}
}

// WithClassifier replaces [Classify] in deciding how a call's error, which is
// never nil, counts. A client may retry the failures.
func WithClassifier(classify func(resource string, err error) spillway.Outcome) Option {
	return func(o *options) { o.classify = classify }
}

// WithRefusal replaces the error with which a server answers a refused call. If
// reply returns nil, the default is sent. A business error is an answer, and does
// not tell the client that it was shed.
func WithRefusal(reply func(context.Context, *spillway.Rejection) error) Option {
	return func(o *options) {
		o.refuse = func(ctx context.Context, refusal *spillway.Rejection) error {
			err := reply(ctx, refusal)
			if err == nil {
				return refuse(ctx, refusal)
			}
			if refusal.Reason == admit.ReasonOverloaded && failed(err) {
				sayShed(ctx)
			}
			return err
		}
	}
}

// WithRepeatable says which of a client's resources are idempotent, so that retry
// and hedge rules apply to them. By default none is. Give a hedge rule only to
// reads: a hedged write can land after a later one, and undo it.
//
// Streams, one-way calls and calls with an attachment or a streamed HTTP body are
// always sent once. A call is hedged only if its messages are protobuf and the
// caller has set no request head, response head or node, which concurrent attempts
// would share.
func WithRepeatable(repeatable func(resource string) bool) Option {
	return func(o *options) { o.repeatable = repeatable }
}

// SendPriority makes a client send the priority of each call's context in
// [PriorityKey], so that the next service can shed in the same order.
func SendPriority() Option { return func(o *options) { o.sendPriority = true } }

// TrustPriority makes a server take a call's priority from the metadata with this
// key, usually [PriorityKey]. Over HTTP a header of that name will do too. Trust
// only a key that outside clients cannot set: tRPC passes metadata on from each
// service to the next.
func TrustPriority(key string) Option {
	return trust(key, func(ctx context.Context, value string) context.Context {
		var p spillway.Priority
		if p.UnmarshalText([]byte(value)) == nil { // a bad hint must not fail the call
			return spillway.WithPriority(ctx, p)
		}
		return ctx
	})
}

// TrustCaller makes a server take the caller, for caller rules, from the metadata
// with this key.
func TrustCaller(key string) Option { return trust(key, spillway.WithCaller) }

// TrustCallerService makes a server take the caller, for caller rules, to be the
// service name that the client gives for itself.
func TrustCallerService() Option {
	return func(o *options) {
		o.trusted = append(o.trusted, func(ctx context.Context) context.Context {
			return spillway.WithCaller(ctx, codec.Message(ctx).CallerServiceName())
		})
	}
}

// TrustKey makes a server take the value of the named key, for per-key rules,
// from the metadata with this key. It may be given once for each name.
func TrustKey(name, key string) Option {
	return trust(key, func(ctx context.Context, value string) context.Context {
		return spillway.WithKey(ctx, name, value)
	})
}

func trust(key string, set func(context.Context, string) context.Context) Option {
	read := func(ctx context.Context) context.Context {
		value := string(codec.Message(ctx).ServerMetaData()[key])
		if request := thttp.Request(ctx); request != nil && request.Header.Get(key) != "" {
			value = request.Header.Get(key) // a proxy that sets it must not be outvoted by the client's metadata
		}
		if value == "" {
			return ctx
		}
		return set(ctx, value)
	}
	return func(o *options) { o.trusted = append(o.trusted, read) }
}

// inbound returns the context and resource name of a call to a server.
func (o *options) inbound(ctx context.Context, rpc string) (context.Context, string) {
	for _, read := range o.trusted {
		ctx = read(ctx)
	}
	return ctx, o.name(ctx, rpc)
}

// outbound readies a client's call, and returns its resource name.
func (o *options) outbound(ctx context.Context) string {
	msg := codec.Message(ctx)
	forgetShed(msg.ClientMetaData())
	if o.sendPriority {
		sendPriority(ctx, msg)
	}
	return o.name(ctx, calleeName(msg))
}

// calleeName leaves out a method that is really a URL's path, which may hold IDs.
func calleeName(msg codec.Msg) string {
	service, method := msg.CalleeServiceName(), msg.CalleeMethod()
	switch {
	case service == "":
		return strings.TrimPrefix(msg.ClientRPCName(), "/")
	case method == "" || strings.Contains(method, "/"):
		return service
	}
	return service + "/" + method
}
