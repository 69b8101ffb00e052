package trouble

import "time"

const (
	// Trouble starts when bad calls exceed one in ten by evidence, which is a CUSUM
	// test. Ten bad calls in a row are enough, and a steady 3 % almost never is.
	goodPerBad = 9
	evidence   = 10
	// forgetAfter is the gap between bad calls after which they no longer add up.
	forgetAfter = 10 * time.Minute

	// Trouble ends after a hold with under one bad call in calmCalls.
	calmCalls = 20
	// Each relapse doubles the hold, so that a resource that flaps is reported seldom.
	minHold, maxHold = 15 * time.Second, 8 * time.Minute
	// With fewer than fewCalls to judge by, the hold is at least quietHold.
	fewCalls  = 5
	quietHold = time.Minute
)

// Counts are a resource's running totals.
type Counts struct {
	Successes, Failures uint64
	// Broken counts the refusals of breakers and the throttle, and Limited all others.
	Broken, Limited uint64
}

// Calls returns the sum.
func (c Counts) Calls() uint64 { return c.Successes + c.Failures + c.Broken + c.Limited }

func (c Counts) minus(d Counts) Counts {
	return Counts{c.Successes - d.Successes, c.Failures - d.Failures, c.Broken - d.Broken, c.Limited - d.Limited}
}

// A Detector follows one kind of bad call. The zero value follows failures, and
// the breakers' refusals that they lead to, so that an outage is one episode.
type Detector struct {
	// Limits makes it follow the other refusals instead.
	Limits bool
	// Active is set during an episode of trouble.
	Active bool
	// Since and Until bound the latest episode, as far as it is known.
	Since, Until time.Duration

	seen, atSince, atUntil Counts
	score                  float64
	lastBad, ended, hold   time.Duration
}

// Episode returns the calls between Since and Until.
func (d *Detector) Episode() Counts { return d.atUntil.minus(d.atSince) }

func (d *Detector) split(c Counts) (bad, good uint64) {
	if d.Limits {
		return c.Limited, c.Calls() - c.Limited
	}
	return c.Failures + c.Broken, c.Successes
}

// Resume passes over the successes since the last Observe, which would otherwise
// hide the bad calls that are about to come.
func (d *Detector) Resume(total Counts) {
	if !d.Active {
		d.score = max(d.score-float64(total.Successes-d.seen.Successes)/goodPerBad, 0)
		d.seen.Successes = total.Successes
	}
}

// Observe takes the totals at now, which were last taken at about before. It
// reports whether Active has changed, and whether to keep observing.
func (d *Detector) Observe(before, now time.Duration, total Counts) (changed, again bool) {
	last := d.seen
	d.seen = total
	if d.Active {
		return d.recover(now), true
	}
	bad, good := d.split(total.minus(last))
	if bad > 0 {
		if d.score == 0 || now-d.lastBad > forgetAfter {
			d.score, d.Since, d.atSince = 0, before, last
		}
		d.lastBad = now
	}
	if d.score = max(d.score+float64(bad)-float64(good)/goodPerBad, 0); d.score < evidence {
		return false, bad > 0
	}
	if d.ended == 0 || now-d.ended > maxHold {
		d.hold = minHold
	} else {
		d.hold = min(2*d.hold, maxHold)
	}
	d.Active, d.score, d.Until, d.atUntil = true, 0, now, total
	return true, true
}

func (d *Detector) recover(now time.Duration) bool {
	bad, good := d.split(d.seen.minus(d.atUntil))
	waited, calm := now-d.Until, bad*calmCalls < bad+good || bad == 0
	switch {
	case !calm && (bad >= fewCalls || waited >= d.hold):
		d.Until, d.atUntil = now, d.seen
	case calm && waited >= d.hold && (good >= fewCalls || waited >= quietHold):
		d.Active, d.ended = false, now
	}
	return !d.Active
}
