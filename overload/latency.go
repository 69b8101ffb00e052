package overload

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/adaptive"
)

// lateFor is the least time for which a slow call has its route watched.
const lateFor = 2 * time.Second

// A Route is what a Shedder knows of one kind of call: how long it usually takes.
// The zero value is ready to use. It must not be copied, or shared between Shedders.
type Route struct {
	lateUntil, behindUntil atomic.Int64 // behindUntil is never the later

	mu       sync.Mutex
	baseline adaptive.Baseline
}

// keepBehind stops the route being let go for want of samples.
func (r *Route) keepBehind(now time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	until := int64(now + lateFor)
	r.lateUntil.Store(max(until, r.lateUntil.Load()))
	r.behindUntil.Store(max(until, r.behindUntil.Load()))
}

// A latencyGate limits the calls in flight when they queue behind the handlers.
//
// It covers only routes that have lately been slower than their own baseline, so
// a slow route holds up no healthy one. They share one limit, since they may well
// share one bottleneck, and then only a cut to all of them shows it.
type latencyGate struct {
	limited    atomic.Bool
	correction atomic.Pointer[adaptive.Correction] // nil until there is one

	queue
	seed    maphash.Seed
	off     bool
	limit   adaptive.Limit
	running int
	// shift numbers the count in running, which starts afresh if its calls hang.
	shift uint32
}

// covers reports whether calls to r go through the gate. A hint is enough to have
// them watched, but a healthy route gives such hints all the time if its latency
// varies, so it takes more to make them wait for a limit.
func (g *latencyGate) covers(r *Route, now time.Duration) bool {
	return int64(now) < r.lateUntil.Load() && (!g.limited.Load() || int64(now) < r.behindUntil.Load())
}

// admit lets in a call to a late route, and returns the shift that counts it, or 0.
func (g *latencyGate) admit(ctx context.Context, arrived, now time.Duration) (shift uint32, waited bool, err error) {
	g.mu.Lock()
	g.arrive(now, 1)
	shift = g.shift
	switch limit := g.limit.Value(); {
	case g.off:
		shift = 0
	case limit == 0 || g.running < limit && len(g.waiters) == 0:
		g.running++
	case g.limit.DryRun:
		shift, err = 0, g.pretend(now, g.limit.Reason)
	default:
		if err := g.wait(ctx, rankOf(ctx, g.seed, now), arrived, now); err != nil {
			return 0, true, err
		}
		g.mu.Lock()
		shift, waited = g.shift, true
	}
	g.mu.Unlock()
	return shift, waited, err
}

// arrive tells the limit of n calls, and starts a new shift if that voids it.
func (g *latencyGate) arrive(now time.Duration, n int) {
	if g.limit.Arrive(now, n) {
		g.running = 0
		g.shift++
		g.follow(now)
	}
}

func (g *latencyGate) done(t Ticket, now time.Duration, outcome admit.Outcome) {
	var sample adaptive.Sample
	var late bool
	if outcome != admit.Ignored {
		sample, late = g.observe(t.route, now, max(now-t.start, 0), outcome == admit.Success)
	}
	draining := outcome == admit.Ignored && g.limited.Load() && g.covers(t.route, now)
	if !late && !draining && t.shift == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if draining && g.limit.Drain(now, t.start) {
		t.route.keepBehind(now)
	}
	if late && !g.off {
		if t.shift == 0 {
			g.arrive(now, 0) // or this call would revive the limit of a surge long past
		}
		g.limit.Observe(now, sample, max(g.running, 1))
	}
	if t.shift == g.shift && g.running > 0 {
		g.running--
	}
	g.follow(now)
}

// observe teaches r, and reports whether the limit should hear of the call too.
func (g *latencyGate) observe(r *Route, now, took time.Duration, ok bool) (adaptive.Sample, bool) {
	late := g.covers(r, now)
	if late {
		r.mu.Lock()
	} else if !r.mu.TryLock() {
		return adaptive.Sample{}, false // a route this busy can spare a sample
	}
	defer r.mu.Unlock()
	if c := g.correction.Load(); c != nil {
		r.baseline.Correct(*c, late)
	}
	sample, useful := r.baseline.Observe(took, ok, late && g.limited.Load())
	if useful && r.baseline.Late(sample) {
		// It runs out, so that a route that gets no calls through is let go.
		until := int64(now + lateFor + 4*took)
		if r.baseline.Behind(sample) {
			r.behindUntil.Store(until)
		}
		r.lateUntil.Store(max(until, r.behindUntil.Load()))
		late = g.covers(r, now)
	}
	return sample, useful && late
}

// follow acts on the state of the limit.
func (g *latencyGate) follow(now time.Duration) {
	limit := g.limit.Value()
	g.limited.Store(limit > 0)
	if c := g.limit.Correction(); c != or(g.correction.Load(), adaptive.Correction{}) {
		g.correction.Store(new(c))
	}
	g.linger = min(4*g.limit.Latency(), time.Second)
	if g.trial = 0; g.limit.OnTrial() {
		g.trial = g.limit.Patience()
	}
	if limit == 0 {
		limit = g.running + maxWaiting
	}
	if len(g.waiters) > 0 {
		g.running += g.serve(now, limit-g.running, nil)
	}
}

func (g *latencyGate) update(on, dryRun bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.off == !on && g.limit.DryRun == dryRun {
		return
	}
	g.off = !on
	g.running += len(g.waiters)
	g.open()
	g.limit.Reset(dryRun)
	g.limited.Store(false)
}

func (g *latencyGate) status(now time.Duration) (limit int, reason string, waiting int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.limit.Stale(now) {
		return 0, "", len(g.waiters)
	}
	return g.limit.Value(), g.limit.Reason(), len(g.waiters)
}
