package console

import (
	"context"
	"crypto/subtle"
	"net/http"
	"strings"
)

// An access is what a route asks of its caller.
type access int

const (
	openAccess access = iota
	readAccess
	writeAccess
)

// admit reports whether r may go on, and has answered it if not.
func (c *Console) admit(w http.ResponseWriter, r *http.Request, needs access) bool {
	if needs == openAccess || needs == readAccess && !c.config.ProtectReads {
		return true
	}
	switch {
	case c.origins.Check(r) != nil:
		fail(w, http.StatusForbidden, "a page of another origin may not write to the console")
	case !c.canAuthorize() && needs == readAccess:
		fail(w, http.StatusForbidden, "reads are protected, and the console has neither a token nor an authoriser; set Config.Token or Config.Authorize")
	case !c.canAuthorize():
		fail(w, http.StatusForbidden, "writes are off: the console has neither a token nor an authoriser; start it with Config.Token, or SPILLWAY_TOKEN for the command")
	case c.authorized(r, needs == writeAccess):
		return true
	case c.config.Token == "":
		fail(w, http.StatusForbidden, "the console's authoriser refused the request")
	default:
		w.Header().Set("WWW-Authenticate", `Bearer realm="spillway"`)
		fail(w, http.StatusUnauthorized, "the token is missing or wrong")
	}
	return false
}

// Protect wraps next so that it needs the same authorization as reading the console.
// Use it for routes that reveal as much, such as /metrics.
func (c *Console) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.admit(w, r, readAccess) {
			next.ServeHTTP(w, r)
		}
	})
}

func (c *Console) canAuthorize() bool { return c.config.Token != "" || c.config.Authorize != nil }

func (c *Console) authorized(r *http.Request, write bool) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if c.config.Token != "" && strings.EqualFold(scheme, "Bearer") &&
		subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(c.config.Token)) == 1 {
		return true
	}
	return c.config.Authorize != nil && c.config.Authorize(r, write)
}

// A session tells the page what to offer.
type session struct {
	WritesOn   bool `json:"writes_on"`
	TakesToken bool `json:"takes_token"`
	MayWrite   bool `json:"may_write"`
}

func (c *Console) serveSession(w http.ResponseWriter, r *http.Request) {
	reply(w, http.StatusOK, session{c.canAuthorize(), c.config.Token != "", c.authorized(r, true)})
}

// contentPolicy lets the page load only its own files and talk only to its own
// origin. With trusted types on and none defined, no string can become markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func setSafetyHeaders(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// slots caps the requests under way at its capacity.
type slots chan struct{}

// take waits for a slot, and reports false if ctx ends first.
func (s slots) take(ctx context.Context) bool {
	select {
	case s <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s slots) give() { <-s }

func (s slots) limit(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case s <- struct{}{}:
			defer s.give()
			next(w, r)
		default:
			w.Header().Set("Retry-After", "5")
			fail(w, http.StatusServiceUnavailable, "the console is at its limit of %d viewers", cap(s))
		}
	}
}
