package batch

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

// A LastGood keeps the latest good value of each key, to answer with when a
// fetch fails or is refused. It is a fallback, not a cache: every call fetches.
// It is safe for concurrent use.
type LastGood[K comparable, V any] struct {
	counter
	timeline *admit.Timeline

	mu     sync.Mutex
	config LastGoodConfig
	byKey  map[K]*list.Element
	recent list.List // of *kept, the most recently used first
	ticks  uint64
}

// kept is the latest word on a key: its value, or that it has none. The latter
// is kept too, so that a slow fetch cannot bring back what was since deleted.
type kept[K comparable, V any] struct {
	key   K
	value V
	good  bool
	stamp stamp
}

// A stamp is when a fetch began. The tick orders those that the clock cannot.
type stamp struct {
	at   time.Duration
	tick uint64
}

// NewLastGood returns an empty LastGood.
func NewLastGood[K comparable, V any](cfg LastGoodConfig) (*LastGood[K, V], error) {
	return NewLastGoodOn[K, V](admit.NewTimeline(nil), cfg)
}

// NewLastGoodOn is [NewLastGood] on a given timeline.
func NewLastGoodOn[K comparable, V any](timeline *admit.Timeline, cfg LastGoodConfig) (*LastGood[K, V], error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	return &LastGood[K, V]{timeline: timeline, config: cfg, byKey: map[K]*list.Element{}}, nil
}

// Update changes the rule and keeps the values that fit. It fails only if cfg
// is invalid.
func (l *LastGood[K, V]) Update(cfg LastGoodConfig) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config = cfg
	l.trim()
	return nil
}

// Get runs fetch on the caller's goroutine and returns its result. If fetch
// fails and key has a value that is young enough, Get returns that with a nil
// error, and stale is true.
//
// An error marked with [admit.Expected], such as "not found", is an answer: it
// is returned, and the old value is dropped. A caller who cancelled gets the
// error too.
func (l *LastGood[K, V]) Get(ctx context.Context, key K, fetch func(context.Context) (V, error)) (value V, stale bool, err error) {
	l.calls.Add(1)
	began := l.stamp()
	value, err = fetch(ctx)
	switch {
	case err == nil:
		l.store(kept[K, V]{key: key, value: value, good: true, stamp: began})
	case judge.IsExpected(err):
		l.store(kept[K, V]{key: key, stamp: began})
	case !judge.Cancelled(ctx):
		if old, ok, dryRun := l.load(key); ok {
			l.hit(dryRun)
			if !dryRun {
				return old, true, nil
			}
		}
	}
	return value, false, judge.Unmark(err)
}

// Forget drops key's value, as after a write that makes it wrong.
func (l *LastGood[K, V]) Forget(key K) { l.store(kept[K, V]{key: key, stamp: l.stamp()}) }

func (l *LastGood[K, V]) stamp() stamp {
	now := l.timeline.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ticks++
	return stamp{now, l.ticks}
}

func (l *LastGood[K, V]) store(k kept[K, V]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.config.Disabled || !findable(k.key) {
		return
	}
	e := l.byKey[k.key]
	if e == nil {
		e = l.recent.PushBack(new(k))
		l.byKey[k.key] = e
	} else if old := e.Value.(*kept[K, V]); old.stamp.tick < k.stamp.tick {
		*old = k
	}
	// A key with no value stays at the back, so that a run of lookups that find
	// nothing cannot push the values out.
	if k.good {
		l.recent.MoveToFront(e)
	}
	l.trim()
}

func (l *LastGood[K, V]) load(key K) (value V, ok, dryRun bool) {
	now := l.timeline.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.byKey[key]
	if e == nil {
		return value, false, false
	}
	k := e.Value.(*kept[K, V])
	if !k.good || now-k.stamp.at > l.config.maxAge() {
		return value, false, false
	}
	l.recent.MoveToFront(e)
	return k.value, true, l.config.DryRun
}

// trim drops the keys that there is no room for. The caller holds l.mu.
func (l *LastGood[K, V]) trim() {
	room := l.config.maxEntries()
	if l.config.Disabled {
		room = 0
	}
	for l.recent.Len() > room {
		delete(l.byKey, l.recent.Remove(l.recent.Back()).(*kept[K, V]).key)
	}
}
