// Package replica balances calls over the replicas of a service, and ejects one that
// fails or hangs while the others work (outlier ejection). The gRPC and tRPC
// adapters and "spillway proxy" use it. To use it in another client, call [Set.Pick]
// before each call and [Call.Done] after it.
//
// A call goes to the replica with the fewest calls in flight. Each replica is
// compared with the others and not with a fixed threshold, so a failure that happens
// everywhere ejects none. At most half are ejected, and if most look bad, all are
// used. An ejected replica gets an occasional call as a probe, and returns gradually
// once one succeeds.
//
// The package does not discover replicas or connect to them, and starts no
// goroutine.
package replica

import (
	"context"
	"slices"
	"sync"
	"time"
)

// forgetAfter is how long a replica is remembered once no call may go to it.
const forgetAfter = time.Minute

// A Set tracks the health of one service's replicas. The zero Set is ready to use.
// It is safe for concurrent use.
type Set struct {
	// OnChange, if set, is called when a replica is ejected or comes back. It must be
	// quick, and must not use the Set.
	OnChange func(Status)
	// Switches, if set, is called at each Pick. In a dry run, bad replicas are
	// reported but still get calls. While disabled, they are not reported either.
	Switches func() (dryRun, disabled bool)

	mu        sync.Mutex
	known     map[string]*replica
	addresses []string   // as last offered
	offered   []*replica // in the same order
	lastPick  time.Time
	picks     uint64  // numbers the calls
	round     float64 // each replica has one turn in a round
	routes    routes
	typical   time.Duration // of a call that is served

	dryRun, disabled bool // as of the last call
}

type replica struct {
	Status
	breaker
	withdrawn time.Time // when it was last on offer, if it no longer is

	turn     float64 // its round, and a random place in that
	pickedAt time.Time
	picked   uint64 // the number of its last call
	asked    int    // calls since its last reply
	judged   bool   // a result has come since its last call

	// Its load is the sum of these three.
	active    int     // calls in flight that are numbered from epoch on
	overdue   int     // calls that it left unanswered; any reply clears them
	refused   float64 // quick failures, fading since refusedAt
	refusedAt time.Time
	epoch     uint64
}

// A Result is how a call to a replica ended.
type Result uint8

// The results of a call.
const (
	Ignored   Result = iota // it says nothing of the replica, as when it was never sent
	Served                  // the replica answered, if only to say "not found"
	Failed                  // it answered with a failure, or could not be reached
	Shed                    // it is overloaded, so it gets fewer calls but is not ejected
	TimedOut                // it did not answer in time
	Cancelled               // the caller left before any answer
)

// A Call is one attempt, on its way to a replica.
type Call struct {
	// Index is the replica's place among the addresses given to [Set.Pick].
	Index int

	set     *Set
	replica *replica
	route   uint64
	number  uint64
	start   time.Time
	done    bool
}

type triedKey struct{}

type tried struct {
	mu        sync.Mutex
	addresses []string
}

// Spread returns a context for all the attempts of one call. Under it [Set.Pick]
// sends a retry or hedge to a replica that has not had the call yet, if one is in use.
func Spread(ctx context.Context) context.Context {
	return context.WithValue(ctx, triedKey{}, new(tried))
}

// Pick chooses a replica for a call, which must be ended by [Call.Done]. Route is
// what the call asks for, such as its method or path. Addresses are the replicas that
// it may go to, and must not be empty.
func (s *Set) Pick(ctx context.Context, route string, addresses []string) *Call {
	var avoid []string
	t, spread := ctx.Value(triedKey{}).(*tried)
	if spread {
		t.mu.Lock()
		defer t.mu.Unlock()
		avoid = t.addresses
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.offer(addresses, now)
	s.readSwitches()
	s.picks++
	i, hash := -1, s.routes.hash(route)
	if len(avoid) == 0 { // a retry is too precious to be a probe
		i = s.probe(now)
	}
	if i < 0 {
		i = s.choose(avoid, s.routes.failedOn(hash), now)
	}
	r := s.offered[i]
	s.endTurn(r)
	r.pickedAt, r.picked, r.judged = now, s.picks, false
	r.asked++
	r.active++
	r.InFlight++
	r.Calls++
	if spread {
		t.addresses = append(t.addresses, r.Address)
	}
	return &Call{Index: i, set: s, replica: r, route: hash, number: s.picks, start: now}
}

// Peek returns the index of a replica that is in use, for a call whose result should
// not be counted, such as a health check. Addresses must not be empty.
func (s *Set) Peek(addresses []string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.offer(addresses, now)
	s.readSwitches()
	i := s.choose(nil, nil, now)
	s.endTurn(s.offered[i])
	return i
}

// offer makes addresses the replicas to choose from and to compare with.
func (s *Set) offer(addresses []string, now time.Time) {
	s.lastPick = now
	if slices.Equal(addresses, s.addresses) {
		return
	}
	if s.known == nil {
		s.known = map[string]*replica{}
	}
	for _, r := range s.offered {
		r.withdrawn = now
	}
	s.addresses, s.offered = slices.Clone(addresses), make([]*replica, len(addresses))
	for i, address := range addresses {
		r := s.known[address]
		if r == nil {
			r = &replica{Status: Status{Address: address, State: Healthy}, pickedAt: now, picked: s.picks, judged: true}
			s.endTurn(r)
			s.known[address] = r
		}
		r.withdrawn, s.offered[i] = time.Time{}, r
	}
	for address, r := range s.known {
		if r.absentFor(now) > forgetAfter {
			delete(s.known, address)
		}
	}
}

func (r *replica) absentFor(now time.Time) time.Duration {
	if r.withdrawn.IsZero() {
		return 0
	}
	return now.Sub(r.withdrawn)
}

// Done records how the call ended. Only the first result counts.
func (c *Call) Done(result Result) {
	s, r := c.set, c.replica
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.done {
		return
	}
	c.done = true
	now := time.Now()
	r.InFlight--
	s.unload(c, result, now)
	switch result {
	case Served:
		s.routes.served(c.route)
		s.succeed(r, c, now)
	case Failed, TimedOut:
		r.Failures++
		// A slow failure says little of a replica that has served later calls meanwhile.
		s.fail(r, c.number, !s.routes.fail(c.route, r) && r.lastServed.Sub(c.start) < overtaken)
	case Shed, Ignored:
		r.judged = true
	case Cancelled:
		r.count(true) // so that what callers leave everywhere is expected of each replica
	}
}
