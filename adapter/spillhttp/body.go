package spillhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/grpchttp"
)

// An unwanted reply is read within these bounds, so that its connection can be
// used again. Beyond them a new connection is cheaper.
const (
	drainBytes = 64 << 10
	drainTime  = 100 * time.Millisecond
)

// A body is a reply's body, and finishes the attempt when it ends.
type body struct {
	exchange *exchange
	reply    *http.Response
	inner    io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	permit   spillway.Permit
	outcome  spillway.Outcome // unless the body breaks
	stream   bool             // silence is normal, and the caller is the one to end it
	timeout  time.Duration    // for each read; 0 for none
	timer    *time.Timer
	unwatch  func() bool
	reading  atomic.Bool
	closed   atomic.Bool
}

// watch puts b in place of the reply's own body.
func (b *body) watch() {
	reply, ctx := b.reply, b.ctx
	b.inner, b.stream = reply.Body, isStream(reply)
	if emptyHTTP2(reply) {
		_ = reply.Body.Close() // nothing is left to go wrong
		reply.Body = http.NoBody
	}
	if reply.Body == nil || reply.Body == http.NoBody {
		b.finish(nil)
		return
	}
	if conn, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Body = upgraded{conn, b}
		return
	}
	if !b.stream {
		b.timeout = b.permit.Timeout()
	}
	// Cancelling frees the connection without a Close, so it must free the slot too.
	b.unwatch = context.AfterFunc(ctx, func() {
		if b.reading.Load() {
			b.finish(context.Cause(ctx))
		} else {
			b.finish(nil)
		}
	})
	reply.Body = b
}

// emptyHTTP2 reports whether HTTP/1 would have given reply an [http.NoBody].
// Programs that never close those leak nothing, and must not leak a slot.
func emptyHTTP2(reply *http.Response) bool {
	head := reply.Request != nil && reply.Request.Method == http.MethodHead
	return reply.ProtoMajor == 2 && reply.Body != nil &&
		(head || reply.ContentLength == 0 && len(reply.Trailer) == 0 && !isStream(reply))
}

func isStream(reply *http.Response) bool {
	kind := strings.ToLower(reply.Header.Get("Content-Type"))
	return strings.HasPrefix(kind, "text/event-stream") || strings.HasPrefix(kind, "multipart/x-mixed-replace") || grpchttp.Is(reply.Header)
}

func (b *body) Read(p []byte) (int, error) {
	b.reading.Store(true)
	defer b.reading.Store(false)
	if b.timeout > 0 {
		if b.timer == nil {
			b.timer = time.AfterFunc(b.timeout, b.stalled)
		} else {
			b.timer.Reset(b.timeout)
		}
		defer b.timer.Stop()
	}
	n, err := b.inner.Read(p)
	if err == io.EOF {
		b.end(b.trailerError())
	} else if err != nil {
		if cause := context.Cause(b.ctx); errors.Is(cause, spillway.ErrTimeout) {
			err = timeoutError{cause} // HTTP/2 says only that it was cancelled
		}
		b.end(err)
	}
	return n, err
}

// trailerError returns the failure that a gRPC call's trailers report, if any.
func (b *body) trailerError() error {
	status := grpchttp.Status(b.reply.Trailer, http.StatusOK)
	if status == http.StatusOK || b.exchange.classify(b.exchange.request, status) != spillway.Failure {
		return nil
	}
	return failure(status, b.reply.Trailer)
}

func (b *body) stalled() {
	b.cancel(fmt.Errorf("the reply's body stalled for %v: %w", b.timeout, spillway.ErrTimeout))
}

func (b *body) Close() error {
	b.closed.Store(true)
	defer b.end(nil)
	return b.inner.Close()
}

func (b *body) end(err error) {
	b.unwatch()
	b.finish(err)
}

// finish ends the attempt. Err is what broke the body, if anything did.
func (b *body) finish(err error) {
	defer b.cancel(nil)
	if err == nil || b.closed.Load() || b.stream && b.ctx.Err() != nil {
		b.permit.Finish(b.outcome)
		return
	}
	_ = b.permit.Done(err) // the reader has err already
}

// discard disposes of a reply that the caller will not see.
func discard(reply *http.Response) {
	if reply == nil || reply.Body == nil {
		return
	}
	defer reply.Body.Close()
	if b, ok := reply.Body.(*body); ok && !b.stream && reply.ContentLength <= drainBytes {
		defer time.AfterFunc(drainTime, func() { b.cancel(nil) }).Stop()
		_, _ = io.CopyN(io.Discard, b.inner, drainBytes+1) // on an error the connection is dropped
	}
}

// An upgraded is the connection that a 101 reply hands over. It outlives the
// request's context, and holds its slot until it is closed.
type upgraded struct {
	io.ReadWriteCloser
	body *body
}

func (u upgraded) Close() error {
	defer u.body.finish(nil)
	return u.ReadWriteCloser.Close()
}

// CloseWrite lets a reverse proxy pass on a half close.
func (u upgraded) CloseWrite() error {
	if conn, ok := u.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}
