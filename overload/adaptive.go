package overload

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
)

const (
	maxWaiting = 10_000
	budget     = 25 * time.Millisecond
	sampleGap  = 20 * time.Millisecond
	sustained  = 200 * time.Millisecond
)

// A Route is what a Shedder knows of one kind of call. The zero value is ready
// to use. It must not be copied, or shared between Shedders.
type Route struct{}

// adaptive sheds calls whose trip through the run queue is too long.
type adaptive struct {
	timeline *admit.Timeline
	journal  *journal
	due      atomic.Int64 // calls before this time are not timed
	off      atomic.Bool

	mu          sync.Mutex
	delay       time.Duration
	since, last time.Duration // of the present run of long trips
	shedding    bool
}

func newAdaptive(tl *admit.Timeline, j *journal) *adaptive {
	return &adaptive{timeline: tl, journal: j}
}

func (a *adaptive) update(on, dryRun bool) { a.off.Store(!on || dryRun) }
func (a *adaptive) close()                 { a.off.Store(true) }

func (a *adaptive) admit(ctx context.Context, now time.Duration, _ *Route) (Ticket, error) {
	if int64(now) < a.due.Load() || a.off.Load() || a.timeline.Virtual() {
		return Ticket{}, nil
	}
	runtime.Gosched()
	end := a.timeline.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.delay = end - now
	if end-a.last > sustained {
		a.since = end
		a.due.Store(int64(end + sampleGap))
		if a.shedding {
			a.shedding = false
			a.journal.note(end, Change{Cause: CauseCPU, State: Calm, Reason: "the run queue has drained"})
		}
	}
	if a.delay > budget {
		a.last = end
		a.due.Store(0)
		if !a.shedding && end-a.since > sustained {
			a.shedding = true
			a.journal.note(end, Change{Cause: CauseCPU, State: Shedding, Reason: fmt.Sprintf("calls wait %v for the CPU", a.delay)})
		}
		if a.shedding && (admit.PriorityFrom(ctx) < admit.Critical || a.delay > 3*budget) {
			return Ticket{}, refusal("the CPU is saturated", retryAfter)
		}
	}
	return Ticket{start: end, waited: true}, nil
}

func (a *adaptive) done(Ticket, time.Duration, admit.Outcome) {}

func (a *adaptive) status(time.Duration) (delay time.Duration, limit, waiting int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.delay, 0, 0
}
