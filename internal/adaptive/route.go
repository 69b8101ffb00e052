package adaptive

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
)

const (
	// tickEvery is how often a limit is looked at, whether or not calls end.
	tickEvery = 50 * time.Millisecond
	// idleAfter is how long a limit stays when nothing is shed and its queue does not grow.
	idleAfter = time.Second
	// maxRest is the longest that mistakes put off a route's next limit.
	maxRest = time.Minute
)

// An End is what a call's end says about its route.
type End uint8

// The ends of a call.
const (
	Served    End = iota
	Failed        // the work returned an error
	Abandoned     // the caller gave up, or the time ran out
	Unknown       // nothing, as when a later rule refused the call
)

// EndOf returns the End of a call that ran with ctx.
func EndOf(ctx context.Context, outcome admit.Outcome) End {
	switch {
	case ctx.Err() != nil:
		return Abandoned
	case outcome == admit.Success:
		return Served
	case outcome == admit.Failure:
		return Failed
	}
	return Unknown
}

// Routes is what the routes of one owner share.
type Routes struct {
	Timeline *admit.Timeline
	// Shortage, if set, hears how long calls wait.
	Shortage *Shortage
	// Changed, if set, hears when a route starts and stops shedding.
	Changed func(now time.Duration, c Change)

	peers peers

	mu      sync.Mutex
	mode    Mode
	limited map[*Route]bool
}

// A Mode says how routes act on evidence.
type Mode struct {
	Off    bool // they set no limit
	DryRun bool // they refuse what is over a limit, and expect to be ignored
	Eager  bool // they shed once a limit is proven, before any caller gives up
	// These are for their queues.
	Slack      time.Duration
	MaxWaiting int
}

// SetMode changes the mode, which lifts every limit.
func (rs *Routes) SetMode(mode Mode) {
	rs.mu.Lock()
	same := rs.mode == mode
	rs.mode = mode
	rs.mu.Unlock()
	if same {
		return
	}
	for _, r := range rs.Limited() {
		r.mu.Lock()
		r.lift(rs.Timeline.Now(), "the rule was changed")
		r.mu.Unlock()
	}
}

// Limited returns the routes that have a limit.
func (rs *Routes) Limited() []*Route {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.Collect(maps.Keys(rs.limited))
}

// A Route is one kind of call, with a limit of its own while its calls queue.
// The zero value is ready to use. With no limit, no call waits for its lock.
type Route struct {
	Name string

	calls   InFlight
	limited atomic.Bool
	latency atomic.Int64 // the mean of the last few dozen calls; 0 if unknown

	mu        sync.Mutex
	evidence  evidence
	gate      *gate // nil unless limited
	rest      time.Duration
	restUntil time.Duration
}

// A gate is a Route's limit and queue.
type gate struct {
	routes *Routes
	*limit
	queue Queue
	Mode
	neededAt  time.Duration
	peak      int // of the queue
	stopTimer func() bool
}

// Latency returns the mean latency of r's last few dozen calls, or 0 if unknown.
func (r *Route) Latency() time.Duration { return time.Duration(r.latency.Load()) }

// WaitUntil returns how long a call to r may queue, so that it still has time to run.
func (r *Route) WaitUntil(now, left time.Duration) time.Duration {
	if left == admit.Forever {
		return left
	}
	return now + left - min(2*r.Latency(), left/2)
}

// Enter admits a call that has this much time left, and reports whether it may
// have waited. Unless there is an error, the call must [Route.Leave].
func (r *Route) Enter(ctx context.Context, now, left time.Duration) (waited bool, err error) {
	if !r.limited.Load() {
		r.calls.Entered.Add(1)
		return false, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	g, c := r.gate, Call{Ctx: ctx, Route: r, Until: r.WaitUntil(now, left)}
	switch {
	case g == nil:
	case r.calls.Count() < g.calls() && g.queue.Len() == 0:
		g.queue.Pass(c, now)
	case g.DryRun:
		g.neededAt = now
		return false, g.queue.Pretend(c, now, fmt.Sprintf("calls to %q queue behind the handler", r.Name))
	default:
		g.reached = true
		return true, g.queue.Wait(c, now)
	}
	r.calls.Entered.Add(1)
	return false, nil
}

// Leave ends a call that waited and then ran for these times.
func (r *Route) Leave(ctx context.Context, routes *Routes, now, waited, took time.Duration, end End) {
	r.calls.Ended.Add(1)
	if r.limited.Load() {
		r.mu.Lock()
	} else if !r.mu.TryLock() {
		return // a route this busy can spare a sample
	}
	defer r.mu.Unlock()
	if mean := r.Latency(); end != Unknown && mean == 0 {
		r.latency.Store(int64(took + 1))
	} else if end != Unknown {
		r.latency.Store(int64(mean + (took+1-mean)/32))
	}
	g := r.gate
	if g == nil {
		ended := r.calls.Ended.Load()
		at := surroundings{r.calls.Entered.Load(), ended, routes.peers.count.Load() > 0, routes.Shortage}
		if s, ok := r.evidence.observe(now, took, end, at); ok && now >= r.restUntil {
			r.impose(routes, s, now)
		}
		return
	}
	if g.DryRun {
		return
	}
	if g.phase == trial && !g.settled {
		routes.Shortage.Report(now, took-seconds(g.floor)-shortWait/2)
	}
	g.observe(now, took, end, r.calls.Count(), g.queue.shedding || routes.Shortage.Share(now) > 0)
	g.queue.Ended(Call{Ctx: ctx, Route: r}, now, waited, took, end)
	r.follow(now)
}

func (r *Route) impose(routes *Routes, s suspicion, now time.Duration) {
	routes.mu.Lock()
	defer routes.mu.Unlock()
	mode := routes.mode
	if mode.Off || mode.DryRun && !s.sure {
		return
	}
	if routes.limited == nil {
		routes.limited = map[*Route]bool{}
	}
	routes.limited[r] = true
	routes.peers.count.Add(1)
	g := &gate{routes: routes, limit: newLimit(s, &routes.peers, now, r.calls.Count()), Mode: mode, neededAt: now}
	g.queue = Queue{Mu: &r.mu, Timeline: routes.Timeline, Shortage: routes.Shortage, What: "the handler", Slack: mode.Slack, Max: mode.MaxWaiting, Unproven: !g.DryRun,
		Changed: func(now time.Duration, c Change) {
			if routes.Changed != nil {
				c.Route, c.Reason = r.Name, fmt.Sprintf("%q: %s", r.Name, c.Reason)
				routes.Changed(now, c)
			}
		}}
	r.gate = g
	r.limited.Store(true)
	r.watch(g)
}

// watch lifts g's limit once it is not needed. A queue that has stopped growing
// and whose callers still wait goes back to the service.
func (r *Route) watch(g *gate) {
	g.stopTimer = g.routes.Timeline.AfterFunc(tickEvery, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.gate != g {
			return
		}
		r.watch(g)
		now := g.routes.Timeline.Now()
		if !g.DryRun {
			if g.queue.shedding || g.reached && g.routes.Shortage.Share(now) > 0 {
				g.neededAt, g.peak = now, 0
			} else if g.phase == trial || g.queue.losesCallers(now) || g.queue.Len() > g.peak+g.peak/20 {
				g.neededAt, g.peak = now, g.queue.Len()
			}
			if r.calls.Count() == 0 || g.queue.Len() == 0 && g.phase != trial {
				g.endedAt = now // nobody is held up
			}
			g.tick(now)
		}
		idle := idleAfter + seconds(g.floor)
		if g.queue.Len() > 0 && g.peak > 0 {
			idle += longWait // a mild overload grows by fits and starts
		}
		if now-g.neededAt > idle {
			if g.retries > 0 && g.promised > 0 {
				r.regret(now) // the service was slower, and nothing had to be shed
			}
			r.lift(now, "its calls no longer queue")
		} else if !g.DryRun {
			r.follow(now)
		}
	})
}

// follow acts on the state of the limit.
func (r *Route) follow(now time.Duration) {
	g := r.gate
	if g.phase == mistaken {
		if !g.proven {
			r.regret(now)
		}
		r.lift(now, "its calls are slow whatever the limit")
		return
	}
	if g.proven && g.queue.shedding {
		r.rest = 0
	}
	g.queue.Unproven = !g.proven
	if g.Eager && g.queue.Len() > 0 {
		g.queue.Shed(now, 0, "")
	}
	g.reached = g.reached || g.queue.Len() > 0
	r.calls.Entered.Add(int64(g.queue.Serve(now, g.calls()-r.calls.Count())))
}

// regret learns from a limit that was not needed, and puts off the next.
func (r *Route) regret(now time.Duration) {
	r.rest = min(max(2*r.rest, time.Second, 2*(now-r.gate.began)), maxRest)
	r.restUntil = now + r.rest
	if r.gate.alone() { // else the others may be what kept it slow
		r.evidence.accept()
	}
}

func (r *Route) lift(now time.Duration, reason string) {
	g := r.gate
	if g == nil {
		return
	}
	g.stopTimer()
	r.gate = nil
	r.limited.Store(false)
	r.calls.Entered.Add(int64(g.queue.Open(now, reason)))
	r.evidence.strained = !g.queue.Unproven
	r.evidence.restart(now, r.calls.Entered.Load(), r.calls.Ended.Load())
	g.routes.mu.Lock()
	defer g.routes.mu.Unlock()
	delete(g.routes.limited, r)
	g.routes.peers.count.Add(-1)
}

// Inspect calls f with r's limit and queue, if it has them.
func (r *Route) Inspect(f func(limit int, q *Queue)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g := r.gate; g != nil {
		f(g.calls(), &g.queue)
	}
}
