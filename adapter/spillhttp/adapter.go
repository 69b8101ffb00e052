package spillhttp

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/spillway/spillway"
)

// An Adapter is [Middleware] for a framework that does its own routing. It is for
// authors of adapters such as spillgin; programs use those.
//
// Its methods take the name of the request's route, which is empty if none matched.
// [WithName] and the names in the rules take precedence over it.
type Adapter struct{ server *server }

// NewAdapter takes the options of [Middleware].
func NewAdapter(g *spillway.Guard, opts ...Option) *Adapter { return &Adapter{newServer(g, opts)} }

// RouteName returns a name such as "GET /items/:id", or "" if pattern is empty. A
// method that is not standard is left out, since a client can make up any number.
func RouteName(method, pattern string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodOptions, http.MethodConnect, http.MethodTrace:
		if pattern != "" {
			return method + " " + pattern
		}
	}
	return pattern
}

// TimedOut reports whether err is a context error caused by a timeout rule that
// ended ctx. An adapter should write no reply for such an error, so that the client
// gets 504.
func TimedOut(ctx context.Context, err error) bool {
	return (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)) &&
		errors.Is(context.Cause(ctx), spillway.ErrTimeout)
}

// Serve guards a request in a framework that is built on net/http. If it is
// admitted, next must run the handlers with the writer and request that it is given.
func (a *Adapter) Serve(w http.ResponseWriter, r *http.Request, route string, next http.HandlerFunc) {
	resource, isExempt := a.server.resource(r, nil, "", route)
	a.server.serve(r.Context(), w, r, resource, isExempt, next)
}

// An Exchange is one request in a framework that is not built on net/http, whose
// handlers prepare a reply that is sent when they return.
type Exchange interface {
	// Next runs the handlers with the permit's context, and returns the status of
	// their reply, or 0 if they made none. If they begin to send it themselves, it
	// calls the permit's Answered method at that time, and sent is true.
	Next(permit spillway.Permit) (status int, sent bool)
	// Continues reports whether the reply is a stream that goes on after Next has
	// returned. If so, it arranges for end to be called when that is over.
	Continues(end func()) bool
	// Header returns a copy of the reply's headers, with canonical names.
	Header() http.Header
	// SetHeader replaces a header of the reply. No values delete it.
	SetHeader(name string, values []string)
	// Replace replaces the reply's status and body.
	Replace(status int, body []byte)
}

// ServeExchange guards x. The options and the rules read r, which needs no body,
// and must share no memory with buffers that the framework reuses.
func (a *Adapter) ServeExchange(x Exchange, r *http.Request, route string) {
	own := &exchangeWriter{x: x}
	defer own.apply()
	a.Serve(own, r, route, func(guarded http.ResponseWriter, _ *http.Request) {
		w := guarded.(*writer) // own is no Hijacker
		own.apply()
		waiting := w.standby
		w.standby = nil // after a panic, the framework's recovery makes the reply
		status, sent := x.Next(w.permit)
		w.standby = waiting
		if status == 0 && !sent {
			return
		}
		if w.status, w.answered = status, sent; sent || w.failed() && w.standIn(status) {
			return
		}
		outcome, _ := w.judge()
		if w.detached = x.Continues(func() { w.permit.Finish(outcome) }); w.detached {
			w.answer()
		}
	})
}

// An exchangeWriter gathers what the middleware itself writes, for an Exchange.
type exchangeWriter struct {
	x           Exchange
	was, header http.Header // nil until needed
	status      int
	body        []byte
}

func (w *exchangeWriter) Header() http.Header {
	if w.header == nil {
		w.was = w.x.Header()
		w.header = http.Header{}
		maps.Copy(w.header, w.was.Clone())
	}
	return w.header
}

func (w *exchangeWriter) WriteHeader(status int) {
	if w.status == 0 {
		w.status = status
	}
}

func (w *exchangeWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	w.body = append(w.body, p...)
	return len(p), nil
}

// apply passes on what has changed.
func (w *exchangeWriter) apply() {
	if w.status != 0 {
		w.x.Replace(w.status, w.body)
	}
	for name := range w.was {
		if w.header[name] == nil {
			w.x.SetHeader(name, nil)
		}
	}
	for name, values := range w.header {
		if !slices.Equal(values, w.was[name]) {
			w.x.SetHeader(name, values)
		}
	}
	*w = exchangeWriter{x: w.x}
}
