package breaker

import (
	"time"

	"github.com/spillway/spillway/admit"
)

// These types are exported only for package spillway, and may change in any release.
// Other programs use [Breaker.Do].
//
//nolint:revive // one comment covers them
type (
	Guarded         = guarded
	GuardedThrottle = guardedThrottle
	GuardedTicket   = ticket
)

type (
	guarded         struct{ *Breaker }
	guardedThrottle struct{ *Throttle }
)

// A ticket stands for an admitted call. The zero ticket stands for none, and
// recording it does nothing.
type ticket struct {
	epoch uint64 // goes up with each change of state, so that late results are known
	probe uint64 // 0 unless a probe
}

// Probe reports whether the call was admitted as a probe.
func (t ticket) Probe() bool { return t.probe != 0 }

// Admit asks to make a call at now, a reading of the Breaker's timeline. Unless
// it refuses, the ticket must be given to Record once. Admit and Record take no
// notice of DryRun and Disabled.
func (b guarded) Admit(now time.Duration) (ticket, error) {
	if epoch := b.free.Load(); epoch != 0 {
		return ticket{epoch: epoch}, nil
	}
	return b.admitSlowly(now)
}

// Holds reports whether t is still good after a wait, and if it is a probe's,
// starts its lease afresh. If not, record it as ignored and ask Admit again.
func (b guarded) Holds(t ticket, now time.Duration) bool {
	if !t.Probe() {
		return t.epoch == b.tally.epoch.Load()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.catchUp(now)
	return b.probes.renew(t.probe, now)
}

// Record says how a call ended, at now, having run for took. An ignored call is
// not counted, and a probe's place is free again. A call admitted before the last
// change of state is not counted either.
func (b guarded) Record(t ticket, now, took time.Duration, outcome admit.Outcome) {
	good := outcome == admit.Success && !t.Probe() && !b.rule.Load().slow(took)
	if !good || !b.tally.add(t.epoch, now) {
		b.record(t, now, took, outcome)
	}
}

func (b *Breaker) record(t ticket, now, took time.Duration, outcome admit.Outcome) {
	switch result := b.rule.Load().result(took, outcome == admit.Failure); {
	case t.Probe():
		b.recordProbe(t, now, outcome, result)
	case outcome != admit.Ignored && t.epoch != 0:
		b.recordSlowly(t, now, result)
	}
}

// Admit asks to make a call at now, a reading of the Throttle's timeline. Unless
// it refuses, call Record once. Admit and Record take no notice of DryRun and
// Disabled.
func (t guardedThrottle) Admit(now time.Duration) error {
	if t.tally.calm(now) {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.settle(now, Counts{}) {
		return nil
	}
	if now >= t.trialAt || t.dice.roll() >= t.config.Load().refuseShare(t.window) {
		t.trialAt = t.window.end()
		return nil
	}
	t.window.add(Counts{Calls: 1, Failures: 1})
	return &admit.Rejection{Reason: admit.ReasonThrottled, Detail: "throttled, as too few recent calls succeeded"}
}

// Record says how an admitted call ended. A call counts only from then, so calls
// in flight are not mistaken for failures.
func (t guardedThrottle) Record(now time.Duration, outcome admit.Outcome) {
	result := Counts{Calls: 1}
	switch outcome {
	case admit.Ignored:
		return
	case admit.Failure:
		result.Failures = 1
	}
	if result.good() && t.tally.add(0, now) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settle(now, result)
}
