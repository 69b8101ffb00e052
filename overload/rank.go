package overload

import (
	"context"
	"hash/maphash"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
)

const (
	priorities = admit.Critical - admit.Background + 1
	// reshuffle is how often keys change places, so that no user is shed for good.
	reshuffle = 5 * time.Minute
	// tallyFor is how long after a refusal admitted calls are still counted.
	tallyFor = 10 * time.Second
)

// A rank says which calls to keep: the highest priority, then the lowest place.
type rank struct {
	priority admit.Priority
	place    float64 // from 0 up to 1
}

// rankOf places a call by its key, so that the several calls of one user's task
// are all kept or all shed. A call with no key is placed by chance.
func rankOf(ctx context.Context, seed maphash.Seed, now time.Duration) rank {
	r := rank{admit.PriorityFrom(ctx), rand.Float64()}
	if key, ok := admit.KeyFrom(ctx, ""); ok {
		type draw struct {
			key  string
			turn time.Duration
		}
		r.place = float64(maphash.Comparable(seed, draw{key, now / reshuffle})>>11) / (1 << 53)
	}
	return r
}

// A tally counts calls by priority. A calm Shedder counts nothing.
type tally struct {
	until          atomic.Int64
	admitted, shed [priorities]atomic.Uint64
}

func (t *tally) admit(ctx context.Context, now time.Duration) {
	if int64(now) < t.until.Load() {
		t.admitted[admit.PriorityFrom(ctx)-admit.Background].Add(1)
	}
}

func (t *tally) refuse(ctx context.Context, now time.Duration) {
	t.until.Store(int64(now + tallyFor))
	t.shed[admit.PriorityFrom(ctx)-admit.Background].Add(1)
}

func (t *tally) status() []PriorityStatus {
	list := make([]PriorityStatus, 0, priorities)
	for p := admit.Critical; p >= admit.Background; p-- {
		list = append(list, PriorityStatus{p, t.admitted[p-admit.Background].Load(), t.shed[p-admit.Background].Load()})
	}
	return list
}
