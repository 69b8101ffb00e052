package console_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/console"
	"github.com/spillway/spillway/rulefile"
)

// The console has a port of its own, apart from the service's public one.
func Example() {
	guard, err := spillway.New(spillway.Config{Source: rulefile.NewSource("rules.yaml")})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	page := console.New(guard, console.Config{Title: "shop", Token: os.Getenv("SPILLWAY_TOKEN")})
	admin := http.NewServeMux()
	admin.Handle("/spillway/", page)
	server := &http.Server{Addr: "localhost:7070", Handler: admin}
	server.RegisterOnShutdown(func() { _ = page.Close() })
	log.Print(server.ListenAndServe())
}

// Behind a gateway that signs people in and sets a header, all staff may look and
// only those on call may make changes.
func ExampleConfig_authorize() {
	guard, err := spillway.New(spillway.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()
	guard.Resource("reviews")

	page := console.New(guard, console.Config{
		ProtectReads: true,
		Authorize: func(r *http.Request, write bool) bool {
			role := r.Header.Get("X-Role")
			return role == "on-call" || role == "staff" && !write
		},
	})
	defer page.Close()

	for _, role := range []string{"staff", "on-call"} {
		body := `{"resource": "reviews", "action": "force_open", "for": "15m", "reason": "bad deploy"}`
		request := httptest.NewRequest(http.MethodPost, "/api/overrides", strings.NewReader(body))
		request.Header.Set("X-Role", role)
		reply := httptest.NewRecorder()
		page.ServeHTTP(reply, request)
		fmt.Println(role, reply.Code, guard.Resource("reviews").State())
	}
	// Output:
	// staff 403 closed
	// on-call 200 open
}
