package bulkhead

import (
	"context"
	"slices"
)

// A dryCall is a dry run's call at a bulkhead that a fleet shares. It runs at once,
// and the store's answer decides afterwards whether it would have been refused. It
// is guarded by Bulkhead.mu.
type dryCall struct {
	weight  int64
	after   int64 // only the answer to a later request can refuse it
	refused func(error)
	holds   bool // it has its slots
	ended   bool
}

// AcquireDry is Acquire for a dry run, and never waits. If only the fleet's store
// can tell that the call would be refused, refused is called later, on another goroutine.
func (b guarded) AcquireDry(n int, refused func(error)) (slot, error) {
	b.mu.Lock()
	ls, c := b.lease, &dryCall{weight: weight(n), refused: refused}
	if ls == nil {
		b.mu.Unlock()
		s, _, err := b.Acquire(context.Background(), n, b.timeline.Now(), 0)
		return s, err
	}
	defer b.mu.Unlock()
	if err := b.fits(c.weight); err != nil {
		return slot{}, err
	}
	if int64(b.inFlight())+c.weight > b.limit.Load() {
		return slot{}, refusal(detailFleetFull)
	}
	if len(ls.undecided) >= defaultMaxQueue {
		return slot{}, nil // the store is far behind, and with no evidence a call is admitted
	}
	c.after, ls.undecided = ls.asked, append(ls.undecided, c)
	if b.serve(); !c.holds && ls.degraded {
		ls.undecided = slices.DeleteFunc(ls.undecided, func(other *dryCall) bool { return other == c })
		return slot{}, refusal(detailFleetFull)
	}
	return slot{dry: c}, nil
}

// decideDry gives slots to the dry calls that the lease has room for, and reports
// those that were waiting for the answer to a request up to answered.
func (b *Bulkhead) decideDry(answered int64) {
	b.lease.undecided = slices.DeleteFunc(b.lease.undecided, func(c *dryCall) bool {
		switch {
		case b.leased(c.weight) && b.free.Load()+queued >= c.weight:
			if c.holds = !c.ended; c.holds {
				b.free.Add(-c.weight)
			}
		case c.after < answered:
			go c.refused(refusal(detailFleetFull))
		default:
			return false
		}
		return true
	})
}

func (b *Bulkhead) releaseDry(c *dryCall) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.ended = true; c.holds {
		b.free.Add(c.weight)
		b.serve()
	}
}

// dryDemand returns the slots that the undecided calls need. Those that have ended
// may never have run side by side, so only the heaviest of them counts.
func (ls *lease) dryDemand() int64 {
	var running, ended int64
	for _, c := range ls.undecided {
		if c.ended {
			ended = max(ended, c.weight)
		} else {
			running += c.weight
		}
	}
	return running + ended
}
