// Package spillgin puts a [spillway.Guard] in front of the routes of a Gin server:
// pass [Middleware] to Use.
package spillgin

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// Middleware is [spillhttp.Middleware] for Gin. Each route is a resource such as
// "GET /items/:id". Add it before the routes, and before any middleware that turns
// c.Errors into a reply. A handler finds its timeout in c.Request.Context().
func Middleware(g *spillway.Guard, opts ...spillhttp.Option) gin.HandlerFunc {
	adapter := spillhttp.NewAdapter(g, opts...)
	return func(c *gin.Context) {
		outer, request, admitted := c.Writer, c.Request, false
		defer func() {
			c.Writer = outer
			if c.Request.Context().Err() != nil { // middleware further out may have work left
				c.Request = c.Request.WithContext(request.Context())
			}
		}()
		adapter.Serve(outer, request, spillhttp.RouteName(request.Method, c.FullPath()), func(w http.ResponseWriter, r *http.Request) {
			inner := &writer{ResponseWriter: outer, guarded: w}
			c.Writer, c.Request, admitted = inner, r, true
			c.Next()
			inner.commit()
		})
		if !admitted {
			c.Abort()
		}
	}
}

// A writer sends a handler's reply through the guard, and on to Gin's own writer.
// Like that, it lets the status change until the body begins.
type writer struct {
	gin.ResponseWriter
	guarded   http.ResponseWriter
	status    int // 0 until the handler sets one
	committed bool
}

func (w *writer) commit() {
	if !w.committed && w.status != 0 {
		w.guarded.WriteHeader(w.status)
	}
	w.committed = true
}

func (w *writer) Header() http.Header         { return w.guarded.Header() }
func (w *writer) Unwrap() http.ResponseWriter { return w.guarded }

func (w *writer) Status() int {
	if w.status == 0 {
		return w.ResponseWriter.Status()
	}
	return w.status
}

func (w *writer) WriteHeader(status int) {
	if !w.committed && status > 0 {
		w.status = status
	}
}

func (w *writer) WriteHeaderNow() {
	w.commit()
	w.ResponseWriter.WriteHeaderNow()
}

func (w *writer) Write(p []byte) (int, error) {
	w.commit()
	return w.guarded.Write(p)
}

func (w *writer) WriteString(s string) (int, error) {
	w.commit()
	return io.WriteString(w.guarded, s)
}

func (w *writer) Flush() {
	w.commit()
	_ = http.NewResponseController(w.guarded).Flush() // Gin has no way to report it
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.commit()
	return http.NewResponseController(w.guarded).Hijack()
}
