package spillway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/stats"
)

// MaxDrill is the longest that a drill may last.
const MaxDrill = time.Hour

// ErrDrill is the error of an attempt that a [DrillFail] override has failed. It
// counts as an ordinary failure, and does not match [ErrRejected].
var ErrDrill = errors.New("failed on purpose by a drill")

// IsDrill reports whether a begins a drill.
func (a Action) IsDrill() bool { return a == DrillDelay || a == DrillFail }

func (o Override) validateDrill(now time.Time) error {
	switch {
	case strings.TrimSpace(o.Reason) == "":
		return errors.New("a drill needs a reason")
	case o.Until.IsZero() || o.Until.Sub(now) > MaxDrill:
		return errors.New("a drill must expire within an hour; give it a duration of 1h or less")
	case !(o.Share > 0 && o.Share <= 1):
		return fmt.Errorf("a drill's share of calls must be more than 0 and at most 1, not %v", o.Share)
	case o.Action == DrillDelay && o.Delay <= 0:
		return fmt.Errorf("a drill's delay must be more than 0, not %v", o.Delay)
	case o.Action == DrillFail && o.Delay != 0:
		return fmt.Errorf("%s takes no delay", o.Action)
	}
	return nil
}

// A drill is one in force. It is kept apart from a forced state, so that neither
// undoes the other.
type drill struct {
	Override
	life   context.Context // ends with the drill, and so do its delays
	cancel func()
}

// startDrill replaces any other. The caller holds Guard.mu.
func (r *Resource) startDrill(o Override, lasts time.Duration) {
	g := r.guard
	life, cancel := context.WithCancel(g.life)
	d := &drill{Override: o, life: life}
	stop := g.timeline.AfterFunc(lasts, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if r.drill.Load() == d {
			r.endDrill("expired")
		}
	})
	d.cancel = func() { stop(); cancel() }
	if old := r.drill.Swap(d); old != nil {
		old.cancel()
	}
	g.publish(Event{Kind: EventDrill, Resource: r.name, DryRun: r.plan.Load().dry, Message: o.String(), Drill: &o})
}

// endDrill ends the drill, if there is one. The caller holds Guard.mu.
func (r *Resource) endDrill(reason string) {
	if d := r.drill.Swap(nil); d != nil {
		d.cancel()
		ended := Override{Action: EndDrill, Reason: reason}
		r.guard.publish(Event{Kind: EventDrill, Resource: r.name, Message: ended.String(), Drill: &ended})
	}
}

// A drilled is begin's error for an attempt that a drill has ended.
type drilled struct{ result }

func (d *drilled) Error() string { return d.err.Error() }

// applyDrill delays or fails an admitted attempt. If it returns an error, the
// attempt has ended and the work must not run.
func (a *attempt) applyDrill() error {
	r, d := a.r, a.r.drill.Load()
	if d == nil || a.plan.dry || a.plan.disabled || rand.Float64() >= d.Share {
		return nil
	}
	a.drilled = true
	res := result{ErrDrill, Failure}
	if d.Action == DrillFail {
		r.stats.Count(a.now, stats.DrillFailures)
	} else {
		r.stats.Count(a.now, stats.DrillDelays)
		err := r.timeline.Sleep(a.context(), d.Delay, d.life.Done())
		if err == nil {
			return nil
		}
		res = a.judge(fmt.Errorf("delayed on purpose by a drill: %w", err), r.timeline.Now())
	}
	a.end(r.timeline.Now(), res)
	return &drilled{res}
}
