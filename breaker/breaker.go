// Package breaker stops calls to a dependency that is failing, and lets them
// through again when it recovers.
//
// A [Breaker] is closed while calls succeed. When a trigger of its [Config] is
// reached it opens and refuses everything. After a wait it is half-open, and a
// few probes decide whether it closes or opens again. A [Throttle] suits a
// dependency that fails in part: it refuses only a share of the calls.
//
// Both are exact under concurrency, run no goroutine or timer, and allocate only
// to refuse. With no timer, a change that is due takes place at the next call.
//
// Use New and Do for a breaker alone. Admit and Record are the two halves of Do,
// for code that combines several mechanisms on one [admit.Timeline].
package breaker

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/feed"
	"github.com/spillway/spillway/internal/judge"
)

// A Breaker is a circuit breaker. It is safe for concurrent use.
type Breaker struct {
	timeline *admit.Timeline
	rule     atomic.Pointer[rule]
	free     atomic.Uint64           // the epoch while every call is admitted, else 0
	shut     atomic.Pointer[refusal] // set while open
	tally    tally

	mu      sync.Mutex // taken before any lock of tally or feed
	window  window
	streak  int64 // failures in a row; counted only for ConsecutiveFailures
	phase   phase
	probes  probes
	dice    dice
	changed func(Transition)
	feed    feed.Feed[Transition]
}

// A Ticket stands for an admitted call. The zero Ticket stands for none, and
// recording it does nothing.
type Ticket struct {
	epoch uint64 // goes up with each change of state, so that late results are known
	probe uint64 // 0 unless a probe
}

// Probe reports whether the call was admitted as a probe.
func (t Ticket) Probe() bool { return t.probe != 0 }

// New returns a closed Breaker on the system clock.
func New(cfg Config) (*Breaker, error) { return NewOn(admit.NewTimeline(nil), cfg, nil) }

// NewOn returns a closed Breaker whose buckets count from the start of timeline.
// Changed, which may be nil, is called for each transition under the Breaker's
// lock: it must not block or use the Breaker. Most callers want
// [Breaker.Subscribe] instead.
func NewOn(timeline *admit.Timeline, cfg Config, changed func(Transition)) (*Breaker, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	r := compile(cfg)
	b := &Breaker{timeline: timeline, window: reshape(nil, r), dice: newDice(timeline), changed: changed}
	b.rule.Store(r)
	b.tally.epoch.Store(1)
	b.free.Store(1)
	return b, nil
}

// Do runs work on the caller's goroutine, unless ctx has ended or the breaker
// refuses. A refusal is an [*admit.Rejection] that matches [admit.ErrOpen].
//
// An error or a panic is a failure, and an error marked by [admit.Expected] a
// success. An error does not count at all if the caller cancelled ctx, or if its
// deadline gave the work less than 100 ms.
func (b *Breaker) Do(ctx context.Context, work func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r, epoch := b.rule.Load(), b.free.Load()
	if _, hasDeadline := ctx.Deadline(); hasDeadline || epoch == 0 || r.SlowCall > 0 || r.Disabled {
		return b.doTimed(ctx, work)
	}

	// The call's duration cannot matter, which saves reading the clock at its start.
	outcome := admit.Failure // stands if work panics
	defer func() {
		if outcome == admit.Failure {
			b.Record(Ticket{epoch: epoch}, b.timeline.Now(), 0, admit.Failure)
		}
	}()
	err := work(ctx)
	if err != nil {
		if outcome = judge.Outcome(ctx, err, 0, 0); outcome != admit.Success {
			return err
		}
		err = judge.Unmark(err)
	}
	outcome = admit.Success
	var now time.Duration
	if r.WindowCalls == 0 { // a window by count is calm at any time or none
		now = b.timeline.Now()
	}
	if !b.tally.addGood(epoch, now) {
		b.Record(Ticket{epoch: epoch}, b.timeline.Now(), 0, admit.Success)
	}
	return err
}

func (b *Breaker) doTimed(ctx context.Context, work func(context.Context) error) error {
	r := b.rule.Load()
	if r.Disabled {
		return judge.Unmark(work(ctx))
	}
	start := b.timeline.Now()
	ticket, err := b.Admit(start)
	if err != nil && !r.DryRun {
		return err
	}
	returned := false
	defer func() {
		now, outcome := b.timeline.Now(), admit.Failure
		if returned {
			outcome = judge.Outcome(ctx, err, now-start, judge.MinDeadline)
		}
		b.Record(ticket, now, now-start, outcome)
	}()
	err = work(ctx)
	returned = true
	return judge.Unmark(err)
}

// Admit asks to make a call at now, a reading of the Breaker's timeline. Unless
// it refuses, the Ticket must be given to Record once. Admit and Record take no
// notice of DryRun and Disabled.
func (b *Breaker) Admit(now time.Duration) (Ticket, error) {
	if epoch := b.free.Load(); epoch != 0 {
		return Ticket{epoch: epoch}, nil
	}
	return b.admitSlowly(now)
}

// Holds reports whether t is still good after a wait, and if it is a probe's,
// starts its lease afresh. If not, record it as ignored and ask Admit again.
func (b *Breaker) Holds(t Ticket, now time.Duration) bool {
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
func (b *Breaker) Record(t Ticket, now, took time.Duration, outcome admit.Outcome) {
	result := b.rule.Load().result(took, outcome == admit.Failure)
	switch {
	case t.Probe():
		b.recordProbe(t, now, took, outcome, result)
	case outcome == admit.Ignored || t.epoch == 0:
	case result.good() && b.tally.addGood(t.epoch, now):
	case !b.tally.add(t.epoch, now, result):
		b.recordSlowly(t, now, result)
	}
}

func (b *Breaker) recordSlowly(t Ticket, now time.Duration, result Counts) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.catchUp(now)
	if t.epoch != b.tally.epoch.Load() {
		return
	}
	r, w := b.rule.Load(), b.window
	ordered := r.WindowCalls > 0 || r.ConsecutiveFailures > 0 // the order of results matters
	if ordered || now >= w.end() {
		w.add(b.tally.collect())
		w.advance(now)
	}
	w.add(result)
	if r.ConsecutiveFailures > 0 {
		b.streak = (b.streak + 1) * result.Failures
	}
	if b.phase.forced {
		return
	}

	if b.streak > 0 || !r.safe(b.tally.worst(w.total(), 0)) {
		w.add(b.tally.collect())
		if cause := r.trigger(w.total(), b.streak); cause != "" {
			b.open(now, cause, w.total())
			return
		}
		if b.streak > 0 || !r.safe(w.total()) {
			return
		}
	}
	if ordered && !result.good() {
		return // more may follow, and each would have to end the calm again
	}
	b.tally.declareCalm(w.end())
	if !result.good() {
		b.tally.lend(w.total(), r.safe)
	}
}

// Update changes the rule and keeps the state and the counts, except that a
// change between Window and WindowCalls starts an empty window. New thresholds
// apply from the next result, and a new open time to an opening under way. If cfg
// is invalid nothing changes.
func (b *Breaker) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	r := compile(cfg)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.window.add(b.tally.collect())
	b.window = reshape(b.window, r)
	if r.ConsecutiveFailures == 0 {
		b.streak = 0
	}
	b.rule.Store(r)
	b.publish()
	return nil
}

// Subscribe calls listen for each later transition, in order, on a goroutine of
// its own, so it may block or use the Breaker. A listener that falls over a
// thousand behind loses the oldest, and [Transition.Missed] says how many. No call
// begins after unsubscribe has returned.
func (b *Breaker) Subscribe(listen func(Transition)) (unsubscribe func()) {
	return b.feed.Subscribe(func(t Transition, missed int) {
		t.Missed = missed
		listen(t)
	})
}

// dice are random, but the same on every run of a simulation.
type dice struct{ source rand.PCG }

func newDice(timeline *admit.Timeline) dice {
	var d dice
	if !timeline.Virtual() {
		d.source.Seed(rand.Uint64(), rand.Uint64())
	}
	return d
}

// roll returns a number from 0 up to, but not including, 1.
func (d *dice) roll() float64 { return float64(d.source.Uint64()>>11) / (1 << 53) }
