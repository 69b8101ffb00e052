// Package overload keeps a server doing useful work when more calls arrive than
// it can serve, by refusing the excess at the door.
//
// The adaptive shedder needs no tuning. It has two gates, each with a queue: one
// closes when calls wait for the CPU, the other when they queue behind the
// handlers, as for a connection pool. A burst waits its turn. Only when a queue
// keeps growing are calls refused, the lowest priority first. Thresholds on CPU,
// memory and load, and fixed caps, can be added in [Config].
package overload

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/sysload"
)

// retryAfter is what a refusal suggests when nothing says when the load will fall.
const retryAfter = time.Second

func refusal(detail string, after time.Duration) error {
	return &admit.Rejection{Reason: admit.ReasonOverloaded, Detail: detail, RetryAfter: after}
}

// A Shedder admits or refuses the inbound calls of a process. Use [Shedder.Do];
// Admit and Done are for code that composes mechanisms. It is safe for
// concurrent use.
type Shedder struct {
	rule     atomic.Pointer[rule]
	timeline *admit.Timeline
	cpu      *cpuGate
	latency  *latencyGate
	monitor  *monitor
	slots    *bulkhead.Bulkhead // for MaxConcurrent
	route    *Route             // for Do
	seed     maphash.Seed

	// Lock order: updating, then one gate or the monitor, then a Route or the journal.
	updating sync.Mutex
	closed   bool
	tally    tally
	journal  journal
	ledger   ledger
	sieve    sieve
}

// A rule is a Config with what every call asks of it worked out.
type rule struct {
	Config
	adaptive bool
	counted  bool // some cap needs the ledger
	fixed    bool // there is a rule besides the adaptive shedder
}

// A Ticket stands for an admitted call. Hand it to [Shedder.Done] once.
type Ticket struct {
	route   *Route // nil if the adaptive shedder is off
	start   time.Duration
	shift   uint32 // of the latency gate, if that counts it
	waited  bool
	counted bool // in the ledger
	slot    bool // holds a place under MaxConcurrent
}

// Waited reports whether Admit may have blocked, so that the caller's reading of
// the clock is out of date.
func (t Ticket) Waited() bool { return t.waited }

// New returns a Shedder, or the faults in cfg. Close it when it is no longer needed.
func New(cfg Config) (*Shedder, error) { return NewOn(admit.NewTimeline(nil), cfg, nil) }

// NewOn is like [New], on the timeline tl. If changed is not nil it hears of
// each change in order; it must neither block nor call the Shedder.
//
// On an injected clock the adaptive shedder is off, since simulated calls do not
// answer to it, and the real container is not read.
func NewOn(tl *admit.Timeline, cfg Config, changed func(Change)) (*Shedder, error) {
	slots, err := bulkhead.NewOn(tl, bulkhead.Config{Disabled: true})
	if err != nil {
		return nil, err
	}
	s := &Shedder{timeline: tl, slots: slots, route: new(Route), seed: maphash.MakeSeed()}
	s.journal.timeline, s.journal.changed = tl, changed
	s.monitor = newMonitor(tl, &s.journal)
	s.cpu = &cpuGate{seed: s.seed, track: newTrack(),
		queue: queue{timeline: tl, journal: &s.journal, cause: CauseCPU, what: "the CPU"}}
	s.latency = &latencyGate{seed: s.seed, shift: 1,
		queue: queue{timeline: tl, journal: &s.journal, cause: CauseLatency, what: "a slow route"}}
	if err := s.Update(cfg); err != nil {
		return nil, err
	}
	return s, nil
}

// Update changes the rules and keeps what has been measured. A cap that it adds
// counts the calls admitted from then on.
func (s *Shedder) Update(cfg Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	r := &rule{Config: cfg.clone(), adaptive: or(cfg.Adaptive, true) && !cfg.Disabled && !s.timeline.Virtual()}
	r.counted = r.MaxRate != nil || r.MaxMeanLatency != nil || r.MaxLoad != nil
	r.fixed = r.counted || r.MaxConcurrent != nil || r.Pressure != nil

	s.updating.Lock()
	defer s.updating.Unlock()
	slots := bulkhead.Config{MaxConcurrent: r.MaxConcurrent, MaxWait: r.MaxWait, Disabled: r.MaxConcurrent == nil}
	if r.MaxWait > 0 {
		slots.MaxQueue = maxWaiting
	}
	if err := s.slots.Update(slots); err != nil {
		return err
	}
	s.rule.Store(r)
	s.monitor.update(r.Config)
	s.cpu.update(r.adaptive && !s.closed, r.DryRun)
	s.latency.update(r.adaptive && !s.closed, r.DryRun)
	return nil
}

// SetReader makes read the source of the readings that [Pressure] and MaxLoad
// go by, in place of this process's container. CPULimit and MemoryLimitMiB do
// not apply to them. Calls to read come one at a time, about once a second.
func (s *Shedder) SetReader(read func(now time.Time) sysload.Stats) { s.monitor.setReader(read) }

// Do runs work and returns its error, unless the call is shed: then it returns
// an error that matches [admit.ErrOverloaded]. If ctx ends before the call's
// turn comes, it returns ctx's error.
func (s *Shedder) Do(ctx context.Context, work func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r := s.rule.Load()
	if r.Disabled {
		return judge.Unmark(work(ctx))
	}
	start := s.timeline.Now()
	t, err := s.Admit(ctx, start, s.route)
	if err != nil && !r.DryRun {
		return err
	}
	if t.waited {
		start = s.timeline.Now()
	}
	outcome := admit.Failure // unless work returns
	defer func() {
		if t != (Ticket{}) {
			s.Done(t, s.timeline.Now(), outcome)
		}
	}()
	err = work(ctx)
	if outcome = admit.Success; err != nil {
		outcome = judge.Outcome(ctx, err, s.timeline.Now()-start, judge.MinDeadline)
	}
	return judge.Unmark(err)
}

// Admit decides on a call to route that arrives at now, a reading of the
// timeline. It may block while the call waits its turn, though never with
// DryRun. Acting on DryRun's refusals, and on Disabled, is up to the caller.
func (s *Shedder) Admit(ctx context.Context, now time.Duration, route *Route) (Ticket, error) {
	var t Ticket
	var err error
	if r := s.rule.Load(); r.fixed {
		t, err = s.admitFixed(ctx, now, route, r)
	} else if r.adaptive {
		t, err = s.admitAdaptive(ctx, now, route)
	}
	if err == nil {
		s.tally.admit(ctx, now)
	} else if errors.Is(err, admit.ErrRejected) {
		s.tally.refuse(ctx, now)
	}
	return t, err
}

// admitAdaptive passes the two gates. The CPU's is first, so that the other
// counts only calls that are running.
func (s *Shedder) admitAdaptive(ctx context.Context, arrived time.Duration, route *Route) (t Ticket, err error) {
	t = Ticket{route: route, start: arrived}
	if int64(arrived) >= s.cpu.due.Load() {
		if t.waited, err = s.cpu.admit(ctx, arrived); t.waited && err == nil {
			t.start, err = s.timeline.Now(), ctx.Err()
		}
	}
	if err == nil && s.latency.covers(route, t.start) {
		var waited bool
		if t.shift, waited, err = s.latency.admit(ctx, arrived, t.start); waited && err == nil {
			s.cpu.giveWay(s.timeline.Now())
			t.start, t.waited = s.timeline.Now(), true
			if err = ctx.Err(); err != nil {
				s.latency.done(t, t.start, admit.Ignored)
			}
		}
	}
	if err != nil {
		return Ticket{}, err
	}
	return t, nil
}

func (s *Shedder) admitFixed(ctx context.Context, now time.Duration, route *Route, r *rule) (t Ticket, err error) {
	if r.Pressure != nil && s.monitor.shedding.Load() && !s.sieve.keeps(rankOf(ctx, s.seed, now), r.Pressure) {
		return t, refusal("the machine is under pressure", min(r.Pressure.interval(), retryAfter))
	}
	var index int64
	if r.counted {
		if index, err = s.ledger.enter(now, &r.Config, s.monitor.loadIsHigh.Load()); err != nil {
			return t, err
		}
	}
	var slot, waited bool
	if r.MaxConcurrent != nil {
		waited, err = s.takeSlot(ctx, r)
		if slot = err == nil; slot && waited {
			now = s.timeline.Now()
		}
	}
	if err == nil && r.adaptive {
		t, err = s.admitAdaptive(ctx, now, route)
	}
	if err != nil {
		if slot {
			s.slots.Release(1, now, 0, admit.Ignored)
		}
		if r.counted {
			s.ledger.undo(index)
		}
		return Ticket{}, err
	}
	t.start, t.waited, t.counted, t.slot = max(t.start, now), t.waited || waited, r.counted, slot
	return t, nil
}

func (s *Shedder) takeSlot(ctx context.Context, r *rule) (waited bool, err error) {
	if s.slots.TryAcquire(1) {
		return false, nil
	}
	if r.MaxWait > 0 && !r.DryRun {
		if err := s.slots.Acquire(ctx, 1, admit.Forever); !errors.Is(err, admit.ErrRejected) {
			return true, err
		}
	}
	return false, refusal("the process is at its max_concurrent", 0)
}

// Done ends an admitted call at now. An Ignored call adds no sample, so that is
// the outcome for one that turns into a stream, or that a later step refuses.
func (s *Shedder) Done(t Ticket, now time.Duration, o admit.Outcome) {
	if t.route != nil {
		s.latency.done(t, now, o)
	}
	if t.slot {
		s.slots.Release(1, now, 0, admit.Ignored)
	}
	if t.counted {
		s.ledger.leave(now, max(now-t.start, 0), o != admit.Ignored)
	}
}

// Now reads the Shedder's timeline, for the methods that take a reading.
func (s *Shedder) Now() time.Duration { return s.timeline.Now() }

// Status returns the state at now, a reading of the timeline. It may read the
// container's files, at most once a second.
func (s *Shedder) Status(now time.Duration) Status {
	r, status := s.rule.Load(), s.journal.status()
	var forCPU, forLimit int
	status.RunQueueDelay, forCPU = s.cpu.status(now)
	status.Limit, status.LimitReason, forLimit = s.latency.status(now)
	status.Waiting = forCPU + forLimit + s.slots.Status().Waiting
	status.DryRun, status.Disabled, status.Priorities = r.DryRun, r.Disabled, s.tally.status()
	status.System = s.monitor.reading(now)
	return status
}

// Close stops all measuring and leaves no goroutine or timer. Afterwards no call
// waits, and only the fixed caps refuse any.
func (s *Shedder) Close() {
	s.updating.Lock()
	defer s.updating.Unlock()
	s.closed = true
	s.monitor.close()
	s.latency.update(false, false)
	s.cpu.update(false, false)
	s.cpu.close()
	s.slots.Close()
}
