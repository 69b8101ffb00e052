package spillconnect

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// An exchange shows a call to spillhttp as a plain HTTP request.
type exchange struct {
	spec   connect.Spec
	run    func(spillway.Permit) (sent bool, err error)
	header http.Header

	err      error
	standIn  *dynamicpb.Message
	replaced bool
}

// statuses is by code, as in google.rpc.Code. Unimplemented is 404, as in spillgrpc:
// a call to a method that does not exist is no failure.
var statuses = []int{200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 404, 500, 503, 500, 401}

func (x *exchange) Next(permit spillway.Permit) (status int, sent bool) {
	sent, x.err = x.run(permit)
	code := connect.CodeOf(x.err)
	switch {
	case x.err == nil:
		return http.StatusOK, sent
	case !sent && spillhttp.TimedOut(permit.Context(), x.err):
		return 0, false
	case errors.Is(permit.Context().Err(), context.Canceled), sent && permit.Context().Err() != nil:
		permit.Finish(spillway.Ignored) // the client left, or ended its stream by a deadline
		code = connect.CodeCanceled
	case code == 0 || int(code) >= len(statuses):
		code = connect.CodeUnknown
	}
	return statuses[code], sent
}

func (x *exchange) Continues(func()) bool { return false }
func (x *exchange) Header() http.Header   { return x.header.Clone() }

func (x *exchange) SetHeader(name string, values []string) {
	switch {
	case strings.HasPrefix(name, "Content-"), strings.HasPrefix(name, "Grpc-"), strings.HasPrefix(name, "Connect-"): // the protocol's own
	case values == nil:
		delete(x.header, name)
	default:
		x.header[name] = values
	}
}

func (x *exchange) Replace(status int, body []byte) {
	x.replaced = true
	if status < http.StatusMultipleChoices {
		x.standIn, x.err = x.decode(body)
		return
	}
	code := connect.CodeUnavailable
	if i := slices.Index(statuses, status); i > 0 {
		code = connect.Code(i) //nolint:gosec // a short list
	}
	x.err = connect.NewError(code, errors.New(strings.TrimSpace(string(body))))
}

func (x *exchange) decode(body []byte) (*dynamicpb.Message, error) {
	method, ok := x.spec.Schema.(protoreflect.MethodDescriptor)
	if !ok {
		return nil, connect.NewError(connect.CodeUnavailable, errors.New("the reply rule cannot be used: the handler has no Protobuf schema"))
	}
	message := dynamicpb.NewMessage(method.Output())
	if len(body) == 0 {
		return message, nil
	}
	if err := protojson.Unmarshal(body, message); err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, fmt.Errorf("the body of the reply rule is not a %s in JSON: %w", method.Output().FullName(), err))
	}
	return message, nil
}

// withMeta adds header to a copy of err, which a handler may share between calls.
func withMeta(err error, header http.Header) error {
	if len(header) == 0 {
		return err
	}
	copied := connect.NewError(connect.CodeUnknown, err)
	switch own, ok := errors.AsType[*connect.Error](err); {
	case ok:
		copied = connect.NewError(own.Code(), own.Unwrap())
		for _, detail := range own.Details() {
			copied.AddDetail(detail)
		}
		if !connect.IsWireError(own) { // else its metadata is another server's
			shallow := *own // Meta writes to an error that has none
			addTo(copied.Meta(), shallow.Meta())
		}
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded): // Connect knows their codes
		return err
	}
	addTo(copied.Meta(), header)
	return copied
}

func addTo(h, more http.Header) {
	for name, values := range more {
		h[name] = append(h[name], values...)
	}
}
