package spillhttp_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/ratelimit"
)

func ExampleMiddleware() {
	g, err := spillway.New(spillway.Config{Rules: spillway.Rules{Resources: map[string]spillway.ResourceRules{
		"GET /items/{id}": {RateLimit: []ratelimit.Config{{Limit: new(1.0), Per: time.Minute}}},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "item", r.PathValue("id"))
	})
	handler := spillhttp.Middleware(g)(mux)

	for _, path := range []string{"/items/1", "/items/2"} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Print(reply.Code, " ", reply.Body)
	}
	// Output:
	// 200 item 1
	// 429 Too Many Requests: rate_limited
}

func ExampleTransport() {
	g, err := spillway.New(spillway.Config{Rules: spillway.Rules{Resources: map[string]spillway.ResourceRules{
		"*": {Breaker: []breaker.Config{{ConsecutiveFailures: 2}}}, // one for each host
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()
	client := &http.Client{Transport: spillhttp.Transport(g, nil)}

	reviews := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer reviews.Close()

	for range 3 {
		reply, err := client.Get(reviews.URL)
		if err != nil {
			fmt.Println("breaker open:", errors.Is(err, spillway.ErrOpen))
			continue
		}
		fmt.Println(reply.Status)
		reply.Body.Close()
	}
	// Output:
	// 502 Bad Gateway
	// 502 Bad Gateway
	// breaker open: true
}
