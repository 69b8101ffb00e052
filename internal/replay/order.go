package replay

import (
	"container/heap"

	"github.com/spillway/spillway/internal/logread"
)

// A log is written as calls end but replayed as they start, so a long call's
// line comes late. These bound how late it may be and still find its place.
const (
	maxHeldCalls = 200_000
	maxHeldBytes = 32 << 20
)

// A sorter holds calls back to put them in the order of their starts.
type sorter struct {
	inOrder []logread.Call // most calls come in order, and need no heap
	late    lateCalls
	bytes   int
}

func (s *sorter) add(call logread.Call) {
	s.bytes += textSize(&call)
	if n := len(s.inOrder); n == 0 || s.inOrder[n-1].Start <= call.Start {
		s.inOrder = append(s.inOrder, call)
		return
	}
	s.late = append(s.late, call)
	heap.Fix(&s.late, len(s.late)-1) // as Push would, but without boxing the call
}

func (s *sorter) len() int { return len(s.inOrder) + len(s.late) }

func (s *sorter) full() bool { return s.len() > maxHeldCalls || s.bytes > maxHeldBytes }

// take removes the earliest call. There must be one.
func (s *sorter) take() (call logread.Call) {
	if len(s.late) == 0 || len(s.inOrder) > 0 && before(&s.inOrder[0], &s.late[0]) {
		call, s.inOrder[0], s.inOrder = s.inOrder[0], logread.Call{}, s.inOrder[1:]
	} else {
		call = s.late[0]
		heap.Pop(&s.late)
	}
	s.bytes -= textSize(&call)
	return call
}

func before(a, b *logread.Call) bool {
	return a.Start < b.Start || a.Start == b.Start && a.Line < b.Line
}

func textSize(call *logread.Call) int {
	const keySize = 32
	size := len(call.Resource) + len(call.Caller)
	for _, key := range call.Keys {
		size += keySize + len(key.Value)
	}
	return size
}

type lateCalls []logread.Call

func (h lateCalls) Len() int           { return len(h) }
func (h lateCalls) Less(i, j int) bool { return before(&h[i], &h[j]) }
func (h lateCalls) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *lateCalls) Push(x any)        { *h = append(*h, x.(logread.Call)) }

// Pop returns nothing, since take has the call already.
func (h *lateCalls) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = logread.Call{}, (*h)[:last]
	return nil
}
