package spillway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/async"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
)

// Config configures a Guard. With the zero value, overload protection is on and
// nothing else is limited.
type Config struct {
	// Rules are the first rules in force.
	Rules Rules
	// Source, if set, supplies the rules instead of Rules, and is watched for changes
	// until Close. See package rulefile.
	Source Source
	// Classify says how an error from a resource's work counts. It is not called for
	// nil, for [Expected] errors, for timeouts, or if the caller cancelled. Success
	// and Ignored mean no retry and no fallback. By default every error is a Failure.
	Classify func(resource string, err error) Outcome
	// Fleet shares rate limits with scope fleet or global between processes, and
	// bulkheads too if it is a bulkhead.Fleet. spillredis.Join sets it. By default
	// each process applies the whole limit by itself.
	Fleet ratelimit.Fleet

	// OnRefusal, if set, is called for each refusal, with the call's context. If
	// dryRun is true, the call ran anyway. It is called in the path of the call, and
	// must be quick. The exception is a dry run of a fleet's bulkhead, which reports
	// from another goroutine once the store has answered.
	OnRefusal func(ctx context.Context, refusal *Rejection, dryRun bool)
	// OnAttempt, if set, is called after each attempt that ran, with the call's
	// context. It is called in the path of the call, and must be quick.
	OnAttempt func(ctx context.Context, attempt Attempt)

	// MaxResources caps the names given to [Guard.Resource]. The default is 20,000.
	MaxResources int
	// MaxDynamic caps the names given to [Guard.Dynamic]. The default is 2,000.
	MaxDynamic int
	// IncidentDir, if set, is the directory in which an [Incident] is recorded
	// whenever a resource is in [Trouble]. It is created if it is missing. The oldest
	// records are deleted at 64 MiB or 500 files. By default nothing is recorded.
	IncidentDir string
	// Logger gets every [Event]. The default is [slog.Default].
	Logger *slog.Logger
	// Clock, if set, replaces the system clock. Setting it switches off the adaptive
	// shedder and [Trouble] reports, so in tests prefer [testing/synctest].
	Clock Clock
}

// An Attempt describes one run of a call's work, for [Config.OnAttempt].
type Attempt struct {
	Resource string
	Start    time.Time
	Duration time.Duration
	Outcome  Outcome
	Weight   int  // see [Weight]
	Inbound  bool // see [Inbound]
}

// A Guard holds a service's resources and the rules that protect them. It is
// safe for concurrent use, and two Guards share nothing.
type Guard struct {
	config   Config
	timeline *admit.Timeline
	timers   async.Timers
	shedder  overload.Guarded
	services services
	table    table
	events   eventLog
	monitor  monitor
	recorder *recorder

	life     context.Context // ends at Close
	end      context.CancelFunc
	watching sync.WaitGroup

	sourceMu sync.Mutex    // orders readings and edits of the source; taken before mu
	reading  chan struct{} // full while the source is being read
	seen     Document      // the last that was applied, without its text

	mu               sync.Mutex // guards the fields below and additions to table; no call on a known resource takes it
	set              *ruleSet
	status           RulesStatus
	overloadDefaults overload.Config
	generation       atomic.Uint64
}

// New returns a Guard with config's rules in force. If they are invalid it returns
// [RuleErrors], so that a bad rollout fails at startup.
func New(config Config) (*Guard, error) {
	if config.MaxResources < 0 || config.MaxDynamic < 0 {
		return nil, errors.New("spillway: Config.MaxResources and Config.MaxDynamic must not be negative")
	}
	g := &Guard{config: config, timeline: admit.NewTimeline(config.Clock), set: &ruleSet{}}
	g.config.Rules, g.reading = Rules{}, make(chan struct{}, 1)
	g.timers.Timeline, g.monitor.guard = g.timeline, g
	var err error
	if g.recorder, err = newRecorder(g); err != nil {
		return nil, err
	}
	g.life, g.end = context.WithCancel(context.Background())
	g.events.feed.Logger = config.Logger
	g.Subscribe(g.log)
	g.shedder.Shedder = valid(overload.NewOn(g.timeline, overload.Config{}, func(change overload.Change) {
		g.publish(Event{Kind: EventOverload, Message: change.String(), Overload: &change})
	}))

	if config.Source == nil {
		err = g.Apply(config.Rules)
	} else if err = g.load(g.life); err == nil {
		g.watching.Go(g.watch)
	}
	if err != nil {
		_ = g.Close()
		return nil, err
	}
	return g, nil
}

// Apply validates rules and puts them in force, for existing resources too.
// Breakers, limits and calls in flight keep their state. If any rule is invalid,
// Apply returns [RuleErrors] and changes nothing.
//
// Apply does not write to [Config.Source], whose next change replaces rules.
func (g *Guard) Apply(rules Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.install(rules, "")
	return nil
}

// install puts valid rules in force. The caller holds g.mu.
func (g *Guard) install(rules Rules, version string) {
	g.compile(deepCopy(rules))
	g.status.Version, g.status.Applied = version, g.wallTime()
	g.status.DryRun, g.status.Disabled = rules.DryRun, rules.Disabled
	if g.generation.Add(1) == 1 && version == "" {
		return // a program's first rules are no news
	}
	entries := fmt.Sprintf("%d entries", len(rules.Resources))
	if len(rules.Resources) == 1 {
		entries = "1 entry"
	}
	message := entries + ", given in Go"
	if version != "" {
		message = fmt.Sprintf("%s, from %s at version %s", entries, g.status.Source, version)
	}
	g.publish(Event{Kind: EventRulesApplied, Message: message, DryRun: rules.DryRun})
}

func (g *Guard) compile(rules Rules) {
	g.set = g.newRuleSet(rules)
	must(g.shedder.Update(g.set.overload))
	for r := range g.table.all() {
		r.compile(g.set)
		g.review(r)
	}
	g.table.set.Store(g.set)
}

// Rules returns a copy of the rules in force.
func (g *Guard) Rules() Rules {
	g.mu.Lock()
	set := g.set
	g.mu.Unlock()
	return deepCopy(set.rules)
}

// Generation returns a number that grows whenever rules are applied. It is cheap
// enough to ask on each call, so that an adapter can cache what it derives from
// [Guard.Rules].
func (g *Guard) Generation() uint64 { return g.generation.Load() }

// Close stops g's goroutines and refuses the calls that are waiting. Later calls
// still follow the rules, but are refused where they would have waited. Closing
// twice is harmless.
func (g *Guard) Close() error {
	g.end()
	g.watching.Wait()
	g.monitor.close()
	g.recorder.close()
	g.shedder.Close()
	g.mu.Lock()
	for r := range g.table.all() {
		r.plan.Load().stopWaiting()
	}
	g.mu.Unlock()
	g.events.feed.Close()
	return nil
}

func (g *Guard) closed() bool { return g.life.Err() != nil }

// wallTime is for labels only; no decision depends on it.
func (g *Guard) wallTime() time.Time {
	if g.config.Clock != nil {
		return g.config.Clock.Now()
	}
	return time.Now()
}

// must is for a mechanism's verdict on a config that has been validated, which
// can be an error only if Validate is wrong.
func must(err error) {
	if err != nil {
		panic("spillway: a validated rule was refused: " + err.Error())
	}
}

func valid[M any](mechanism M, err error) M {
	must(err)
	return mechanism
}
