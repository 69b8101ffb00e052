// Package console serves a live page and a JSON API for a [spillway.Guard]: its
// resources, overload state and events, overrides, and an editor for its rules.
//
// [New] returns an [http.Handler], to be mounted on an internal port. The page is
// embedded, and loads nothing from other hosts. Anyone who can reach it may read,
// unless [Config.ProtectReads] is set. Nobody may write until [Config.Token] or
// [Config.Authorize] is set.
package console

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/spillway/spillway"
)

const defaultMaxViewers = 64

// Config configures a Console. The zero value gives a read-only one.
type Config struct {
	// Title names the service in the page's header.
	Title string

	// Token, if set, authorizes the requests that send "Authorization: Bearer TOKEN".
	// White space around it, as left by a secret file, is ignored.
	Token string
	// Authorize, if set, decides on the requests that lack the token, for example by a
	// session cookie. Write is false only for reads under ProtectReads. Use write and
	// not r.Method, because the page asks with a GET whether it may write.
	Authorize func(r *http.Request, write bool) bool
	// ProtectReads makes reads need the token or Authorize too. The page's own
	// files, which say nothing of the service, stay open.
	ProtectReads bool
	// MaxViewers caps the live streams. It also caps the reads in progress, and the
	// edits in progress, each separately. The default is 64.
	MaxViewers int

	// Fleet, if set, adds the fleet view and carries overrides to every instance.
	Fleet Fleet
	// FleetOnly says that the Guard serves no traffic, and only supplies the rule
	// source. The Console then reads Fleet even while no page is open, so that its
	// charts already have history when one is.
	FleetOnly bool

	// IncidentsOnly, if set, is a directory of incident records. The page then shows
	// those records and nothing else. The Guard's own records are shown without it.
	IncidentsOnly string

	// Controls are shown above the overview.
	Controls []Control
	// Logger gets a line for each write, with the client's address. The default is
	// [slog.Default].
	Logger *slog.Logger
}

// A Console is the handler of the page and its API. It can be mounted under any
// path, with or without [http.StripPrefix].
type Console struct {
	guard   *spillway.Guard
	config  Config
	origins http.CrossOriginProtection
	routes  map[string]map[string]route // by name and method

	viewers, readers slots
	editors, parser  slots // rule documents held, and the one being parsed
	disk             slots // incident records being read
	views            viewCache
	fleet            fleetWatch

	life    context.Context // ends at Close
	end     context.CancelFunc
	working sync.WaitGroup
}

type route struct {
	needs access
	serve http.HandlerFunc
}

// New returns a Console for g.
func New(g *spillway.Guard, config Config) *Console {
	config.Token = strings.TrimSpace(config.Token)
	config.FleetOnly = config.FleetOnly && config.Fleet != nil
	config.Controls = slices.Clone(config.Controls)
	if config.MaxViewers <= 0 {
		config.MaxViewers = defaultMaxViewers
	}
	c := &Console{guard: g, config: config, viewers: make(slots, config.MaxViewers), readers: make(slots, config.MaxViewers)}
	c.editors, c.parser = make(slots, config.MaxViewers), make(slots, 1)
	c.disk = make(slots, 1)
	c.life, c.end = context.WithCancel(context.Background())
	reads := func(serve http.HandlerFunc) route { return route{readAccess, c.readers.limit(serve)} }
	c.routes = map[string]map[string]route{
		"session":    {http.MethodGet: {openAccess, c.serveSession}},
		"stream":     {http.MethodGet: {readAccess, c.viewers.limit(c.serveStream)}},
		"snapshot":   {http.MethodGet: reads(c.serveSnapshot)},
		"overview":   {http.MethodGet: reads(c.serveOverview)},
		"resource":   {http.MethodGet: reads(c.serveResource)},
		"trends":     {http.MethodGet: reads(c.serveTrends)},
		"suggestion": {http.MethodGet: reads(c.serveSuggestion)},
		"events":     {http.MethodGet: reads(c.serveEvents)},
		"incidents":  {http.MethodGet: reads(c.withRecords(serveIncidents))},
		"incident":   {http.MethodGet: reads(c.withRecords(c.serveIncident))},
		"rules":      {http.MethodGet: reads(c.serveRules), http.MethodPut: {writeAccess, c.editors.limit(c.editRules)}},
		"check":      {http.MethodPost: {writeAccess, c.editors.limit(c.checkRules)}},
		"merge":      {http.MethodPost: {writeAccess, c.editors.limit(c.mergeRules)}},
		"draft":      {http.MethodPost: {writeAccess, c.editors.limit(c.draftRules)}},
		"schema":     {http.MethodGet: reads(c.serveSchema)},
		"overrides":  {http.MethodPost: {writeAccess, c.override}},
		"controls":   {http.MethodPut: {writeAccess, c.setControl}},
	}
	if config.FleetOnly {
		c.followFleet()
	}
	return c
}

// Close ends the live streams, which [http.Server.Shutdown] would wait for, and
// stops reading the fleet. It leaves the Guard running.
func (c *Console) Close() error {
	c.fleet.mu.Lock() // so that no reading starts after the wait has
	c.end()
	c.fleet.mu.Unlock()
	c.working.Wait()
	return nil
}

// ServeHTTP routes by the end of the path, so the Console works under any prefix.
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafetyHeaders(w.Header())
	dir, name := path.Split(r.URL.Path)
	if path.Base(dir) == "api" && name != "" {
		c.serveAPI(w, r, name)
		return
	}
	servePage(w, r, dir, name)
}

func (c *Console) serveAPI(w http.ResponseWriter, r *http.Request, name string) {
	w.Header().Set("Cache-Control", "no-store")
	methods, known := c.routes[name]
	route, allowed := methods[r.Method]
	switch {
	case !known:
		fail(w, http.StatusNotFound, "the API has no route %.80q", name)
	case !allowed:
		allow := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allow)
		fail(w, http.StatusMethodNotAllowed, "api/%s takes only %s", name, allow)
	case c.admit(w, r, route.needs):
		route.serve(w, r)
	}
}

// wrote records a write, and has the next frame show its effect.
func (c *Console) wrote(r *http.Request, what string, attrs ...slog.Attr) {
	c.views.forget()
	attrs = append(attrs, slog.String("remote", r.RemoteAddr))
	cmp.Or(c.config.Logger, slog.Default()).LogAttrs(r.Context(), slog.LevelInfo, "spillway: console "+what, attrs...)
}
