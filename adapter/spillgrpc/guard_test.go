package spillgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillgrpc"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
)

const pushback = "grpc-retry-pushback-ms"

var (
	touchy    = []breaker.Config{{ConsecutiveFailures: 1, OpenFor: time.Minute, Probes: 1}}
	refuseAll = spillway.ResourceRules{Bulkhead: &bulkhead.Config{MaxConcurrent: new(0)}}
)

func TestOnlyFaultsAreFailures(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig, side string, call shape) {
		var successes, failures, ignored uint64
		for code := codes.OK; code <= codes.Unauthenticated; code++ {
			switch code {
			case codes.Unavailable, codes.DeadlineExceeded, codes.Internal, codes.DataLoss, codes.Unknown:
				failures++
			case codes.Canceled:
				ignored++
			default:
				successes++
			}
			r.handle(answer(code))
			if err := call(t.Context(), r.pb); !errors.Is(err, status.Error(code, "as told")) {
				t.Errorf("%v reached the caller as %v", code, err)
			}
			r.wantOutcomes(side, successes, failures, ignored)
		}
	})
}

func TestFaultOpensTheBreakerAndAnAnswerClosesIt(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig, side string, call shape) {
		r.apply(side, spillway.ResourceRules{Breaker: touchy})
		r.handle(answer(codes.Unavailable))
		for _, reached := range []int64{1, 2} { // the second time, as a probe
			r.wantCode(call(t.Context(), r.pb), codes.Unavailable)
			err := call(t.Context(), r.pb)
			r.wantCode(err, codes.Unavailable)
			if r.calls.Load() != reached || errors.Is(err, spillway.ErrOpen) != (side == "client") {
				t.Fatalf("%d calls reached the handler, want %d; the last got %v", r.calls.Load(), reached, err)
			}
			r.clock.advance(time.Minute)
		}
		r.handle(answer(codes.NotFound))
		r.wantCode(call(t.Context(), r.pb), codes.NotFound)
		if state := r.resource(side).State; state != breaker.Closed {
			t.Errorf("the breaker is %v", state)
		}
	})
}

func TestRefusalsOnTheWire(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig, side string, call shape) {
		for _, test := range []struct {
			rules    spillway.ResourceRules
			is       error
			code     codes.Code
			pushback string
		}{
			{spillway.ResourceRules{RateLimit: []ratelimit.Config{{Limit: new(0.3), Burst: 1}}}, spillway.ErrRateLimited, codes.ResourceExhausted, "3334"},
			{refuseAll, spillway.ErrBulkheadFull, codes.Unavailable, "1000"},
			{spillway.ResourceRules{Callers: &spillway.CallerRules{Allow: []string{"ann"}}}, spillway.ErrDenied, codes.PermissionDenied, ""},
		} {
			r.apply(side, test.rules)
			_ = call(t.Context(), r.pb)
			var trailer metadata.MD
			err := call(t.Context(), r.pb, grpc.Trailer(&trailer))
			r.wantCode(err, test.code)
			if side == "client" && !errors.Is(err, test.is) {
				t.Errorf("got %v, want %v", err, test.is)
			}
			message, got := status.Convert(err).Message(), strings.Join(trailer[pushback], " ")
			if side == "server" && (got != test.pushback || message != test.is.Error()) {
				t.Errorf("got %q with pushback %q, want %q with %q", message, got, test.is, test.pushback)
			}
		}
	})
}

func TestCancellationIsIgnoredAndFreesTheSlot(t *testing.T) {
	everywhere(t, func(t *testing.T, r *rig, side string, call shape) {
		r.apply(side, spillway.ResourceRules{Breaker: touchy, Bulkhead: &bulkhead.Config{MaxConcurrent: new(1)}})
		for _, report := range []error{
			fmt.Errorf("query: %w", context.Canceled), status.Error(codes.Canceled, "left"), errors.New("driver: interrupted"),
		} {
			r.handle(func(ctx context.Context, _ int64, _ func()) error { <-ctx.Done(); return report })
			ctx, cancel := context.WithCancel(t.Context())
			done := r.start(ctx, call)
			r.wantCode(call(t.Context(), r.pb), codes.Unavailable) // the slot is held
			cancel()
			r.wantCode(<-done, codes.Canceled)
			r.idle(side)
		}
		r.wantOutcomes(side, 0, 0, 3)
	})
}

func TestTimeoutIsAFailureWithItsStatus(t *testing.T) {
	for _, side := range []string{"client", "server"} {
		r := newRig(t)
		r.apply(side, spillway.ResourceRules{Timeout: new(time.Second)})
		r.handle(hang)
		done := r.start(t.Context(), unary)
		r.clock.advance(time.Second)
		err := <-done
		r.wantCode(err, codes.DeadlineExceeded)
		if s := r.idle(side); s.Timeouts != 1 || s.Failures != 1 || errors.Is(err, spillway.ErrTimeout) != (side == "client") {
			t.Errorf("%s: %v, %+v", side, err, s)
		}
	}
}

func TestHealthChecksPassUnlessAskedNotTo(t *testing.T) {
	for want, options := range map[codes.Code][]spillgrpc.Option{codes.OK: nil, codes.Unavailable: {spillgrpc.GuardHealth()}} {
		for _, side := range []string{"client", "server"} {
			r := newRig(t, options...)
			r.check(r.guards[side].Apply(spillway.Rules{
				Overload:  &overload.Config{MaxConcurrent: new(0)},
				Resources: map[string]spillway.ResourceRules{"*": refuseAll},
			}))
			r.wantCode(unary(t.Context(), r.pb), codes.Unavailable)
			health := healthpb.NewHealthClient(r.conn)
			_, err := health.Check(t.Context(), &healthpb.HealthCheckRequest{})
			r.wantCode(err, want)
			watch, err := health.Watch(t.Context(), &healthpb.HealthCheckRequest{})
			if err == nil {
				_, err = watch.Recv()
			}
			r.wantCode(err, want)
			if want == codes.OK {
				r.wantOutcomes(side, 0, 0, 0)
			}
		}
	}
}

func TestOverloadIsUnavailableWithPushback(t *testing.T) {
	for name, call := range shapes {
		r := newRig(t)
		r.check(r.guards["server"].Apply(spillway.Rules{Overload: &overload.Config{MaxConcurrent: new(0)}}))
		var trailer metadata.MD
		if err := call(t.Context(), r.pb, grpc.Trailer(&trailer)); !errors.Is(err, status.Error(codes.Unavailable, "overloaded")) || len(trailer[pushback]) != 1 {
			t.Errorf("%s: %v with %v", name, err, trailer)
		}
	}
}

func TestMetadataCountsOnlyWhereTrusted(t *testing.T) {
	trust := []spillgrpc.Option{spillgrpc.TrustPriority(spillgrpc.PriorityKey), spillgrpc.TrustCaller("X-App"), spillgrpc.TrustKey("user", "x-user")}
	for want, options := range map[string][]spillgrpc.Option{
		"normal//":          {spillgrpc.SendPriority()},
		"critical/shop/ann": trust,
		"low/shop/ann":      append(slices.Clip(trust), spillgrpc.SendPriority()),
	} {
		r := newRig(t, options...)
		r.handle(func(ctx context.Context, _ int64, _ func()) error {
			user, _ := admit.KeyFrom(ctx, "user")
			return status.Errorf(codes.Aborted, "%v/%s/%s", admit.PriorityFrom(ctx), admit.CallerFrom(ctx), user)
		})
		ctx := metadata.AppendToOutgoingContext(spillway.WithPriority(t.Context(), spillway.Low),
			"x-app", "shop", "x-user", "ann", spillgrpc.PriorityKey, "critical")
		for name, call := range shapes {
			if got := status.Convert(call(ctx, r.pb)).Message(); got != want {
				t.Errorf("%s: the handler saw %q, want %q", name, got, want)
			}
		}
	}
}

func TestNames(t *testing.T) {
	const method = "/grpc.testing.TestService/UnaryCall"
	r := newRig(t)
	r.check(unary(t.Context(), r.pb))
	address := strings.TrimPrefix(r.conn.Target(), "passthrough:///")
	if client, server := r.resource("client").Name, r.resource("server").Name; client != address+method || server != method {
		t.Errorf("client %q, server %q", client, server)
	}

	r = newRig(t, spillgrpc.WithName(func(context.Context, string) string { return "all" }))
	for _, call := range shapes {
		r.check(call(t.Context(), r.pb))
	}
	r.wantOutcomes("client", 4, 0, 0)
	r.wantOutcomes("server", 4, 0, 0)
}

func TestClassifierAndRefusalCanBeReplaced(t *testing.T) {
	for _, call := range shapes {
		r := newRig(t,
			spillgrpc.WithClassifier(func(method string, err error) spillway.Outcome {
				if status.Code(err) == codes.Aborted {
					return spillway.Failure
				}
				return spillgrpc.Classify(method, err)
			}),
			spillgrpc.WithRefusal(func(_ context.Context, refusal *spillway.Rejection) error {
				if errors.Is(refusal, spillway.ErrOpen) {
					return status.Error(codes.FailedPrecondition, "closed for the day")
				}
				return nil
			}))
		r.apply("server", spillway.ResourceRules{Breaker: touchy})
		r.handle(answer(codes.Aborted))
		r.wantCode(call(t.Context(), r.pb), codes.Aborted)
		r.wantCode(call(t.Context(), r.pb), codes.FailedPrecondition)
		r.wantOutcomes("client", 1, 1, 0)
		r.apply("server", refuseAll)
		r.wantCode(call(t.Context(), r.pb), codes.Unavailable)
	}
}

type bareStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s bareStream) Context() context.Context { return s.ctx }

func TestPanicIsAFailureThatFreesTheSlot(t *testing.T) {
	for name, call := range map[string]func(*rig, *spillway.Guard){
		"unary server": func(_ *rig, g *spillway.Guard) {
			_, _ = spillgrpc.UnaryServerInterceptor(g)(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/a/B"},
				func(context.Context, any) (any, error) { panic("bug") })
		},
		"stream server": func(_ *rig, g *spillway.Guard) {
			_ = spillgrpc.StreamServerInterceptor(g)(nil, bareStream{ctx: t.Context()}, &grpc.StreamServerInfo{FullMethod: "/a/B"},
				func(any, grpc.ServerStream) error { panic("bug") })
		},
		"unary client": func(r *rig, g *spillway.Guard) {
			_ = spillgrpc.UnaryClientInterceptor(g)(t.Context(), "/a/B", nil, nil, r.conn,
				func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { panic("bug") })
		},
		"stream client": func(r *rig, g *spillway.Guard) {
			_, _ = spillgrpc.StreamClientInterceptor(g)(t.Context(), &grpc.StreamDesc{}, r.conn, "/a/B",
				func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
					panic("bug")
				})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			defer func() {
				if v := recover(); v != "bug" {
					t.Errorf("recovered %v", v)
				}
				r.wantOutcomes("server", 0, 1, 0)
			}()
			call(r, r.guards["server"])
		})
	}
}
