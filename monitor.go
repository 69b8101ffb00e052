package spillway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	monitorEvery = time.Second
	// Troubles get events of their own, up to troubleBurst at once and then one in
	// each troubleEvery. The rest are summed up, once in each summaryEvery.
	troubleBurst = 10
	troubleEvery = 30 * time.Second
	summaryEvery = time.Minute
	// summaryNames is how many resources a summary names.
	summaryNames = 3
)

// A monitor reports trouble. It has no goroutine, and its timer runs only while
// calls go wrong and until that has been reported.
type monitor struct {
	guard *Guard

	mu     sync.Mutex // taken last
	queue  []*Resource
	timer  *time.Timer // nil unless a check is due or under way
	closed bool

	checking     sync.Mutex // guards the rest
	watched      []*Resource
	spent        time.Duration // when the whole troubleBurst is there again
	began, ended summary
	summaryDue   time.Duration
}

// A summary stands for the troubles that had no event of their own.
type summary struct {
	count int
	names []string
}

func (m *monitor) watch(r *Resource) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.queue = append(m.queue, r)
	if m.timer == nil {
		m.timer = time.AfterFunc(monitorEvery, m.tick)
	}
}

func (m *monitor) tick() {
	again := m.check()
	m.mu.Lock()
	defer m.mu.Unlock()
	if (again || len(m.queue) > 0) && !m.closed {
		m.timer.Reset(monitorEvery)
	} else {
		m.timer = nil
	}
}

// close reports what has happened since the last check.
func (m *monitor) close() {
	m.mu.Lock()
	due := m.timer != nil && !m.closed
	if m.closed = true; due {
		m.timer.Stop()
	}
	m.mu.Unlock()
	if due {
		m.check()
	}
}

// check reports whether another is needed.
func (m *monitor) check() bool {
	m.checking.Lock()
	defer m.checking.Unlock()
	m.mu.Lock()
	m.watched, m.queue = append(m.watched, m.queue...), nil
	closed := m.closed
	m.mu.Unlock()

	now := m.guard.timeline.Now()
	var found []finding
	m.watched = slices.DeleteFunc(m.watched, func(r *Resource) bool {
		var again bool
		found, again = r.examine(now, found)
		return !again
	})
	slices.SortFunc(found, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.Failures+b.Refusals, a.Failures+a.Refusals), cmp.Compare(a.Resource, b.Resource))
	})
	for _, f := range found {
		if f.changed {
			m.announce(now, f)
		}
	}
	if m.began.count+m.ended.count > 0 && (now >= m.summaryDue || closed) {
		m.summaryDue = now + summaryEvery
		m.summarize(&m.began, "in trouble")
		m.summarize(&m.ended, "out of trouble")
	}
	writing := m.guard.recorder.note(now, found)
	return writing || len(m.watched)+m.began.count+m.ended.count > 0
}

func (m *monitor) announce(now time.Duration, f finding) {
	rest := &m.ended
	if f.Ended.IsZero() {
		rest = &m.began
		if f.episode.announced = m.spent-now <= (troubleBurst-1)*troubleEvery; f.episode.announced {
			m.spent = max(m.spent, now) + troubleEvery
		}
	}
	if f.episode.announced {
		m.guard.publish(Event{Kind: EventTrouble, Resource: f.Resource, Message: f.String(), Trouble: &f.Trouble})
	} else if rest.count++; len(rest.names) < summaryNames {
		rest.names = append(rest.names, fmt.Sprintf("%.80q", f.Resource))
	}
}

func (m *monitor) summarize(s *summary, state string) {
	if s.count > 0 {
		message := fmt.Sprintf("more resources are %s: %d, such as %s", state, s.count, strings.Join(s.names, ", "))
		m.guard.publish(Event{Kind: EventTrouble, Message: message})
		*s = summary{}
	}
}
