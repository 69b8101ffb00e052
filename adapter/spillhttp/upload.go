package spillhttp

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
)

const (
	// senderDelay is how long a read must take to have waited for the sender.
	senderDelay = time.Millisecond
	// grpcPause is how long a gRPC client must pause for its call to be taken for a
	// stream. The request of a unary call comes at once.
	grpcPause = 100 * time.Millisecond
)

// An upload is a request body that comes from elsewhere, such as a client. If
// its faults or its slowness counted, any client could open the breaker for all.
type upload struct {
	io.ReadCloser
	permit  spillway.Permit
	ctx     context.Context
	read    int64
	grpc    bool
	waiting atomic.Bool // in a read, or was when ctx ended
	closed  atomic.Bool // by its reader, which makes a read under way fail
	broken  atomic.Pointer[error]
}

func newUpload(ctx context.Context, r *http.Request, permit spillway.Permit) *upload {
	return &upload{ReadCloser: r.Body, permit: permit, ctx: ctx, grpc: isGRPC(r)}
}

func (u *upload) Read(p []byte) (int, error) {
	if u.ctx.Err() != nil {
		return u.ReadCloser.Read(p)
	}
	if u.grpc {
		pause := min(grpcPause, cmp.Or(u.permit.Timeout()/2, grpcPause))
		defer time.AfterFunc(pause, u.permit.Opened).Stop()
	}
	began := time.Now()
	u.waiting.Store(true)
	n, err := u.ReadCloser.Read(p)
	// A short body that was there already leaves the attempt's clock alone.
	if u.read += int64(n); u.read >= longBody || time.Since(began) >= senderDelay {
		u.permit.Progress()
	}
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

// fault returns the error to report if the body is why the attempt failed. A nil
// upload has none.
func (u *upload) fault() error {
	if u == nil {
		return nil
	}
	if u.ctx.Err() != nil && u.waiting.Load() {
		return context.Cause(u.ctx)
	}
	if err := u.broken.Load(); err != nil {
		return *err
	}
	return nil
}
