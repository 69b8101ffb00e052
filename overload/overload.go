// Package overload keeps a server doing useful work when more calls arrive than
// it can serve, by refusing the excess as it arrives. A Guard runs a Shedder for
// every inbound call. To use one alone, call [New] and [Shedder.Do].
//
// The adaptive shedder needs no tuning. Calls wait in its queues while the CPU is
// full, while the heap is near its limit, or while they would queue behind their
// handler, as for a connection pool. A burst waits its turn. Calls are refused only
// once callers give up, or a queue has grown for seconds: the lowest priority
// first, and then the key that asks for the most work. Thresholds on CPU, memory
// and load, and fixed caps, can be added in [Config].
package overload

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/adaptive"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/sysload"
)

// retryAfter is what a refusal suggests when nothing says when the load will fall.
const retryAfter = time.Second

const switchedOff = "the adaptive shedder was switched off"

func refusal(detail string, after time.Duration) error {
	return &admit.Rejection{Reason: admit.ReasonOverloaded, Detail: detail, RetryAfter: after}
}

// A Shedder admits or refuses the inbound calls of a process. It is safe for
// concurrent use.
type Shedder struct {
	rule     atomic.Pointer[rule]
	timeline *admit.Timeline
	cpu      *cpuGate
	memory   *memoryGate
	routes   adaptive.Routes
	shortage adaptive.Shortage
	monitor  *monitor
	slots    bulkhead.Guarded // for MaxConcurrent
	route    adaptive.Route   // for Do

	// Lock order: updating, then a gate or a route, then the monitor, then the journal.
	updating sync.Mutex
	closed   bool
	tally    tally
	journal  journal
	ledger   ledger
	sieve    sieve

	optionalTurn atomic.Uint32
}

// A rule is a Config with what every call asks of it worked out.
type rule struct {
	Config
	adaptive bool
	counted  bool // some cap needs the ledger
	fixed    bool // there is a rule besides the adaptive shedder
}

// New returns a Shedder, or an error if cfg is invalid. Close it when it is no longer needed.
func New(cfg Config) (*Shedder, error) { return NewOn(admit.NewTimeline(nil), cfg, nil) }

// NewOn is like [New], on the timeline tl. If changed is not nil it is called
// for each change, in order; it must neither block nor call the Shedder.
//
// On an injected clock the adaptive shedder is off, since simulated calls put no
// load on the process, and the real container is not read.
func NewOn(tl *admit.Timeline, cfg Config, changed func(Change)) (*Shedder, error) {
	slots, err := bulkhead.NewOn(tl, bulkhead.Config{Disabled: true})
	if err != nil {
		return nil, err
	}
	s := &Shedder{timeline: tl, slots: bulkhead.Guarded{Bulkhead: slots}}
	s.journal.timeline, s.journal.changed = tl, changed
	s.monitor = newMonitor(tl, &s.journal)
	s.route.Name = "calls"
	s.routes.Timeline, s.routes.Shortage, s.routes.Changed = tl, &s.shortage, s.journal.of(CauseLatency)
	s.shortage.Changed = s.journal.noteShortage

	calls := new(adaptive.InFlight)
	s.cpu = &cpuGate{probe: newProbe(), calls: calls}
	s.memory = &memoryGate{calls: calls, read: heapReader(s.monitor.memoryLimit), collect: runtime.GC}
	newQueue := func(mu *sync.Mutex, cause Cause, what string, slack time.Duration) adaptive.Queue {
		return adaptive.Queue{Mu: mu, Timeline: tl, Shortage: &s.shortage, What: what, Changed: s.journal.of(cause), Slack: slack}
	}
	s.cpu.queue = newQueue(&s.cpu.mu, CauseCPU, "the CPU", 0)
	s.cpu.connections.queue = newQueue(&s.cpu.mu, CauseConnections, "a handshake", connectionSlack)
	s.memory.queue = newQueue(&s.memory.mu, CauseMemory, "memory", 0)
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
		slots.MaxQueue = adaptive.MaxWaiting
	}
	if err := s.slots.Update(slots); err != nil {
		return err
	}
	s.rule.Store(r)
	s.monitor.update(r.Config)
	s.setAdaptive(r.adaptive && !s.closed, r.DryRun)
	return nil
}

func (s *Shedder) setAdaptive(on, dryRun bool) {
	s.cpu.update(on, dryRun)
	s.memory.update(on, dryRun)
	s.routes.SetMode(adaptive.Mode{Off: !on, DryRun: dryRun})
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
	g := guarded{s}
	var t ticket
	_, err := g.Arrive(ctx, &t, &s.route, s.timeline.Now(), admit.Forever)
	if err == nil {
		_, err = g.Start(ctx, &t, s.timeline.Now(), admit.Forever)
	}
	outcome := admit.Ignored
	defer func() { g.Done(ctx, &t, s.timeline.Now(), outcome, false) }()
	if err != nil && !r.DryRun {
		return err
	}
	outcome = admit.Failure // unless work returns
	err = work(ctx)
	if outcome = admit.Success; err != nil {
		outcome = judge.Outcome(ctx, err, s.timeline.Now()-t.start, judge.MinDeadline)
	}
	return judge.Unmark(err)
}

// Close stops all measuring and leaves no goroutine or timer. Afterwards no call
// waits, and only the fixed caps refuse any.
func (s *Shedder) Close() {
	s.updating.Lock()
	defer s.updating.Unlock()
	s.closed = true
	s.monitor.close()
	s.setAdaptive(false, false)
	s.cpu.close()
	s.slots.Close()
}
