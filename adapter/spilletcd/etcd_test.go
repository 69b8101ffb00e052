package spilletcd_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// An etcd is a real server on loopback.
type etcd struct {
	t                        *testing.T
	program, dir, addr, peer string
	password                 string // root's, once it has one
	process                  *exec.Cmd
	admin                    *clientv3.Client
}

func newEtcd(t *testing.T) *etcd {
	t.Parallel()
	program, err := exec.LookPath("etcd")
	if err != nil {
		const lack = `etcd is not on PATH; "make test" installs it`
		if os.Getenv("CI") != "" {
			t.Fatal(lack)
		}
		t.Skip("skipped: " + lack)
	}
	e := &etcd{t: t, program: program, dir: t.TempDir(), addr: freeAddr(t), peer: freeAddr(t)}
	t.Cleanup(e.kill)
	e.start()
	return e
}

func freeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return l.Addr().String()
}

// start starts the server on the data that it had, and waits until it answers.
func (e *etcd) start() {
	client, peer := "http://"+e.addr, "http://"+e.peer
	e.process = exec.Command(e.program, "--data-dir", filepath.Join(e.dir, "data"),
		"--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer,
		"--bcrypt-cost", "4", "--heartbeat-interval", "20", "--election-timeout", "200", "--max-request-bytes", "60000",
		"--unsafe-no-fsync") // a busy disk would stall its writes for seconds
	e.process.Env = []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH} // etcd 3.4 asks for it on Arm
	must(e.t, e.process.Start())
	eventually(e.t, "etcd listens", func() bool {
		conn, err := net.Dial("tcp", e.addr)
		return err == nil && conn.Close() == nil
	})
	e.admin = e.client(e.addr)
	eventually(e.t, "etcd answers", func() bool {
		ctx, cancel := context.WithTimeout(e.t.Context(), time.Second)
		defer cancel()
		_, err := e.admin.Get(ctx, key)
		return err == nil
	})
}

func (e *etcd) kill() {
	if e.process.Process != nil {
		_ = e.process.Process.Kill() // it may have ended already
		_ = e.process.Wait()
	}
}

func (e *etcd) client(addr string) *clientv3.Client {
	config := clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()}
	if e.password != "" {
		config.Username, config.Password, config.DialTimeout = "root", e.password, time.Minute
	}
	client, err := clientv3.New(config)
	must(e.t, err)
	e.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (e *etcd) put(key, text string) (revision int64) {
	reply, err := e.admin.Put(e.t.Context(), key, text)
	must(e.t, err)
	return reply.Header.Revision
}

func (e *etcd) get() string {
	reply, err := e.admin.Get(e.t.Context(), key)
	must(e.t, err)
	return string(reply.Kvs[0].Value)
}

// A link is a TCP relay to etcd that can be cut while etcd runs.
type link struct {
	addr string
	mu   sync.Mutex
	down bool
	open []net.Conn
}

func (e *etcd) link() *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(e.t, err)
	l := &link{addr: listener.Addr().String()}
	e.t.Cleanup(func() { _ = listener.Close(); l.cut(true) })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.relay(near, e.addr)
		}
	}()
	return l
}

func (l *link) relay(near net.Conn, addr string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.down {
		if far, err := net.Dial("tcp", addr); err == nil {
			l.open = append(l.open, near, far)
			go func() { _, _ = io.Copy(near, far) }()
			go func() { _, _ = io.Copy(far, near) }()
			return
		}
	}
	_ = near.Close()
}

func (l *link) cut(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	for _, conn := range l.open {
		_ = conn.Close()
	}
	l.open = nil
}
