// Package spillfiber puts a [spillway.Guard] in front of the routes of a Fiber v3
// server: pass [Middleware] to Use.
package spillfiber

import (
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// Middleware is [spillhttp.Middleware] for Fiber. Each route is a resource such as
// "GET /items/:id". A handler finds its timeout in c.Context().
//
// Only the ErrorHandler knows the status of a handler's error, so it is called
// here. Outer middleware sees that status, but not the error.
func Middleware(g *spillway.Guard, opts ...spillhttp.Option) fiber.Handler {
	adapter, routes := spillhttp.NewAdapter(g, opts...), new(routers)
	return func(c fiber.Ctx) error {
		adapter.ServeExchange(exchange{c}, newRequest(c), routes.name(c))
		return nil
	}
}

// newRequest copies all that it takes, since Fiber reuses its buffers.
func newRequest(c fiber.Ctx) *http.Request {
	uri := c.Request().URI()
	r := http.Request{
		Method: strings.Clone(c.Method()), Host: string(uri.Host()), RemoteAddr: c.RequestCtx().RemoteAddr().String(),
		URL: &url.URL{Path: strings.Clone(c.Path()), RawQuery: string(uri.QueryString())},
		TLS: c.RequestCtx().TLSConnectionState(), Header: http.Header{}, Body: http.NoBody,
	}
	if path, err := url.PathUnescape(r.URL.Path); err == nil {
		r.URL.Path, r.URL.RawPath = path, r.URL.Path
	}
	for name, value := range c.Request().Header.All() {
		r.Header.Add(string(name), string(value))
	}
	return r.WithContext(c.Context())
}

type exchange struct{ c fiber.Ctx }

func (x exchange) Next(permit spillway.Permit) (status int, sent bool) {
	c, response := x.c, x.c.Response()
	defer c.SetContext(c.Context())
	c.SetContext(permit.Context())
	if err := c.Next(); spillhttp.TimedOut(permit.Context(), err) {
		return 0, false
	} else if err != nil && c.App().ErrorHandler(c, err) != nil {
		x.Replace(http.StatusInternalServerError, nil)
	}
	if response.StatusCode() == http.StatusOK && !x.streams() && len(response.Body()) == 0 && (permit.Context().Err() == nil || !x.setStatus()) {
		return 0, false
	}
	return response.StatusCode(), false
}

// setStatus tells a handler that answered 200 after its timeout from one that gave
// up. No method does: StatusCode gives 200 for both.
func (x exchange) setStatus() bool {
	status := reflect.ValueOf(&x.c.Response().Header).Elem().FieldByName("statusCode")
	return status.IsValid() && !status.IsZero()
}

func (x exchange) streams() bool { return x.c.Response().IsBodyStream() || x.c.RequestCtx().Hijacked() }

// An ending is stored among the request's values, which are closed after its reply.
type ending struct{ end func() }

func (e *ending) Close() error {
	e.end()
	return nil
}

func (x exchange) Continues(end func()) bool {
	if x.streams() {
		e := &ending{end}
		x.c.RequestCtx().SetUserValue(e, e)
	}
	return x.streams()
}

func (x exchange) Header() http.Header {
	h := http.Header{}
	for name, value := range x.c.Response().Header.All() {
		h.Add(string(name), string(value))
	}
	return h
}

func (x exchange) SetHeader(name string, values []string) {
	h := &x.c.Response().Header
	h.Del(name)
	for _, value := range values {
		h.Add(name, value)
	}
}

func (x exchange) Replace(status int, body []byte) {
	x.c.Response().SetStatusCode(status)
	x.c.Response().SetBody(body)
}
