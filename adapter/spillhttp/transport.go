package spillhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/grpchttp"
)

// Transport makes next's requests under g's rules. A nil next is
// [http.DefaultTransport]. A request's resource is its URL's host, with the port
// if it has one, unless [WithName] says otherwise.
//
// A refused request is an error that matches [spillway.ErrRejected]. A reply is
// returned whatever its status, and holds its bulkhead slot until its body ends
// or is closed.
//
// Retry and hedge rules apply to the requests that [WithRepeatable] describes.
// A request that net/http will not send, as for an invalid header, is not a failure.
// Retries obey Retry-After, and a 429 is retried only if it has one.
//
// A timeout rule covers the wait for the reply's headers, and then each read of
// its body, so a download may last as long as it keeps moving. So may the upload
// of a body that has no GetBody. Event streams, gRPC streams and upgraded
// connections may be silent for any time.
func Transport(g *spillway.Guard, next http.RoundTripper, opts ...Option) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return &transport{newOptions(opts), g, next}
}

type transport struct {
	options
	guard *spillway.Guard
	next  http.RoundTripper
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (t *transport) CloseIdleConnections() {
	if next, ok := t.next.(interface{ CloseIdleConnections() }); ok {
		next.CloseIdleConnections()
	}
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	x := &exchange{transport: t, request: r}
	defer x.closeUnsentBody()
	name := t.name(r)
	if name == "" && r.URL != nil {
		name = strings.ToLower(r.URL.Host)
	}
	retry, hedge := t.repeats(r)
	once := !retry || hasBody(r) && r.GetBody == nil
	if !once || t.sendPriority {
		x.request = r.Clone(r.Context()) // a hedge can still be reading it when the caller has r back
		x.request.Trailer = r.Trailer    // the body fills it in as it is read
	}
	if t.sendPriority && r.Header != nil {
		x.request.Header.Set(PriorityHeader, admit.PriorityFrom(r.Context()).String())
	}

	reply, err := spillway.Send(r.Context(), t.guard.Dynamic(name),
		spillway.Request[*http.Response]{Attempt: x.attempt, Discard: discard, Once: once, InTurn: !hedge}, spillway.Streaming())
	switch {
	case reply != nil:
		reply.Request = r
		return reply, nil
	case isTimeout(err):
		return nil, timeoutError{err}
	}
	return nil, err
}

func isTimeout(err error) bool {
	cause, ok := errors.AsType[net.Error](err)
	return ok && cause.Timeout() || errors.Is(err, context.DeadlineExceeded)
}

// A timeoutError shows a timeout to code that asks [net.Error], which does not
// look through wrapping.
type timeoutError struct{ error }

func (e timeoutError) Unwrap() error { return e.error }
func (timeoutError) Timeout() bool   { return true }
func (timeoutError) Temporary() bool { return true }

// An exchange is one request, over all its attempts.
type exchange struct {
	*transport
	request   *http.Request
	bodyTaken atomic.Bool // whoever takes the request's own body must close it
}

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

func (x *exchange) closeUnsentBody() {
	if x.request.Body != nil && !x.bodyTaken.Swap(true) {
		_ = x.request.Body.Close() // the call's own error is the one to report
	}
}

func (x *exchange) attempt(permit spillway.Permit) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(permit.Context())
	reply, err := x.send(ctx, permit)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	b := &body{exchange: x, reply: reply, ctx: ctx, cancel: cancel, permit: permit, outcome: spillway.Failure}
	defer b.watch() // so that even a panic leaks no connection
	status := grpchttp.Status(reply.Header, reply.StatusCode)
	b.outcome = x.classify(x.request, status)
	verdict, err := judgeReply(status, reply.Header, b.outcome)
	_ = permit.Answered(verdict) // Send learns the outcome from the permit
	return reply, err
}

// send sends the request once. A failure that is the caller's own doing is not
// held against the server.
func (x *exchange) send(ctx context.Context, permit spillway.Permit) (*http.Response, error) {
	r := x.request.WithContext(ctx)
	if x.bodyTaken.Swap(true) && hasBody(r) && r.GetBody != nil {
		body, err := r.GetBody()
		if err != nil {
			return nil, admit.Unsent(fmt.Errorf("getting the request's body again: %w", err))
		}
		r.Body = body
	}
	var source *upload
	if hasBody(r) && (r.GetBody == nil || reflect.TypeOf(r.Body) != inMemory) {
		source = newUpload(ctx, r, permit)
		r.Body = source
	}
	reply, err := x.next.RoundTrip(r)
	if err == nil {
		return reply, nil
	}
	if fault := source.fault(); fault != nil {
		permit.Finish(spillway.Ignored)
		return nil, spillway.Permanent(fault)
	}
	return nil, blame(x.next, r, err)
}

// inMemory is the type that [http.NewRequest] gives a body of bytes. It cannot
// break, and net/http sends it in fewer packets if it is not wrapped.
var inMemory = reflect.TypeOf(io.NopCloser(new(strings.Reader)))
