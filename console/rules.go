package console

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/spillway/spillway"
)

const (
	// maxRules is less than a rule file may hold, because each edit is parsed
	// several times, with the service's own memory and CPU.
	maxRules = 2 << 20
	// storeTimeout bounds a call to the rule source or the fleet that a person waits for.
	storeTimeout = 5 * time.Second
)

func (c *Console) serveRules(w http.ResponseWriter, r *http.Request) {
	source := c.guard.Source()
	if source == nil {
		fail(w, http.StatusNotFound, "there is no rule document: the rules are given in Go")
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	doc, err := source.Read(ctx)
	if err != nil {
		fail(w, http.StatusBadGateway, "reading the rules: %v", err)
		return
	}
	describe(w, doc)
	send(w, http.StatusOK, "text/plain; charset=utf-8", doc.Text)
}

func describe(w http.ResponseWriter, doc spillway.Document) {
	w.Header().Set("ETag", `"`+doc.Version+`"`)
	w.Header().Set("Allow", "GET, PUT")
	if doc.ReadOnly {
		w.Header().Set("Allow", http.MethodGet)
	}
	if doc.Shared {
		w.Header().Set("Spillway-Shared", "true")
	}
}

func (c *Console) editRules(w http.ResponseWriter, r *http.Request) {
	tag := r.Header.Get("If-Match")
	if tag == "" || tag == "*" {
		fail(w, http.StatusPreconditionRequired, "If-Match must hold the ETag of the rules that were edited")
		return
	}
	text, ok := readBody(w, r, maxRules)
	if !ok || !c.awaitParser(w, r) {
		return
	}
	defer c.parser.give()
	// An edit that has begun is seen through, even if its author leaves.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), storeTimeout)
	defer cancel()
	// A proxy that compresses makes the tag weak, but it names the same version.
	doc, err := c.guard.Edit(ctx, text, strings.Trim(strings.TrimPrefix(tag, "W/"), `"`))
	if err != nil {
		failEdit(w, err)
		return
	}
	c.wrote(r, "edit", slog.String("source", doc.Name), slog.String("version", doc.Version))
	describe(w, doc)
	reply(w, http.StatusOK, map[string]string{"version": doc.Version})
}

// awaitParser waits for r's turn to parse, or answers r and reports false.
func (c *Console) awaitParser(w http.ResponseWriter, r *http.Request) bool {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	ok := c.parser.take(ctx)
	if !ok {
		fail(w, http.StatusServiceUnavailable, "the console is busy with other edits; nothing was done")
	}
	return ok
}

func failEdit(w http.ResponseWriter, err error) {
	faults, invalid := errors.AsType[spillway.RuleErrors](err)
	switch {
	case invalid:
		reply(w, http.StatusUnprocessableEntity, problem{Error: err.Error(), Faults: faults})
	case errors.Is(err, spillway.ErrConflict):
		fail(w, http.StatusPreconditionFailed, "%v", err)
	case errors.Is(err, spillway.ErrReadOnly):
		fail(w, http.StatusConflict, "%v", err)
	default:
		fail(w, http.StatusBadGateway, "the source did not confirm the edit: %v", err)
	}
}
