// Package proxy is a reverse proxy that puts a Guard in front of any HTTP service.
//
// A request passes the middleware, under its route, then [Proxy.rewrite], then the
// transport, under the resource "upstream", and leaves through one [upstream]
// of the [service].
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/internal/grpchttp"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/replica"
)

const (
	// resource is the one that calls to the service go through.
	resource = "upstream"
	// addressKey is the key that holds the client's address, for per-key rules.
	addressKey = "ip"
	// flushInterval gets the start of a slow reply to the client, which also lifts
	// the route's timeout from it.
	flushInterval = 50 * time.Millisecond
)

// errGaveUp makes a client that left look like a caller whose deadline has passed.
var errGaveUp = fmt.Errorf("the client %w", spillway.ErrTimeout)

// Config says where a proxy sends requests.
type Config struct {
	// Upstreams is a result of [ParseUpstreams].
	Upstreams []*url.URL
	// TLS, if set, is for those that are https.
	TLS *tls.Config
	// RewriteHost sends the upstream's host in the Host header, not the client's.
	RewriteHost bool
	// RateLimitHeaders tells clients the limits of their route, and of the upstream.
	RateLimitHeaders bool
	// TrustedProxies are the peers whose forwarding headers are believed.
	TrustedProxies []netip.Prefix
	// Trust says which other request headers to believe.
	Trust  []spillhttp.Option
	Logger *slog.Logger

	// Timeout is how long the service may take to begin a reply, unless the rules
	// say otherwise. The default is a minute.
	Timeout time.Duration
	// Silence is how long the service may leave every request unanswered before it
	// is suspected. The default is 3 s: longer than a working service with traffic
	// goes without a reply, and shorter than a breaker's default window.
	Silence time.Duration
	// CheckTimeout is how long a suspected service has to answer. The default is 2 s.
	CheckTimeout time.Duration
	// ContinueAfter is how long a body waits for a service that may not know Expect:
	// 100-continue. The default is 1 s, which is how long curl waits.
	ContinueAfter time.Duration
}

// A Proxy is the handler that forwards requests.
type Proxy struct {
	config   Config
	defaults *defaults
	service  *service
	standby  *standby
	reverse  *httputil.ReverseProxy
	handler  http.Handler

	loggedAt        atomic.Int64 // the Unix second of the last failure logged
	loggedUntrusted sync.Once
}

// New returns a proxy under g's rules. It must be closed.
func New(g *spillway.Guard, config Config) *Proxy {
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	config.Silence = cmp.Or(config.Silence, 3*time.Second)
	config.CheckTimeout = cmp.Or(config.CheckTimeout, 2*time.Second)
	config.ContinueAfter = cmp.Or(config.ContinueAfter, time.Second)
	p := &Proxy{config: config, defaults: newDefaults(g, config.Timeout)}
	p.service = newService(g, config, p.defaults)
	p.standby = newStandby(g, p.service, p.defaults, config.Logger)
	p.reverse = &httputil.ReverseProxy{
		Rewrite: p.rewrite,
		Transport: exemptOr{p.service, spillhttp.Transport(g, p.standby,
			spillhttp.WithName(func(*http.Request) string { return resource }))},
		ModifyResponse: modifyReply,
		FlushInterval:  flushInterval,
		BufferPool:     &buffers{},
		ErrorHandler:   p.fail,
		ErrorLog:       slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
	options := append([]spillhttp.Option{spillhttp.AddressKey(addressKey, "X-Forwarded-For", config.TrustedProxies...)}, config.Trust...)
	if config.RateLimitHeaders {
		options = append(options, spillhttp.RateLimitHeaders(resource))
	}
	p.handler = spillhttp.Middleware(g, options...)(http.HandlerFunc(p.forward))
	return p
}

// Close drops the idle connections to the service.
func (p *Proxy) Close() {
	p.defaults.unsubscribe()
	p.standby.close()
	for _, u := range p.service.upstreams {
		u.pool.close()
	}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if timeout, ok := grpchttp.Timeout(r.Header); ok {
		ctx, cancel := context.WithTimeoutCause(r.Context(), timeout, errGaveUp)
		defer cancel()
		r = r.WithContext(ctx)
	}
	p.handler.ServeHTTP(w, r)
}

// forward sends on a request that its route has admitted, and settles what counts
// against the service.
//
// Whether a client changed its mind or timed out, the proxy sees only that it
// left. If that never counted, clients with a timeout shorter than the proxy's
// would hide an outage from the breaker.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) {
	client, began := r.Context(), time.Now()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(client))
	defer cancel(nil)
	deadline, timed := client.Deadline()
	if timed {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadlineCause(ctx, deadline, errGaveUp)
		defer stop()
	}
	if p.service.replicas != nil {
		ctx = replica.Spread(ctx)
	}
	ailing := p.service.silent
	if p.defaults.current().breaker {
		ailing = p.service.down // silence alone may be long polls
		ctx = judge.WithExcuse(ctx, func() bool { return !ailing() })
	}
	defer context.AfterFunc(client, func() {
		cause := context.Cause(client)
		// A gRPC client's deadline comes just before our copy of it.
		if judge.Cancelled(client) && (ailing() || timed && time.Until(deadline) < time.Since(began)/10) {
			cause = errGaveUp
		}
		cancel(cause)
	})()
	dropHopUpgrades(r.Header)
	p.reverse.ServeHTTP(&replyWriter{ResponseWriter: w, interim: r.ProtoAtLeast(1, 1)}, r.WithContext(ctx))
}

// exemptOr sends exempt requests, such as health checks, past the upstream's
// rules as well, and the rest through them.
type exemptOr struct{ direct, guarded http.RoundTripper }

func (t exemptOr) RoundTrip(r *http.Request) (*http.Response, error) {
	if !spillhttp.Exempt(r) {
		return t.guarded.RoundTrip(r)
	}
	reply, err := t.direct.RoundTrip(r)
	if err == nil {
		reply.Request = r // as the guarded way does
	}
	return reply, err
}
