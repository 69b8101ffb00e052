// Package degrade replaces trpc.group/trpc-go/trpc-filter/degrade. Change the
// import, and keep trpc_go.yaml:
//
//	server:
//	  filter: [degrade]
//	plugins:
//	  circuitbreaker:
//	    degrade:
//	      load5: 5000
//	      cpu_idle: 30
//	      memory_use_p: 60
//	      degrade_rate: 60
//	      interval: 30
//	      max_concurrent_cnt: 10000
//	      max_timeout_ms: 100
//
// On cgroup v2 the original's CPU and memory triggers were silently off. Here they
// work, so a service that looked healthy may start shedding. Setup logs each reading
// beside its threshold. To try the thresholds without refusing anything, add
// "dry_run: true".
//
// For a new service use package spilltrpc, which needs no thresholds.
package degrade

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"trpc.group/trpc-go/trpc-go/codec"
	"trpc.group/trpc-go/trpc-go/errs"
	"trpc.group/trpc-go/trpc-go/filter"
	"trpc.group/trpc-go/trpc-go/log"
	"trpc.group/trpc-go/trpc-go/metrics"
	"trpc.group/trpc-go/trpc-go/plugin"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spilltrpc"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/overload"
)

const (
	pluginName = "degrade"

	// The original's reply, a business error that callers match on.
	refusalCode = 22
	refusalText = "service is degrade..."
)

var (
	current atomic.Pointer[engine] // nil before Setup

	setupMu sync.Mutex
	handed  *spillway.Guard
)

func init() {
	plugin.Register(pluginName, &Degrade{})
	filter.Register(pluginName, Filter, nil)
}

// UseGuard makes the plugin shed through g, whose console and metrics then show
// each RPC and refusal. Call it before trpc.NewServer, and do not also put the
// filter of spilltrpc on the same services.
//
// The plugin's settings become defaults, which g's own overload rules override. The
// rest of g's rules apply too, and so does its adaptive shedder unless they switch
// it off.
func UseGuard(g *spillway.Guard) {
	setupMu.Lock()
	defer setupMu.Unlock()
	handed = g
}

// Degrade is the plugin. Importing the package registers it.
type Degrade struct{}

// Type returns the plugin's type, "circuitbreaker".
func (*Degrade) Type() string { return "circuitbreaker" }

// FlexDependsOn puts Setup after that of the logger, if one is configured.
func (*Degrade) FlexDependsOn() []string { return []string{"log-default"} }

// Setup puts the plugin's block of trpc_go.yaml in force. On an error the earlier
// settings stay. It takes a quarter of a second to measure CPU use.
func (*Degrade) Setup(_ string, decoder plugin.Decoder) error {
	var s settings
	if err := decoder.Decode(&s); err != nil {
		return err
	}
	if err := s.validate(); err != nil {
		return err
	}
	setupMu.Lock()
	defer setupMu.Unlock()
	e, err := start(s, handed)
	if err != nil {
		return err
	}
	current.Swap(e).stop()
	s.report(machine.settle())
	return nil
}

// Close ends the plugin's sampling. tRPC calls it when the server shuts down.
func (*Degrade) Close() error {
	current.Load().stop()
	return nil
}

// Filter is the server filter. A refusal is errs.New(22, "service is degrade...").
// Before Setup it refuses nothing.
func Filter(ctx context.Context, req any, handler filter.ServerHandleFunc) (any, error) {
	e := current.Load()
	if e == nil {
		return handler(ctx, req)
	}
	if slices.Contains(e.settings.Whitelist, codec.Message(ctx).ServerRPCName()) {
		return e.next(ctx, req, handler)
	}
	var rsp any
	var err error
	ran := false
	verdict := e.shedder.Do(ctx, func(ctx context.Context) error {
		ran = true
		rsp, err = e.next(ctx, req, handler)
		return nil
	})
	switch {
	case ran:
		return rsp, err
	case errors.Is(verdict, admit.ErrRejected):
		return nil, e.refuse(ctx, nil)
	}
	return nil, errs.NewFrameError(errs.RetServerTimeout, "not handled: "+verdict.Error())
}

// GetConfig returns the settings in force. A threshold that is absent is 0 in it.
func GetConfig() Config {
	e := current.Load()
	if e == nil {
		return Config{}
	}
	status := e.shedder.Status()
	if e.delegated {
		status = e.guard.Snapshot().Overload
	}
	c := e.settings.config()
	c.IsActive = slices.Contains(status.Causes, overload.CausePressure)
	return c
}

// An engine is one Setup's worth of state.
type engine struct {
	settings settings
	timeline *admit.Timeline
	shedder  *overload.Shedder
	guard    *spillway.Guard
	// delegated means that guard has the rules, and shedder none. A dry run is
	// not delegated: it would extend to the Guard's own overload rules.
	delegated    bool
	next         filter.ServerFilter
	refusals     metrics.ICounter
	stopSampling context.CancelFunc
}

func start(s settings, g *spillway.Guard) (*engine, error) {
	e := &engine{
		settings: s, timeline: admit.NewTimeline(nil), guard: g, delegated: g != nil && !s.DryRun,
		next: filter.NoopServerFilter, refusals: metrics.Counter(strings.ReplaceAll(s.label(), " ", ".") + ".refused"),
	}
	own, guards := s.rules(), overload.Config{}
	if e.delegated {
		own, guards = overload.Config{Disabled: true}, own
	}
	own.Adaptive = new(false)
	var err error
	if e.shedder, err = overload.NewOn(e.timeline, own, e.logChange); err != nil {
		return nil, err
	}
	if g != nil {
		if err := g.SetOverloadDefaults(guards); err != nil {
			e.shedder.Close()
			return nil, err
		}
		e.next = spilltrpc.ServerFilter(g, spilltrpc.WithRefusal(e.refuse))
	}
	e.shedder.SetReader(machine.read)

	var ctx context.Context
	ctx, e.stopSampling = context.WithCancel(context.Background())
	go machine.sampleEvery(ctx, seconds(UpdateSysPeriod))
	return e, nil
}

func (e *engine) stop() {
	if e != nil {
		e.stopSampling()
		e.shedder.Close()
	}
}

func (e *engine) refuse(context.Context, *spillway.Rejection) error {
	e.refusals.Incr()
	return errs.New(refusalCode, refusalText)
}

func (e *engine) logChange(change overload.Change) {
	if change.Warning || change.State == overload.Shedding {
		log.Warnf("%s: %v%s", e.settings.label(), change, e.settings.dryRunNote())
	} else {
		log.Infof("%s: %v", e.settings.label(), change)
	}
}
