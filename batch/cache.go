package batch

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

type scopeKey struct{}

// A scope holds what every Cache remembers for one request.
type scope struct {
	shelves sync.Map // *Cache[K, V] to *shelf[K, V]
}

// WithScope begins a request. Every [Cache] remembers what is fetched under the
// returned context, and shares it only with calls under that context. The memory is
// freed with the context; there is nothing to close.
func WithScope(ctx context.Context) context.Context {
	return context.WithValue(ctx, scopeKey{}, new(scope))
}

// A Cache fetches each key once in a request, however many parts of the code
// ask for it, in turn or at once. It holds no values itself, so keep one for
// each kind of lookup for the life of the program. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	counter
	config atomic.Pointer[CacheConfig]
}

type shelf[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

// An entry is written by the call that made it, until done is closed.
type entry[V any] struct {
	done   chan struct{}
	usable bool // false if that call left or panicked
	value  V
	err    error
}

// NewCache returns a Cache.
func NewCache[K comparable, V any](cfg CacheConfig) (*Cache[K, V], error) {
	c := new(Cache[K, V])
	if err := c.Update(cfg); err != nil {
		return nil, err
	}
	return c, nil
}

// Update changes the rule for later calls. It fails only if cfg is invalid.
func (c *Cache[K, V]) Update(cfg CacheConfig) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	c.config.Store(&cfg)
	return nil
}

// Get returns what this request has fetched for key, waits for a fetch that has
// begun, or else runs fetch on the caller's goroutine. If the call that is
// fetching is cancelled or panics, one of those waiting takes over. An error
// marked with admit.Expected is remembered as a value is. Outside a
// [WithScope], Get just runs fetch. Fetch must not Get its own key.
func (c *Cache[K, V]) Get(ctx context.Context, key K, fetch func(context.Context) (V, error)) (V, error) {
	c.calls.Add(1)
	value, err := c.get(ctx, key, fetch)
	return value, judge.Unmark(err)
}

func (c *Cache[K, V]) get(ctx context.Context, key K, fetch func(context.Context) (V, error)) (V, error) {
	cfg := c.config.Load()
	if cfg.Disabled {
		return fetch(ctx)
	}
	s := c.shelf(ctx)
	if s == nil {
		return fetch(ctx)
	}
	for ctx.Err() == nil {
		e, mine := s.claim(key, cfg.maxEntries())
		switch {
		case e == nil:
			return fetch(ctx)
		case mine:
			s.fill(ctx, key, e, cfg.KeepFailures, fetch)
			return e.value, e.err
		case cfg.DryRun:
			c.hit(true)
			return fetch(ctx)
		}
		select {
		case <-ctx.Done():
		case <-e.done:
			if e.usable {
				c.hit(false)
				return e.value, e.err
			}
		}
	}
	var zero V
	return zero, ctx.Err()
}

// Forget drops key from this request's memory, as after a write to it.
func (c *Cache[K, V]) Forget(ctx context.Context, key K) {
	if s := c.shelf(ctx); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.entries, key)
	}
}

// shelf returns c's part of ctx's scope, or nil if there is no scope.
func (c *Cache[K, V]) shelf(ctx context.Context) *shelf[K, V] {
	scope, ok := ctx.Value(scopeKey{}).(*scope)
	if !ok {
		return nil
	}
	s, ok := scope.shelves.Load(c)
	if !ok {
		s, _ = scope.shelves.LoadOrStore(c, &shelf[K, V]{entries: map[K]*entry[V]{}})
	}
	return s.(*shelf[K, V])
}

// claim returns key's entry, and whether it is new and so the caller's to fill.
// It returns nil if there is no room.
func (s *shelf[K, V]) claim(key K, room int) (e *entry[V], mine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e = s.entries[key]; e != nil || len(s.entries) >= room {
		return e, false
	}
	e = &entry[V]{done: make(chan struct{})}
	s.entries[key] = e
	return e, true
}

func (s *shelf[K, V]) fill(ctx context.Context, key K, e *entry[V], keepFailures bool, fetch func(context.Context) (V, error)) {
	keep := false
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !keep && s.entries[key] == e {
			delete(s.entries, key)
		}
		close(e.done)
	}()
	e.value, e.err = fetch(ctx)
	answer := e.err == nil || admit.IsExpected(e.err)
	e.usable = answer || !judge.Cancelled(ctx) && !judge.Expired(ctx)
	keep = answer || e.usable && keepFailures
}
