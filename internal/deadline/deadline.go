// Package deadline is context.WithDeadlineCause for work that may never wait on
// its context. A timer, and a place among the parent's children, cost several
// times the rest of a guarded call, so they are set up when first needed.
package deadline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Context ends at a deadline, when its parent does, or when it is cancelled.
type Context struct {
	parent context.Context
	at     time.Time
	cause  error // nil if the parent's deadline comes first

	touched   atomic.Bool // inner or cancelled is set
	mu        sync.Mutex
	inner     context.Context
	cancel    context.CancelFunc
	cancelled bool
}

// New returns a Context that ends at the given time, with cause.
func New(parent context.Context, at time.Time, cause error) *Context {
	if earlier, ok := parent.Deadline(); ok && earlier.Before(at) {
		at, cause = earlier, nil
	}
	return &Context{parent: parent, at: at, cause: cause}
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) { return c.at, true }

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.start().Done() }

// Err implements context.Context.
func (c *Context) Err() error {
	if !c.touched.Load() && c.parent.Err() == nil && time.Until(c.at) > 0 {
		return nil
	}
	return c.start().Err()
}

// Value implements context.Context. The context package asks for Done or Err
// before it looks here for its own kind, and so finds the inner context.
func (c *Context) Value(key any) any {
	if c.touched.Load() {
		return c.start().Value(key)
	}
	return c.parent.Value(key)
}

// Cancel ends c and frees what it holds.
func (c *Context) Cancel() {
	c.mu.Lock()
	c.cancelled = true
	c.touched.Store(true)
	cancel := c.cancel
	c.mu.Unlock()
	if cancel != nil {
		cancel()
	}
}

func (c *Context) start() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.inner != nil:
		return c.inner
	case c.cancelled:
		c.inner, c.cancel = context.WithCancel(context.WithoutCancel(c.parent))
	case c.cause == nil:
		c.inner, c.cancel = context.WithCancel(c.parent)
	case time.Until(c.at) <= 0:
		// Nobody saw whether the parent ended first, and the time has run out either way.
		c.inner, c.cancel = context.WithDeadlineCause(context.WithoutCancel(c.parent), c.at, c.cause)
	default:
		c.inner, c.cancel = context.WithDeadlineCause(c.parent, c.at, c.cause)
	}
	if c.cancelled {
		c.cancel()
	}
	c.touched.Store(true)
	return c.inner
}
