package spillway

import (
	"net"
	"time"
)

// Listener wraps l so that, while the CPU is overloaded, a flood of new connections
// and their TLS handshakes cannot starve the established ones. Wrap the TCP
// listener, and put TLS on top. While the CPU has room, connections pass through at
// once and unchanged.
func (g *Guard) Listener(l net.Listener) net.Listener { return g.shedder.Listener(l) }

// shedOnArrival asks about the CPU and memory before the breakers, so that a shed
// call costs little.
func (a *attempt) shedOnArrival() error {
	waited, err := a.r.guard.shedder.Arrive(a.caller, &a.load, &a.r.route, a.now, a.left())
	a.wouldShed = err != nil
	return a.shed(waited, err)
}

// shedOnStart asks about the resource's own queue, after every other wait.
func (a *attempt) shedOnStart() error {
	if a.wouldShed {
		return nil // or the shedder would count it as admitted too
	}
	return a.shed(a.r.guard.shedder.Start(a.caller, &a.load, a.now, a.left()))
}

func (a *attempt) shed(waited bool, err error) error {
	if waited {
		a.waited()
		if err == nil {
			err = a.caller.Err()
		}
	}
	return a.refuse(err, &a.plan.shedding)
}

// unload tells the shedder that the attempt is no longer load.
func (a *attempt) unload(now time.Duration, verdict Outcome) {
	a.r.guard.shedder.Done(a.caller, &a.load, now, verdict, a.stage == opened)
}
