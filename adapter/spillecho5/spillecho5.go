// Package spillecho5 puts a [spillway.Guard] in front of the routes of an Echo v5
// server: pass [Middleware] to Use. For v4, use package spillecho.
package spillecho5

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// Middleware is [spillhttp.Middleware] for Echo. Each route is a resource such as
// "GET /items/:id". Add it with Use, not Pre, which runs before routing.
//
// Only the HTTPErrorHandler knows the status of a handler's error, so it is called
// here. Outer middleware sees that status, but not the error.
func Middleware(g *spillway.Guard, opts ...spillhttp.Option) echo.MiddlewareFunc {
	adapter := spillhttp.NewAdapter(g, opts...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			outer, request := c.Response(), c.Request()
			route := spillhttp.RouteName(request.Method, c.Path())
			if c.Get(echo.ContextKeyHeaderAllow) != nil { // no route has this method
				route, request.Pattern = "", ""
			}
			defer func() {
				c.SetResponse(outer)
				if r := c.Request(); r.Context().Err() != nil { // middleware further out may have work left
					c.SetRequest(r.WithContext(request.Context()))
				}
			}()
			adapter.Serve(outer, request, route, func(w http.ResponseWriter, r *http.Request) {
				inner := echo.NewResponse(w, c.Logger())
				inner.Status = http.StatusOK
				c.SetResponse(inner)
				c.SetRequest(r)
				if err := next(c); err != nil && !spillhttp.TimedOut(r.Context(), err) {
					c.Echo().HTTPErrorHandler(c, err)
				}
			})
			return nil
		}
	}
}
