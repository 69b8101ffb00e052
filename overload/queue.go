package overload

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/spillway/spillway/admit"
)

const (
	// maxWaiting bounds a queue's memory.
	maxWaiting = 10_000
	// burstWait is how long a call may wait before any surge is seen.
	burstWait = time.Second
	// surgeWait is how long a call may wait while others are being shed.
	surgeWait = 40 * time.Millisecond
	// criticalShare multiplies that wait for Critical calls.
	criticalShare = 6
	// minRoom is the shortest queue that keeps a bottleneck busy.
	minRoom = 4
	// quietFor is how long shedding lasts after the last refusal.
	quietFor = 250 * time.Millisecond
	// waryFor is how long it then resumes readily. A mild overload has lulls, and
	// must not have to build a long queue again after each.
	waryFor = 3 * time.Second
)

// A queue holds the calls that a bottleneck cannot take yet, where they can be
// put in order, and tells a burst from a surge.
//
// A burst is served first come, first served, and loses nothing. Once the queue
// keeps growing it is served by rank, so that the calls that will be served need
// not wait behind those that will not. Once it is plainly too long it is cut to
// what can be served in surgeWait, and the lowest ranks are refused.
type queue struct {
	timeline *admit.Timeline
	journal  *journal
	cause    Cause
	what     string // that calls wait for

	mu sync.Mutex // guards the rest, and the gate that owns the queue
	// stride is the usual time between servings, which a waiter must be allowed.
	stride time.Duration
	// ready is how many calls could be served at once. The rate alone cannot show
	// that, since a short queue holds it down.
	ready int
	// linger is how long calls may go unseen in the middle of a surge.
	linger time.Duration
	// trial, if not 0, is how long calls wait for a limit that may be mistaken.
	trial time.Duration

	waiters   []*waiter // the next to be served first
	joined    uint64
	ranked    bool
	trend     trend
	use       use
	shedding  bool
	refusedAt time.Duration
	wary      time.Duration // until when a growing queue is taken for the same surge
	stop      func() bool   // of the timer that ends shedding
}

type waiter struct {
	rank
	number  uint64
	arrived time.Duration

	decided chan struct{} // closed when it leaves the queue
	left    bool
	err     error           // why it left; nil if it was served
	started *sync.WaitGroup // to tell, once it runs again
}

func (q *queue) compare(a, b *waiter) int {
	if a.priority != b.priority {
		return cmp.Compare(b.priority, a.priority)
	}
	if q.ranked && a.place != b.place {
		return cmp.Compare(a.place, b.place)
	}
	return cmp.Compare(a.number, b.number)
}

// wait queues a call that arrived at the given time, and unlocks q.mu. It returns
// nil once the call is served, even if ctx has just ended.
func (q *queue) wait(ctx context.Context, r rank, arrived, now time.Duration) error {
	w, patience := q.join(r, arrived, now), q.patience(r.priority)
	q.mu.Unlock()
	if w == nil {
		return q.refusal()
	}
	err := q.timeline.Sleep(ctx, patience-(now-arrived), w.decided)

	q.mu.Lock()
	defer q.mu.Unlock()
	if !w.left {
		i, _ := slices.BinarySearchFunc(q.waiters, w, q.compare)
		q.waiters = slices.Delete(q.waiters, i, i+1)
		if err != nil {
			return err
		}
		now = q.timeline.Now()
		q.refusedAt = now
		if !q.shedding && patience >= burstWait {
			q.shed(now, fmt.Sprintf("a call waited %v for %s", (now-arrived).Round(time.Millisecond), q.what))
		}
		return q.refusal()
	}
	if w.started != nil {
		w.started.Done()
	}
	return w.err
}

// join returns the call's waiter, or nil if it ranks too low for a full queue.
func (q *queue) join(r rank, arrived, now time.Duration) *waiter {
	if len(q.waiters) == 0 {
		q.trend.restart(now)
	}
	q.trend.joined++
	q.use.note(now, len(q.waiters))
	q.review(now)
	q.joined++
	next := waiter{rank: r, number: q.joined, arrived: arrived}
	if n := len(q.waiters); n >= q.room(r.priority) && q.compare(&next, q.waiters[n-1]) > 0 {
		q.refusedAt = now
		return nil
	}
	w := new(next)
	w.decided = make(chan struct{})
	i, _ := slices.BinarySearchFunc(q.waiters, w, q.compare)
	q.waiters = slices.Insert(q.waiters, i, w)
	q.trim(now)
	return w
}

// serve lets up to n calls go, and returns how many. Each is added to started,
// if that is not nil, until it runs.
func (q *queue) serve(now time.Duration, n int, started *sync.WaitGroup) (served int) {
	if q.use.note(now, len(q.waiters)); len(q.waiters) == 0 {
		return 0 // the trend must not take time spent empty for slow service
	}
	for served < n && len(q.waiters) > 0 {
		w := q.waiters[0]
		q.waiters[0], q.waiters = nil, q.waiters[1:]
		if q.shedding && now-w.arrived > q.patience(w.priority) {
			q.refuse(w, now)
			continue
		}
		if w.started = started; started != nil {
			started.Add(1)
		}
		w.left = true
		close(w.decided)
		served++
	}
	q.trend.served += served
	q.review(now)
	return served
}

func (q *queue) refuse(w *waiter, now time.Duration) {
	w.left, w.err, q.refusedAt = true, q.refusal(), now
	close(w.decided)
}

func (q *queue) refusal() error {
	if q.cause == CauseCPU {
		return refusal("too many calls wait for the CPU", retryAfter)
	}
	return refusal("too many calls queue behind the handlers", retryAfter)
}

// patience returns how long a call may wait.
func (q *queue) patience(p admit.Priority) time.Duration {
	if !q.shedding {
		return max(burstWait+q.stride+10*q.trend.gap(), q.trial)
	}
	wait := surgeWait + q.stride + (minRoom-1)*q.trend.gap()
	if p == admit.Critical {
		return criticalShare * wait
	}
	return wait
}

// room returns the length that the queue may have with a call of p at its end.
func (q *queue) room(p admit.Priority) int {
	if !q.shedding || p == admit.Critical {
		return maxWaiting
	}
	return max(q.trend.servedIn(surgeWait+q.stride), q.ready, minRoom)
}

func (q *queue) trim(now time.Duration) {
	for n := len(q.waiters); n > 0 && n > q.room(q.waiters[n-1].priority); n-- {
		q.refuse(q.waiters[n-1], now)
		q.waiters[n-1], q.waiters = nil, q.waiters[:n-1]
	}
}

// review looks at the trend, when that has something new.
func (q *queue) review(now time.Duration) {
	n := len(q.waiters)
	if !q.trend.advance(now, n, q.stride) || q.shedding {
		return
	}
	backlog := q.trend.backlog(n)
	q.order(q.trend.growing() && backlog > surgeWait)
	switch {
	case n >= maxWaiting:
		q.shed(now, fmt.Sprintf("%d calls wait for %s", n, q.what))
	case q.trial > 0:
	case q.trend.surging() && backlog > burstWait/2+q.stride && n > 4*minRoom:
		q.shed(now, fmt.Sprintf("%d calls wait for %s, %v of work, and more keep coming", n, q.what, backlog.Round(10*time.Millisecond)))
	case q.trend.standing(now, n), now < q.wary && q.trend.growing() && backlog > surgeWait+q.stride && n > minRoom+minRoom/2:
		q.shed(now, fmt.Sprintf("%d calls wait for %s, and the queue does not drain", n, q.what))
	}
}

func (q *queue) order(ranked bool) {
	if ranked != q.ranked {
		q.ranked = ranked
		slices.SortFunc(q.waiters, q.compare)
	}
}

func (q *queue) shed(now time.Duration, reason string) {
	q.shedding, q.refusedAt, q.use = true, now, use{since: now, noted: now}
	q.journal.note(now, Change{Cause: q.cause, State: Shedding, Reason: reason})
	q.order(true)
	q.trim(now)
	q.stop = q.timeline.AfterFunc(quietFor, q.recheck)
}

// recheck ends shedding if lately nothing has been refused, and the queue has
// mostly been empty. Beside background jobs it never is, so a longer time with no
// refusal will do too.
func (q *queue) recheck() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.shedding {
		return
	}
	now := q.timeline.Now()
	quiet := min(max(quietFor, 10*q.trend.gap(), q.linger), 10*time.Second)
	if q.use.busy(now, len(q.waiters)) > 0.4 {
		quiet = max(quiet, waryFor)
	}
	if now-q.refusedAt < quiet {
		q.stop = q.timeline.AfterFunc(quietFor, q.recheck)
	} else {
		q.calm(now, "calls no longer wait long for "+q.what)
	}
}

func (q *queue) calm(now time.Duration, reason string) {
	if !q.shedding {
		return
	}
	q.stop()
	q.shedding, q.wary = false, now+waryFor
	q.trend.restart(now)
	q.order(false)
	q.journal.note(now, Change{Cause: q.cause, State: Calm, Reason: reason})
}

// pretend notes a refusal in a dry run, where nothing queues.
func (q *queue) pretend(now time.Duration, reason func() string) error {
	if q.refusedAt = now; !q.shedding {
		q.shed(now, reason())
	}
	return q.refusal()
}

// open lets every call go, for a gate whose rules have changed.
func (q *queue) open() {
	now := q.timeline.Now()
	q.calm(now, "the adaptive shedder was switched off")
	q.trial = math.MaxInt64 // so that serving starts no shedding
	q.serve(now, maxWaiting, nil)
	q.trial = 0
}
