//go:build linux

package main

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
)

// A greeter opens TLS connections at little cost until the server answers. In a
// storm most are never answered, and to make a key for each would fill the
// generator's core. So every ClientHello is the same one, made beforehand. The
// server's work is no less for that.
type greeter struct {
	config *tls.Config
	hello  []byte
}

// constant stands in for randomness, which needs the setting cryptocustomrand.
type constant struct{}

func (constant) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte{1}, len(p))), nil }

func newGreeter() (*greeter, error) {
	// The certificate is a throwaway, and the generator has no CPU to spare for a post-quantum key.
	config := &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}, Rand: constant{}}
	near, far := net.Pipe()
	defer far.Close()
	go tls.Client(near, config).Handshake() //nolint:errcheck // it fails when far is closed
	hello := make([]byte, 4096)
	n, err := far.Read(hello)
	return &greeter{config, hello[:n]}, err
}

// greet sends the ClientHello, and returns a TLS client once the answer has begun.
func (g *greeter) greet(conn net.Conn) (net.Conn, error) {
	if _, err := conn.Write(g.hello); err != nil {
		return nil, err
	}
	first := make([]byte, 1)
	if _, err := conn.Read(first); err != nil {
		return nil, err
	}
	return tls.Client(&greeted{conn, g.hello, io.MultiReader(bytes.NewReader(first), conn)}, g.config), nil
}

// A greeted connection leaves out its first write, which has been sent already.
type greeted struct {
	net.Conn
	sent   []byte
	answer io.Reader
}

func (c *greeted) Read(p []byte) (int, error) { return c.answer.Read(p) }

func (c *greeted) Write(p []byte) (int, error) {
	if c.sent == nil {
		return c.Conn.Write(p)
	}
	if !bytes.Equal(p, c.sent) {
		return 0, errors.New("the ClientHello is not the one that was sent")
	}
	c.sent = nil
	return len(p), nil
}
