package breaker

import (
	"slices"
	"time"

	"github.com/spillway/spillway/admit"
)

// Counts are the results that a decision rests on. A call can be both a failure
// and slow.
type Counts struct {
	Calls    int64 `json:"calls"`
	Failures int64 `json:"failures"`
	Slow     int64 `json:"slow"`
}

func (c Counts) plus(d Counts) Counts {
	return Counts{c.Calls + d.Calls, c.Failures + d.Failures, c.Slow + d.Slow}
}

func (c Counts) minus(d Counts) Counts {
	return Counts{c.Calls - d.Calls, c.Failures - d.Failures, c.Slow - d.Slow}
}

func (c Counts) good() bool { return c.Failures|c.Slow == 0 }

// A window holds the recent results.
type window interface {
	// advance drops the results that are too old at now.
	advance(now time.Duration)
	// end returns the time from which advance has work to do.
	end() time.Duration
	// add files one call, or any number of good ones, as the newest.
	add(Counts)
	total() Counts
	// peek returns what total would after add(pending) and advance(now).
	peek(now time.Duration, pending Counts) Counts
	clear()
}

// reshape returns the window that r asks for, holding as much of old as it can.
// A window by time cannot say in what order its results came, nor one by count
// at what time, so a change of kind starts empty. Old may be nil.
func reshape(old window, r *rule) window {
	if r.WindowCalls > 0 {
		from, _ := old.(*countWindow)
		return newCountWindow(r.WindowCalls, from)
	}
	from, _ := old.(*timeWindow)
	return newTimeWindow(r.Window, r.Buckets, from)
}

// A timeWindow is a ring of buckets, numbered from the start of the timeline. A
// reading older than the newest bucket is filed in the newest.
type timeWindow struct {
	buckets []Counts
	width   time.Duration
	newest  int64 // the number of the newest bucket
	sum     Counts
}

func newTimeWindow(span time.Duration, buckets int, from *timeWindow) *timeWindow {
	w := &timeWindow{buckets: make([]Counts, buckets), width: span / time.Duration(buckets)}
	if from != nil {
		for n := max(from.newest-from.len()+1, 0); n <= from.newest; n++ {
			w.advance(time.Duration(n) * from.width)
			w.add(*from.bucket(n))
		}
	}
	return w
}

func (w *timeWindow) len() int64             { return int64(len(w.buckets)) }
func (w *timeWindow) bucket(n int64) *Counts { return &w.buckets[n%w.len()] }
func (w *timeWindow) end() time.Duration     { return time.Duration(w.newest+1) * w.width }
func (w *timeWindow) total() Counts          { return w.sum }

func (w *timeWindow) advance(now time.Duration) {
	if now < w.end() {
		return
	}
	to := int64(now / w.width)
	for n := w.newest + 1; n <= min(to, w.newest+w.len()); n++ {
		w.sum = w.sum.minus(*w.bucket(n))
		*w.bucket(n) = Counts{}
	}
	w.newest = to
}

func (w *timeWindow) add(c Counts) {
	b := w.bucket(w.newest)
	*b, w.sum = b.plus(c), w.sum.plus(c)
}

func (w *timeWindow) peek(now time.Duration, pending Counts) Counts {
	return w.preview(now, pending).sum
}

// preview returns a copy of w after add(pending) and advance(now).
func (w *timeWindow) preview(now time.Duration, pending Counts) *timeWindow {
	view := *w
	view.buckets = slices.Clone(w.buckets)
	view.add(pending)
	view.advance(now)
	return &view
}

// recent returns the sum of the fewest last finished buckets that hold at least
// calls, or the total if they hold fewer.
func (w *timeWindow) recent(calls int64) Counts {
	var c Counts
	for back := int64(1); back < min(w.len(), w.newest+1); back++ {
		if c = c.plus(*w.bucket(w.newest - back)); c.Calls >= calls {
			return c
		}
	}
	return w.sum
}

func (w *timeWindow) clear() {
	clear(w.buckets)
	w.sum = Counts{}
}

// A countWindow is a ring of the last results.
type countWindow struct {
	marks []mark
	next  int // where the next result goes
	sum   Counts
}

// A mark is a result in a byte. An unused place reads as a good call.
type mark uint8

func markOf(c Counts) mark    { return mark(c.Failures | c.Slow<<1) }
func (m mark) counts() Counts { return Counts{1, int64(m & 1), int64(m >> 1)} }

func newCountWindow(size int, from *countWindow) *countWindow {
	w := &countWindow{marks: make([]mark, size)}
	if from != nil {
		for back := int(from.sum.Calls); back > 0; back-- {
			w.add(from.marks[(from.next-back+len(from.marks))%len(from.marks)].counts())
		}
	}
	return w
}

func (w *countWindow) advance(time.Duration) {}
func (w *countWindow) end() time.Duration    { return admit.Forever }
func (w *countWindow) total() Counts         { return w.sum }

func (w *countWindow) add(c Counts) {
	m := markOf(c)
	for range min(c.Calls, int64(len(w.marks))) {
		w.sum = w.sum.minus(w.marks[w.next].counts()).plus(m.counts())
		w.marks[w.next] = m
		if w.next++; w.next == len(w.marks) {
			w.next = 0
		}
	}
	w.sum.Calls = min(w.sum.Calls+c.Calls, int64(len(w.marks)))
}

func (w *countWindow) peek(_ time.Duration, pending Counts) Counts {
	view := *w
	view.marks = slices.Clone(w.marks)
	view.add(pending)
	return view.sum
}

func (w *countWindow) clear() {
	clear(w.marks)
	w.sum = Counts{}
}
