// Package spillhertz puts a [spillway.Guard] in front of the routes of a Hertz
// server: pass [Middleware] to Use.
package spillhertz

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"reflect"
	"strconv"

	"github.com/cloudwego/hertz/pkg/app"
	"github.com/cloudwego/hertz/pkg/network"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// Middleware is [spillhttp.Middleware] for Hertz. Each route is a resource such as
// "GET /items/:id". Add it before the routes. A handler finds its timeout in the
// context that it is given.
func Middleware(g *spillway.Guard, opts ...spillhttp.Option) app.HandlerFunc {
	adapter := spillhttp.NewAdapter(g, opts...)
	unpooled, _ := strconv.ParseBool(os.Getenv("HERTZ_DISABLE_REQUEST_CONTEXT_POOL")) // else false
	return func(ctx context.Context, c *app.RequestContext) {
		x, r := &exchange{c: c, unpooled: unpooled}, newRequest(ctx, c)
		adapter.ServeExchange(x, r, spillhttp.RouteName(r.Method, c.FullPath()))
		if !x.admitted {
			c.Abort()
		}
	}
}

// newRequest copies all that it takes, since Hertz reuses its buffers.
func newRequest(ctx context.Context, c *app.RequestContext) *http.Request {
	r := http.Request{
		Method: string(c.Method()), Host: string(c.Host()), RemoteAddr: c.RemoteAddr().String(),
		URL:    &url.URL{Path: string(c.Path()), RawPath: string(c.URI().PathOriginal()), RawQuery: string(c.URI().QueryString())},
		Header: http.Header{}, Body: http.NoBody,
	}
	c.Request.Header.VisitAll(func(name, value []byte) { r.Header.Add(string(name), string(value)) })
	return r.WithContext(ctx)
}

type exchange struct {
	c                  *app.RequestContext
	admitted, unpooled bool
}

func (x *exchange) Next(permit spillway.Permit) (status int, sent bool) {
	c, response := x.c, &x.c.Response
	x.admitted = true
	// The writers of other protocols need the connection to be of their own type.
	if conn := c.GetConn(); conn != nil && c.Request.Header.IsHTTP11() {
		defer c.SetConn(conn)
		c.SetConn(watch(conn, permit))
	}
	c.Next(permit.Context())
	sent = response.GetHijackWriter() != nil
	if response.StatusCode() == http.StatusOK && !sent && !x.streams() && len(response.Body()) == 0 && (permit.Context().Err() == nil || !x.setStatus()) {
		return 0, false
	}
	return response.StatusCode(), sent
}

// setStatus tells a handler that answered 200 after its timeout from one that gave
// up. No method does: StatusCode gives 200 for both.
func (x *exchange) setStatus() bool {
	status := reflect.ValueOf(&x.c.Response.Header).Elem().FieldByName("statusCode")
	return status.IsValid() && !status.IsZero()
}

func (x *exchange) streams() bool { return x.c.Response.IsBodyStream() || x.c.Hijacked() }

func (x *exchange) Continues(end func()) bool {
	if !x.streams() || x.unpooled || x.c.IsExiled() { // Hertz may never finish such a context
		return false
	}
	finished := x.c.Finished()
	go func() {
		<-finished
		end()
	}()
	return true
}

func (x *exchange) Header() http.Header {
	h := http.Header{}
	x.c.Response.Header.VisitAll(func(name, value []byte) { h.Add(string(name), string(value)) })
	return h
}

func (x *exchange) SetHeader(name string, values []string) {
	h := &x.c.Response.Header
	h.Del(name)
	for _, value := range values {
		h.Add(name, value)
	}
}

func (x *exchange) Replace(status int, body []byte) {
	x.c.Response.SetStatusCode(status)
	x.c.Response.SetBody(body)
}

// A watchedConn notices when a handler begins to stream its reply.
type watchedConn struct {
	network.Conn
	permit spillway.Permit
}

func (c watchedConn) Flush() error {
	_ = c.permit.Answered(nil) // which has no error for nil
	return c.Conn.Flush()
}

func watch(conn network.Conn, permit spillway.Permit) network.Conn {
	if secure, ok := conn.(network.ConnTLSer); ok { // handlers find client certificates by this
		return struct {
			watchedConn
			network.ConnTLSer
		}{watchedConn{conn, permit}, secure}
	}
	return watchedConn{conn, permit}
}
