package spillgrpc_test

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/retry"
)

func TestFaultInMidStreamIsAFailureAndIsNotRetried(t *testing.T) {
	for _, name := range []string{"server stream", "two-way stream"} {
		r := newRig(t)
		r.apply("client", spillway.ResourceRules{Retry: &retry.Config{Backoff: new(time.Duration(0))}})
		r.handle(func(_ context.Context, _ int64, reply func()) error {
			reply()
			reply()
			return status.Error(codes.Unavailable, "going down")
		})
		r.wantCode(shapes[name](t.Context(), r.pb), codes.Unavailable)
		r.wantOutcomes("client", 0, 1, 0)
		r.wantOutcomes("server", 0, 1, 0)
	}
}

func TestHourLongStreamIsNotSlowAndGivesBackTheProbe(t *testing.T) {
	for name, call := range shapes {
		if name == "unary" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			for side := range r.guards {
				r.apply(side, spillway.ResourceRules{
					Timeout: new(time.Second),
					Breaker: []breaker.Config{{MinCalls: 1, FailureRatio: 1, SlowCall: time.Second, SlowRatio: 0.1, OpenFor: time.Minute, Probes: 1}},
				})
			}
			r.handle(answer(codes.Internal))
			r.wantCode(call(t.Context(), r.pb), codes.Internal)
			r.clock.advance(time.Minute)

			end := make(chan struct{})
			r.handle(func(ctx context.Context, _ int64, reply func()) error {
				if name == "server stream" { // the others stay silent
					reply()
				}
				<-end
				return ctx.Err()
			})
			done := r.start(t.Context(), call)
			closed := func() bool {
				return r.resource("client").State == breaker.Closed && r.resource("server").State == breaker.Closed
			}
			r.eventually("the breakers close", closed)
			r.clock.advance(time.Hour)
			close(end)
			r.check(<-done)
			r.wantOutcomes("client", 1, 1, 0)
			r.wantOutcomes("server", 1, 1, 0)
			if !closed() {
				t.Error("the stream opened a breaker")
			}
		})
	}
}

func TestOpenStreamsAreNotInboundLoad(t *testing.T) {
	r := newRig(t)
	r.check(r.guards["server"].Apply(spillway.Rules{Overload: &overload.Config{MaxConcurrent: new(1)}}))
	r.handle(hang)
	for range 3 {
		r.start(t.Context(), shapes["two-way stream"])
	}
	r.handle(answer(codes.OK))
	r.check(unary(t.Context(), r.pb))
}

func TestStreamThatIsNeverReadFreesItsSlot(t *testing.T) {
	for name, end := range map[string]func(*rig, context.CancelFunc, pb.TestService_FullDuplexCallClient){
		"cancelled":         func(_ *rig, cancel context.CancelFunc, _ pb.TestService_FullDuplexCallClient) { cancel() },
		"connection closed": func(r *rig, _ context.CancelFunc, _ pb.TestService_FullDuplexCallClient) { _ = r.conn.Close() },
		"send failed": func(_ *rig, _ context.CancelFunc, stream pb.TestService_FullDuplexCallClient) {
			_ = stream.Send(&pb.StreamingOutputCallRequest{Payload: &pb.Payload{Body: make([]byte, 100)}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.handle(hang)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			stream, err := r.pb.FullDuplexCall(ctx, grpc.MaxCallSendMsgSize(10))
			r.check(err)
			if held := r.resource("client").InFlight; held != 1 {
				t.Errorf("%d in flight while it is open", held)
			}
			end(r, cancel, stream)
			if s := r.idle("client"); s.Failures != 0 || s.Successes+s.Ignored != 1 {
				t.Errorf("stats %+v", s)
			}
		})
	}
}

func TestUnreachableServerIsAFailure(t *testing.T) {
	for _, call := range shapes {
		r := newRig(t)
		r.stopServer()
		r.wantCode(call(t.Context(), r.pb), codes.Unavailable)
		r.wantOutcomes("client", 0, 1, 0)
	}
}
