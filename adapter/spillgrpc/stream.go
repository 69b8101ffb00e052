package spillgrpc

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/spillway/spillway"
)

// quietTrial is how long a stream with no reply must last to pass for healthy.
// A failing server has said so by then; an upload or a watch may say nothing for
// hours.
const quietTrial = time.Second

// A trial is the start of a stream, which is all that a half-open breaker can
// wait for. Opening a stream proves nothing, as it needs no word from the server.
type trial struct {
	permit spillway.Permit
	timer  *time.Timer
	passed atomic.Bool
}

func (t *trial) begin() {
	t.permit.Opened()
	t.timer = time.AfterFunc(quietTrial, t.pass)
}

func (t *trial) pass() {
	if !t.passed.Load() {
		t.passed.Store(true)
		_ = t.permit.Answered(nil)
	}
}

func (t *trial) end() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

// StreamClientInterceptor guards a client's streaming calls. As grpc-go asks,
// read each stream to its end or cancel its context; its slots are held until then.
func StreamClientInterceptor(g *spillway.Guard, options ...Option) grpc.StreamClientInterceptor {
	a := newAdapter(g, options)
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
		open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		if a.exempt(method) {
			return open(ctx, desc, conn, method, options...)
		}
		permit, err := a.resource(ctx, address(conn), method).Enter(a.outgoing(ctx), spillway.Streaming())
		if err != nil {
			err = clientError(err)
			notify(options, err)
			return nil, err
		}
		s := &clientStream{adapter: a, method: method, oneReply: !desc.ServerStreams, trial: trial{permit: permit}}
		opened := false
		defer func() {
			if !opened {
				permit.Finish(spillway.Failure) // counts only after a panic
			}
		}()
		// OnFinish hears of the ends that no read does: a cancelled context, a
		// closed connection and a failed send.
		options = append(slices.Clip(options), grpc.OnFinish(func(err error) { _ = s.finish(err) }))
		if s.ClientStream, err = open(permit.Context(), desc, conn, method, options...); err != nil {
			return nil, clientError(cmp.Or(s.finish(err), err))
		}
		opened = true
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.finished {
			s.begin()
		}
		return s, nil
	}
}

type clientStream struct {
	grpc.ClientStream
	trial
	adapter  *adapter
	method   string
	oneReply bool

	mu       sync.Mutex // grpc-go may finish a stream from a goroutine of its own
	finished bool
	err      error
}

func (s *clientStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	switch {
	case err == io.EOF, err == nil && s.oneReply: //nolint:errorlint // only the bare error is a clean end
		_ = s.finish(nil)
	case err != nil:
		_ = s.finish(err)
	default:
		s.pass()
	}
	return err
}

// finish ends the stream's attempt, once, and returns the Guard's word on it.
func (s *clientStream) finish(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished {
		s.finished = true
		s.end()
		defer s.permit.Finish(spillway.Failure) // counts only if the classifier panics
		_, s.err = s.adapter.finish(s.permit, s.method, err)
	}
	return s.err
}
