//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/adapter/spillhttp"
)

// A reply is what became of one attempt at a request.
type reply struct {
	request
	took   time.Duration // from when it was due
	status int           // 0 if none came in time
}

func (r reply) useful() bool { return r.status == http.StatusOK }

// A client opens a connection whenever none is idle, as real clients do.
type client struct {
	address string
	mu      sync.Mutex
	idle    []*connection
}

type connection struct {
	*net.TCPConn
	reader *bufio.Reader
}

// send returns the status of the reply, or 0 if there was none by the deadline.
func (c *client) send(r request, deadline time.Time) int {
	conn, err := c.take(deadline)
	if err != nil {
		return 0
	}
	status, err := conn.exchange(r, deadline)
	if err != nil {
		_ = conn.SetLinger(0) // or closed connections would use up the ports
		conn.Close()
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, conn)
	return status
}

func (c *client) take(deadline time.Time) (*connection, error) {
	c.mu.Lock()
	if n := len(c.idle); n > 0 {
		defer c.mu.Unlock()
		conn := c.idle[n-1]
		c.idle = c.idle[:n-1]
		return conn, nil
	}
	c.mu.Unlock()
	conn, err := (&net.Dialer{Deadline: deadline}).Dial("tcp", c.address)
	if err != nil {
		return nil, err
	}
	return &connection{conn.(*net.TCPConn), bufio.NewReaderSize(conn, 512)}, nil
}

func (c *client) close() {
	for _, conn := range c.idle {
		conn.Close()
	}
}

func (c *connection) exchange(r request, deadline time.Time) (status int, err error) {
	path, header := "/", ""
	if r.second {
		path = "/second"
	}
	if r.critical {
		header = spillhttp.PriorityHeader + ": critical\r\n"
	}
	if err := c.SetDeadline(deadline); err != nil {
		return 0, err
	}
	if _, err := fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: bench\r\n%s\r\n", path, header); err != nil {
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

// generate sends each request when it is due, however the others fare.
func generate(ctx context.Context, address string, s scenario, requests []request) []reply {
	c := &client{address: address}
	defer c.close()
	var (
		mu      sync.Mutex
		replies = make([]reply, 0, len(requests))
		senders sync.WaitGroup
	)
	began := time.Now()
	for _, r := range requests {
		if ctx.Err() != nil {
			break
		}
		time.Sleep(r.at - time.Since(began))
		senders.Go(func() {
			for try := 0; ; try++ {
				status := c.send(r, began.Add(r.at+s.deadline()))
				got := reply{r, time.Since(began) - r.at, status}
				mu.Lock()
				replies = append(replies, got)
				mu.Unlock()
				if got.useful() || try == s.retries {
					return
				}
				// A rude client, which takes no notice of Retry-After.
				r.at += got.took + 50*ms + rand.N(100*ms)
				time.Sleep(r.at - time.Since(began))
			}
		})
	}
	senders.Wait()
	return replies
}

// saturate returns the rate at which the server answers clients that each wait
// for one reply before they send the next.
func saturate(address string, w workload) (float64, error) {
	c := &client{address: address}
	defer c.close()
	// Enough clients to cover the sleeps, and keep the bottleneck busy.
	clients := 2
	for _, s := range w.Main {
		clients += int(s.Sleep/ms) + 2*poolSlots*min(int(s.Pool), 1)
	}
	for _, s := range w.Second {
		clients += int(2 * w.SecondShare * float64(s.Sleep/ms))
	}
	var (
		served, failed atomic.Int64
		over           atomic.Bool
		senders        sync.WaitGroup
	)
	for range clients {
		senders.Go(func() {
			for !over.Load() {
				if c.send(request{second: rand.Float64() < w.SecondShare}, time.Now().Add(10*time.Second)) != http.StatusOK {
					failed.Add(1)
					return
				}
				served.Add(1)
			}
		})
	}
	time.Sleep(time.Second)
	first, began := served.Load(), time.Now()
	time.Sleep(max(2*time.Second, 40*w.service()))
	rate := float64(served.Load()-first) / time.Since(began).Seconds()
	over.Store(true)
	senders.Wait()
	if failed.Load() > 0 {
		return 0, errors.New("requests failed while capacity was being measured")
	}
	return rate, nil
}
