package spillway

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/internal/async"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/replica"
)

// An EventKind says what an [Event] is about.
type EventKind string

// The kinds of event. Later releases may add more.
const (
	EventBreaker        EventKind = "breaker"         // a breaker changed state
	EventOverload       EventKind = "overload"        // the shedder changed state
	EventReplica        EventKind = "replica"         // a replica was ejected, or is back in use
	EventOverride       EventKind = "override"        // an override was made, or expired
	EventRulesApplied   EventKind = "rules_applied"   // new rules are in force, or the source has recovered
	EventRulesRejected  EventKind = "rules_rejected"  // the source is invalid or unreachable; the last good rules stay
	EventPanic          EventKind = "panic"           // code panicked where no caller could be told
	EventOverflow       EventKind = "overflow"        // the table of resources, or a rate limit's table of keys, is full
	EventTrouble        EventKind = "trouble"         // a [Trouble] began or ended, for one resource or for many
	EventDrill          EventKind = "drill"           // a drill began or ended
	EventIncident       EventKind = "incident"        // an incident record was started, or writing has recovered
	EventIncidentFailed EventKind = "incident_failed" // a record cannot be written, as on a full disk
)

// An Event is a change in a Guard.
type Event struct {
	// Seq numbers a Guard's events from 1. A listener that sees it skip has fallen
	// more than 1,024 events behind, and missed those between.
	Seq  uint64    `json:"seq"`
	Time time.Time `json:"time"`
	Kind EventKind `json:"kind"`
	// Resource and Rule are set where the event concerns one.
	Resource string `json:"resource,omitempty"`
	Rule     string `json:"rule,omitempty"`
	DryRun   bool   `json:"dry_run,omitempty"`
	// Message says what happened, in words.
	Message string `json:"message"`
	// Repeats is set only in a [Snapshot], which merges a breaker's failed rounds of
	// probes into one event. It counts the earlier rounds, the first of which ended at
	// Since. Listeners get each round separately.
	Repeats int       `json:"repeats,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	// Each of these is set for its own kind of event, and holds the details. Listeners
	// share them and must not modify them.
	Breaker  *breaker.Transition `json:"breaker,omitempty"`
	Overload *overload.Change    `json:"overload,omitempty"`
	Override *Override           `json:"override,omitempty"`
	Drill    *Override           `json:"drill,omitempty"`
	Replica  *replica.Status     `json:"replica,omitempty"`
	// Trouble is nil in a summary of many resources.
	Trouble *Trouble `json:"trouble,omitempty"`
	// Incident is the record's ID.
	Incident string `json:"incident,omitempty"`
}

// Subscribe calls listener with each later event, in order, on a separate goroutine.
// The listener may use g, block or panic without affecting any call. No delivery
// begins after unsubscribe has returned.
func (g *Guard) Subscribe(listener func(Event)) (unsubscribe func()) {
	return g.events.feed.Subscribe(func(e Event, _ int) { listener(e) })
}

// An eventLog orders events. Its lock is taken under any other.
type eventLog struct {
	feed async.Feed[Event]

	mu   sync.Mutex
	seq  uint64
	kept []Event
}

// A witness is the Clock of a replay, which makes events far faster than a
// listener could take them, and must lose none.
type witness interface{ Witness(Event) }

func (g *Guard) publish(e Event) {
	l := &g.events
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seq++
	e.Seq, e.Time = l.seq, g.wallTime()
	l.kept = keep(l.kept, e)
	l.feed.Publish(e)
	if w, ok := g.config.Clock.(witness); ok {
		w.Witness(e)
	}
}

func (l *eventLog) recent() []Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.kept)
}

// log is a listener like any other, so that a stuck log holds up no call.
func (g *Guard) log(e Event) {
	level := slog.LevelInfo
	switch {
	case e.Kind == EventPanic, e.Kind == EventRulesRejected, e.Kind == EventIncidentFailed:
		level = slog.LevelError
	case e.Kind == EventOverflow, e.Breaker != nil && e.Breaker.To == breaker.Open, e.Replica != nil && e.Replica.State == replica.Ejected,
		e.Kind == EventTrouble && (e.Trouble == nil || e.Trouble.Ended.IsZero()), e.Drill != nil && e.Drill.Action.IsDrill():
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{slog.String("detail", e.Message)}
	if e.Resource != "" {
		attrs = append(attrs, slog.String("resource", e.Resource))
	}
	if e.Rule != "" {
		attrs = append(attrs, slog.String("rule", e.Rule))
	}
	if e.DryRun {
		attrs = append(attrs, slog.Bool("dry_run", true))
	}
	logger := g.config.Logger
	if logger == nil {
		logger = slog.Default()
	}
	logger.LogAttrs(context.Background(), level, "spillway: "+string(e.Kind), attrs...)
}
