package spilltrpc

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"gopkg.in/yaml.v3"
	"trpc.group/trpc-go/trpc-go/client"
	"trpc.group/trpc-go/trpc-go/filter"
	"trpc.group/trpc-go/trpc-go/log"
	"trpc.group/trpc-go/trpc-go/plugin"
	"trpc.group/trpc-go/trpc-go/server"

	"github.com/spillway/spillway"
)

// registeredName is that of the plugin and of each filter.
const registeredName = "spillway"

// registered is the plugin. It is global because tRPC's registries are.
var registered factory

func init() {
	plugin.Register(registeredName, &registered)
	filter.Register(registeredName,
		func(ctx context.Context, req any, next filter.ServerHandleFunc) (any, error) {
			return registered.filters().server(ctx, req, next)
		},
		func(ctx context.Context, req, rsp any, next filter.ClientHandleFunc) error {
			return registered.filters().client(ctx, req, rsp, next)
		})
	server.RegisterStreamFilter(registeredName, func(s server.Stream, info *server.StreamServerInfo, next server.StreamHandler) error {
		return registered.filters().serverStream(s, info, next)
	})
	client.RegisterStreamFilter(registeredName, func(ctx context.Context, desc *client.ClientStreamDesc, open client.Streamer) (client.ClientStream, error) {
		return registered.filters().clientStream(ctx, desc, open)
	})
}

// UseGuard makes the registered filters use g and opts. Call it before
// trpc.NewServer. The caller must still close g. If g is nil the plugin makes its
// own Guard, which is the default.
func UseGuard(g *spillway.Guard, opts ...Option) {
	f := &registered
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current.Load() != nil {
		log.Warn("spilltrpc.UseGuard was called after the plugin had started: its settings from trpc_go.yaml no longer apply")
	}
	f.handed, f.options = g, slices.Clone(opts)
	f.replace(nil)
}

// Guard returns the Guard of the registered filters, to be given to a console or
// an exporter. Call it after trpc.NewServer, which makes that Guard.
func Guard() *spillway.Guard { return registered.filters().guard }

type factory struct {
	current atomic.Pointer[filters]

	mu      sync.Mutex
	handed  *spillway.Guard
	options []Option
}

type filters struct {
	guard        *spillway.Guard
	own          bool // the plugin made guard, and closes it
	server       filter.ServerFilter
	client       filter.ClientFilter
	serverStream server.StreamFilter
	clientStream client.StreamFilter
}

// Type implements plugin.Factory.
func (*factory) Type() string { return "circuitbreaker" }

// Setup implements plugin.Factory. On an error the filters stay as they were.
func (f *factory) Setup(_ string, decoder plugin.Decoder) error {
	var block yaml.Node
	if err := decoder.Decode(&block); err != nil {
		return err
	}
	s, err := parseSettings(&block)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.start(s)
}

// Close implements plugin.Closer. Calls that are still draining keep their rules.
func (f *factory) Close() error {
	if current := f.current.Load(); current != nil && current.own {
		return current.guard.Close()
	}
	return nil
}

// filters starts with the defaults if trpc_go.yaml had no block for the plugin.
func (f *factory) filters() *filters {
	if current := f.current.Load(); current != nil {
		return current
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current.Load() == nil {
		_ = f.start(settings{}) // only rules can be at fault, and there are none
	}
	return f.current.Load()
}

func (f *factory) start(s settings) error {
	g := f.handed
	if g != nil && s.hasRules() {
		return errors.New("the Guard given to spilltrpc.UseGuard has its own rules: remove rules and rules_file")
	}
	if g == nil {
		config, err := s.guardConfig()
		if err != nil {
			return err
		}
		if g, err = spillway.New(config); err != nil {
			return err
		}
	}
	opts := append(s.options(), f.options...)
	f.replace(&filters{
		guard: g, own: f.handed == nil,
		server: ServerFilter(g, opts...), client: ClientFilter(g, opts...),
		serverStream: ServerStreamFilter(g, opts...), clientStream: ClientStreamFilter(g, opts...),
	})
	return nil
}

func (f *factory) replace(next *filters) {
	if old := f.current.Swap(next); old != nil && old.own && old.guard != f.handed {
		_ = old.guard.Close()
	}
}
