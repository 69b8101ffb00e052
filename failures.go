package spillway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/internal/judge"
	"github.com/spillway/spillway/internal/trouble"
)

// errorsLast is how long after its last failure a closed resource shows its errors.
const errorsLast = 5 * time.Minute

// An ErrorSummary describes the errors of a resource's recent failures. The shares
// are estimates, from 0 to 1.
type ErrorSummary struct {
	// Commonest is the first line of the most common error, shortened, and without
	// the passwords and queries of URLs.
	Commonest string `json:"commonest"`
	// Share is the share of failures with that error, ignoring numbers and quoted
	// text.
	Share float64 `json:"share"`
	// TimeoutShare is the share that were timeouts, whether set by a rule, the caller
	// or the network.
	TimeoutShare float64 `json:"timeout_share,omitempty"`
	// Last is the time of the latest failure.
	Last time.Time `json:"last"`
}

// A health is what a resource keeps once a call has failed or been refused.
type health struct {
	failures, refusals trouble.Sampler
	watched            atomic.Bool // the monitor has it

	mu          sync.Mutex
	errors      trouble.Top
	timeouts    trouble.Top             // of the two texts timeoutText and ""
	keys        map[string]*trouble.Top // by name; kept only for incident records
	lastFailure time.Duration
	episodes    [2]episode
	observed    time.Duration // when the episodes were last brought up to date
}

const timeoutText = "timed out"

func (r *Resource) needHealth() *health {
	if h := r.health.Load(); h != nil {
		return h
	}
	h := new(health)
	h.episodes[1].Limits = true
	r.health.CompareAndSwap(nil, h)
	return r.health.Load()
}

// noteFailure takes in a failed attempt. Err is nil if the work gave none.
func (a *attempt) noteFailure(now time.Duration, err error) {
	h := a.r.needHealth()
	a.r.suspect(h, now)
	weight := h.failures.Weight(now)
	if weight == 0 {
		return
	}
	late := !a.plan.dry && a.timedOut(now)
	text, kind := "a panic, or a failure with no error", ""
	switch {
	case err != nil:
		text = trouble.Clean(fmt.Sprint(err)) // which survives a nil pointer in err
	case late:
		text = trouble.Clean(a.limit.err.text)
	}
	if late || judge.Expired(a.caller) || isTimeout(err) {
		kind = timeoutText
	}
	shape := trouble.Shape(text)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.errors.Add(now, shape, text, weight)
	h.timeouts.Add(now, trouble.Key(kind), kind, weight)
	h.lastFailure = now
	if a.r.guard.recorder != nil {
		h.noteKeys(a.caller, now, weight)
	}
}

// noteRefusal takes in a call that is about to be counted as refused.
func (r *Resource) noteRefusal(ctx context.Context, now time.Duration) {
	h := r.needHealth()
	if r.suspect(h, now); r.guard.recorder == nil {
		return
	}
	if weight := h.refusals.Weight(now); weight > 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.noteKeys(ctx, now, weight)
	}
}

func isTimeout(err error) (is bool) {
	defer func() { _ = recover() }() // a nil pointer in err is no timeout, and no reason to crash
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout() || errors.Is(err, context.DeadlineExceeded)
}

// recentErrors returns nil if there are none to explain state.
func (r *Resource) recentErrors(now time.Duration, state breaker.State) *ErrorSummary {
	h := r.health.Load()
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.errorSummary()
	if s == nil || state == breaker.Closed && now-h.lastFailure > errorsLast {
		return nil
	}
	s.Last = r.timeline.Time(h.lastFailure)
	return s
}

// errorSummary returns nil if nothing has failed. The caller holds h.mu.
func (h *health) errorSummary() *ErrorSummary {
	items := h.errors.Items()
	if len(items) == 0 {
		return nil
	}
	s := &ErrorSummary{Commonest: items[0].Text, Share: items[0].Share}
	for _, kind := range h.timeouts.Items() {
		if kind.Text == timeoutText {
			s.TimeoutShare = kind.Share
		}
	}
	return s
}
