package spilletcd

import (
	"cmp"
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway/spillway"
)

// Dial is like [NewSource], but makes its own client, which stop closes. It connects
// on first use, and keeps trying until it succeeds. Use Dial if etcd needs a user
// name and password: clientv3.New then fails while etcd is unreachable, before
// [Config.Backup] can help.
func Dial(etcd clientv3.Config, config Config) (source spillway.Source, stop func()) {
	var (
		mu     sync.Mutex
		client *clientv3.Client
		cancel context.CancelFunc
	)
	etcd.Context, cancel = context.WithCancel(cmp.Or(etcd.Context, context.Background()))
	etcd.DialTimeout = cmp.Or(etcd.DialTimeout, 2*time.Second)
	connect := func() (_ *clientv3.Client, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err = etcd.Context.Err(); err == nil && client == nil {
			client, err = clientv3.New(etcd)
		}
		return client, err
	}
	return newSource(connect, config), func() {
		cancel()
		mu.Lock()
		defer mu.Unlock()
		if client != nil {
			_ = client.Close() // which reports only that it was cancelled
		}
	}
}
