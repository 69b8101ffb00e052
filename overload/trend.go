package overload

import "time"

const (
	// A step of a trend lasts this long, and until this many calls have been
	// served or four times as many have joined.
	stepTime  = 25 * time.Millisecond
	stepCalls = 3
	// standFor is how long a queue may fail to drain.
	standFor = time.Second
)

// A trend follows the length of a queue and the rate at which it is served.
type trend struct {
	began          time.Duration // the present step
	joined, served int           // in the present step

	calls, span float64 // fading sums over the steps, for the rate
	rise        int     // goes up with each step that grew the queue, and down with the others
	grew        bool    // in the last step

	longSince time.Duration // of the queue's being longer than surgeWait; 0 if it is not
	peak      int           // since then
}

// restart forgets all but the rate. Time spent empty says nothing about that.
func (t *trend) restart(now time.Duration) {
	*t = trend{began: now, calls: t.calls, span: t.span}
}

// advance ends the present step if it is due, and reports whether it was.
func (t *trend) advance(now time.Duration, length int, stride time.Duration) bool {
	span := now - t.began
	if span < max(stepTime, stride) || t.served < stepCalls && t.joined < 4*stepCalls {
		return false
	}
	t.calls, t.span = 0.75*t.calls+float64(t.served), 0.75*t.span+float64(span)
	if t.grew = t.joined > t.served; t.grew {
		t.rise = min(t.rise+1, 4)
	} else {
		t.rise = max(t.rise-1, 0)
	}
	t.began, t.joined, t.served = now, 0, 0

	if length <= minRoom || t.backlog(length) <= surgeWait+stride {
		t.longSince, t.peak = 0, 0
	} else if t.peak = max(t.peak, length); t.longSince == 0 {
		t.longSince = now
	}
	return true
}

// gap returns the mean time from one served call to the next.
func (t *trend) gap() time.Duration { return time.Duration(t.span / max(t.calls, 1)) }

func (t *trend) backlog(length int) time.Duration { return time.Duration(length) * t.gap() }

func (t *trend) servedIn(d time.Duration) int { return int(min(d/max(t.gap(), 1), maxWaiting)) }

// growing is weak evidence of a surge, and surging strong.
func (t *trend) growing() bool { return t.rise >= 2 }
func (t *trend) surging() bool { return t.rise >= 4 && t.grew }

// standing reports whether the queue has long been long, and is not draining.
func (t *trend) standing(now time.Duration, length int) bool {
	return t.longSince > 0 && now-t.longSince > standFor+50*t.gap() && length >= t.peak*4/5
}

// A use adds up the time for which a queue is not empty.
type use struct{ since, noted, total time.Duration }

// note is told the length that the queue has had since it was last called.
func (u *use) note(now time.Duration, length int) {
	if length > 0 {
		u.total += max(now-u.noted, 0)
	}
	u.noted = max(now, u.noted)
}

// busy returns the share of the time since it was last called.
func (u *use) busy(now time.Duration, length int) float64 {
	u.note(now, length)
	share := float64(u.total) / float64(max(now-u.since, 1))
	u.since, u.total = now, 0
	return share
}
