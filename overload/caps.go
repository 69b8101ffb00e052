package overload

import (
	"sync"
	"time"
)

// bucketWidth is half of the second that the fixed caps look back over.
const bucketWidth = 500 * time.Millisecond

// A ledger counts inbound calls for MaxRate, MaxMeanLatency and MaxLoad. Those
// are exact and process-wide, so it has one lock, taken only if one is set.
type ledger struct {
	mu      sync.Mutex
	index   int64     // of the current bucket
	buckets [2]bucket // the current one, then the one before
	running int
}

type bucket struct {
	admitted, ended int
	total, shortest time.Duration // of the calls that ended
}

func (l *ledger) advance(now time.Duration) {
	switch index := int64(now / bucketWidth); {
	case index == l.index+1:
		l.index, l.buckets = index, [2]bucket{{}, l.buckets[0]}
	case index > l.index:
		l.index, l.buckets = index, [2]bucket{}
	}
}

// enter counts a call in, and returns its bucket's index, or else a refusal.
func (l *ledger) enter(now time.Duration, cfg *Config, loadIsHigh bool) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	current, previous := &l.buckets[0], &l.buckets[1]
	nextBucket := time.Duration(l.index+1)*bucketWidth - now
	if cfg.MaxRate != nil && float64(current.admitted+previous.admitted+1) > *cfg.MaxRate {
		return 0, refusal("the process is at its max_rate", nextBucket)
	}
	ended := current.ended + previous.ended
	if cfg.MaxMeanLatency != nil && ended > 0 && (current.total+previous.total)/time.Duration(ended) > *cfg.MaxMeanLatency {
		return 0, refusal("mean latency is above max_mean_latency", nextBucket)
	}
	if loadIsHigh && l.running > 1 && float64(l.running) > l.capacity() {
		return 0, refusal("load is above max_load", retryAfter)
	}
	current.admitted++
	l.running++
	return l.index, nil
}

// capacity is the number of calls in flight that would give the peak rate if
// none had to queue.
func (l *ledger) capacity() float64 {
	var peak int
	var shortest time.Duration
	for _, b := range l.buckets {
		if b.ended > 0 && (peak == 0 || b.shortest < shortest) {
			shortest = b.shortest
		}
		peak = max(peak, b.ended)
	}
	return float64(peak) * float64(shortest) / float64(bucketWidth)
}

// undo takes back an enter for a call that a later step refused.
func (l *ledger) undo(index int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	if age := l.index - index; age < int64(len(l.buckets)) {
		l.buckets[age].admitted--
	}
}

// leave counts a call out, and its duration too if it is a sample.
func (l *ledger) leave(now, took time.Duration, sample bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	if !sample {
		return
	}
	l.advance(now)
	b := &l.buckets[0]
	if b.ended == 0 || took < b.shortest {
		b.shortest = took
	}
	b.ended++
	b.total += took
}
