package spillhttp

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spillway/spillway"
	names "github.com/spillway/spillway/internal/pattern"
)

// A routeTable matches requests to the names in the rules that read as ServeMux
// patterns, so that a rule for "GET /search" holds whatever the router is.
type routeTable struct {
	generation uint64
	// muxes is usually one. Patterns that overlap with neither more specific
	// cannot share a ServeMux, so the later goes to the next.
	muxes  []*http.ServeMux
	routes map[string]*route // by ServeMux pattern
	// starts holds the literal starts of the routes' paths, sorted, and none the
	// start of another. They spare most requests the muxes, where a miss allocates.
	starts []string
	hosts  bool // some route names a host
}

// A route is a name in the rules that reads as a pattern.
type route struct {
	name   string
	exempt bool
	single bool          // it is for one method and one path
	glob   names.Pattern // nil unless the name has a star
	sample *http.Request // a request for the route, to ask the application's mux about
}

// anything is in every mux, which would otherwise work out a 405 for each miss.
const anything = "/"

func newRouteTable(rules spillway.Rules, generation uint64) *routeTable {
	t := &routeTable{generation: generation, routes: map[string]*route{}}
	if rules.Overload != nil {
		for _, name := range rules.Overload.Exempt {
			t.add(name, true)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(rules.Resources)) {
		t.add(name, false)
	}
	slices.Sort(t.starts)
	kept := t.starts[:0]
	for _, start := range t.starts {
		if len(kept) == 0 || !strings.HasPrefix(start, kept[len(kept)-1]) {
			kept = append(kept, start)
		}
	}
	t.starts = kept
	return t
}

// asPattern returns the ServeMux pattern that a name in the rules stands for, if
// any. A star may stand for the method, or for the rest of the path.
func asPattern(name string) (pattern string, ok bool) {
	pattern = strings.TrimPrefix(name, "* ")
	if strings.HasSuffix(pattern, "/*") {
		pattern = strings.TrimSuffix(pattern, "*")
	}
	_, host, path := splitPattern(pattern)
	// A name such as "db/users" is not a host's route, whatever Host a client sends.
	return pattern, path != "" && (host == "" || strings.Contains(host, ".")) &&
		!strings.Contains(pattern, "*") && register(http.NewServeMux(), pattern)
}

func (t *routeTable) add(name string, exempt bool) {
	pattern, ok := asPattern(name)
	if !ok || t.routes[pattern] != nil {
		return
	}
	method, host, path := splitPattern(pattern)
	r := &route{name: name, exempt: exempt, sample: &http.Request{Method: cmp.Or(method, http.MethodGet), Host: host, URL: &url.URL{Path: trimRest(path)}}}
	if name != pattern {
		r.glob = names.Parse(name)
	}
	if method == "" && host == "" && trimRest(path) == anything && path != "/{$}" {
		t.routes[anything] = r // every mux has it already
		return
	}
	t.routes[pattern] = r
	t.hosts = t.hosts || host != ""
	r.single = method != "" && !strings.HasSuffix(path, "/") && !strings.Contains(path, "{")
	if i := strings.IndexAny(path, "{%"); i >= 0 {
		path = path[:i]
	}
	t.starts = append(t.starts, strings.TrimSuffix(path, "/"))
	for _, mux := range t.muxes {
		if register(mux, pattern) {
			return
		}
	}
	mux := http.NewServeMux()
	register(mux, anything)
	register(mux, pattern)
	t.muxes = append(t.muxes, mux)
}

// register reports whether mux took pattern. It has no way to say no but to panic.
func register(mux *http.ServeMux, pattern string) (ok bool) {
	defer func() { ok = recover() == nil }()
	mux.Handle(pattern, matched{})
	return true
}

// matched is the handler of every route, to tell a match from a mux's redirect.
type matched struct{ http.Handler }

// match returns the most specific route for r, or nil. Routed is the pattern that
// the application's mux has matched, if any.
func (t *routeTable) match(r *http.Request, routed string) *route {
	if same := t.routes[routed]; same != nil && same.single && !t.hosts && same.sample.Method == r.Method {
		return same // none can be narrower
	}
	if r.Method == http.MethodConnect { // it has no path to match
		return nil
	}
	if !t.mayMatch(r.URL.Path) {
		return t.routes[anything]
	}
	for _, mux := range t.muxes {
		h, pattern := mux.Handler(r)
		if pattern == anything || pattern == "" {
			continue
		}
		// A path such as /search/../healthz is held to the limits of its clean
		// form, but gets no exemption: the application may read it otherwise.
		if _, exact := h.(matched); exact || !t.routes[pattern].exempt {
			return t.routes[pattern]
		}
	}
	return t.routes[anything]
}

func (t *routeTable) mayMatch(path string) bool {
	if len(t.starts) == 0 {
		return false
	}
	i, found := slices.BinarySearch(t.starts, path)
	return found || i > 0 && strings.HasPrefix(path, t.starts[i-1]) ||
		!strings.HasPrefix(path, "/") || strings.Contains(path, "//") || strings.Contains(path, "/.") // a mux would clean it
}

// yields reports whether the router's own name for a request that matches r is
// the better one. Mux is the router if that is a ServeMux.
func (r *route) yields(routed string, mux *http.ServeMux) bool {
	switch {
	case routed == "":
		return false
	case r.glob != nil: // if the rule reaches that name too, it has state of its own
		return r.glob.Match(routed)
	case samePath(routed, r.name):
		return false
	case r.sample.URL.Path == "/": // meant for the home page, not for every route
		return true
	case mux != nil: // a rule for one of the mux's routes leaves the narrower ones alone
		_, own := mux.Handler(r.sample)
		return samePath(own, r.name)
	}
	return false
}

// splitPattern takes "[METHOD ][HOST]/[PATH]" apart.
func splitPattern(pattern string) (method, host, path string) {
	slash := strings.IndexByte(pattern, '/')
	if slash < 0 {
		return "", "", ""
	}
	host, path = pattern[:slash], pattern[slash:]
	if space := strings.LastIndexAny(host, " \t"); space >= 0 {
		method, host = strings.TrimSpace(host[:space]), host[space+1:]
	}
	return method, host, path
}

// trimRest drops a final "{$}" or "{name...}" from a pattern's path.
func trimRest(path string) string {
	if strings.HasSuffix(path, "{$}") || strings.HasSuffix(path, "...}") {
		return path[:strings.LastIndexByte(path, '/')+1]
	}
	return path
}

// samePath reports whether two patterns have one path, whatever their methods
// and the names of their wildcards.
func samePath(a, b string) bool {
	_, _, a = splitPattern(a)
	_, _, b = splitPattern(b)
	a, b = trimRest(a), trimRest(b)
	for a != b {
		segmentA, restA, moreA := strings.Cut(a, "/")
		segmentB, restB, moreB := strings.Cut(b, "/")
		wildcards := strings.HasPrefix(segmentA, "{") && strings.HasPrefix(segmentB, "{")
		if moreA != moreB || segmentA != segmentB && !wildcards {
			return false
		}
		a, b = restA, restB
	}
	return true
}
