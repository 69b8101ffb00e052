package recipes

import (
	"bufio"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// Gin guards each route as a resource such as "GET /items/:id".
func Gin(g *spillway.Guard) gin.HandlerFunc {
	guard := spillhttp.Middleware(g)
	return func(c *gin.Context) {
		if c.FullPath() != "" {
			c.Request.Pattern = c.Request.Method + " " + c.FullPath()
		}
		guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c.Request, c.Writer = r, ginWriter{c.Writer, http.NewResponseController(w)}
			c.Next()
		})).ServeHTTP(c.Writer, c.Request)
		c.Abort() // or Gin would go on to the handler of a refused request
	}
}

// A ginWriter lets the guard see a reply become a stream or a WebSocket.
type ginWriter struct {
	gin.ResponseWriter
	guarded *http.ResponseController
}

func (w ginWriter) Flush()                                       { _ = w.guarded.Flush() }
func (w ginWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.guarded.Hijack() }
func (w ginWriter) Unwrap() http.ResponseWriter                  { return w.ResponseWriter }
