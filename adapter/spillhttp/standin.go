package spillhttp

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway/spillway"
)

// StandInHeader is set to 1 in a reply that a reply rule sent instead of the route's
// own.
const StandInHeader = "Spillway-Stand-In"

// ReplacedHeader holds the status that a reply rule's reply replaced. It lets a load
// balancer tell a failing replica from one that is enforcing a limit.
const ReplacedHeader = "Spillway-Replaced-Status"

func isStandIn(reply http.Header) bool { return slices.Equal(reply[StandInHeader], one) }

// standInFor returns the reply rule that applies to r, or nil. A gRPC client
// could not read its body.
func standInFor(resource *spillway.Resource, r *http.Request) *spillway.StandIn {
	if rule := resource.StandIn(); rule != nil && !isGRPC(r) {
		return rule
	}
	return nil
}

func sendStandIn(w http.ResponseWriter, reply spillway.ReplyRules, replaced int) {
	h := w.Header()
	if reply.Status != http.StatusTooManyRequests && reply.Status != http.StatusServiceUnavailable {
		delete(h, "Retry-After") // beside another status it means something else
	}
	for name := range h { // middleware further out may have expected a reply worth keeping
		if strings.HasSuffix(name, "Cache-Control") || slices.Contains(cachingHeaders, name) {
			delete(h, name)
		}
	}
	delete(h, "Content-Type")
	for name, value := range reply.Headers {
		h.Set(name, value)
	}
	if h["Content-Type"] == nil && reply.Body != "" {
		h.Set("Content-Type", contentType([]byte(reply.Body)))
	}
	h.Set(StandInHeader, "1")
	h.Set(ReplacedHeader, strconv.Itoa(replaced))
	h.Set("Cache-Control", "no-store")
	// With its length the reply is whole at once, however long the handler runs on.
	h.Set("Content-Length", strconv.Itoa(len(reply.Body)))
	w.WriteHeader(reply.Status)
	_, _ = io.WriteString(w, reply.Body) // a client that has left needs none
}

var cachingHeaders = []string{"Etag", "Expires", "Last-Modified", "Surrogate-Control", "X-Accel-Expires"}

func contentType(body []byte) string {
	if json.Valid(body) {
		return "application/json"
	}
	return http.DetectContentType(body)
}

// A standby is a reply rule that waits for its request to fail.
type standby struct {
	rule   *spillway.StandIn
	before http.Header // the reply's headers before the handler ran
}

// standIn sends the stand-in, if there is one, in place of a reply that has not
// begun. From then on, what the handler writes is dropped.
func (w *writer) standIn(replaced int) bool {
	s := w.standby
	if s == nil {
		return false
	}
	w.standby = nil
	reply, send := s.rule.Use()
	if !send {
		return false
	}
	h := w.Header()
	w.dropped = h.Clone()
	maps.DeleteFunc(h, func(name string, _ []string) bool { return !outlivesReply(name) })
	for name, values := range s.before {
		if h[name] == nil {
			h[name] = values
		}
	}
	sendStandIn(w.ResponseWriter, reply, replaced)
	return true
}

// outlivesReply reports whether a header of a failed reply is true of its stand-in
// too. Without those of CORS, a browser would not let a page read it.
func outlivesReply(name string) bool {
	switch name {
	case ShedHeader, "Retry-After", "Connection", "Vary", policyField, limitField:
		return true
	}
	return strings.HasPrefix(name, "Access-Control-")
}

// standInForPanic leaves the panic to go on, to whatever reports it.
func (w *writer) standInForPanic() {
	if w.standby != nil && w.untouched() {
		if w.request.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // as the server is about to
		}
		w.standIn(http.StatusInternalServerError)
	}
	if w.dropped != nil {
		_ = http.NewResponseController(w.ResponseWriter).Flush() // the server would drop what is buffered
	}
}

// noteRefusal tells the middleware behind w, if any, that the handler's reply is a
// refusal, which gets the stand-in even where its status is no failure.
func noteRefusal(w http.ResponseWriter) {
	for {
		switch found := w.(type) {
		case interface{ watcher() *writer }:
			found.watcher().refused = true
			return
		case interface{ Unwrap() http.ResponseWriter }:
			w = found.Unwrap()
		default:
			return
		}
	}
}

func (w *writer) watcher() *writer { return w }
