package bulkhead

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/spillway/spillway/internal/queue"
	"github.com/spillway/spillway/ratelimit"
)

// A Fleet keeps the slots that several processes share. Package spillredis
// provides one. Its methods must be safe for concurrent use.
type Fleet interface {
	// LeaseSlots atomically records a request, and returns how many slots its holder
	// may use from now on. That many slots, or Held if it is more, are reserved for
	// the holder until its next request or until Life has passed. LeaseSlots must
	// return within about a second.
	LeaseSlots(SlotRequest) (int64, error)
	// State must not block.
	State() ratelimit.FleetState
}

// A SlotRequest says what one holder has and wants of a shared limit.
type SlotRequest struct {
	// Name identifies the limit, and Holder the process.
	Name, Holder string
	// Number grows with each request. A request that arrives after one with a higher
	// Number must change nothing.
	Number int64
	// Limit is the slots of the whole fleet.
	Limit int64
	// Held is how many the holder may be using, and Wanted how many it has calls
	// for. Fewer than Least are of no use to it.
	Held, Wanted, Least int64
	// Life is how long the lease lasts.
	Life time.Duration
}

const (
	// leaseLife is how long a killed instance keeps its slots. A live one renews
	// them, or finds the store gone, well within it.
	leaseLife  = 3 * time.Second
	renewEvery = 500 * time.Millisecond
	// An instance that is short of slots asks again after a pause that grows from
	// minPoll to maxPoll. Its claim for calls that were refused stands for maxPoll.
	minPoll = 4 * time.Millisecond
	maxPoll = 50 * time.Millisecond
	// answerWait bounds a call's wait for the request under way, and then its own.
	answerWait = 2 * time.Second
)

// A lease is a Bulkhead's part of a fleet's slots. It is guarded by Bulkhead.mu.
// An instance holds only the slots that it has calls for, and lowers granted
// before it says so, which is why the fleet is never over its limit.
type lease struct {
	fleet        Fleet
	name, holder string

	granted  int64
	degraded bool          // granted is this instance's share, as the store is away
	asked    int64         // the number of the latest request
	changed  chan struct{} // closed when there is news for the store
	renewing bool

	undecided []*dryCall // oldest first
}

// Join shares b through f, which may be nil, if its Config.Scope is not local.
// Call it again after an Update.
func (b guarded) Join(f Fleet, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if ls := b.lease; f == nil || !b.rule.Load().shared || ls != nil && ls.fleet == f && ls.name == name {
		return
	}
	b.setLease(&lease{fleet: f, name: name, holder: rand.Text()})
	b.serve()
}

func (b *Bulkhead) setLease(ls *lease) {
	if b.lease != nil {
		b.lease.notify()
	}
	b.lease = ls
	b.markQueued()
}

func (ls *lease) notify() {
	if ls.changed != nil {
		close(ls.changed)
		ls.changed = nil
	}
}

// share is what an instance may use without asking the others.
func (ls *lease) share(limit int64) int64 {
	return max(limit/int64(max(ls.fleet.State().Instances, 1)), 1)
}

// demandChanged tells the store. A goroutine does that for as long as there are calls.
func (b *Bulkhead) demandChanged() {
	ls := b.lease
	if ls.notify(); ls.renewing || b.idle() {
		return
	}
	ls.renewing, ls.granted = true, 0
	if ls.degraded = ls.fleet.State().Degraded; ls.degraded {
		ls.granted = ls.share(b.limit.Load())
	}
	go b.renew(ls)
}

func (b *Bulkhead) idle() bool { return b.inFlight()+b.waiters.Len()+len(b.lease.undecided) == 0 }

// leased reports whether the lease has room for a call. A share that is too small
// for it lets it run alone.
func (b *Bulkhead) leased(weight int64) bool {
	running := int64(b.inFlight())
	return running+weight <= b.lease.granted || b.lease.degraded && running == 0
}

func (b *Bulkhead) renew(ls *lease) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for poll := minPoll; ; {
		req, changed, had := b.request(ls), make(chan struct{}), ls.granted
		ls.changed = changed
		b.ask(ls, req)
		if b.lease == ls {
			b.grant()
			b.refuseUnserved(req.Number)
			b.decideDry(req.Number)
		}
		idle := b.lease != ls || b.idle()
		if idle && (req.Wanted == 0 || ls.degraded) {
			ls.renewing = false
			return
		}

		pause := renewEvery
		if ls.granted != had {
			poll = minPoll
		}
		switch {
		case ls.degraded:
			pause, changed = 2*maxPoll, nil
		case b.waiters.Len()+len(ls.undecided) > 0:
			pause, poll = poll, min(2*poll, maxPoll)
		case idle || req.Wanted != int64(b.inFlight()):
			pause = maxPoll
		}
		b.mu.Unlock()
		_ = b.timeline.Sleep(context.Background(), pause, changed) // the context never ends
		b.mu.Lock()
	}
}

// request gives up the slots that no call wants, and says what is left.
func (b *Bulkhead) request(ls *lease) SlotRequest {
	ls.asked++
	req := SlotRequest{Name: ls.name, Holder: ls.holder, Number: ls.asked, Limit: b.limit.Load(), Least: 1, Life: leaseLife}
	if b.lease != ls {
		return req
	}
	running := int64(b.inFlight())
	req.Wanted = running + ls.dryDemand()
	for _, w := range b.waiters.Waiters() {
		req.Wanted += w.Call.weight
	}
	if b.waiters.Len() > 0 {
		req.Least = b.waiters.First().Call.weight
	}
	if !ls.degraded {
		ls.granted = min(ls.granted, req.Wanted)
	}
	req.Held = max(running, min(ls.granted, req.Wanted))
	return req
}

// ask releases b.mu while it waits for the store.
func (b *Bulkhead) ask(ls *lease, req SlotRequest) {
	if !ls.fleet.State().Degraded {
		b.mu.Unlock()
		granted, err := ls.fleet.LeaseSlots(req)
		b.mu.Lock()
		if err == nil {
			ls.granted, ls.degraded = granted, false
			return
		}
	}
	ls.granted, ls.degraded = ls.share(req.Limit), true
}

// refuseUnserved turns away the calls that stayed only to hear this request's answer.
func (b *Bulkhead) refuseUnserved(request int64) {
	now := b.timeline.Now()
	b.waiters.RemoveFunc(func(w *queue.Waiter[waiting]) error {
		if (w.Call.after < request || b.lease.degraded) && w.Call.until <= now {
			return refusal(detailFleetFull)
		}
		return nil
	})
	b.grant()
}
