package adaptive

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/queue"
)

const (
	// MaxWaiting bounds the memory of a Queue.
	MaxWaiting = 10_000
	// longWait is the wait at which a queue that still grows is shed, though
	// nobody has given up.
	longWait = 2 * time.Second
	// shortWait is the work that a queue holds while it sheds: enough to keep the
	// bottleneck busy, and too little for a caller to notice.
	shortWait = 40 * time.Millisecond
	// minRoom is enough waiters for a slow bottleneck to outlast a run of arrivals.
	minRoom = 8
	// favour multiplies the wait of a call that ranks clearly above those being shed.
	favour = 6
	// lossShare of the calls must be given up before any is refused. Some callers
	// always leave.
	lossShare = 0.1
	// checkEvery is how often a queue that sheds asks whether it still has to.
	checkEvery = 250 * time.Millisecond
	// waryFor is how long shedding then resumes without waiting for new losses,
	// since a mild overload has lulls.
	waryFor = 3 * time.Second
)

// A Call is one that may have to wait.
type Call struct {
	Ctx   context.Context
	Route *Route
	// Until is the time by which it must have left the queue, or [admit.Forever].
	Until time.Duration
	// Weight is what it takes of the turns given to [Queue.Serve]. The default is 1.
	Weight int
}

type waiting struct {
	Call
	arrived time.Duration
	flow    *flow
	share   float64
}

// A period counts calls since a check of whether shedding is still needed.
type period struct {
	began           time.Duration
	joined, refused int
}

type waiter = queue.Waiter[waiting]

// A Change is the start or end of a Queue's shedding.
type Change struct {
	Shedding bool
	Reason   string
	Route    string // if the Queue is a route's
	Waiting  int
}

// A Queue holds the calls that a bottleneck cannot take yet, and decides whether
// any must be refused. The caller of every method holds Mu.
//
// It is served first come, first served, as the bottleneck would have done. While
// it grows it is served by priority, and while calls come twice as fast as they go
// by rank. Once callers give up it sheds: it keeps only a moment's work, and
// refuses the lowest ranks.
type Queue struct {
	Mu       sync.Locker
	Timeline *admit.Timeline
	// What names the bottleneck, for messages. It goes to callers in a refusal.
	What string
	// Changed hears when shedding starts and ends.
	Changed func(now time.Duration, c Change)
	// Slack is added to a call's wait while shedding, as for a bottleneck that
	// takes calls in batches.
	Slack time.Duration
	// Shortage, if set, hears how long calls wait.
	Shortage *Shortage
	// Max, if not 0, stands in for MaxWaiting.
	Max int
	// Unproven forbids shedding, for a limit that may be a mistake.
	Unproven bool

	waiters queue.Queue[waiting]
	usage   usage
	trend   trend

	shedding  bool
	patience  time.Duration // the wait at which callers were seen to give up
	lostAt    time.Duration
	waryUntil time.Duration
	stop      func() bool // of the timer that runs check

	period period
	// edge is the best rank that was lately refused, with its flow's share as the score.
	edge      queue.Rank
	edgeAt    time.Duration
	refusedAt time.Duration

	// A pause in refusing shows whether refusals are what keeps the calls coming.
	pause struct {
		on        bool
		at, until time.Duration // at is the start of this one, or of the next
		count     int
		rate      float64 // of calls before it, in a nanosecond
	}
}

// Len returns the number of calls that wait.
func (q *Queue) Len() int { return q.waiters.Len() }

// Shedding reports whether calls are being refused.
func (q *Queue) Shedding() bool { return q.shedding }

// Gap returns the mean time from one served call to the next.
func (q *Queue) Gap() time.Duration { return q.trend.gap() }

// Pass counts a call that did not have to wait.
func (q *Queue) Pass(c Call, now time.Duration) {
	q.usage.offer(c, now)
	q.period.joined++
}

// Ended hears of the end of a call that waited this long, and did this much work.
func (q *Queue) Ended(c Call, now, waited, work time.Duration, end End) {
	if end != Unknown {
		q.usage.charge(c, work)
	}
	// With nobody here, the wait was in another queue.
	if q.Len() > 0 && waited > shortWait && (end == Abandoned || end == Failed && work < waited) {
		q.Lost(now, waited+work)
	}
}

// Wait returns nil when it is c's turn, even if its context has just ended.
// Otherwise it returns a refusal, or the context's error.
func (q *Queue) Wait(c Call, now time.Duration) error {
	w := q.join(c, now)
	if w == nil {
		return q.refusal()
	}
	for {
		wait := longWait - (now-w.Call.arrived)%longWait
		if q.refusing() {
			wait = w.Call.arrived + q.maxWait(w) - now
		}
		removed, err := w.Wait(c.Ctx, q.Timeline, q.Mu, min(wait, c.Until-now))
		if removed {
			return err
		}
		now = q.Timeline.Now()
		waited := now - w.Call.arrived
		switch {
		case err != nil || now >= c.Until:
			q.waiters.Remove(w, cmp.Or(err, q.refusal()))
			q.Lost(now, waited)
		case q.refusing() && waited >= q.maxWait(w):
			q.waiters.Remove(w, q.refuse(w.Priority, w.Call, now))
		case waited >= longWait && q.trend.growing():
			q.Shed(now, 2*longWait, fmt.Sprintf("calls have waited %v for %s, and the queue still grows", longWait, q.What))
		}
	}
}

// join returns c's waiter, or nil if c is refused at once.
func (q *Queue) join(c Call, now time.Duration) *waiter {
	call := waiting{Call: c, arrived: now}
	rank := queue.Rank{Priority: admit.PriorityFrom(c.Ctx)}
	call.flow, call.share, rank.Score = q.usage.offer(c, now)
	if q.Len() == 0 {
		q.trend.resume(now)
	}
	q.trend.step.joined++
	q.period.joined++
	q.review(now)
	if q.Len() >= cmp.Or(q.Max, MaxWaiting) {
		q.Shed(now, 2*longWait, fmt.Sprintf("%d calls wait for %s", q.Len(), q.What))
	}
	if q.Len() >= q.room(rank.Priority, call.share) && rank.Compare(q.waiters.Last().Rank) >= 0 {
		_ = q.refuse(rank.Priority, call, now)
		return nil
	}
	w := q.waiters.Join(rank, call)
	q.trim(now)
	return w
}

// Serve gives out up to this many turns, and returns how many were taken.
func (q *Queue) Serve(now time.Duration, turns int) (taken int) {
	if q.Len() == 0 {
		return 0
	}
	for q.Len() > 0 && taken < turns {
		w := q.waiters.First()
		stale := q.waiters.Order() == queue.ByRank && now-w.Call.arrived > q.maxWait(w)
		if stale && q.refusing() {
			q.waiters.Remove(w, q.refuse(w.Priority, w.Call, now))
			continue
		}
		if stale && !math.IsInf(w.Score, 1) {
			q.waiters.Defer() // its caller may be about to leave, and a fresh one's is not
			continue
		}
		q.waiters.Remove(w, nil)
		q.trend.step.served++
		taken += max(w.Call.Weight, 1)
	}
	q.review(now)
	return taken
}

// Lost hears of a caller that gave up, having waited this long in the queue.
func (q *Queue) Lost(now, waited time.Duration) {
	if waited <= shortWait || q.refusing() {
		return // shedding would not have saved it
	}
	q.EndPause(now)
	q.trend.step.lost++
	if q.trend.losing() {
		q.lostAt = now
		q.Shed(now, waited, fmt.Sprintf("callers give up after waiting %v for %s", waited.Round(time.Millisecond), q.What))
	}
}

// losesCallers reports whether callers are giving up, though it may not shed yet.
func (q *Queue) losesCallers(now time.Duration) bool {
	return q.lostAt > 0 && now-q.lostAt < time.Second
}

// Open lets every call go, and ends shedding.
func (q *Queue) Open(now time.Duration, reason string) (served int) {
	q.calm(now, reason)
	served = q.Len()
	for q.Len() > 0 {
		q.waiters.Remove(q.waiters.First(), nil)
	}
	return served
}

// Pretend returns the refusal of a dry run, in which nothing waits.
func (q *Queue) Pretend(c Call, now time.Duration, reason string) error {
	f, _, _ := q.usage.offer(c, now)
	q.Shed(now, longWait, reason)
	return q.refuse(admit.Normal, waiting{flow: f}, now)
}

func (q *Queue) refusing() bool { return q.shedding && !q.pause.on }

func (q *Queue) refusal() error {
	return &admit.Rejection{Reason: admit.ReasonOverloaded, Detail: "too many calls wait for " + q.What, RetryAfter: time.Second}
}

func (q *Queue) refuse(p admit.Priority, call waiting, now time.Duration) error {
	call.flow.shed++
	q.period.refused++
	q.refusedAt = now
	if rank := (queue.Rank{Priority: p, Score: call.share}); rank.Compare(q.edge) < 0 || now-q.edgeAt > time.Second {
		q.edge, q.edgeAt = rank, now
	}
	return q.refusal()
}

// setEdge takes the last waiter for the kind of call that will be refused.
func (q *Queue) setEdge(now time.Duration) {
	q.edge, q.edgeAt = queue.Rank{Priority: admit.Background, Score: math.Inf(1)}, now
	if q.Len() > 0 {
		q.edge = queue.Rank{Priority: q.waiters.Last().Priority, Score: q.waiters.Last().Call.share}
	}
}

// favoured reports whether a call ranks so far above those being shed that it
// should outlast a run of calls like itself.
func (q *Queue) favoured(p admit.Priority, share float64) bool {
	return p == admit.Critical || queue.Rank{Priority: p, Score: spread * share}.Compare(q.edge) < 0
}

func (q *Queue) maxWait(w *waiter) time.Duration {
	wait := shortWait + q.Slack + 2*q.trend.gap()
	if q.favoured(w.Priority, w.Call.share) {
		return favour * wait
	}
	return wait
}

// room returns the length that the queue may have with such a call at its end.
func (q *Queue) room(p admit.Priority, share float64) int {
	room := cmp.Or(q.Max, MaxWaiting)
	if !q.refusing() || q.favoured(p, share) {
		return room
	}
	return int(min(max((shortWait+q.Slack)/max(q.trend.gap(), 1), minRoom), time.Duration(room)))
}

// sweep refuses what has gathered while nothing was refused.
func (q *Queue) sweep(now time.Duration) {
	q.waiters.RemoveFunc(func(w *waiter) error {
		if now-w.Call.arrived > q.maxWait(w) && !q.favoured(w.Priority, w.Call.share) {
			return q.refuse(w.Priority, w.Call, now)
		}
		return nil
	})
	q.trim(now)
}

func (q *Queue) trim(now time.Duration) {
	for q.Len() > 0 {
		w := q.waiters.Last()
		if q.Len() <= q.room(w.Priority, w.Call.share) {
			return
		}
		q.waiters.Remove(w, q.refuse(w.Priority, w.Call, now))
	}
}
