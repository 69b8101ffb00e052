package spillgrpc

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

// Classify is the default classifier. Unavailable, DeadlineExceeded, Internal,
// DataLoss and Unknown are failures, and so is a refusal that a handler returns from
// a call to another resource. Canceled is ignored. Any other code is a success.
func Classify(_ string, err error) spillway.Outcome {
	if errors.Is(err, spillway.ErrRejected) {
		return spillway.Failure
	}
	switch statusOf(err).Code() {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Internal, codes.DataLoss, codes.Unknown:
		return spillway.Failure
	case codes.Canceled:
		return spillway.Ignored
	default:
		return spillway.Success
	}
}

// finish ends an attempt that returned err. It returns the error to pass on, and
// the outcome by the classifier. That is Failure where the Guard has the last
// word, as it knows whose time ran out.
func (a *adapter) finish(permit spillway.Permit, method string, err error) (spillway.Outcome, error) {
	outcome, ctx := spillway.Failure, permit.Context()
	switch {
	case err == nil || admit.IsExpected(err):
		return spillway.Success, permit.Done(err)
	case over(ctx):
	case a.classify != nil:
		outcome = a.classify(method, err)
	default:
		outcome = Classify(method, err)
	}
	if outcome == spillway.Success || outcome == spillway.Ignored {
		permit.Finish(outcome)
		return outcome, err
	}
	return spillway.Failure, permit.Done(err)
}

// over reports whether ctx has ended. The transport can notice a deadline before
// the context's own timer does.
func over(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) <= 0
}

// finishSent is finish for a client, which must not blame the server for a call
// that it shed, or for one that never left.
func (a *adapter) finishSent(permit spillway.Permit, method string, err error, trailer metadata.MD, local bool) (spillway.Outcome, error) {
	switch {
	case err != nil && wasShed(trailer):
		return spillway.Failure, permit.Done(admit.Shed(err))
	case local && !over(permit.Context()):
		permit.Finish(spillway.Ignored)
		return spillway.Ignored, admit.Unsent(err)
	}
	return a.finish(permit, method, err)
}

// cannotStart reports whether the error of a call that opened no stream is the
// caller's own, as with invalid metadata. Otherwise no server could be reached.
func cannotStart(err error) bool {
	code := statusOf(err).Code()
	return err != nil && code != codes.Unavailable && code != codes.DeadlineExceeded
}

// sendErrors begin grpc-go's messages for a message that it will not send. They
// have the codes of a server's faults, and no type of their own.
var sendErrors = []string{
	"grpc: error while marshaling", "grpc: error while compressing", "grpc: message too large",
	"trying to send message larger than max", "SendMsg called after CloseSend",
}

func cannotSend(err error) bool {
	return err != nil && slices.ContainsFunc(sendErrors, func(prefix string) bool {
		return strings.HasPrefix(status.Convert(err).Message(), prefix)
	})
}

// untrusted reports whether a connection failed on the server's certificate.
// grpc-go keeps only the text of that error.
func untrusted(err error) bool {
	return strings.Contains(err.Error(), "tls: failed to verify certificate") || strings.Contains(err.Error(), "x509: ")
}

// shedKey is the trailer by which a server says that its shedder refused the call.
// A trailer cannot be taken back, so one that a handler copied from another
// server's reply is cancelled by a second value.
const (
	shedKey = "spillway-shed"
	shed    = "1"
	relayed = "0"
)

func wasShed(trailer metadata.MD) bool    { return slices.Equal(trailer[shedKey], []string{shed}) }
func wasRelayed(trailer metadata.MD) bool { return slices.Contains(trailer[shedKey], relayed) }

// disownRefusal keeps a handler that has run from passing on, with err, another
// server's word that the call did not run.
func disownRefusal(ctx context.Context, err error) {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ Trailer() metadata.MD })
	if !ok {
		return
	}
	trailer := stream.Trailer()
	_, fromClient := errors.AsType[*statusError](err)
	if len(trailer[shedKey]) > 0 || fromClient && len(trailer[pushbackKey]) > 0 {
		_ = grpc.SetTrailer(ctx, metadata.Pairs(shedKey, relayed)) // fails only if the client has gone
	}
}
