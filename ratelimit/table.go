package ratelimit

import (
	"cmp"
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	shardCount = 16
	// sample is how many meters of a shard are compared to choose one to forget.
	sample = 8
	// sweepAbove is the size from which each new key also clears out idle ones.
	// Below it they are kept, so that a key that returns allocates nothing.
	sweepAbove = 1024
)

// A table holds the meters of a keyed rule, in bounded memory. It keeps a seeded
// hash of each value, never the value. A shard is locked before its meters.
type table struct {
	seed       maphash.Seed
	size       atomic.Int64
	forgotten  atomic.Uint64
	overflowed atomic.Uint64
	overflow   meter // shared by new keys while the table is full of hot ones
	shards     [shardCount]shard
}

type shard struct {
	mu     sync.Mutex
	meters map[uint64]*meter
	_      [48]byte // a cache line each
}

func newTable() *table { return &table{seed: maphash.MakeSeed()} }

// lock returns the meter for value, locked. The table grows to at most capacity.
func (t *table) lock(value string, capacity int64, now time.Duration) *meter {
	id := maphash.String(t.seed, value)
	s := &t.shards[id%shardCount]
	if m := s.lock(id); m != nil {
		return m
	}
	if !t.makeRoom(id, capacity, now) {
		t.overflowed.Add(1)
		t.overflow.mu.Lock()
		return &t.overflow
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.meters[id]
	if m != nil {
		t.size.Add(-1) // another call got there first
	} else {
		m = &meter{}
		s.put(id, m)
	}
	m.mu.Lock()
	return m
}

func (s *shard) lock(id uint64) *meter {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.meters[id]
	if m != nil {
		m.mu.Lock()
	}
	return m
}

// find returns the meter of a value that is gaining an override. It stays in the
// table until the new rule is in force, or calls meanwhile would get a fresh one.
func (t *table) find(value string) *meter {
	id := maphash.String(t.seed, value)
	s := &t.shards[id%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.meters[id], &meter{})
}

// remove drops a value that has an override.
func (t *table) remove(value string) {
	id := maphash.String(t.seed, value)
	s := &t.shards[id%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meters[id] != nil {
		delete(s.meters, id)
		t.size.Add(-1)
	}
}

// adopt takes over the meter of a value that has lost its override.
func (t *table) adopt(value string, m *meter) {
	id := maphash.String(t.seed, value)
	s := &t.shards[id%shardCount]
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meters[id] == nil {
		t.size.Add(1)
	}
	s.put(id, m)
}

func (s *shard) put(id uint64, m *meter) {
	if s.meters == nil {
		s.meters = map[uint64]*meter{}
	}
	s.meters[id] = m
}

// makeRoom claims a place for one more meter.
func (t *table) makeRoom(id uint64, capacity int64, now time.Duration) bool {
	if t.size.Load() > sweepAbove {
		t.sweep(&t.shards[id%shardCount], false, now)
	}
	for tried := uint64(0); ; {
		size := t.size.Load()
		switch {
		case size < capacity:
			if t.size.CompareAndSwap(size, size+1) {
				return true
			}
		case tried == shardCount:
			return false
		case !t.sweep(&t.shards[(id+tried)%shardCount], true, now):
			tried++
		}
	}
}

// sweep looks at a few meters of s and removes the idle ones. If there are none
// and it must, it removes the one that has spent least, unless all are hot.
func (t *table) sweep(s *shard, must bool, now time.Duration) (removed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left, least, victim := 2, math.Inf(1), uint64(0)
	if must {
		left = sample
	}
	for id, m := range s.meters { // from a random place
		m.mu.Lock()
		idle, spent, hot := m.idle(now), m.spent(now), m.hot
		m.mu.Unlock()
		if idle {
			delete(s.meters, id)
			t.size.Add(-1)
			removed = true
		} else if !hot && spent < least {
			least, victim = spent, id
		}
		if left--; left == 0 {
			break
		}
	}
	if removed || !must || math.IsInf(least, 1) {
		return removed
	}
	delete(s.meters, victim)
	t.size.Add(-1)
	t.forgotten.Add(1)
	return true
}

func (t *table) idle(now time.Duration) bool {
	for i := range t.shards {
		if !t.shards[i].idle(now) {
			return false
		}
	}
	return t.overflow.lockedIdle(now)
}

func (s *shard) idle(now time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.meters {
		if !m.lockedIdle(now) {
			return false
		}
	}
	return true
}

func (m *meter) lockedIdle(now time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.idle(now)
}
