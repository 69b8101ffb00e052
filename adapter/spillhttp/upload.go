package spillhttp

import (
	"context"
	"io"
	"sync/atomic"
)

// An upload is a request body that comes from elsewhere, such as a proxy's
// client. If its faults counted, any client could open the breaker for all.
type upload struct {
	io.ReadCloser
	ctx     context.Context
	waiting atomic.Bool // in a read, or was when ctx ended
	closed  atomic.Bool // by the transport, which makes a read under way fail
	broken  atomic.Pointer[error]
}

func (u *upload) Read(p []byte) (int, error) {
	u.waiting.Store(true)
	n, err := u.ReadCloser.Read(p)
	u.waiting.Store(u.ctx.Err() != nil)
	if err != nil && err != io.EOF && !u.closed.Load() {
		u.broken.Store(new(err))
	}
	return n, err
}

func (u *upload) Close() error {
	u.closed.Store(true)
	return u.ReadCloser.Close()
}

// fault returns the error to report if the body is why the attempt failed.
func (u *upload) fault() error {
	if u.ctx.Err() != nil && u.waiting.Load() {
		return context.Cause(u.ctx)
	}
	if err := u.broken.Load(); err != nil {
		return *err
	}
	return nil
}
