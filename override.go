package spillway

import (
	"fmt"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/pattern"
)

// maxReason bounds an override's reason, which is kept and sent to every viewer.
const maxReason = 1024

// An Action is what an [Override] does.
type Action string

// The actions. The first two work whether or not the resource has a breaker.
const (
	ForceOpen   Action = "force_open"   // refuse every call
	ForceClosed Action = "force_closed" // skip the breakers and the throttle; other rules still apply
	Release     Action = "release"      // end a ForceOpen or ForceClosed, and any drill
	Reset       Action = "reset"        // Release, close the breakers, and forget the failures seen
)

// A drill delays or fails a share of a resource's attempts once they are admitted,
// so that timeouts, retries, breakers and fallbacks act as in an outage. It needs
// a Reason and an Until within [MaxDrill]. A resource has one drill at a time,
// beside any forced state.
const (
	DrillDelay Action = "drill_delay" // wait before the work runs
	DrillFail  Action = "drill_fail"  // return [ErrDrill] in place of the work
	EndDrill   Action = "end_drill"   // end the drill, and leave a forced state alone
)

// An Override is an operator's decision about one resource; see [Guard.Override]. It
// is separate from the rules: it survives a reload, but not a restart. If the
// resource is in a dry run, the override refuses and delays nothing.
type Override struct {
	Action Action `json:"action"`
	// Until is when a forced state or a drill ends. Zero means when it is released.
	Until time.Time `json:"until,omitzero"`
	// Reason is a note for other operators, of at most 1,024 bytes.
	Reason string `json:"reason,omitempty"`
	// Share is the share of attempts that a drill affects: more than 0, and at most 1.
	Share float64 `json:"share,omitempty"`
	// Delay is how long a DrillDelay delays each affected attempt.
	Delay time.Duration `json:"delay_ns,omitempty"`
}

// String says what the override does.
func (o Override) String() string {
	text := string(o.Action)
	if o.Action.IsDrill() {
		text += fmt.Sprintf(" of %.4g%% of calls", 100*o.Share)
	}
	if o.Delay > 0 {
		text += " by " + o.Delay.String()
	}
	if !o.Until.IsZero() {
		text += " until " + o.Until.Format(time.RFC3339)
	}
	if o.Reason != "" {
		text += ": " + o.Reason
	}
	return text
}

// Validate returns an error if o could not be applied at the time now.
func (o Override) Validate(now time.Time) error {
	lasts := o.Action == ForceOpen || o.Action == ForceClosed || o.Action.IsDrill()
	switch {
	case !lasts && o.Action != Release && o.Action != Reset && o.Action != EndDrill:
		return fmt.Errorf("unknown action %.40q: want %s, %s, %s, %s, %s, %s or %s",
			o.Action, ForceOpen, ForceClosed, Release, Reset, DrillDelay, DrillFail, EndDrill)
	case len(o.Reason) > maxReason:
		return fmt.Errorf("the reason has %d bytes; at most %d are allowed", len(o.Reason), maxReason)
	case lasts && !o.Until.IsZero() && !o.Until.After(now):
		return fmt.Errorf("the expiry %s has passed", o.Until.Format(time.RFC3339))
	case o.Action.IsDrill():
		return o.validateDrill(now)
	case o.Share != 0 || o.Delay != 0:
		return fmt.Errorf("%s takes no share and no delay", o.Action)
	}
	return nil
}

// An override is an Override in force.
type override struct {
	Override
	until time.Duration
}

// Override applies o to the named resource, which need not have been used yet. A
// pattern is an error. If the name of an unused resource contains a star, write it
// as \*, as in a rule file. Ending a drill or a forced state that is not in force
// does nothing.
func (g *Guard) Override(resource string, o Override) error {
	wall := g.wallTime()
	if err := o.Validate(wall); err != nil {
		return err
	}
	if g.table.find(resource) == nil {
		name, exact := pattern.Parse(resource).Exact()
		if !exact {
			return fmt.Errorf(`%.80q is a pattern, and an override is for one resource: write \* for a star in its name`, resource)
		}
		resource = name
	}
	r := g.Dynamic(resource)
	if r.name != resource {
		return fmt.Errorf("there is no resource %.80q, and it cannot be created: the name is over %d bytes, or Config.MaxDynamic is reached", resource, maxDynamicName)
	}
	g.mu.Lock() // so that the last event is the override that stands
	defer g.mu.Unlock()
	var next *override
	switch left := o.Until.Sub(wall); o.Action {
	case DrillDelay, DrillFail:
		r.startDrill(o, left)
		return nil
	case EndDrill:
		r.endDrill(o.Reason)
		return nil
	case Release, Reset:
		r.endDrill(o.Reason)
	default:
		next = &override{o, admit.Forever}
		if now := g.timeline.Now(); !o.Until.IsZero() && left < admit.Forever-now {
			next.until = now + left
		}
	}
	if was := r.overridden(g.timeline.Now()); was == nil && o.Action == Release {
		return nil
	}
	r.override.Store(next)
	g.publish(Event{Kind: EventOverride, Resource: r.name, Message: o.String(), Override: &o})
	if o.Action == Reset {
		p := r.plan.Load()
		for _, b := range p.breakers {
			b.live.Reset()
		}
		for _, t := range p.throttle {
			t.live.Reset()
		}
	}
	return nil
}

// overridden returns the override in force at now, or nil.
func (r *Resource) overridden(now time.Duration) *override {
	if o := r.override.Load(); o == nil || now < o.until {
		return o
	}
	return r.expireOverride(now)
}

func (r *Resource) expireOverride(now time.Duration) *override {
	if o := r.override.Load(); o != nil && now >= o.until && r.override.CompareAndSwap(o, nil) {
		ended := Override{Action: Release, Reason: "expired"}
		r.guard.publish(Event{Kind: EventOverride, Resource: r.name, Message: ended.String(), Override: &ended})
	}
	return r.override.Load()
}

func (o *override) refusal(now time.Duration) *Rejection {
	refusal := &Rejection{Reason: admit.ReasonOpen, Detail: "forced open by an operator"}
	if o.until != admit.Forever {
		refusal.RetryAfter = o.until - now
	}
	return refusal
}
