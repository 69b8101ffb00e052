package console

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spillway/spillway"
)

// A view is what is known of one instance, or of all, at one moment. It is shared
// by all who ask within a second, and never changes.
type view struct {
	instance string // as asked for: empty for all
	taken    time.Time
	members  []member // those in view
	local    bool     // the only member is this process
	fleet    *fleetReading
	frame    func() ([]byte, error) // the overview, encoded once
}

// A member is an instance with its resources sorted by name.
type member struct {
	Instance
	oldRules bool
	outliers map[string]outlier // by resource
}

func (m *member) resource(name string) *spillway.ResourceSnapshot {
	i, found := slices.BinarySearchFunc(m.Snapshot.Resources, name, func(r spillway.ResourceSnapshot, name string) int {
		return strings.Compare(r.Name, name)
	})
	if !found {
		return nil
	}
	return &m.Snapshot.Resources[i]
}

type viewCache struct {
	mu     sync.Mutex
	views  map[string]*view
	expiry *time.Timer // so that no snapshot outstays the last viewer
}

func (vc *viewCache) forget() {
	vc.mu.Lock()
	defer vc.mu.Unlock()
	clear(vc.views)
}

// view returns a fresh view of an instance, or nil if there is no such instance.
func (c *Console) view(instance string) *view {
	var fleet *fleetReading
	if c.config.Fleet != nil {
		c.followFleet()
		fleet = c.readFleet(fleetWait)
	}
	vc := &c.views
	vc.mu.Lock()
	defer vc.mu.Unlock()
	maps.DeleteFunc(vc.views, func(_ string, v *view) bool { return time.Since(v.taken) >= frameEvery })
	if v := vc.views[instance]; v != nil {
		return v
	}
	v := c.newView(instance, fleet)
	if v == nil {
		return nil
	}
	if vc.views == nil {
		vc.views, vc.expiry = map[string]*view{}, time.AfterFunc(frameEvery, vc.forget)
	}
	vc.views[instance] = v
	vc.expiry.Reset(2 * frameEvery)
	return v
}

func (c *Console) newView(instance string, fleet *fleetReading) *view {
	v := &view{instance: instance, taken: time.Now(), fleet: fleet}
	if fleet != nil {
		v.members = slices.DeleteFunc(slices.Clone(fleet.members), func(m member) bool { return instance != "" && m.ID != instance })
	}
	switch {
	case len(v.members) == 0 && instance != "":
		return nil
	case len(v.members) == 0 && !c.config.FleetOnly: // there is no fleet, or it is out of reach
		v.members, v.local = []member{{Instance: Instance{Local: true}}}, true
	case len(v.members) == 1:
		v.local = v.members[0].Local
	}
	if v.local {
		v.members[0].Snapshot = c.guard.Snapshot()
	}
	v.frame = sync.OnceValues(func() ([]byte, error) { return json.Marshal(c.newOverview(v)) })
	return v
}

// viewFor returns the view that r asks for, or answers r and reports false.
func (c *Console) viewFor(w http.ResponseWriter, r *http.Request) (*view, bool) {
	instance := r.URL.Query().Get("instance")
	v := c.view(instance)
	if v == nil {
		fail(w, http.StatusNotFound, "no instance %.80q is reporting", instance)
	}
	return v, v != nil
}

func (c *Console) serveSnapshot(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("instance") == "" {
		reply(w, http.StatusOK, c.guard.Snapshot())
	} else if v, ok := c.viewFor(w, r); ok {
		reply(w, http.StatusOK, v.members[0].Snapshot)
	}
}
