// Package spillconnect puts a [spillway.Guard] in front of Connect handlers, for the
// Connect, gRPC and gRPC-Web protocols: pass [NewInterceptor] to
// connect.WithInterceptors. For a client, use [spillhttp.Transport].
package spillconnect

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"

	"connectrpc.com/connect"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
)

// NewInterceptor is [spillhttp.Middleware] for Connect handlers. Each procedure is
// a resource such as "/shop.v1.Shop/GetItem". The options see an error's code as
// the HTTP status that stands for it.
//
// The body of a reply rule is the response message in JSON or, if its status is
// not 2xx, the text of an error.
func NewInterceptor(g *spillway.Guard, opts ...spillhttp.Option) connect.Interceptor {
	return interceptor{spillhttp.NewAdapter(g, opts...)}
}

type interceptor struct{ adapter *spillhttp.Adapter }

func (i interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		if request.Spec().IsClient {
			return next(ctx, request)
		}
		var response connect.AnyResponse
		x := &exchange{spec: request.Spec(), header: http.Header{}}
		x.run = func(permit spillway.Permit) (sent bool, err error) {
			response, err = next(permit.Context(), request)
			return false, err
		}
		i.serve(ctx, x, request.Peer(), request.Header())
		if x.err != nil {
			return nil, withMeta(x.err, x.header)
		}
		if x.standIn != nil {
			response = connect.NewResponse(x.standIn)
		}
		if response != nil {
			addTo(response.Header(), x.header)
		}
		return response, nil
	}
}

func (i interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		x := &exchange{spec: conn.Spec(), header: conn.ResponseHeader()}
		x.run = func(permit spillway.Permit) (sent bool, err error) {
			if x.spec.StreamType&connect.StreamTypeClient != 0 { // the client sets the pace
				permit.Opened()
			}
			s := &stream{StreamingHandlerConn: conn, permit: permit}
			err = next(permit.Context(), s)
			return s.sent.Load(), err
		}
		i.serve(ctx, x, conn.Peer(), conn.RequestHeader())
		switch {
		case x.standIn != nil:
			return conn.Send(x.standIn)
		case x.replaced && x.header[spillhttp.ShedHeader] != nil: // gRPC clients look in the trailers
			return withMeta(x.err, http.Header{spillhttp.ShedHeader: x.header[spillhttp.ShedHeader]})
		}
		return x.err
	}
}

func (i interceptor) serve(ctx context.Context, x *exchange, peer connect.Peer, header http.Header) {
	r := http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: x.spec.Procedure, RawQuery: peer.Query.Encode()},
		RemoteAddr: peer.Addr, Header: header.Clone(), Body: http.NoBody,
	}
	r.Header.Del("Content-Type") // so that the reply is plain HTTP, for Connect to put in each protocol's terms
	i.adapter.ServeExchange(x, r.WithContext(ctx), x.spec.Procedure)
}

type stream struct {
	connect.StreamingHandlerConn
	permit spillway.Permit
	sent   atomic.Bool
}

func (s *stream) Send(message any) error {
	if !s.sent.Swap(true) {
		_ = s.permit.Answered(nil) // which has no error for nil
	}
	return s.StreamingHandlerConn.Send(message)
}
