package spilltrpc

import (
	"context"
	"errors"
	"net/http"

	"trpc.group/trpc-go/trpc-go/errs"
	trpcpb "trpc.group/trpc/trpc-protocol/pb/go/trpc"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

// Classify says how an error counts by default. Failures are framework errors,
// an HTTP status of 500 or more, and errors with no code, which travel as 999.
// Business errors are successes. So are the framework's codes for a caller that
// fails authentication or validation, or is over a rate limit, which say nothing
// of the service's health.
func Classify(_ string, err error) spillway.Outcome {
	if failed(err) {
		return spillway.Failure
	}
	return spillway.Success
}

func failed(err error) bool {
	e, ok := errors.AsType[*errs.Error](err)
	if !ok || e == nil {
		return !ok && err != nil
	}
	if reset, ok := errors.AsType[*errs.Error](e.Unwrap()); ok && reset != nil &&
		e.Code == errs.RetClientStreamReadEnd && reset.Type == errs.ErrorTypeCalleeFramework {
		// The end of a stream carries the handler's code, or 0, but not its type.
		_, framework := trpcpb.TrpcRetCode_name[int32(reset.Code)]
		return framework && !callersFault(reset.Code)
	}
	switch {
	case e.Type != errs.ErrorTypeBusiness:
		return e.Code != errs.RetOK && !callersFault(e.Code)
	case e.Desc == "http":
		return e.Code >= http.StatusInternalServerError
	}
	return e.Code == errs.RetUnknown
}

func callersFault(code trpcpb.TrpcRetCode) bool {
	return code == errs.RetServerThrottled || code == errs.RetServerAuthFail ||
		code == errs.RetServerValidateFail || code == errs.RetClientValidateFail
}

// mark returns err as a Guard must be given it, to count it as the classifier
// says. If that takes more than a mark, it finishes the permit.
func (o *options) mark(permit spillway.Permit, resource string, err error) error {
	if err == nil || admit.IsExpected(err) {
		return err
	}
	switch o.classify(resource, err) {
	case spillway.Ignored:
		permit.Finish(spillway.Ignored)
		return spillway.Expected(err)
	case spillway.Success:
		return spillway.Expected(err)
	}
	return err
}

// unmarked returns err without an outermost Expected mark, which would hide its
// code from tRPC.
func unmarked(err error) error { return spillway.Permit{}.Done(err) }

// ruleTimedOut reports whether it was a rule's time limit that made the Guard
// turn a call's own error into judged.
func ruleTimedOut(judged, own error) bool {
	return errors.Is(judged, spillway.ErrTimeout) && !errors.Is(own, spillway.ErrTimeout)
}

// A reply is how one kind of refusal is put on the wire.
type reply struct {
	server, client trpcpb.TrpcRetCode
	status         int
}

func replyTo(refusal *spillway.Rejection) reply {
	switch refusal.Reason {
	case admit.ReasonRateLimited:
		return reply{errs.RetServerThrottled, errs.RetClientThrottled, http.StatusTooManyRequests}
	case admit.ReasonDenied:
		return reply{errs.RetServerAuthFail, errs.RetServerAuthFail, http.StatusForbidden}
	}
	return reply{errs.RetServerOverload, errs.RetClientOverload, http.StatusServiceUnavailable}
}

// refusedText gives the kind of refusal, but nothing of the rules.
func refusedText(refusal *spillway.Rejection) string { return "refused: " + refusal.Reason.String() }

// refusedByCallee reports whether the server asked for less traffic. It cannot
// say for how long, so the call is not repeated.
func refusedByCallee(err error) bool {
	e, ok := errors.AsType[*errs.Error](err)
	return ok && e != nil && e.Type == errs.ErrorTypeCalleeFramework &&
		(e.Code == errs.RetServerOverload || e.Code == errs.RetServerThrottled)
}

// clientError returns what a caller gets, given the Guard's error and that of the
// last attempt, if one ran. tRPC looks for an *errs.Error without unwrapping, so
// the Guard's error can only go inside one.
func clientError(judged, last error) error {
	refusal, refused := errors.AsType[*spillway.Rejection](judged)
	switch {
	case judged == nil:
		return nil
	case ruleTimedOut(judged, last):
		return errs.WrapFrameError(judged, errs.RetClientTimeout, "timed out")
	case last != nil:
		return keepPermanent(judged, unmarked(last))
	case refused:
		return errs.WrapFrameError(judged, replyTo(refusal).client, refusedText(refusal))
	case errors.Is(judged, spillway.ErrDrill):
		return errs.WrapFrameError(judged, errs.RetClientNetErr, spillway.ErrDrill.Error())
	case errors.Is(judged, context.DeadlineExceeded):
		return errs.WrapFrameError(judged, errs.RetClientTimeout, "timed out")
	case errors.Is(judged, context.Canceled):
		return errs.WrapFrameError(judged, errs.RetClientCanceled, "canceled")
	}
	return errs.WrapFrameError(judged, errs.RetUnknown, "not sent")
}

// keepPermanent returns last, or a twin that also tells a resource further out
// that the retries have been used up.
func keepPermanent(judged, last error) error {
	e, ok := last.(*errs.Error)                                                        //nolint:errorlint // as tRPC does
	if !ok || e == nil || judged == last || refusedByCallee(last) || neverSent(last) { //nolint:errorlint // the Guard added nothing
		return last
	}
	twin := errs.Wrap(judged, e.Code, e.Msg).(*errs.Error) //nolint:errorlint // Wrap makes nothing else
	twin.Type, twin.Desc = e.Type, e.Desc
	return twin
}
