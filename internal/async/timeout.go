package async

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
)

// A Cause is why a Timeout ended. Make one for each rule, not for each call.
type Cause struct {
	err error
	// ended is a context that was cancelled with the cause, which is where
	// context.Cause looks for it.
	ended context.Context
}

// NewCause returns the Cause of running out of time, as context.Cause reports it.
func NewCause(cause error) *Cause { return newCause(context.DeadlineExceeded, cause) }

func newCause(err, cause error) *Cause {
	ended, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	return &Cause{err, ended}
}

var cancelled = newCause(context.Canceled, nil)

// A Timeout is a context that ends at a time on a timeline, when its parent does,
// or when it is cancelled. A channel, a timer and a place among the parent's
// children cost more than the rest of a guarded call, so it gets them only when
// somebody waits on it.
type Timeout struct {
	parent   context.Context
	timers   *Timers
	ended    atomic.Pointer[Cause] // written under mu
	movable  bool
	deadline bool // at shows as the Deadline

	mu       sync.Mutex
	at       time.Duration
	cause    *Cause
	done     chan struct{}
	children *list.List // of func()
	alarm    *alarm     // set once somebody waits
}

// Timers makes the Timeouts of one timeline, and reuses their timers.
type Timers struct {
	Timeline *admit.Timeline
	alarms   sync.Pool // not global, as a timer must stay in its testing/synctest bubble
}

// Timeout returns a Timeout that ends at the given time, with cause. The time of a
// movable one is not its Deadline, which could not be taken back and may travel to
// a server.
func (s *Timers) Timeout(parent context.Context, at time.Duration, cause *Cause, movable bool) *Timeout {
	timeline := s.Timeline
	t := &Timeout{parent: parent, timers: s, at: at, cause: cause, movable: movable, deadline: !movable && !timeline.Virtual()}
	if other, ok := parent.Deadline(); ok && t.deadline && other.Before(timeline.Time(at)) {
		t.at, t.deadline = admit.Forever, false
	}
	if timeline.Virtual() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.watch() // a replay learns of timeouts from its clock
	}
	return t
}

// Deadline implements context.Context.
func (t *Timeout) Deadline() (time.Time, bool) {
	if t.deadline {
		return t.timers.Timeline.Time(t.at), true
	}
	return t.parent.Deadline()
}

// Done implements context.Context.
func (t *Timeout) Done() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done == nil {
		waiting := t.watch()
		if t.done = make(chan struct{}); !waiting {
			close(t.done)
		}
	}
	return t.done
}

// Err implements context.Context.
func (t *Timeout) Err() error {
	t.mu.Lock()
	defer t.unlock()
	if t.ended.Load() == nil {
		t.poll(t.timers.Timeline.Now())
	}
	if cause := t.ended.Load(); cause != nil {
		return cause.err
	}
	return nil
}

// Value implements context.Context.
func (t *Timeout) Value(key any) any {
	if cause := t.ended.Load(); cause != nil {
		if v := cause.ended.Value(key); v != nil {
			return v
		}
	}
	return t.parent.Value(key)
}

// AfterFunc calls f when t ends, unless stop is called first. The context package
// looks for it, to derive a context without a goroutine. F must not block.
func (t *Timeout) AfterFunc(f func()) (stop func() bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.alarm == nil && !t.watch() {
		go f() // its caller may hold a lock that f takes
		return func() bool { return false }
	}
	if t.children == nil {
		t.children = list.New()
	}
	child := t.children.PushBack(f)
	return func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.ended.Load() != nil || child.Value == nil {
			return false
		}
		t.children.Remove(child)
		child.Value = nil
		return true
	}
}

// Move gives t another time and cause, unless it is not movable or has ended.
// At admit.Forever it ends only with its parent.
func (t *Timeout) Move(at time.Duration, cause *Cause) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.movable || t.ended.Load() != nil || t.alarm != nil && !t.alarm.stopTimer() {
		return false
	}
	t.at, t.cause = at, cause
	if t.alarm != nil {
		t.alarm.setTimer(t.timers.Timeline.Now())
	}
	return true
}

// Cancel ends t and frees what it holds.
func (t *Timeout) Cancel() {
	t.mu.Lock()
	defer t.unlock()
	if t.ended.Load() == nil {
		t.end(cancelled)
	}
}

// expire takes an alarm's word for the time, whatever an injected clock reads.
func (t *Timeout) expire() {
	t.mu.Lock()
	defer t.unlock()
	if t.ended.Load() == nil {
		t.poll(t.at)
	}
}

// unlock releases t.mu and, if t has just ended, tells its children, who then ask it why.
func (t *Timeout) unlock() {
	children := t.children
	if children == nil || t.ended.Load() == nil {
		t.mu.Unlock()
		return
	}
	t.children = nil
	t.mu.Unlock()
	for child := children.Front(); child != nil; child = child.Next() {
		child.Value.(func())()
	}
}

// The methods below need t.mu.

// poll ends t if that is due. If nobody saw whether the parent ended first, the
// time has run out either way.
func (t *Timeout) poll(now time.Duration) {
	if err := t.parent.Err(); err != nil && (now < t.at || t.alarm != nil) {
		t.end(&Cause{err, t.parent})
	} else if now >= t.at {
		t.end(t.cause)
	}
}

// watch sees to it that t ends on time, and reports whether it has yet to end.
func (t *Timeout) watch() bool {
	if t.alarm == nil && t.ended.Load() == nil {
		now := t.timers.Timeline.Now()
		if t.poll(now); t.ended.Load() == nil {
			t.alarm = newAlarm(t, now)
		}
	}
	return t.alarm != nil
}

func (t *Timeout) end(cause *Cause) {
	t.ended.Store(cause)
	if t.done != nil {
		close(t.done)
	}
	if t.alarm != nil {
		t.alarm.stop()
		t.alarm = nil
	}
}

// An alarm expires a Timeout when its time comes or its parent ends.
type alarm struct {
	timeout    *Timeout
	ring       func()
	timer      *time.Timer
	cancel     func() bool // stops the timer that is set, if one is
	stopSystem func() bool // timer.Stop
	stopParent func() bool
}

func newAlarm(t *Timeout, now time.Duration) *alarm {
	a, _ := t.timers.alarms.Get().(*alarm)
	if a == nil {
		fresh := new(alarm)
		fresh.ring = func() { fresh.timeout.expire() }
		a = fresh
	}
	a.timeout = t
	a.setTimer(now)
	if t.parent.Done() != nil {
		a.stopParent = context.AfterFunc(t.parent, a.ring)
	}
	return a
}

func (a *alarm) setTimer(now time.Duration) {
	t := a.timeout
	switch timeline := t.timers.Timeline; {
	case t.at == admit.Forever:
		a.cancel = nil
	case timeline.Virtual() || now < 0: // only a bubble's clock reads less than one begun outside
		a.cancel = timeline.AfterFunc(t.at-now, a.ring)
	case a.timer == nil:
		a.timer = time.AfterFunc(t.at-now, a.ring)
		a.stopSystem = a.timer.Stop
		a.cancel = a.stopSystem
	default:
		a.timer.Reset(t.at - now)
		a.cancel = a.stopSystem
	}
}

// stopTimer reports whether no timer will ring.
func (a *alarm) stopTimer() bool { return a.cancel == nil || a.cancel() }

// stop ends the alarm, which is reused unless it has rung.
func (a *alarm) stop() {
	unwatched := a.stopParent == nil || a.stopParent()
	if timers := a.timeout.timers; a.stopTimer() && unwatched {
		a.timeout, a.stopParent = nil, nil
		timers.alarms.Put(a)
	}
}
