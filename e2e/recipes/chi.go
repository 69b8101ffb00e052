package recipes

import (
	"cmp"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// Chi guards each route of router as a resource such as "GET /items/{id}".
func Chi(g *spillway.Guard, router chi.Routes) func(http.Handler) http.Handler {
	return spillhttp.Middleware(g, spillhttp.WithName(func(r *http.Request) string {
		// Middleware runs before chi has routed the request, so look ahead.
		route := router.Find(chi.NewRouteContext(), r.Method, cmp.Or(r.URL.RawPath, r.URL.Path))
		if route == "" {
			return ""
		}
		return r.Method + " " + route
	}))
}
