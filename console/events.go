package console

import (
	"net/http"
	"slices"

	"github.com/spillway/spillway"
)

// maxEvents is as many as one Guard keeps.
const maxEvents = 500

type event struct {
	spillway.Event
	Instance string `json:"instance,omitempty"`
}

func (c *Console) serveEvents(w http.ResponseWriter, r *http.Request) {
	if v, ok := c.viewFor(w, r); ok {
		reply(w, http.StatusOK, latestEvents(v.members, "", maxEvents))
	}
}

// latestEvents returns up to n events, newest first. Given a resource, it keeps
// to those about it and the changes of rules, which may explain them.
func latestEvents(members []member, resource string, n int) []event {
	events := []event{}
	for _, m := range members {
		limit := len(events) + n
		for _, e := range slices.Backward(m.Snapshot.Events) {
			if len(events) == limit {
				break
			}
			if resource == "" || e.Resource == resource || e.Kind == spillway.EventRulesApplied {
				events = append(events, event{e, m.ID})
			}
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return b.Time.Compare(a.Time) })
	return events[:min(n, len(events))]
}
