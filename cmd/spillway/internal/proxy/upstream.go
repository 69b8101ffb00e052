package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/internal/grpchttp"
)

var (
	errNoReply   = fmt.Errorf("the wait for a reply %w", spillway.ErrTimeout)
	errNoUpgrade = errors.New("WebSockets and other upgrades need HTTP/1, and the upstream may speak only HTTP/2")
)

func parseUpstream(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		return nil, fmt.Errorf("%q has no scheme: write it like http://localhost:8000", text)
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, err
	case u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "h2c":
		return nil, fmt.Errorf("the scheme %q is not http, https or h2c", u.Scheme)
	case u.Hostname() == "":
		return nil, fmt.Errorf("%q has no host", u.Redacted())
	case u.User != nil:
		return nil, errors.New("a user name or password in the URL is not supported")
	}
	return u, nil
}

// An upstream sends single attempts to one replica, and follows its health.
type upstream struct {
	config   Config
	defaults *defaults
	url      url.URL // with a scheme that net/http knows
	pool     *pool
	health   *health
}

func newUpstream(address *url.URL, config Config, defaults *defaults) *upstream {
	u := &upstream{config: config, defaults: defaults, url: *address, pool: newPool(address.Scheme, config.TLS)}
	if u.url.Scheme == "h2c" {
		u.url.Scheme = "http"
	}
	u.health = &health{silence: config.Silence, check: u.check}
	return u
}

func (u *upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	if spillhttp.Exempt(r) { // a hung service may still pass its health check
		return u.send(r)
	}
	u.health.asked()
	mayShare := u.pool.scheme != "http"
	if mayShare { // one dead HTTP/2 connection swallows every request, however long they wait
		defer time.AfterFunc(u.config.Silence, u.health.suspect).Stop()
	}
	reply, err := u.send(r)
	switch {
	case err == nil:
		u.health.answered()
	case isDialError(err):
		u.health.down.Store(true)
	case mayShare && isUpgrade(r) && r.Context().Err() == nil:
		err = spillway.Expected(fmt.Errorf("%w: %w", errNoUpgrade, err))
	default:
		u.health.suspect()
	}
	return reply, err
}

func isDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}

// check asks the service what HAProxy's health check does, on the connection that
// a request would take. Any reply will do. With none, that connection is left.
func (u *upstream) check() bool {
	ctx, cancel := context.WithTimeout(context.Background(), u.config.CheckTimeout)
	defer cancel()
	r := &http.Request{Method: http.MethodOptions, URL: &u.url, Header: http.Header{"User-Agent": {"spillway"}}}
	reply, err := u.pool.RoundTrip(r.WithContext(ctx))
	if err != nil {
		u.pool.renew()
		return false
	}
	_ = reply.Body.Close() // its head was the answer
	return true
}

// send sends r under the default timeout. A gRPC call has none, since a stream
// need not begin its reply until it has something to say.
func (u *upstream) send(r *http.Request) (reply *http.Response, err error) {
	if timeout := u.defaults.current().timeout; timeout > 0 && !grpchttp.Is(r.Header) {
		ctx, cancel := context.WithCancelCause(r.Context()) // a reply's body needs it until the handler returns
		r = r.WithContext(ctx)
		clock := &timedBody{ReadCloser: r.Body, timeout: timeout}
		clock.timer = time.AfterFunc(timeout, func() {
			if !clock.over.Swap(true) {
				cancel(errNoReply)
			}
		})
		if r.Body != nil {
			r.Body = clock
		}
		defer func() {
			if clock.timer.Stop(); clock.over.Swap(true) && err != nil {
				err = errNoReply // HTTP/2 says only that it was cancelled
			}
		}()
	}
	if expectsContinue(r) {
		return sendWhenAsked(u.pool, r, u.config.ContinueAfter)
	}
	return u.pool.RoundTrip(r)
}

// A timedBody stops a timeout while the proxy waits for the client, and starts it
// afresh with each piece of the request.
type timedBody struct {
	io.ReadCloser
	timeout time.Duration
	timer   *time.Timer
	over    atomic.Bool // the reply has come, or the time is up
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	if !b.over.Load() {
		b.timer.Reset(b.timeout)
	}
	return n, err
}
