//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillgrpc"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/breaker"
)

// An outcome is what became of one attempt at a request.
type outcome int

const (
	late outcome = iota // no reply came in time
	served
	refused
	failed // the handler failed, or the connection was closed
)

func outcomeOf(status int) outcome {
	switch status {
	case http.StatusOK:
		return served
	case http.StatusServiceUnavailable:
		return refused
	}
	return failed
}

// A client sends requests to one server. It is safe for concurrent use.
type client interface {
	send(r request, deadline time.Time) outcome
	close()
}

func newClient(address string, s scenario) (client, error) {
	switch {
	case s.guardedCaller:
		return newCaller(address, s.patience())
	case s.Protocol == overGRPC:
		conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		return grpcClient{conn}, err
	case s.Protocol == overTLS:
		greeter, err := newGreeter()
		return &httpClient{address: address, tls: greeter}, err
	}
	return &httpClient{address: address}, nil
}

// An httpClient speaks HTTP/1 at less cost than net/http. As real clients do, it
// opens a connection whenever none is idle, and closes one on which it gives up.
type httpClient struct {
	address string
	tls     *greeter // nil for plain HTTP
	mu      sync.Mutex
	idle    []*connection
}

type connection struct {
	net.Conn
	socket *net.TCPConn
	reader *bufio.Reader
}

func (c *httpClient) send(r request, deadline time.Time) outcome {
	conn, err := c.take(deadline)
	if err != nil {
		return failed
	}
	status, err := conn.exchange(r, deadline)
	if err != nil {
		reset(conn.socket)
		return failed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, conn)
	return outcomeOf(status)
}

func (c *httpClient) take(deadline time.Time) (*connection, error) {
	c.mu.Lock()
	if n := len(c.idle); n > 0 {
		defer c.mu.Unlock()
		conn := c.idle[n-1]
		c.idle = c.idle[:n-1]
		return conn, nil
	}
	c.mu.Unlock()
	conn, err := (&net.Dialer{Deadline: deadline, KeepAlive: -1}).Dial("tcp", c.address)
	if err != nil {
		return nil, err
	}
	socket := conn.(*net.TCPConn)
	if c.tls != nil {
		_ = conn.SetDeadline(deadline) // fails only once it is closed
		if conn, err = c.tls.greet(conn); err != nil {
			reset(socket)
			return nil, err
		}
	}
	return &connection{conn, socket, bufio.NewReaderSize(conn, 512)}, nil
}

// reset closes a socket at once, or closed ones would use up the ports.
func reset(socket *net.TCPConn) {
	_ = socket.SetLinger(0)
	socket.Close()
}

func (c *httpClient) close() {
	for _, conn := range c.idle {
		conn.socket.Close()
	}
}

func (c *connection) exchange(r request, deadline time.Time) (status int, err error) {
	var header string
	if r.critical {
		header = spillhttp.PriorityHeader + ": critical\r\n"
	}
	if r.tenant != "" {
		header += tenantHeader + ": " + r.tenant + "\r\n"
	}
	if err := c.SetDeadline(deadline); err != nil {
		return 0, err
	}
	if _, err := fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: bench\r\n%s\r\n", r.path, header); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

type grpcClient struct{ conn *grpc.ClientConn }

func (c grpcClient) send(r request, deadline time.Time) outcome {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if r.critical {
		ctx = metadata.AppendToOutgoingContext(ctx, spillgrpc.PriorityKey, "critical")
	}
	switch status.Code(c.conn.Invoke(ctx, grpcMethod, new(emptypb.Empty), new(emptypb.Empty))) {
	case codes.OK:
		return served
	case codes.Unavailable:
		return refused
	}
	return failed
}

func (c grpcClient) close() { c.conn.Close() }

// A caller is another service, with the rules that the manual advises for a dependency.
type caller struct {
	address string
	guard   *spillway.Guard
	client  *http.Client
}

func newCaller(address string, timeout time.Duration) (client, error) {
	g, err := spillway.New(spillway.Config{Logger: slog.New(slog.DiscardHandler), Rules: spillway.Rules{
		Resources: map[string]spillway.ResourceRules{address: {Timeout: &timeout, Breaker: []breaker.Config{{}}}},
	}})
	if err != nil {
		return nil, err
	}
	transport := spillhttp.Transport(g, &http.Transport{MaxIdleConnsPerHost: 10_000}, spillhttp.SendPriority())
	return caller{address, g, &http.Client{Transport: transport}}, nil
}

// send leaves the deadline to the timeout rule.
func (c caller) send(r request, _ time.Time) outcome {
	ctx := context.Background()
	if r.critical {
		ctx = spillway.WithPriority(ctx, spillway.Critical)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.address+r.path, nil)
	if err != nil {
		return failed
	}
	response, err := c.client.Do(req)
	if errors.Is(err, spillway.ErrRejected) {
		return refused
	} else if err != nil {
		return failed
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return failed
	}
	return outcomeOf(response.StatusCode)
}

func (c caller) close() {
	c.client.CloseIdleConnections()
	c.guard.Close()
}
