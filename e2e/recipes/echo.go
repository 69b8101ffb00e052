package recipes

import (
	"github.com/labstack/echo/v4"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// Echo guards each route as a resource such as "GET /items/:id".
func Echo(g *spillway.Guard) echo.MiddlewareFunc {
	guard := echo.WrapMiddleware(spillhttp.Middleware(g))
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		guarded := guard(func(c echo.Context) error {
			if err := next(c); err != nil {
				c.Error(err) // write the error's status while the guard can see it
			}
			return nil
		})
		return func(c echo.Context) error {
			if r := c.Request(); c.Path() != "" {
				r.Pattern = r.Method + " " + c.Path()
			}
			return guarded(c)
		}
	}
}
