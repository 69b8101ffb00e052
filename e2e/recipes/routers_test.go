package recipes

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/overload"
)

// A handler serves /shop/items/ID. It returns a status for the framework to send
// in its own manner, or 0 if there is none to send.
type handler func(w http.ResponseWriter, r *http.Request, id string) int

var routers = map[string]struct {
	route string
	build func(*spillway.Guard, handler) http.Handler
}{
	"gin": {"GET /shop/items/:id", func(g *spillway.Guard, serve handler) http.Handler {
		gin.SetMode(gin.TestMode)
		router := gin.New()
		router.Use(Gin(g))
		router.Group("/shop").GET("/items/:id", func(c *gin.Context) {
			if status := serve(c.Writer, c.Request, c.Param("id")); status != 0 {
				c.Status(status)
			}
		})
		return router
	}},
	"echo": {"GET /shop/items/:id", func(g *spillway.Guard, serve handler) http.Handler {
		router := echo.New()
		router.Use(Echo(g))
		router.Group("/shop").GET("/items/:id", func(c echo.Context) error {
			if status := serve(c.Response(), c.Request(), c.Param("id")); status != 0 {
				return echo.NewHTTPError(status)
			}
			return nil
		})
		return router
	}},
	"chi": {"GET /shop/items/{id}", func(g *spillway.Guard, serve handler) http.Handler {
		router := chi.NewRouter()
		router.Use(Chi(g, router))
		router.Route("/shop", func(shop chi.Router) {
			shop.Get("/items/{id}", func(w http.ResponseWriter, r *http.Request) {
				if status := serve(w, r, chi.URLParam(r, "id")); status != 0 {
					w.WriteHeader(status)
				}
			})
		})
		return router
	}},
}

// A shop is one framework's router on loopback.
type shop struct {
	*httptest.Server
	t     *testing.T
	guard *spillway.Guard
	route string
	serve handler
}

func eachRouter(t *testing.T, test func(*testing.T, *shop)) {
	for name, router := range routers {
		t.Run(name, func(t *testing.T) {
			s := &shop{t: t, guard: newGuard(t), route: router.route}
			s.Server = httptest.NewServer(router.build(s.guard, func(w http.ResponseWriter, r *http.Request, id string) int {
				return s.serve(w, r, id)
			}))
			defer s.Close()
			test(t, s)
		})
	}
}

func (s *shop) apply(rules spillway.Rules) {
	s.t.Helper()
	if err := s.guard.Apply(rules); err != nil {
		s.t.Fatal(err)
	}
}

// get checks the status of a reply, and leaves a stream open.
func (s *shop) get(path string, want int) {
	s.t.Helper()
	response, err := s.Client().Get(s.URL + path)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = response.Body.Close() })
	refused := response.Header.Get("Retry-After") != ""
	if response.StatusCode != want || refused != (want == http.StatusServiceUnavailable) {
		s.t.Errorf("%s: %s with %v, want %d", path, response.Status, response.Header, want)
	}
}

func TestRoutesAreNamedJudgedAndShed(t *testing.T) {
	eachRouter(t, func(t *testing.T, s *shop) {
		var served atomic.Int64
		s.serve = func(_ http.ResponseWriter, _ *http.Request, id string) int {
			served.Add(1)
			status, _ := strconv.Atoi(id)
			return status
		}
		for _, status := range []int{200, 404, 404, 404, 500, 502} {
			s.get("/shop/items/"+strconv.Itoa(status), status)
		}
		s.get("/shop/items/200", http.StatusServiceUnavailable) // the breaker is open
		s.get("/nowhere/1", http.StatusNotFound)
		s.get("/nowhere/2", http.StatusNotFound)
		s.apply(spillway.Rules{Overload: &overload.Config{MaxConcurrent: new(0)}})
		s.get("/shop/items/200", http.StatusServiceUnavailable)

		wantCounts(t, s.guard, map[string]counts{s.route: {4, 2, 2}, "inbound": {2, 0, 0}})
		if served.Load() != 6 {
			t.Errorf("the handler ran %d times, want 6", served.Load())
		}
	})
}

func TestTimeoutReachesTheHandler(t *testing.T) {
	eachRouter(t, func(t *testing.T, s *shop) {
		s.apply(spillway.Rules{
			Overload:  &overload.Config{Disabled: true},
			Resources: map[string]spillway.ResourceRules{s.route: {Timeout: new(time.Millisecond)}},
		})
		s.serve = func(_ http.ResponseWriter, r *http.Request, _ string) int {
			select {
			case <-r.Context().Done():
			case <-time.After(30 * time.Second):
			}
			if cause := context.Cause(r.Context()); !errors.Is(cause, spillway.ErrTimeout) {
				t.Errorf("the context ended with %v", cause)
			}
			return 0
		}
		s.get("/shop/items/1", http.StatusGatewayTimeout)
	})
}

func TestStreamsAndWebSocketsAreNotLoad(t *testing.T) {
	eachRouter(t, func(t *testing.T, s *shop) {
		s.apply(spillway.Rules{Overload: &overload.Config{Adaptive: new(false), MaxConcurrent: new(1)}})
		end := make(chan struct{})
		defer close(end)
		s.serve = func(w http.ResponseWriter, _ *http.Request, id string) int {
			control := http.NewResponseController(w)
			switch id {
			case "stream":
				if err := errors.Join(control.SetWriteDeadline(time.Time{}), control.Flush()); err != nil {
					t.Error(err)
				}
				<-end
			case "socket":
				conn, _, err := control.Hijack()
				if err != nil {
					t.Error(err)
					return http.StatusInternalServerError
				}
				defer conn.Close()
				_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
				<-end
			}
			return 0
		}
		for _, id := range []string{"stream", "socket", "plain"} {
			s.get("/shop/items/"+id, http.StatusOK)
		}
	})
}
