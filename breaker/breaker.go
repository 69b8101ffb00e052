// Package breaker stops calls to a dependency that is failing, and lets them through
// again when it recovers. Make a [Breaker] with [New], and run calls through
// [Breaker.Do]. With a Guard, write a breaker rule instead.
//
// A Breaker is closed while calls succeed. When a trigger of its [Config] is reached
// it opens and refuses everything. After a wait it is half-open, and a few trial
// calls, the probes, decide whether it closes or opens again. A [Throttle] suits a
// dependency that fails in part: it refuses only a share of the calls.
//
// Both count exactly under concurrency, and allocate only to refuse. They have no
// goroutine or timer, so a change of state that is due happens at the next call.
package breaker

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/async"
	"github.com/spillway/spillway/internal/judge"
)

// A Breaker is a circuit breaker. It is safe for concurrent use.
type Breaker struct {
	timeline *admit.Timeline
	rule     atomic.Pointer[rule]
	free     atomic.Uint64           // the epoch while every call is admitted, else 0
	shut     atomic.Pointer[refusal] // set while open
	tally    tally
	silence  judge.Silence

	mu      sync.Mutex // taken before any lock of tally or feed
	window  window
	streak  int64 // failures in a row; counted only for ConsecutiveFailures
	phase   phase
	probes  probes
	dice    dice
	changed func(Transition)
	feed    async.Feed[Transition]
}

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
	b.publish()
	return b, nil
}

// Do runs work on the caller's goroutine, unless ctx has ended or the breaker
// refuses. A refusal is an [*admit.Rejection] that matches [admit.ErrOpen].
//
// An error or a panic is a failure. An error marked by [admit.Expected] is a
// success. An error is not counted at all if it is marked by [admit.Shed] or
// [admit.Unsent], or if the caller cancelled ctx. If ctx's deadline gave the work
// less than 100ms, its expiry counts only once nothing has succeeded for 5s.
func (b *Breaker) Do(ctx context.Context, work func(context.Context) error) error {
	t, start, err := b.begin(ctx)
	if err != nil {
		return err
	}
	returned := false
	defer func() {
		if !returned {
			_ = b.end(ctx, t, start, judge.ErrPanicked)
		}
	}()
	err = work(ctx)
	returned = true
	return b.end(ctx, t, start, err)
}

// Allow is [Breaker.Do] in two steps, for work that does not fit in a function.
// If it returns no error, call done once, with the work's error.
func (b *Breaker) Allow(ctx context.Context) (done func(error), err error) {
	t, start, err := b.begin(ctx)
	if err != nil {
		return nil, err
	}
	return func(err error) { _ = b.end(ctx, t, start, err) }, nil
}

// begin reads the clock, which costs more than all the rest, only if the call's
// duration can matter. If not, the call starts at admit.Forever and takes no time.
func (b *Breaker) begin(ctx context.Context) (t ticket, start time.Duration, err error) {
	r := b.rule.Load()
	if err := ctx.Err(); err != nil || r.Disabled {
		return t, start, err
	}
	if _, ok := ctx.Deadline(); !ok && r.SlowCall == 0 {
		if t.epoch = b.free.Load(); t.epoch != 0 {
			return t, admit.Forever, nil
		}
	}
	start = b.timeline.Now()
	if t, err = (guarded{b}).Admit(start); r.DryRun {
		err = nil
	}
	return t, start, err
}

func (b *Breaker) end(ctx context.Context, t ticket, start time.Duration, err error) error {
	now := b.timeline.Now()
	took := now - min(start, now)
	if err == nil {
		b.silence.Break()
		guarded{b}.Record(t, now, took, admit.Success)
		return nil
	}
	guarded{b}.Record(t, now, took, b.silence.Judge(ctx, err, now, took))
	return judge.Unmark(err)
}

func (b *Breaker) recordSlowly(t ticket, now time.Duration, result Counts) {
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

	if b.streak > 0 || !r.safe(w.total()) {
		w.add(b.tally.collect())
		if cause := r.trigger(w.total(), b.streak); cause != "" && r.checksAfter(result) {
			b.open(now, cause, w.total())
			return
		}
		if b.streak > 0 || !r.safe(w.total()) {
			return
		}
	}
	if !ordered || result.good() { // else more may follow, and each would have to end the calm again
		b.tally.declareCalm(w.end())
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

// Subscribe calls listen for each later transition, in order, on a separate
// goroutine, so listen may block or use the Breaker. A listener that falls more than
// 1,024 transitions behind loses the oldest, and [Transition.Missed] says how many.
// It is not called again after unsubscribe has returned.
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
