// Package queue is the wait queue of every limit. It keeps
// the waiters in order; its owner says when one may go, and does the locking.
package queue

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/judge"
)

// A Rank orders waiters: the highest priority first, then the lowest score.
type Rank struct {
	Priority admit.Priority
	Score    float64
}

// RankOf returns the rank of ctx's calls. Within a priority, those that wait until
// they are admitted go behind those that would be refused.
func RankOf(ctx context.Context) Rank {
	rank := Rank{Priority: admit.PriorityFrom(ctx)}
	if judge.Waits(ctx) {
		rank.Score = 1
	}
	return rank
}

// A Waiter is a call in a Queue. Its fields must not change while it waits.
type Waiter[T any] struct {
	Rank
	Call T

	number  uint64
	left    bool
	err     error
	decided chan struct{}
}

// An Order says who is served first. Among equals it is the first to have come.
type Order uint8

// The orders of service.
const (
	ByArrival Order = iota
	ByPriority
	ByRank
)

// A Queue holds waiters in order. The zero value is empty, and serves by arrival.
type Queue[T any] struct {
	waiters []*Waiter[T] // the next to be served first
	joined  uint64
	order   Order
}

// Len returns the number of waiters.
func (q *Queue[T]) Len() int { return len(q.waiters) }

// Waiters returns the waiters in order. The slice is good until the queue changes.
func (q *Queue[T]) Waiters() []*Waiter[T] { return q.waiters }

// First returns the next waiter to be served. The queue must not be empty.
func (q *Queue[T]) First() *Waiter[T] { return q.waiters[0] }

// Last returns the last waiter to be served. The queue must not be empty.
func (q *Queue[T]) Last() *Waiter[T] { return q.waiters[len(q.waiters)-1] }

// Order returns the order of service.
func (q *Queue[T]) Order() Order { return q.order }

// SetOrder changes the order of service.
func (q *Queue[T]) SetOrder(order Order) {
	if order != q.order {
		q.order = order
		slices.SortFunc(q.waiters, q.compare)
	}
}

func (q *Queue[T]) compare(a, b *Waiter[T]) (c int) {
	switch q.order {
	case ByPriority:
		c = cmp.Compare(b.Priority, a.Priority)
	case ByRank:
		c = a.Compare(b.Rank)
	}
	return cmp.Or(c, cmp.Compare(a.number, b.number))
}

// Compare returns a negative number if r is served before other.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(cmp.Compare(other.Priority, r.Priority), cmp.Compare(r.Score, other.Score))
}

// Join adds a waiter.
func (q *Queue[T]) Join(rank Rank, call T) *Waiter[T] {
	q.joined++
	w := &Waiter[T]{Rank: rank, Call: call, number: q.joined, decided: make(chan struct{})}
	i, _ := slices.BinarySearchFunc(q.waiters, w, q.compare)
	q.waiters = slices.Insert(q.waiters, i, w)
	return w
}

// Remove takes w out and wakes it: with its turn if err is nil.
func (q *Queue[T]) Remove(w *Waiter[T], err error) {
	if i, _ := slices.BinarySearchFunc(q.waiters, w, q.compare); i == 0 {
		q.waiters[0], q.waiters = nil, q.waiters[1:]
	} else {
		q.waiters = slices.Delete(q.waiters, i, i+1)
	}
	w.wake(err)
}

// Defer moves the first waiter behind the others of its priority, if the queue is served by rank.
func (q *Queue[T]) Defer() {
	w := q.waiters[0]
	w.Score = math.Inf(1)
	i, _ := slices.BinarySearchFunc(q.waiters[1:], w, q.compare)
	copy(q.waiters, q.waiters[1:i+1])
	q.waiters[i] = w
}

// RemoveFunc takes out the waiters for which refuse returns an error.
func (q *Queue[T]) RemoveFunc(refuse func(*Waiter[T]) error) {
	q.waiters = slices.DeleteFunc(q.waiters, func(w *Waiter[T]) bool {
		err := refuse(w)
		if err != nil {
			w.wake(err)
		}
		return err != nil
	})
}

func (w *Waiter[T]) wake(err error) {
	w.left, w.err = true, err
	close(w.decided)
}

// Wait releases mu until w is removed, d has passed or ctx ends. It reports
// whether w was removed, and with what error; if not, the error is ctx's.
func (w *Waiter[T]) Wait(ctx context.Context, tl *admit.Timeline, mu sync.Locker, d time.Duration) (removed bool, err error) {
	if !w.left {
		mu.Unlock()
		err = tl.Sleep(ctx, d, w.decided)
		mu.Lock()
	}
	if w.left {
		return true, w.err
	}
	return false, err
}
