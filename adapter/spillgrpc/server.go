package spillgrpc

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway/spillway"
)

// UnaryServerInterceptor guards a server's unary methods as inbound work. A
// timeout rule is a deadline on the handler's context. A panic counts as a
// failure and goes on to any recovery interceptor further out.
func UnaryServerInterceptor(g *spillway.Guard, options ...Option) grpc.UnaryServerInterceptor {
	a := newAdapter(g, options)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if a.exempt(info.FullMethod) {
			return handler(ctx, request)
		}
		permit, err := a.enter(ctx, info.FullMethod, spillway.Inbound())
		if err != nil {
			return nil, err
		}
		defer permit.Finish(spillway.Failure) // counts only after a panic
		reply, err := handler(permit.Context(), request)
		return reply, a.served(permit, info.FullMethod, err)
	}
}

// StreamServerInterceptor guards a server's streaming methods as inbound work.
func StreamServerInterceptor(g *spillway.Guard, options ...Option) grpc.StreamServerInterceptor {
	a := newAdapter(g, options)
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if a.exempt(info.FullMethod) {
			return handler(service, stream)
		}
		permit, err := a.enter(stream.Context(), info.FullMethod, spillway.Inbound(), spillway.Streaming())
		if err != nil {
			return err
		}
		defer permit.Finish(spillway.Failure) // counts only after a panic
		s := &serverStream{ServerStream: stream, trial: trial{permit: permit}}
		s.begin()
		defer s.end()
		return a.served(permit, info.FullMethod, handler(service, s))
	}
}

type serverStream struct {
	grpc.ServerStream
	trial
}

func (s *serverStream) Context() context.Context { return s.permit.Context() }

func (s *serverStream) SendMsg(message any) error {
	err := s.ServerStream.SendMsg(message)
	if err == nil {
		s.pass()
	}
	return err
}

// enter admits an inbound call, or returns the error to reply with.
func (a *adapter) enter(ctx context.Context, method string, options ...spillway.Option) (spillway.Permit, error) {
	for _, trusted := range a.trusted {
		if values := metadata.ValueFromIncomingContext(ctx, trusted.key); len(values) > 0 {
			ctx = trusted.set(ctx, values[0])
		}
	}
	permit, err := a.resource(ctx, "", method).Enter(ctx, options...)
	if refusal, ok := errors.AsType[*spillway.Rejection](err); ok {
		return permit, a.refuse(ctx, refusal)
	}
	return permit, status.FromContextError(err).Err()
}

func (a *adapter) refuse(ctx context.Context, refusal *spillway.Rejection) error {
	if a.refusal != nil {
		if err := a.refusal(ctx, refusal); err != nil {
			return err
		}
	}
	code := refusalCode(refusal)
	if code != codes.PermissionDenied {
		_ = grpc.SetTrailer(ctx, pushbackTrailer(refusal.RetryAfter)) // fails only if the client has gone
	}
	// The rules are the server's own business; a client learns only the kind.
	kind := spillway.Rejection{Reason: refusal.Reason}
	return &statusError{refusal, status.New(code, kind.Error())}
}

// served ends an inbound call, and returns the error to reply with.
func (a *adapter) served(permit spillway.Permit, method string, err error) error {
	if _, err = a.finish(permit, method, err); errors.Is(err, spillway.ErrTimeout) {
		return &statusError{err, status.New(codes.DeadlineExceeded, spillway.ErrTimeout.Error())}
	}
	return err
}
