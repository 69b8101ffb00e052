package overload

import "time"

const (
	// batchTime is the CPU time that one batch should fill. It is long beside a
	// lap and short beside what a caller notices.
	batchTime = 5 * time.Millisecond
	// clearLap is a lap that met no queue.
	clearLap = time.Millisecond
	// heavyTurn is most of the 10 ms after which Go preempts a goroutine. A call
	// that runs this long at its first turn will be back for more.
	heavyTurn = 8 * time.Millisecond
	// heavyLaps is how many laps such a call has to finish in, before the next is
	// let out anyway so that light calls are not stuck behind it.
	heavyLaps = 4
	// checkLaps is the fewest empty laps that show what other goroutines take.
	checkLaps = 2
	// checkEvery is the shortest time between such checks, unless a single call is
	// already too much. It grows while they agree, since a flood of new connections
	// looks like a background job for a moment, but a real one lasts.
	checkEvery = 100 * time.Millisecond
)

// A pace sizes the batches that a cpuGate lets out.
//
// Other goroutines may keep the CPU busy whatever we do. That shows as laps that
// stay long when no call is let out. Batches then grow, to take up to three
// quarters of the CPU, so that a background job cannot starve the service.
type pace struct {
	batch     float64
	lap       time.Duration // the last
	others    time.Duration // how long a lap takes with none of our calls in it
	hold      int           // empty laps still to run
	checking  bool          // they are to measure others, not to wait for a heavy call
	checkedAt time.Duration
	agreed    int // checks in a row that found others
}

// share returns the CPU time that a batch should take.
func (p *pace) share() time.Duration { return batchTime + min(3*p.others, 60*time.Millisecond) }

// cycle returns how long a batch and its lap should take.
func (p *pace) cycle() time.Duration { return p.share() + p.others }

// timesTurn reports whether to wait for a batch to start before its lap. That
// keeps batches from piling up on one processor while another runs the laps, but
// would give a background job two turns to the batch's one.
func (p *pace) timesTurn() bool { return p.others <= clearLap || p.batch < 2 }

// note learns from a lap. A clear one shows that others are gone, but a merely
// short one may be luck.
func (p *pace) note(lap time.Duration) {
	if lap <= clearLap {
		p.others, p.agreed, p.hold, p.checking = 0, 0, 0, false
	} else if lap < p.others {
		p.others -= (p.others - lap) / 8
	}
}

// next returns the size of the next batch. The last one had served calls, which
// took turn to have their first turn on the CPU, and was followed by lap.
func (p *pace) next(now time.Duration, served int, turn, lap time.Duration) int {
	last := p.lap
	p.note(lap)
	p.lap, p.batch = lap, max(p.batch, 1)
	// How many times over the batch would have fitted in its share.
	fit := float64(p.share()) / float64(max(turn+lap-p.others, 1))
	switch {
	case p.hold > 1:
		p.hold--
	case p.hold == 1 && p.checking && lap < last*3/4:
		// Still draining: what came in during one lap takes the next to read.
	case p.hold == 1:
		if p.checking {
			p.others, p.checkedAt, p.agreed = lap, now, min(p.agreed+1, 5)
		}
		p.hold, p.checking = 0, false
	case served == 0:
	case served == 1 && turn >= heavyTurn:
		if p.batch = 1; lap > clearLap {
			p.hold = heavyLaps
		}
	case fit < 1:
		p.batch = max(float64(served)*fit, 1)
		if lap > clearLap && (served == 1 || now-p.checkedAt > checkEvery+time.Duration(p.agreed*p.agreed)*p.others) {
			p.hold, p.checking = checkLaps, true
		}
	case served == int(p.batch):
		p.batch = min(p.batch*min(fit, 3), maxWaiting)
	}
	if p.hold > 0 {
		return 0
	}
	return int(p.batch)
}
