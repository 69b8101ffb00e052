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
	// emptyLaps is the most laps in a row that let no call out.
	emptyLaps = 4
	// recheckEvery is the shortest time between runs of empty laps, unless a
	// single call is already too much.
	recheckEvery = 500 * time.Millisecond
)

// A pace sizes the batches that a cpuGate lets out.
//
// Other goroutines may keep the CPU busy whatever we do. That shows as laps that
// stay long when no call is let out. Batches then grow, to take up to three
// quarters of the CPU, so that a background job cannot starve the service.
type pace struct {
	batch     float64
	others    time.Duration // how long a lap takes with none of our calls in it
	hold      int           // empty laps still to run
	shortest  time.Duration // of the present run of them
	blameless bool          // the run is to measure others, not to wait for a heavy call
	checkedAt time.Duration
}

// cycle returns how long a batch and its lap should take.
func (p *pace) cycle() time.Duration {
	return batchTime + p.others + min(3*p.others, 60*time.Millisecond)
}

// idle notes a lap after which no call was waiting.
func (p *pace) idle(lap time.Duration) { p.others, p.hold = min(p.others, lap), 0 }

// next returns the size of the next batch. The last one had served calls, which
// took turn to have their first turn on the CPU, and was followed by lap.
func (p *pace) next(now time.Duration, served int, turn, lap time.Duration) int {
	p.batch, p.others = max(p.batch, 1), min(p.others, lap)
	took := turn + lap
	switch {
	case p.hold > 0:
		p.hold--
		if p.shortest = min(p.shortest, lap); lap > clearLap && p.hold > 0 {
			return 0
		}
		if p.hold = 0; p.blameless {
			p.others, p.checkedAt = p.shortest, now
		}
	case served == 0:
	case turn >= time.Duration(served)*heavyTurn:
		p.batch = 1
		return p.pause(lap, false)
	case took > p.cycle():
		p.batch = max(float64(served)*float64(p.cycle())/float64(took), 1)
		if served == 1 || now-p.checkedAt > recheckEvery {
			return p.pause(lap, true)
		}
	case served == int(p.batch):
		p.batch = min(p.batch*min(float64(p.cycle())/float64(max(took, 1)), 2), maxWaiting)
	}
	return int(p.batch)
}

// pause starts a run of empty laps, unless the last lap showed the CPU to be free.
func (p *pace) pause(lap time.Duration, blameless bool) int {
	if lap <= clearLap {
		return int(p.batch)
	}
	p.hold, p.shortest, p.blameless = emptyLaps, lap, blameless
	return 0
}
