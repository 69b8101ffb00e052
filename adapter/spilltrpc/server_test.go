package spilltrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"trpc.group/trpc-go/trpc-go/client"
	"trpc.group/trpc-go/trpc-go/errs"
	"trpc.group/trpc-go/trpc-go/filter"
	thttp "trpc.group/trpc-go/trpc-go/http"
	"trpc.group/trpc-go/trpc-go/server"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spilltrpc"
	. "github.com/spillway/spillway/adapter/spilltrpc/trpctest" //nolint:revive // the tests read as scripts
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/rulefile"
)

// The resources of a client.
const (
	calleeEcho   = Service + "/Echo"
	calleeStream = Service + "/Stream"
)

// guard returns a Guard that has these rules for every resource. The adaptive
// shedder is off, so that a busy machine refuses nothing.
func guard(t *testing.T, rules string) *spillway.Guard {
	t.Helper()
	return guardWith(t, `{overload: {adaptive: false}, resources: {"*": {`+rules+`}}}`)
}

func guardWith(t *testing.T, file string) *spillway.Guard {
	t.Helper()
	rules, err := rulefile.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	g, err := spillway.New(spillway.Config{Rules: rules, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func guarded(g *spillway.Guard, opts ...spilltrpc.Option) server.Option {
	return server.WithFilter(spilltrpc.ServerFilter(g, opts...))
}

func through(g *spillway.Guard, opts ...spilltrpc.Option) client.Option {
	return client.WithFilter(spilltrpc.ClientFilter(g, opts...))
}

func failing(err error) Handlers {
	return Handlers{Unary: func(context.Context, string) (string, error) { return "", err }}
}

// wantError checks err as tRPC would, without unwrapping.
func wantError(t *testing.T, err error, kind, code int) {
	t.Helper()
	if e, ok := err.(*errs.Error); !ok || e.Type != kind || int(e.Code) != code { //nolint:errorlint // see above
		t.Errorf("got %T %v, want type %d and code %d", err, err, kind, code)
	}
}

// wantEnded waits until nothing is in flight, and checks how the calls ended.
func wantEnded(t *testing.T, g *spillway.Guard, resource string, successes, failures, ignored uint64) {
	t.Helper()
	r := g.Resource(resource)
	Await(t, "the slots of "+resource, func() bool { return r.Snapshot().InFlight == 0 })
	s := r.Snapshot().Total
	if got, want := [3]uint64{s.Successes, s.Failures, s.Ignored}, [3]uint64{successes, failures, ignored}; got != want {
		t.Errorf("%s has successes, failures and ignored of %v, want %v", resource, got, want)
	}
}

var refusals = []struct {
	rules                  string
	server, client, status int
	is                     error
}{
	{`rate_limit: {limit: 0}`, 23, 123, http.StatusTooManyRequests, spillway.ErrRateLimited},
	{`bulkhead: {max_concurrent: 0}`, 22, 124, http.StatusServiceUnavailable, spillway.ErrBulkheadFull},
	{`callers: {allow: [nobody]}`, 41, 41, http.StatusForbidden, spillway.ErrDenied},
}

func TestServerRefusalsOnTheWire(t *testing.T) {
	for _, c := range refusals {
		for _, protocol := range []string{"trpc", "http"} {
			s := Start(t, Handlers{}, guarded(guard(t, c.rules)), server.WithProtocol(protocol))
			_, err := s.Call(t.Context(), Echo, "hi", client.WithProtocol(protocol))
			wantError(t, err, errs.ErrorTypeCalleeFramework, c.server)
			if strings.Contains(err.Error(), "resources") {
				t.Errorf("the reply shows the rules: %v", err)
			}
		}
	}
}

func get(t *testing.T, url string, header http.Header) (int, http.Header, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header, request.Close = header, true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(body)
}

func TestRefusalsHaveAnHTTPStatus(t *testing.T) {
	for i, c := range refusals {
		for protocol, path := range map[string]string{"http": Echo, "restful": RESTPath} {
			name := server.WithServiceName(fmt.Sprintf("%s%s%d%p", Service, protocol, i, t)) // RESTful routers are global, by name
			s := Start(t, Handlers{}, guarded(guard(t, c.rules)), server.WithProtocol(protocol), name)
			status, header, body := get(t, "http://"+s.Addr+path, nil)
			if status != c.status || (header.Get("Retry-After") == "") != (c.status == http.StatusForbidden) {
				t.Errorf("%s over %s: got %d %v %s", c.rules, protocol, status, header, body)
			}
		}
	}
}

func TestRefusalsHaveAnHTTPStatusOnFastHTTP(t *testing.T) {
	for i, c := range refusals {
		s := Start(t, Handlers{}, guarded(guard(t, c.rules)), server.WithProtocol("restful"),
			server.WithServiceName(fmt.Sprintf("%sFast%d%p", Service, i, t)), server.WithTransport(thttp.NewRESTServerTransport(true)))
		if status, _, body := get(t, "http://"+s.Addr+RESTPath, http.Header{"Connection": {"close"}}); status != c.status {
			t.Errorf("%s: got %d %s", c.rules, status, body)
		}
	}
}

func TestABusinessError23KeepsItsStatus(t *testing.T) {
	s := Start(t, failing(errs.New(23, "out of stock")), guarded(guard(t, "")), server.WithProtocol("http"))
	if status, header, _ := get(t, "http://"+s.Addr+Echo, nil); status != http.StatusOK || header.Get("trpc-func-ret") != "23" {
		t.Errorf("got %d %v", status, header)
	}
}

func TestOverloadShedsAllButExemptRPCs(t *testing.T) {
	g := guardWith(t, `overload: {max_concurrent: 0, exempt: ["*/Ping"]}`)
	s := Start(t, Handlers{}, guarded(g))
	_, err := s.Call(t.Context(), Echo, "hi")
	wantError(t, err, errs.ErrorTypeCalleeFramework, 22)
	if reply, err := s.Call(t.Context(), Ping, "hi"); reply != "hi" || err != nil {
		t.Errorf("got %q, %v", reply, err)
	}
}

func TestOnlyFaultsOpenBreakers(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		code  int
		opens bool
	}{
		"a framework error":      {errs.NewFrameError(errs.RetServerSystemErr, "broken"), 31, true},
		"an error with no code":  {errors.New("broken"), 999, true},
		"a business error":       {errs.New(404, "no such cart"), 404, false},
		"a business error 500":   {errs.New(500, "too many items"), 500, false},
		"a bad request":          {errs.NewFrameError(errs.RetServerValidateFail, "no ID"), 51, false},
		"a caller over its rate": {errs.NewFrameError(errs.RetServerThrottled, "slow down"), 23, false},
		"an expected error":      {spillway.Expected(errs.New(7, "empty")), 7, false},
	} {
		t.Run(name, func(t *testing.T) {
			const breaker = `breaker: {consecutive_failures: 3, open_for: 1h}`
			inbound, outbound := guard(t, breaker), guard(t, breaker)
			s := Start(t, failing(c.err), guarded(inbound))
			for range 3 {
				if _, err := s.Call(t.Context(), Echo, "", through(outbound)); int(errs.Code(err)) != c.code {
					t.Errorf("the caller got %v", err)
				}
			}
			_, direct := s.Call(t.Context(), Echo, "")
			_, filtered := s.Call(t.Context(), Echo, "", through(outbound))
			if (errs.Code(direct) == 22) != c.opens || (errs.Code(filtered) == 124) != c.opens {
				t.Errorf("afterwards the server says %v, and the client %v", direct, filtered)
			}
		})
	}
}

func TestServerTimeoutIsCode21(t *testing.T) {
	g := guard(t, `timeout: 5ms`)
	s := Start(t, Handlers{Unary: func(ctx context.Context, _ string) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	}}, guarded(g))
	_, err := s.Call(t.Context(), Echo, "")
	wantError(t, err, errs.ErrorTypeCalleeFramework, 21)
	wantEnded(t, g, Echo, 0, 1, 0)
}

func TestAPanicFreesItsSlot(t *testing.T) {
	g := guard(t, `bulkhead: {max_concurrent: 1}`)
	recovery := func(ctx context.Context, req any, next filter.ServerHandleFunc) (_ any, err error) {
		defer func() { err = errs.New(1, fmt.Sprint(recover())) }()
		return next(ctx, req)
	}
	s := Start(t, Handlers{Unary: func(context.Context, string) (string, error) { panic("boom") }}, server.WithFilter(recovery), guarded(g))
	for range 2 {
		if _, err := s.Call(t.Context(), Echo, ""); errs.Msg(err) != "boom" {
			t.Errorf("got %v", err)
		}
	}
	wantEnded(t, g, Echo, 0, 2, 0)
}

// describeCall answers with what the Guard knows of the call.
func describeCall(ctx context.Context, _ string) (string, error) {
	user, _ := admit.KeyFrom(ctx, "user")
	return fmt.Sprintf("%v,%s,%s", admit.PriorityFrom(ctx), admit.CallerFrom(ctx), user), nil
}

func TestMetadataIsReadOnlyWhereTrusted(t *testing.T) {
	claims := []client.Option{
		client.WithMetaData(spilltrpc.PriorityKey, []byte("critical")), client.WithMetaData("app", []byte("web")),
		client.WithMetaData("uid", []byte("ann")), client.WithCallerServiceName("trpc.test.front.Web"),
	}
	for want, trusted := range map[string][]spilltrpc.Option{
		"normal,,":                    nil,
		"critical,web,ann":            {spilltrpc.TrustPriority(spilltrpc.PriorityKey), spilltrpc.TrustCaller("app"), spilltrpc.TrustKey("user", "uid")},
		"normal,trpc.test.front.Web,": {spilltrpc.TrustPriority("uid"), spilltrpc.TrustCallerService()},
	} {
		s := Start(t, Handlers{Unary: describeCall}, guarded(guard(t, ""), trusted...))
		if got, err := s.Call(t.Context(), Echo, "", claims...); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}

	s := Start(t, Handlers{Unary: describeCall}, guarded(guard(t, ""), spilltrpc.TrustPriority(spilltrpc.PriorityKey)), server.WithProtocol("http"))
	if _, _, body := get(t, "http://"+s.Addr+Echo, http.Header{"Spillway-Priority": {"low"}}); !strings.Contains(body, "low,,") {
		t.Errorf("with a header, got %s", body)
	}
}

func TestNameClassifierAndReplyCanBeReplaced(t *testing.T) {
	g := guard(t, `breaker: {consecutive_failures: 1, open_for: 1h}`)
	s := Start(t, Handlers{Unary: func(_ context.Context, text string) (string, error) { return "", errs.New(len(text), text) }},
		guarded(g,
			spilltrpc.WithName(func(context.Context, string) string { return "cart" }),
			spilltrpc.WithClassifier(func(_ string, err error) spillway.Outcome {
				if errs.Msg(err) == "bad" {
					return spillway.Failure
				}
				return spillway.Ignored
			}),
			spilltrpc.WithRefusal(func(context.Context, *spillway.Rejection) error { return errs.New(9000, "busy") })))
	for _, c := range []struct {
		text string
		code int
	}{{"x", 1}, {"bad", 3}, {"x", 9000}} {
		_, err := s.Call(t.Context(), Echo, c.text)
		wantError(t, err, errs.ErrorTypeBusiness, c.code)
	}
	wantEnded(t, g, "cart", 0, 1, 1)
}

func TestAnEmptyNameOrReplyMeansTheDefault(t *testing.T) {
	g := guard(t, `rate_limit: {limit: 0}`)
	s := Start(t, Handlers{}, guarded(g,
		spilltrpc.WithName(func(context.Context, string) string { return "" }),
		spilltrpc.WithRefusal(func(context.Context, *spillway.Rejection) error { return nil })))
	_, err := s.Call(t.Context(), Echo, "hi")
	wantError(t, err, errs.ErrorTypeCalleeFramework, 23)
	if refused := g.Resource(Echo).Snapshot().Total.Refused; refused.RateLimited != 1 {
		t.Errorf("%s has %+v", Echo, refused)
	}
}
