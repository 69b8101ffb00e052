package spillway

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/spillway/spillway/batch"
	"github.com/spillway/spillway/internal/async"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/stats"
)

// A Loader looks up values by key through a resource, and follows its
// request_cache, last_good and collapse rules, in that order, as they change.
// Each fetch is one call to the resource, under all its other rules. Keep one
// Loader for each kind of lookup. It is safe for concurrent use.
//
// A fetch always runs on its own goroutine, and a caller returns as soon as its
// context ends. Several callers may get the same value, so they must not change it.
//
// A key must include everything that its value depends on, such as the user it is
// for. A shared fetch sees only its first caller's context values, and counts
// against that caller's per-key limits. The callers rule is checked for every
// caller.
//
// The request cache needs a context from [batch.WithScope].
type Loader[K comparable, V any] struct {
	r         *Resource
	oneKey    bool
	cache     *batch.Cache[K, loaded[V]]
	lastGood  *batch.LastGood[K, V]
	collapser *batch.Collapser[K, V]

	mu      sync.Mutex           // orders updates of the three
	follows atomic.Pointer[plan] // whose rules they have
}

type loaded[V any] struct {
	value V
	stale bool
}

// NewLoader returns a Loader that fetches one key at a time. With nothing to
// batch, a collapse rule makes calls for a key share the fetch that is in flight.
func NewLoader[K comparable, V any](r *Resource, fetch func(ctx context.Context, key K) (V, error)) *Loader[K, V] {
	l := NewBatchLoader(r, func(ctx context.Context, keys []K) (map[K]V, error) {
		value, err := fetch(ctx, keys[0])
		return map[K]V{keys[0]: value}, err
	})
	l.oneKey = true
	return l
}

// NewBatchLoader returns a Loader whose fetch takes many distinct keys, as many
// as a collapse rule gathers. A key that fetch leaves out gets [batch.ErrMissing].
func NewBatchLoader[K comparable, V any](r *Resource, fetch func(ctx context.Context, keys []K) (map[K]V, error)) *Loader[K, V] {
	guarded := func(ctx context.Context, keys []K) (values map[K]V, err error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		defer func() {
			if ctx.Err() == nil {
				return // a caller is there to take a panic
			}
			if v := recover(); v != nil {
				values, err = nil, r.panicked(&async.Panic{Value: v, Stack: debug.Stack()})
			}
		}()
		res := r.do(ctx, func(ctx context.Context) (err error) {
			values, err = fetch(ctx, keys)
			return err
		})
		if res.err != nil && res.outcome != Failure && ctx.Err() == nil && !judge.Expired(ctx) {
			return nil, &answerError{res.err}
		}
		return values, res.err
	}
	l := &Loader[K, V]{
		r:         r,
		cache:     valid(batch.NewCache[K, loaded[V]](batch.CacheConfig{})),
		lastGood:  valid(batch.NewLastGoodOn[K, V](r.timeline, batch.LastGoodConfig{})),
		collapser: valid(batch.NewCollapserOn(r.timeline, batch.CollapseConfig{}, guarded)),
	}
	l.cache.OnHit(r.countHit(stats.CacheHits, stats.WouldShare))
	l.lastGood.OnHit(r.countHit(stats.StaleServed, stats.WouldServeStale))
	l.collapser.OnHit(r.countHit(stats.Collapsed, stats.WouldShare))
	return l
}

func (r *Resource) countHit(enforced, dry stats.Counter) func(dryRun bool) {
	return func(dryRun bool) {
		if dryRun {
			r.count(dry)
		} else {
			r.count(enforced)
		}
	}
}

// An answerError carries an error that is no failure through the three
// mechanisms, each of which would take off a plain Expected mark.
type answerError struct{ err error }

func (e *answerError) Error() string { return e.err.Error() }
func (e *answerError) Unwrap() error { return Expected(e.err) }

// Get returns key's value. If the fetch panics, Get panics with an error that holds
// the value and the stack. If every caller has already returned, the panic is
// reported as an [Event].
func (l *Loader[K, V]) Get(ctx context.Context, key K) (V, error) {
	value, _, err := l.Lookup(ctx, key)
	return value, err
}

// Lookup is [Loader.Get], and also reports whether the value is stale: a last
// good one, served because the fetch failed or was refused.
func (l *Loader[K, V]) Lookup(ctx context.Context, key K) (value V, stale bool, err error) {
	l.follow()
	if err := l.r.checkCaller(ctx); err != nil {
		return value, false, err
	}
	got, err := l.cache.Get(ctx, key, func(ctx context.Context) (got loaded[V], err error) {
		got.value, got.stale, err = l.lastGood.Get(ctx, key, func(ctx context.Context) (V, error) {
			return l.collapser.Get(ctx, key)
		})
		return got, err
	})
	if answer, ok := errors.AsType[*answerError](err); ok {
		err = answer.err
	}
	return got.value, got.stale, err
}

// checkCaller asks the caller lists early, since a call that shares a value makes
// no attempt of its own. A dry rule is left to the attempt, which counts it.
func (r *Resource) checkCaller(ctx context.Context) error {
	rules := r.plan.Load().callers
	for i := range rules {
		if err := rules[i].live.admit(ctx); err != nil && !rules[i].dry {
			return r.refused(ctx, r.timeline.Now(), err, &rules[i].site)
		}
	}
	return nil
}

// Forget drops key from the request cache of ctx and from the last good values, and
// stops later calls from joining a fetch that is in flight. Call it after a write to
// key.
func (l *Loader[K, V]) Forget(ctx context.Context, key K) {
	l.collapser.Forget(key)
	l.lastGood.Forget(key)
	l.cache.Forget(ctx, key)
}

// follow gives the mechanisms the resource's present rules.
func (l *Loader[K, V]) follow() {
	if l.follows.Load() == l.r.plan.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.r.plan.Load()
	cache := batch.CacheConfig{Disabled: true}
	for _, rule := range p.requestCache {
		cache = rule.config
		cache.DryRun = rule.dry
	}
	lastGood := batch.LastGoodConfig{Disabled: true}
	for _, rule := range p.lastGood {
		lastGood = rule.config
		lastGood.DryRun = rule.dry
	}
	collapse := batch.CollapseConfig{Disabled: true}
	for _, rule := range p.collapse {
		collapse = rule.config
		collapse.DryRun = rule.dry
	}
	if l.oneKey {
		collapse.MaxBatch, collapse.JoinInFlight = 1, true
	}
	must(errors.Join(l.cache.Update(cache), l.lastGood.Update(lastGood), l.collapser.Update(collapse)))
	l.follows.Store(p)
}
