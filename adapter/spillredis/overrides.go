package spillredis

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/pattern"
)

const (
	// overridesLife is how long overrides outlast the last instance.
	overridesLife = time.Hour
	// endedLife is how long an override is kept after its end, so that an instance
	// that was cut off learns of it, and does not bring an earlier one back.
	endedLife = 24 * time.Hour
	// resourceField comes before a resource's name in the hash of overrides.
	resourceField = "resource:"
	// drillField does for a drill. Releases that know no drills pass over it, where
	// under resourceField they would lose the forced state that it replaced.
	drillField = "drill:"
)

// overrides is this instance's copy of the fleet's; see overrides.lua.
type overrides struct {
	mu      sync.Mutex // held through a whole exchange with Redis
	entries map[string]string
}

// Override applies o on every instance, and on those that start while it lasts.
// It takes a name as [spillway.Guard.Override] does. If Redis is unreachable it
// fails, and changes nothing on this instance either.
func (f *Fleet) Override(ctx context.Context, resource string, o spillway.Override) error {
	name, exact := pattern.Parse(resource).Exact()
	if !exact && slices.ContainsFunc(f.guard.Snapshot().Resources, func(r spillway.ResourceSnapshot) bool { return r.Name == resource }) {
		name, resource = resource, pattern.Escape(resource)
	}
	if err := checkOverride(resource, o); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	f.overrides.mu.Lock()
	defer f.overrides.mu.Unlock()
	// A hung Redis carries out what it was sent when it wakes, long after the
	// caller was told that it failed. So first see that it answers.
	if err := f.mergeOverrides(ctx); err != nil {
		return err
	}
	switch {
	case o.Action.IsDrill(), o.Action == spillway.EndDrill:
		return f.mergeOverrides(ctx, drillField+name, newEntry(o))
	case lasts(o) || f.overrides.entries[drillField+name] == "":
		return f.mergeOverrides(ctx, resourceField+name, newEntry(o))
	}
	ended := spillway.Override{Action: spillway.EndDrill, Reason: o.Reason}
	return f.mergeOverrides(ctx, resourceField+name, newEntry(o), drillField+name, newEntry(ended))
}

// newEntry spells a checked override as overrides.lua takes it.
func newEntry(o spillway.Override) string {
	kept := endedLife.Microseconds()
	if lasts(o) && o.Until.IsZero() {
		kept = 0
	} else if lasts(o) {
		kept += time.Until(o.Until).Microseconds()
	}
	text, _ := json.Marshal(o) // checkOverride has
	return fmt.Sprintf("0 %d %s", kept, text)
}

// checkOverride tries o on a Guard that guards nothing.
func checkOverride(resource string, o spillway.Override) error {
	g, err := spillway.New(spillway.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer g.Close()
	_, err = json.Marshal(o)
	return cmp.Or(g.Override(resource, o), err)
}

func lasts(o spillway.Override) bool {
	return o.Action == spillway.ForceOpen || o.Action == spillway.ForceClosed || o.Action.IsDrill()
}

// followOverrides catches up with Redis, if the stamp there is news.
func (f *Fleet) followOverrides(ctx context.Context, stamp string) error {
	f.overrides.mu.Lock()
	defer f.overrides.mu.Unlock()
	if f.overrides.entries == nil && stamp == "" {
		f.overrides.entries = map[string]string{}
	}
	if stamp == f.overrides.entries["stamp"] {
		return nil
	}
	return f.mergeOverrides(ctx)
}

// mergeOverrides sends all that this instance knows, in case Redis has lost it,
// and then the added fields. It applies what is new in the answer.
func (f *Fleet) mergeOverrides(ctx context.Context, added ...any) error {
	known := f.overrides.entries
	args := []any{overridesLife.Milliseconds(), f.store.channel()}
	for field, entry := range known {
		if strings.HasPrefix(field, resourceField) || strings.HasPrefix(field, drillField) {
			args = append(args, field, entry)
		}
	}
	run := f.store.run
	if len(added) > 0 {
		run = f.store.change
	}
	reply, err := run(ctx, "overrides", f.store.keys("overrides"), append(args, added...)...).Result()
	if err != nil {
		return err
	}
	f.overrides.entries = fields(reply)
	starting := known == nil
	for field, entry := range f.overrides.entries {
		if resource, ok := strings.CutPrefix(field, resourceField); ok && entry != known[field] {
			f.warn("an override", f.applyOverride(resource, entry, starting))
		}
	}
	// Drills come second: a release has ended any here, even one that came after it.
	for field, entry := range f.overrides.entries {
		resource, ok := strings.CutPrefix(field, drillField)
		if other := resourceField + resource; ok && (entry != known[field] || ends(f.overrides.entries[other], known[other])) {
			f.warn("a drill", f.applyOverride(resource, entry, starting))
		}
	}
	return nil
}

// ends reports whether entry is news that releases a resource.
func ends(entry, known string) bool {
	o, err := readEntry(entry)
	return entry != known && err == nil && !lasts(o)
}

// readEntry returns what an entry asks for now.
func readEntry(entry string) (o spillway.Override, err error) {
	err = json.Unmarshal([]byte(strings.TrimLeft(entry, "0123456789 ")), &o)
	switch left := time.Until(o.Until); {
	case !lasts(o) || o.Until.IsZero():
	case left <= 0 && o.Action.IsDrill():
		o = spillway.Override{Action: spillway.EndDrill, Reason: "expired"}
	case left <= 0:
		o = spillway.Override{Action: spillway.Release, Reason: "expired"}
	case left > spillway.MaxDrill && o.Action.IsDrill(): // this clock is behind its maker's
		o.Until = time.Now().Add(spillway.MaxDrill)
	}
	return o, err
}

func (f *Fleet) applyOverride(resource, entry string, starting bool) error {
	o, err := readEntry(entry)
	if err != nil {
		return fmt.Errorf("resource %.80q: %w", resource, err)
	}
	if starting && !lasts(o) {
		return nil // it ended something that this instance never had
	}
	return f.guard.Override(pattern.Escape(resource), o)
}
