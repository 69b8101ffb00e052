package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/pattern"
)

// An OverrideRequest is the JSON body of POST api/overrides, for a client of the console.
type OverrideRequest struct {
	Resource string          `json:"resource"`
	Action   spillway.Action `json:"action"`
	// For is a duration and not a time, so that the caller's clock does not matter.
	For    string `json:"for,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Share and Delay are for a drill.
	Share float64 `json:"share,omitempty"`
	Delay string  `json:"delay,omitempty"`
	// Local keeps the override from the fleet, for when its store is away.
	Local bool `json:"local,omitempty"`
	// Unseen allows a name that no instance has, which is otherwise rejected as a likely typo.
	Unseen bool `json:"unseen,omitempty"`
}

// An OverrideReply is the answer to an [OverrideRequest] that succeeded.
type OverrideReply struct {
	Resource string `json:"resource"`
	spillway.Override
	Fleet bool `json:"fleet"`
	// DryRun warns that the resource's rules are off or in a dry run, and so is the override.
	DryRun bool `json:"dry_run,omitempty"`
	// NothingToEnd says that an end_drill or a release found nothing in force. In a
	// fleet it is sent on all the same, since an instance's report may be seconds old.
	NothingToEnd bool `json:"nothing_to_end,omitempty"`
}

func newOverride(q OverrideRequest, now time.Time) (o spillway.Override, err error) {
	o = spillway.Override{Action: q.Action, Reason: strings.TrimSpace(q.Reason), Share: q.Share}
	lasts := q.Action == spillway.ForceOpen || q.Action == spillway.ForceClosed || q.Action.IsDrill()
	length, forErr := optionalDuration("for", q.For, "15m")
	if o.Delay, err = optionalDuration("delay", q.Delay, "2s"); length > 0 {
		o.Until = now.Add(length)
	}
	switch err = cmp.Or(forErr, err, o.Validate(now)); {
	case q.Resource == "":
		return o, errors.New(`"resource" is missing`)
	case err != nil:
		return o, err
	case lasts && o.Reason == "" && q.Reason != "":
		return o, errors.New("the reason is only spaces")
	case !lasts && q.For != "":
		return o, fmt.Errorf("%s happens at once, and takes no expiry", q.Action)
	}
	return o, nil
}

func optionalDuration(key, text, example string) (time.Duration, error) {
	length, err := time.ParseDuration(text)
	if text != "" && (err != nil || length <= 0) {
		return 0, fmt.Errorf("%q is %.40q: want a duration over 0, such as %q", key, text, example)
	}
	return length, nil
}

func (c *Console) override(w http.ResponseWriter, r *http.Request) {
	q, ok := readJSON[OverrideRequest](w, r)
	if !ok {
		return
	}
	fleetWide := c.config.Fleet != nil && !q.Local
	members, complete := c.overrideTargets(fleetWide)
	found := findResource(members, q.Resource)
	name, exact := pattern.Parse(q.Resource).Exact()
	if found.Name == "" && exact && name != q.Resource {
		found = findResource(members, name)
	}
	if found.Name != "" {
		name, exact = found.Name, true
	}
	o, err := newOverride(q, time.Now())
	switch {
	case err != nil:
		fail(w, http.StatusBadRequest, "%v", err)
	case q.Local && c.config.FleetOnly:
		fail(w, http.StatusBadRequest, "this console serves no traffic, so a local override would do nothing")
	case !exact:
		fail(w, http.StatusBadRequest, `%.200q is a pattern, and an override is for one resource. `+
			"To refuse all that it matches, give it the rule rate_limit: {limit: 0}", q.Resource)
	case found.Name == "" && complete && !q.Unseen:
		reply(w, http.StatusNotFound, problem{Error: fmt.Sprintf("there is no resource %.200q", q.Resource), Unseen: q.Resource})
	case c.applyOverride(w, r, pattern.Escape(name), o, fleetWide):
		c.wrote(r, "override", slog.String("resource", name), slog.String("detail", o.String()), slog.Bool("fleet", fleetWide))
		reply(w, http.StatusOK, OverrideReply{
			Resource: name, Override: o, Fleet: fleetWide, DryRun: found.DryRun || found.Disabled,
			NothingToEnd: complete && nothingToEnd(members, name, o.Action),
		})
	}
}

// applyOverride reports whether it could, and has answered r if not.
func (c *Console) applyOverride(w http.ResponseWriter, r *http.Request, resource string, o spillway.Override, fleetWide bool) bool {
	if !fleetWide {
		err := c.guard.Override(resource, o)
		if err != nil {
			fail(w, http.StatusBadRequest, "%v", err)
		}
		return err == nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
	defer cancel()
	err := c.config.Fleet.Override(ctx, resource, o)
	if err != nil {
		fail(w, http.StatusBadGateway, "the override did not reach the fleet: %v", err)
	}
	return err == nil
}

// overrideTargets returns the instances that an override is for. They are not
// complete if the fleet cannot be read.
func (c *Console) overrideTargets(fleetWide bool) (members []member, complete bool) {
	members = []member{{Instance: Instance{Snapshot: c.guard.Snapshot()}}}
	if !fleetWide {
		return members, true
	}
	c.followFleet()
	reading := c.readFleet(fleetTimeout)
	others := slices.DeleteFunc(slices.Clone(reading.members), func(m member) bool { return m.Local })
	return append(members, others...), reading.err == nil
}

// findResource returns the zero value if no member has the resource.
func findResource(members []member, name string) spillway.ResourceSnapshot {
	for _, m := range members {
		if r := m.resource(name); r != nil {
			return *r
		}
	}
	return spillway.ResourceSnapshot{}
}

func nothingToEnd(members []member, name string, action spillway.Action) bool {
	return (action == spillway.EndDrill || action == spillway.Release) && !slices.ContainsFunc(members, func(m member) bool {
		r := m.resource(name)
		return r != nil && (r.Drill != nil || r.Override != nil && action == spillway.Release)
	})
}
