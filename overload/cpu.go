package overload

import (
	"context"
	"fmt"
	"hash/maphash"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// lapLimit is the time between laps while calm, and the longest that one may
	// take before calls start to queue.
	lapLimit = 10 * time.Millisecond
	// dryLapLimit is the lap at which a dry run takes the CPU to be swamped.
	dryLapLimit = 250 * time.Millisecond
)

// A cpuGate keeps calls out of the scheduler's run queue while that is long.
//
// When the CPU is full, requests wait in the kernel and in the run queue, where
// no middleware sees them and handlers still look fast. So while calls arrive, a
// goroutine runs laps of the route that they take. If a call finds a lap overdue
// it joins the queue, which costs next to no CPU, and the goroutine lets a batch
// out after each lap: that is, as fast as the CPU gets through them.
type cpuGate struct {
	due atomic.Int64 // calls before this time pass unseen

	queue
	seed        maphash.Seed
	track       track
	off, dryRun bool
	runner      chan struct{} // closed when the goroutine ends; nil if there is none
	lapBegan    time.Duration
	delay       time.Duration // the last lap
	pace        pace          // belongs to the goroutine
}

// A track is the way that a request takes to the CPU.
type track interface {
	// lap returns when the calling goroutine has been all the way round.
	lap()
	close()
}

func (g *cpuGate) admit(ctx context.Context, now time.Duration) (waited bool, err error) {
	g.mu.Lock()
	switch {
	case g.off || int64(now) < g.due.Load() || !g.watch(now):
	case !g.dryRun:
		return true, g.wait(ctx, rankOf(ctx, g.seed, now), now, now)
	case max(g.delay, now-g.lapBegan) > dryLapLimit:
		err = g.pretend(now, func() string {
			return fmt.Sprintf("calls wait %v for the CPU", max(g.delay, now-g.lapBegan).Round(time.Millisecond))
		})
	}
	g.mu.Unlock()
	return false, err
}

// run serves the queue until nobody is in it and the CPU has caught up. A
// background job may never let it, so two laps with nobody waiting will do, but
// not in a surge: calls would get in unseen, and be taken for such a job.
func (g *cpuGate) run(began time.Duration) {
	var started sync.WaitGroup
	var served, idle int
	for timed := false; ; {
		turned := began
		if served > 0 && timed {
			started.Wait()
			turned = g.timeline.Now()
		}
		g.track.lap()

		g.mu.Lock()
		now := g.timeline.Now()
		g.delay, g.lapBegan = now-began, now
		if idle++; len(g.waiters) > 0 {
			idle = 0
		} else if idle >= 2 && !g.shedding || now-turned <= clearLap {
			g.pace.note(now - turned)
			defer close(g.runner)
			g.runner = nil
			g.mu.Unlock()
			return
		}
		batch := g.pace.next(now, served, turned-began, now-turned)
		g.follow(now)
		if began, timed = now, g.pace.timesTurn(); timed {
			served = g.serve(now, batch, &started)
		} else {
			served = g.serve(now, batch, nil)
		}
		g.mu.Unlock()
	}
}

// follow tells the queue what to expect of the pace.
func (g *cpuGate) follow(now time.Duration) {
	cycle := g.pace.cycle()
	if cycle > 2*max(g.stride, lapLimit) {
		g.trend = trend{began: now} // it was slow for want of knowing about a background job
	}
	g.stride, g.ready = cycle, 2*int(g.pace.batch)
}

// giveWay lets in the requests that a call from the latency gate's queue would
// otherwise keep out. Go runs woken goroutines ahead of those that the poller has
// found, so a long queue could hide every new request until it was empty.
func (g *cpuGate) giveWay(now time.Duration) {
	if int64(now) < g.due.Load() {
		return
	}
	g.mu.Lock()
	g.watch(now)
	overdue := now-g.lapBegan > surgeWait+g.stride
	g.mu.Unlock()
	if overdue {
		runtime.Gosched()
	}
}

// watch starts the laps, and reports whether they were running already.
func (g *cpuGate) watch(now time.Duration) (running bool) {
	if g.runner != nil || g.off {
		return g.runner != nil
	}
	g.runner, g.lapBegan = make(chan struct{}), now
	g.due.Store(int64(now + lapLimit))
	go g.run(now)
	return false
}

func (g *cpuGate) update(on, dryRun bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.off == !on && g.dryRun == dryRun {
		return
	}
	g.off, g.dryRun = !on, dryRun
	g.open()
	if on {
		g.due.Store(0)
	} else {
		g.due.Store(math.MaxInt64)
	}
}

// close follows an update that switched the gate off.
func (g *cpuGate) close() {
	g.mu.Lock()
	runner := g.runner
	g.mu.Unlock()
	if runner != nil {
		<-runner
	}
	g.track.close()
}

func (g *cpuGate) status(now time.Duration) (delay time.Duration, waiting int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.runner != nil {
		return max(g.delay, now-g.lapBegan), len(g.waiters)
	}
	if now-g.lapBegan > time.Second {
		return 0, 0
	}
	return g.delay, 0
}
