package hystrix

import (
	"context"
	"log/slog"
	"sync"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
)

// registry is global, as the original's is.
var registry commandSet

type commandSet struct {
	mu       sync.RWMutex
	guard    *spillway.Guard // nil until it is needed
	own      bool
	commands map[string]command
}

type command struct {
	resource *spillway.Resource
	settings Settings
	circuit  *CircuitBreaker // nil until the command is used
}

// UseGuard moves every command to g. The caller must still close g, and g keeps its
// other rules. Call it at startup: the commands keep their settings, but lose their
// state. With nil, the package makes its own Guard, which is the default.
func UseGuard(g *spillway.Guard) {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if g == registry.guard {
		return
	}
	if registry.own {
		_ = registry.guard.Close()
	}
	registry.guard, registry.own = g, false
	for name, c := range registry.commands {
		registry.configure(name, c.settings)
	}
}

// Guard returns the Guard that runs the commands, to be given to a console or an
// exporter.
func Guard() *spillway.Guard {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	return registry.currentGuard()
}

func (s *commandSet) currentGuard() *spillway.Guard {
	if s.guard == nil {
		logs := slog.NewTextHandler(printer{}, &slog.HandlerOptions{ReplaceAttr: withoutTime})
		s.guard, _ = spillway.New(spillway.Config{Logger: slog.New(logs)}) // only rules can be at fault
		s.own = true
	}
	return s.guard
}

func (s *commandSet) configure(name string, settings Settings) {
	c := s.commands[name]
	c.resource, c.settings = s.currentGuard().Resource(name), settings
	if err := c.resource.SetDefaults(settings.rules()); err != nil {
		slog.Error("hystrix: the command's settings were not applied", "command", name, "error", err)
	}
	if s.commands == nil {
		s.commands = map[string]command{}
	}
	s.commands[name] = c
}

// use returns the named command, and whether this is its first use.
func (s *commandSet) use(name string) (c command, first bool) {
	s.mu.RLock()
	c = s.commands[name]
	s.mu.RUnlock()
	if c.circuit != nil {
		return c, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, configured := s.commands[name]; !configured {
		s.configure(name, CommandConfig{}.settings())
	}
	c = s.commands[name]
	if first = c.circuit == nil; first {
		c.circuit = &CircuitBreaker{Name: name}
		s.commands[name] = c
	}
	return c, first
}

func commandFor(name string) command {
	c, _ := registry.use(name)
	return c
}

// A CircuitBreaker shows the state of a command's circuit.
type CircuitBreaker struct {
	Name string
}

// GetCircuit returns the named command's circuit, and whether this call created
// it. The error is always nil.
func GetCircuit(name string) (*CircuitBreaker, bool, error) {
	c, first := registry.use(name)
	return c.circuit, first, nil
}

// IsOpen reports whether the circuit is open or half-open.
func (c *CircuitBreaker) IsOpen() bool { return c.check().State != breaker.Closed }

// check opens the circuit if the next call would, as asking the original does.
func (c *CircuitBreaker) check() spillway.ResourceSnapshot {
	resource := commandFor(c.Name).resource
	s := resource.Snapshot()
	for _, b := range s.Breakers {
		if b.Status.OpensOnCall {
			if permit, err := resource.Enter(context.Background()); err == nil {
				permit.Finish(spillway.Ignored)
			}
			return resource.Snapshot()
		}
	}
	return s
}

// AllowRequest reports whether a call would pass the circuit now. Unlike the
// original's, it does not use up the probe.
func (c *CircuitBreaker) AllowRequest() bool {
	s := c.check()
	if s.State == breaker.Closed || s.Override != nil {
		return s.State == breaker.Closed
	}
	for _, b := range s.Breakers {
		if !b.DryRun && b.Status.State != breaker.Closed && !b.Status.ProbeAvailable {
			return false
		}
	}
	return true
}

// Flush closes every circuit and forgets the errors seen. Settings stay.
func Flush() {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	for name, c := range registry.commands {
		if c.circuit != nil {
			_ = registry.guard.Override(c.resource.Name(), spillway.Override{Action: spillway.Reset}) // the resource exists
			c.circuit = nil
			registry.commands[name] = c
		}
	}
}
