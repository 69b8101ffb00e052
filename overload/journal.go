package overload

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/adaptive"
)

// keptChanges is the length of [Status.Changes].
const keptChanges = 16

// A journal holds the causes in force and the changes that led there. Its lock
// is taken last.
type journal struct {
	timeline *admit.Timeline
	changed  func(Change)

	mu      sync.Mutex
	causes  []Cause // a cause comes once for each route that sheds
	changes []Change
}

func (j *journal) note(now time.Duration, c Change) {
	c.Time = j.timeline.Time(now).Round(0)
	j.mu.Lock()
	defer j.mu.Unlock()
	if !c.Warning {
		if c.State == Shedding {
			j.causes = append(j.causes, c.Cause)
		} else if i := slices.Index(j.causes, c.Cause); i >= 0 {
			j.causes = slices.Delete(j.causes, i, i+1)
			c.Remaining = j.distinct()
		}
	}
	if len(j.changes) == keptChanges {
		j.changes = slices.Delete(j.changes, 0, 1)
	}
	j.changes = append(j.changes, c)
	if j.changed != nil {
		j.changed(c)
	}
}

func (j *journal) status() Status {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := Status{State: Calm, Changes: slices.Clone(j.changes)}
	if len(j.causes) > 0 {
		s.State, s.Causes = Shedding, j.distinct()
	}
	return s
}

func (j *journal) distinct() []Cause { return slices.Compact(slices.Sorted(slices.Values(j.causes))) }

func (j *journal) noteShortage(now time.Duration, short bool) {
	c := Change{Cause: CauseOptional, State: Calm, Warning: true, Reason: "optional work is no longer refused"}
	if short {
		c.State, c.Reason = Shedding, "refusing optional work: the service is short of capacity"
	}
	j.note(now, c)
}

// of returns the function by which a queue reports its changes.
func (j *journal) of(cause Cause) func(time.Duration, adaptive.Change) {
	return func(now time.Duration, c adaptive.Change) {
		j.note(now, Change{Cause: cause, State: stateOf(c.Shedding), Reason: c.Reason, Route: c.Route, Waiting: c.Waiting})
	}
}

func stateOf(shedding bool) State {
	if shedding {
		return Shedding
	}
	return Calm
}

const (
	priorities = admit.Critical - admit.Background + 1
	// tallyFor is how long after a refusal admitted calls are still counted.
	tallyFor = 10 * time.Second
)

// A tally counts calls by priority. A calm Shedder counts nothing.
type tally struct {
	until          atomic.Int64
	admitted, shed [priorities]atomic.Uint64
}

func (t *tally) admit(ctx context.Context, now time.Duration) {
	if int64(now) < t.until.Load() {
		t.admitted[admit.PriorityFrom(ctx)-admit.Background].Add(1)
	}
}

func (t *tally) refuse(ctx context.Context, now time.Duration) {
	t.until.Store(int64(now + tallyFor))
	t.shed[admit.PriorityFrom(ctx)-admit.Background].Add(1)
}

func (t *tally) status() []PriorityStatus {
	list := make([]PriorityStatus, 0, priorities)
	for p := admit.Critical; p >= admit.Background; p-- {
		list = append(list, PriorityStatus{p, t.admitted[p-admit.Background].Load(), t.shed[p-admit.Background].Load()})
	}
	return list
}
