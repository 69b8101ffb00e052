package spillgrpc

import (
	"context"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

// UnaryClientInterceptor guards a client's unary calls, retries and hedges
// included. A failure is retried, and so is an answer with a pushback trailer,
// once that time has passed. The caller gets the reply, status, header, trailer
// and peer of the deciding attempt. A refusal or a timeout has a gRPC status and
// also matches Spillway's errors.
func UnaryClientInterceptor(g *spillway.Guard, options ...Option) grpc.UnaryClientInterceptor {
	a := newAdapter(g, options)
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
		invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if a.exempt(method) {
			return invoke(ctx, method, request, reply, conn, options...)
		}
		c := &unaryCall{adapter: a, method: method, request: request, reply: reply, conn: conn, invoke: invoke, options: options}
		winner, err := c.send(ctx)
		if winner != nil {
			c.deliver(winner, err == nil)
		}
		err = clientError(err)
		notify(options, err)
		return err
	}
}

// A unaryCall is what the attempts of one call share.
type unaryCall struct {
	*adapter
	method         string
	request, reply any
	conn           *grpc.ClientConn
	invoke         grpc.UnaryInvoker
	options        []grpc.CallOption

	// The first attempt decodes into the caller's reply, so that a call that is not
	// repeated copies nothing.
	replyTaken atomic.Bool
	newReply   func() any // nil if there can be no other
	// Attempts hold running for reading. They use the caller's messages, so the
	// call outlasts them; they are cancelled by then, and end at once.
	running sync.RWMutex
	over    bool
}

// An exchange is what one attempt received.
type exchange struct {
	reply           any
	inPlace         bool // reply is the caller's own
	header, trailer metadata.MD
	peer            peer.Peer
}

func (c *unaryCall) send(ctx context.Context) (*exchange, error) {
	defer func() {
		c.running.Lock()
		defer c.running.Unlock()
		c.over = true
	}()
	c.newReply = maker(c.reply)
	return spillway.Send(c.outgoing(ctx), c.resource(ctx, address(c.conn), c.method), spillway.Request[*exchange]{
		Attempt: c.attempt,
		Once:    c.newReply == nil || c.repeatable != nil && !c.repeatable(c.method),
	})
}

func (c *unaryCall) attempt(permit spillway.Permit) (*exchange, error) {
	c.running.RLock()
	defer c.running.RUnlock()
	if c.over {
		permit.Finish(spillway.Ignored)
		return nil, context.Canceled
	}
	e := &exchange{reply: c.reply, inPlace: !c.replyTaken.Swap(true)}
	if !e.inPlace {
		e.reply = c.newReply()
	}
	err := c.invoke(permit.Context(), c.method, c.request, e.reply, c.conn, e.options(c.options)...)
	if status.Code(err) == codes.Internal && !encodes(c.request) {
		permit.Finish(spillway.Ignored)
		return e, spillway.Expected(err)
	}
	outcome, err := c.finish(permit, c.method, err)
	if err == nil {
		return e, nil
	}
	if invited, marked := withPushback(err, e.trailer); invited || outcome == spillway.Failure {
		return e, marked
	}
	return e, spillway.Expected(err)
}

// encodes is false for a request that never left, such as one with a string that
// is not UTF-8. grpc-go reports that with the code of a server's fault.
func encodes(request any) bool {
	message, ok := request.(proto.Message)
	if !ok {
		return true
	}
	_, err := proto.Marshal(message)
	return err == nil
}

// options returns the caller's options with those that write a result turned to
// e, since attempts can run at once.
func (e *exchange) options(callers []grpc.CallOption) []grpc.CallOption {
	options := make([]grpc.CallOption, 0, len(callers)+1)
	for _, option := range callers {
		switch option.(type) {
		case grpc.HeaderCallOption:
			options = append(options, grpc.Header(&e.header))
		case grpc.PeerCallOption:
			options = append(options, grpc.Peer(&e.peer))
		case grpc.TrailerCallOption, grpc.OnFinishCallOption:
		default:
			options = append(options, option)
		}
	}
	return append(options, grpc.Trailer(&e.trailer))
}

// deliver hands what the deciding attempt received to the caller.
func (c *unaryCall) deliver(e *exchange, succeeded bool) {
	if succeeded && !e.inPlace {
		copyReply(c.reply, e.reply)
	}
	for _, option := range c.options {
		switch option := option.(type) {
		case grpc.HeaderCallOption:
			*option.HeaderAddr = e.header
		case grpc.TrailerCallOption:
			*option.TrailerAddr = e.trailer
		case grpc.PeerCallOption:
			*option.PeerAddr = e.peer
		}
	}
}

// notify calls the caller's OnFinish hooks, which expect one call however many
// attempts there were.
func notify(options []grpc.CallOption, err error) {
	for _, option := range options {
		if option, ok := option.(grpc.OnFinishCallOption); ok {
			option.OnFinish(err)
		}
	}
}

// maker returns a function that makes empty messages of reply's type, or nil if
// reply is no pointer. The function does not read reply, which an attempt may be
// writing by then.
func maker(reply any) func() any {
	if message, ok := reply.(proto.Message); ok {
		kind := message.ProtoReflect().Type()
		return func() any { return kind.New().Interface() }
	}
	if reflect.ValueOf(reply).Kind() != reflect.Pointer {
		return nil
	}
	return func() any { return reflect.New(reflect.TypeOf(reply).Elem()).Interface() }
}

func copyReply(to, from any) {
	if message, ok := to.(proto.Message); ok {
		proto.Reset(message)
		proto.Merge(message, from.(proto.Message))
		return
	}
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem())
}

// address returns conn's target without a resolver's scheme, such as "dns:///".
func address(conn *grpc.ClientConn) string {
	if _, endpoint, ok := strings.Cut(conn.Target(), ":///"); ok {
		return endpoint
	}
	return conn.Target()
}

// outgoing adds the call's priority to its metadata, if that is asked for. It
// replaces any that was forwarded along with a request's other metadata.
func (a *adapter) outgoing(ctx context.Context) context.Context {
	if !a.sendPriority {
		return ctx
	}
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	md.Set(PriorityKey, admit.PriorityFrom(ctx).String())
	return metadata.NewOutgoingContext(ctx, md)
}
