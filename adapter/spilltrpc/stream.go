package spilltrpc

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"trpc.group/trpc-go/trpc-go/client"
	"trpc.group/trpc-go/trpc-go/errs"
	"trpc.group/trpc-go/trpc-go/server"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/replica"
)

// ServerStreamFilter is [ServerFilter] for streams. A stream is admitted once, and
// holds its slots until its handler returns. It has no timeout, never counts as slow,
// and does not count as load for the overload shedder.
func ServerStreamFilter(g *spillway.Guard, opts ...Option) server.StreamFilter {
	o := newOptions(opts)
	return func(stream server.Stream, info *server.StreamServerInfo, next server.StreamHandler) error {
		ctx, name := o.inbound(stream.Context(), info.FullMethod)
		permit, err := g.Dynamic(name).Enter(ctx, spillway.Inbound(), spillway.Streaming())
		if err != nil {
			return o.streamNotAdmitted(ctx, err)
		}
		defer permit.Finish(spillway.Failure) // if next panics
		opened(permit)

		s := &serverStream{Stream: stream, ctx: permit.Context()}
		if err = next(s); err != nil && s.broken.Load() {
			permit.Finish(spillway.Ignored)
		}
		_ = permit.Done(o.mark(permit, name, err))
		return handlerError(err)
	}
}

func (o *options) streamNotAdmitted(ctx context.Context, refusal error) error {
	err := o.notAdmitted(ctx, refusal)
	if e, ok := local(err); ok && e.Code == errs.RetServerOverload && errors.Is(refusal, spillway.ErrOverloaded) {
		return errs.NewFrameError(e.Code, e.Msg+shedSuffix)
	}
	return err
}

// trial is how long a stream must last to be a good probe for a breaker. That it
// opens says little: tRPC accepts a stream before its handler runs.
const trial = time.Second

func opened(permit spillway.Permit) {
	permit.Opened()
	time.AfterFunc(trial, func() { _ = permit.Answered(nil) })
}

type serverStream struct {
	server.Stream
	ctx context.Context
	// broken is the only sign that the client has left: tRPC does not cancel ctx.
	broken atomic.Bool
}

func (s *serverStream) Context() context.Context { return s.ctx }
func (s *serverStream) SendMsg(m any) error      { return s.watch(s.Stream.SendMsg(m)) }
func (s *serverStream) RecvMsg(m any) error      { return s.watch(s.Stream.RecvMsg(m)) }

func (s *serverStream) watch(err error) error {
	if err != nil && !isEnd(err) && errs.Code(err) != errs.RetServerEncodeFail {
		s.broken.Store(true)
	}
	return err
}

// isEnd tells a stream's clean end from a lost connection, whose error may wrap io.EOF.
func isEnd(err error) bool { return err == io.EOF } //nolint:errorlint // see above

// ClientStreamFilter is [ClientFilter] for streams, which are never repeated. The
// timeout covers opening the stream. Its slots are held until RecvMsg gives an
// error or the only reply, a send fails, or its context ends.
func ClientStreamFilter(g *spillway.Guard, opts ...Option) client.StreamFilter {
	o := newOptions(opts)
	return func(ctx context.Context, desc *client.ClientStreamDesc, open client.Streamer) (client.ClientStream, error) {
		name := o.outbound(ctx)
		permit, err := g.Dynamic(name).Enter(ctx, spillway.Streaming())
		if err != nil {
			return nil, clientError(err, nil)
		}
		// tRPC keeps about a kilobyte of each stream until its context ends.
		own, cancel := context.WithCancel(permit.Context())
		var s *clientStream
		defer func() {
			if s == nil {
				permit.Finish(spillway.Failure) // if open panics
				cancel()
			}
		}()
		own, selected := withSelection(own, g, name)
		defer selected.done(replica.Ignored) // if open panics
		stream, err := open(own, desc)
		o.report(own, selected, name, err)
		if err != nil {
			return nil, clientError(permit.Done(o.markStream(permit, name, err)), err)
		}
		opened(permit)

		stop := context.AfterFunc(ctx, func() { _ = permit.Done(ctx.Err()) })
		s = &clientStream{ClientStream: stream, oneReply: !desc.ServerStreams, end: func(err error) {
			defer cancel()
			stop()
			_ = permit.Done(o.markStream(permit, name, err))
		}}
		// A stream that is dropped half read must not keep its slots for good.
		runtime.AddCleanup(s, func(p spillway.Permit) { stop(); p.Finish(spillway.Ignored); cancel() }, permit)
		return s, nil
	}
}

func (o *options) markStream(permit spillway.Permit, resource string, err error) error {
	switch {
	case neverSent(err):
		return admit.Unsent(err)
	case streamWasShed(err):
		return admit.Shed(err)
	}
	return o.mark(permit, resource, err)
}

// verdictWait is how long after a failed send RecvMsg may still say why the
// stream ended. Sends also fail once the server has given a good answer.
const verdictWait = time.Second

type clientStream struct {
	client.ClientStream
	oneReply   bool
	end        func(error)
	sendFailed sync.Once

	// A message that cannot be sent breaks the stream for its reader too. So a
	// read's error waits for a send in progress, which knows the cause.
	mu      sync.Mutex
	sending bool
	readErr error
}

func (s *clientStream) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	switch {
	case isEnd(err):
		s.end(nil)
	case err != nil && s.leaveToSender(err):
	case err != nil || s.oneReply:
		s.end(err)
	}
	runtime.KeepAlive(s)
	return err
}

func (s *clientStream) leaveToSender(err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readErr = err
	return s.sending
}

func (s *clientStream) setSending(sending bool) (readErr error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sending = sending
	return s.readErr
}

func (s *clientStream) SendMsg(m any) error {
	_ = s.setSending(true)
	err := s.ClientStream.SendMsg(m)
	if neverSent(err) {
		s.end(err)
	}
	if readErr := s.setSending(false); readErr != nil {
		s.end(readErr)
	}
	return s.sent(err)
}

func (s *clientStream) CloseSend() error { return s.sent(s.ClientStream.CloseSend()) }

func (s *clientStream) sent(err error) error {
	if err != nil {
		s.sendFailed.Do(func() { time.AfterFunc(verdictWait, func() { s.end(err) }) })
	}
	runtime.KeepAlive(s)
	return err
}
