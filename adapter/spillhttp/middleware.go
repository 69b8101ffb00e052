package spillhttp

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/grpchttp"
)

// inbound is the resource of a request that nothing names.
const inbound = "inbound"

var errPanic = errors.New("the handler panicked")

// limitedBody is the type by which ParseForm knows to lift its own limit on size.
var limitedBody = reflect.TypeOf(http.MaxBytesReader(nil, nil, 0))

// Middleware protects a handler. Each request must pass g's overload shedder and the
// rules of its resource, or it is answered by [Refuse]. The reply to a shed request
// always carries [ShedHeader].
//
// A request's resource is named after its route, such as "GET /items/{id}", and
// never after its raw path. The name is the first of these that exists:
//
//   - the pattern that the wrapped [http.ServeMux] matches
//   - a name in the rules that is a ServeMux pattern and matches the request
//   - the result of [WithName]
//   - the request's Pattern field
//   - "inbound"
//
// A rule need not spell a route as the mux does: a rule for "GET /healthz" applies
// even if the mux serves that request from "/healthz" or "/". A limit on "/login"
// also applies to "/Login" and "/login/", unless the mux has a separate route for
// them. An exemption applies only to the exact spelling.
//
// A timeout rule ends the request's context. If the handler then returns without
// having written anything, the reply is 504. The timeout restarts whenever a slow or
// long upload makes progress, and is lifted once the handler flushes, hijacks or has
// written 64 KiB.
//
// A reply rule answers instead of a refusal, that 504, or a reply that is classified
// as a failure; see [StandInHeader].
//
// The returned function is cheap, so a framework may call it for each request.
func Middleware(g *spillway.Guard, opts ...Option) func(http.Handler) http.Handler {
	s := newServer(g, opts)
	return func(next http.Handler) http.Handler {
		mux, _ := next.(*http.ServeMux)
		return &handler{s, next, mux}
	}
}

type exemptKey struct{}

// Exempt reports whether [Middleware] let r pass because the rules list its route
// under overload.exempt. A gateway can use it to skip the rules on its own outbound
// call too.
func Exempt(r *http.Request) bool { return r.Context().Value(exemptKey{}) != nil }

// A server is what the handlers of one Middleware share.
type server struct {
	options
	guard    *spillway.Guard
	table    atomic.Pointer[routeTable]
	building sync.Mutex
}

func newServer(g *spillway.Guard, opts []Option) *server {
	s := &server{guard: g, options: newOptions(opts)}
	s.table.Store(&routeTable{})
	return s
}

func (s *server) routes() *routeTable {
	if t := s.table.Load(); t.generation == s.guard.Generation() {
		return t
	}
	s.building.Lock()
	defer s.building.Unlock()
	if generation := s.guard.Generation(); s.table.Load().generation != generation {
		s.table.Store(newRouteTable(s.guard.Rules(), generation))
	}
	return s.table.Load()
}

type handler struct {
	*server
	next http.Handler
	mux  *http.ServeMux // next, if it is one
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	next, pattern := h.lookUp(r)
	resource, isExempt := h.resource(r, h.mux, pattern, "")
	ctx := r.Context()
	if pattern == "" {
		if entry := h.routes().entry(r, resource.Name()); entry != "" {
			ctx = spillway.WithEntry(ctx, entry)
		}
	}
	h.serve(ctx, w, r, resource, isExempt, next)
}

func (s *server) serve(ctx context.Context, w http.ResponseWriter, r *http.Request, resource *spillway.Resource, isExempt bool, next http.Handler) {
	for _, read := range s.trusted {
		ctx = read(ctx, r)
	}
	if isExempt {
		ctx = context.WithValue(ctx, exemptKey{}, true)
	}
	permit, err := resource.Enter(ctx, spillway.Inbound(), spillway.Streaming())
	rule, limits := standInFor(resource, r), s.report(ctx, resource, isExempt)
	if err != nil {
		s.turnAway(w, r, err, rule, limits)
		return
	}

	watched := &writer{ResponseWriter: w, classify: s.classify, request: r, permit: permit, limits: limits}
	if limits != nil {
		limits.add(w.Header(), 0)
	}
	if rule != nil {
		watched.standby = &standby{rule, w.Header().Clone()}
	}
	inner, result := withContext(r, permit.Context()), errPanic
	if r.ContentLength != 0 && hasBody(r) && (r.ContentLength < 0 || r.ContentLength >= longBody || permit.Timeout() > 0) {
		watched.upload = newUpload(permit.Context(), r, permit)
		if inner == r {
			inner = new(*r) // the server expects to find its own body in r
		}
		inner.Body = watched.upload
		if reflect.TypeOf(r.Body) == limitedBody {
			inner.Body = http.MaxBytesReader(nil, watched.upload, math.MaxInt64) // the real limit is still beneath
		}
	}
	defer func() {
		watched.finish(result)
		if inner != r {
			r.MultipartForm = inner.MultipartForm // the server removes the files of r's
			r.Pattern = inner.Pattern             // for middleware further out
		}
	}()
	next.ServeHTTP(watched.forHandler(), inner)
	result = nil
}

// lookUp asks the wrapped mux for r's pattern, and returns the handler to call.
// That is the route's own, to save a second lookup, unless the mux has more to
// do: only it can fill in path values.
func (h *handler) lookUp(r *http.Request) (next http.Handler, pattern string) {
	// For CONNECT a mux may give the raw path as the pattern.
	if h.mux == nil || r.Method == http.MethodConnect || r.RequestURI == "*" {
		return h.next, ""
	}
	next, pattern = h.mux.Handler(r)
	if r.Pattern != "" || strings.IndexByte(pattern, '{') >= 0 {
		next = h.mux
	}
	r.Pattern = pattern // as the mux would, for the handler and for middleware further out
	return next, pattern
}

// resource returns r's resource, and whether the rules list its route as exempt.
// Pattern is that of mux, which may be nil, and routed is a framework's name.
func (s *server) resource(r *http.Request, mux *http.ServeMux, pattern, routed string) (*spillway.Resource, bool) {
	// A mux has the last word on spelling, unless it has handed over a whole subtree.
	route := s.routes().match(r, mux == nil || isSubtree(pattern))
	name := pattern
	if name == "" {
		name = cmp.Or(s.name(r), routed, r.Pattern)
	}
	switch {
	case route != nil && (route.name == name || !route.yields(name, mux)):
		return s.guard.Resource(route.name), route.exempt
	case name == "":
		return s.guard.Resource(inbound), false
	case name == pattern, name == routed:
		return s.guard.Resource(name), false
	}
	return s.guard.Dynamic(name), false
}

func (s *server) turnAway(w http.ResponseWriter, r *http.Request, err error, rule *spillway.StandIn, limits *limitReport) {
	refusal, ok := errors.AsType[*spillway.Rejection](err)
	if !ok {
		failEarly(w, r, err, rule)
		return
	}
	if refusal.Reason == admit.ReasonOverloaded {
		w.Header()[ShedHeader] = one
	}
	if refusal.Reason != admit.ReasonDenied {
		limits.add(w.Header(), refusal.RetryAfter)
		if reply, send := rule.Use(); send {
			w.Header().Set("Retry-After", roundUp(max(refusal.RetryAfter, time.Second), time.Second))
			sendStandIn(w, reply, refusalStatus(refusal))
			return
		}
	}
	s.refuse(w, r, refusal)
}

// failEarly answers a request that a drill has failed, or whose context has ended,
// which does not always mean that nobody listens.
func failEarly(w http.ResponseWriter, r *http.Request, err error, rule *spillway.StandIn) {
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, spillway.ErrDrill):
		status = http.StatusInternalServerError
	case errors.Is(err, spillway.ErrTimeout):
		status = http.StatusGatewayTimeout
	default:
		rule = nil
	}
	if reply, send := rule.Use(); send {
		sendStandIn(w, reply, status)
		return
	}
	grpchttp.Error(w, r, status, http.StatusText(status))
}

// withContext copies r only if it must. A server's contexts are pointers; to
// compare other kinds could panic.
func withContext(r *http.Request, ctx context.Context) *http.Request { //nolint:revive // the order of Request.WithContext
	if reflect.TypeOf(ctx).Kind() == reflect.Pointer && ctx == r.Context() {
		return r
	}
	return r.WithContext(ctx)
}
