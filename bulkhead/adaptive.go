package bulkhead

import (
	"context"
	"math"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/adaptive"
	"github.com/spillway/spillway/internal/judge"
)

// learned is what an adaptive Bulkhead knows of its calls.
type learned struct {
	baseline adaptive.Baseline
	limit    adaptive.Limit
	// running is the weight in flight after the last call ended. What has been
	// added to it since shows the arrivals, which TryAcquire does not count.
	running int
	// heaviest is the least that the limit may be, or some calls could never run.
	heaviest int64
	// unit is the mean weight of the last few calls to end. The limit works from
	// rates and latencies, so it counts calls, whatever they weigh.
	unit  float64
	ended int // up to unitCalls
}

// unitCalls is about how many calls the mean weight looks back over.
const unitCalls = 256

// calls returns about how many calls make up weight.
func (l *learned) calls(weight int) int { return int(math.Round(float64(weight) / l.unit)) }

// setAdaptive sets the limit after a change of rule. The caller holds b.mu.
func (b *Bulkhead) setAdaptive(on, dryRun bool) {
	if !on {
		b.learned = nil
	} else if b.learned == nil {
		b.learned = &learned{running: b.inFlight()}
	}
	if on && b.learned.limit.DryRun != dryRun {
		b.learned.limit.Reset(dryRun)
	}
	b.resize(b.wanted())
}

// wanted returns the limit that should be in force. The caller holds b.mu.
func (b *Bulkhead) wanted() int64 {
	ceiling := b.rule.Load().limit
	if l := b.learned; l != nil && l.limit.Value() > 0 {
		return min(max(int64(float64(l.limit.Value())*l.unit), l.heaviest), ceiling)
	}
	return ceiling
}

func (b *Bulkhead) doTimed(ctx context.Context, n int, work func(context.Context) error) error {
	start, outcome := b.timeline.Now(), admit.Failure // unless work returns
	defer func() {
		now := b.timeline.Now()
		b.Release(n, now, now-start, outcome)
	}()
	err := work(ctx)
	if outcome = admit.Success; err != nil {
		outcome = judge.Outcome(ctx, err, b.timeline.Now()-start, judge.MinDeadline)
	}
	return judge.Unmark(err)
}

// learn hears of a call that still holds its slots.
func (b *Bulkhead) learn(weight int64, now, took time.Duration, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.learned
	if l == nil {
		return
	}
	l.ended = min(l.ended+1, unitCalls)
	l.unit += (float64(weight) - l.unit) / float64(l.ended)
	running := b.inFlight()
	l.limit.Arrive(now-took, l.calls(max(running-l.running, 0)))
	l.running = running - int(weight)
	if sample, useful := l.baseline.Observe(took, ok, l.limit.Value() > 0); useful {
		l.limit.Observe(now, sample, max(l.calls(running), 1))
	}
	l.baseline.Correct(l.limit.Correction(), true)
	if l.limit.Value() == 0 {
		l.heaviest = 0
	}
	if limit := b.wanted(); limit != b.limit.Load() {
		b.resize(limit)
	}
}

// overLimit hears of a call that found no slot, and returns how long it may wait
// because the limit is on trial.
func (b *Bulkhead) overLimit(weight int64) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.learned
	if l == nil {
		return 0
	}
	l.limit.Arrive(b.timeline.Now(), 1)
	ceiling := b.rule.Load().limit
	if weight <= ceiling {
		l.heaviest = max(l.heaviest, weight)
	}
	if limit := b.wanted(); limit != b.limit.Load() {
		b.resize(limit)
	}
	if l.limit.OnTrial() && b.limit.Load() < ceiling {
		return l.limit.Patience()
	}
	return 0
}
