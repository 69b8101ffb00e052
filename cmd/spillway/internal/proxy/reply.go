package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/cmd/spillway/internal/serve"
	"github.com/spillway/spillway/internal/grpchttp"
	"github.com/spillway/spillway/internal/judge"
)

// statusClientLeft is nginx's status for a reply that nobody is there to read.
const statusClientLeft = 499

// modifyReply sees each reply from the service before the client does.
func modifyReply(reply *http.Response) error {
	if reply.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	// To keep the connection, an HTTP/1 server would throw away the rest of the
	// request before it replied, while the service is still reading it.
	if body, ok := reply.Request.Body.(*requestBody); ok && !body.ended.Load() {
		reply.Header.Set("Connection", "close")
	}
	if grpchttp.Is(reply.Header) {
		reply.Body = grpcBody{reply.Body, reply}
	}
	return nil
}

// A grpcBody that breaks ends with a status. A reset would read as Internal, where
// a client that had lost the service itself would see Unavailable.
type grpcBody struct {
	io.ReadCloser
	reply *http.Response
}

func (b grpcBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		status := statusFor(b.reply.Request.Context(), err)
		b.reply.Trailer, err = http.Header{}, io.EOF
		grpchttp.SetStatus(b.reply.Trailer, status, http.StatusText(status))
	}
	return n, err
}

// A replyWriter keeps net/http from changing the service's reply.
type replyWriter struct {
	http.ResponseWriter
	interim bool // the client can take 1xx replies
	whole   bool // the headers are all of a gRPC reply, so they must end the stream
}

func (w *replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *replyWriter) WriteHeader(status int) {
	h := w.Header()
	switch {
	case status == http.StatusContinue: // the server sends its own when the body is read
		return
	case status < http.StatusOK && !w.interim:
		return
	case status >= http.StatusOK && h["Content-Type"] == nil:
		h["Content-Type"] = nil // present, so that none is guessed
	}
	w.whole = h[grpchttp.StatusHeader] != nil && grpchttp.Is(h)
	w.ResponseWriter.WriteHeader(status)
}

func (w *replyWriter) FlushError() error {
	if w.whole {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// fail answers a request that got no reply from the service.
func (p *Proxy) fail(w http.ResponseWriter, r *http.Request, err error) {
	if refusal, ok := errors.AsType[standbyRefusal](err); ok {
		err = refusal.rejection
	}
	if refusal, ok := errors.AsType[*spillway.Rejection](err); ok {
		if errors.Is(refusal, spillway.ErrOverloaded) { // shed on the service's behalf
			w.Header().Set(spillhttp.ShedHeader, "1")
		}
		spillhttp.Refuse(w, r, refusal)
		return
	}
	status := statusFor(r.Context(), err)
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	// An outage must not flood the log.
	if now := time.Now().Unix(); status != statusClientLeft && p.loggedAt.Swap(now) != now {
		p.config.Logger.Warn("no reply from the upstream", "status", status, "error", err)
	}
	text := http.StatusText(status)
	if errors.Is(err, errNoUpgrade) {
		text += ": " + errNoUpgrade.Error()
	}
	grpchttp.Error(w, r, status, text)
}

func statusFor(ctx context.Context, err error) int {
	switch {
	case errors.Is(err, spillway.ErrTimeout), judge.Expired(ctx):
		return http.StatusGatewayTimeout
	case ctx.Err() != nil:
		return statusClientLeft
	case isDialError(err): // nothing was sent, so the client may safely try again
		return http.StatusServiceUnavailable
	case errors.Is(err, serve.ErrRequestBody), judge.IsUnsent(err):
		return http.StatusBadRequest
	case errors.Is(err, context.DeadlineExceeded):
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}

// buffers spares each reply a copy buffer of its own.
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if reused, ok := b.pool.Get().(*buffer); ok {
		return reused[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(p []byte) { b.pool.Put((*buffer)(p)) }
