// Package spilletcd keeps a Guard's rules in etcd. Make a source with [NewSource] or
// [Dial], and set it as [spillway.Config.Source].
//
// A change to the key is in force at once. The console's edits are written to it by
// compare-and-set, so that none overwrites another. While etcd is unreachable the
// last good rules stay in force.
package spilletcd

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/migrate"
	"github.com/spillway/spillway/rulestore"
)

// watchLife is how long one watch is used. The client resumes a watch at the last
// revision it saw, so after a restore from a snapshot it is deaf, and does not say so.
const watchLife = time.Minute

// Config says where in etcd the rules are. Only Key is required.
type Config struct {
	// Key holds the rule file.
	Key string
	// Backup is the path of a file that keeps the last good rules. It is read at
	// startup if etcd is unreachable, or Key is missing or invalid. Without it, such a
	// start fails.
	Backup string
	// ReadOnly refuses the console's edits.
	ReadOnly bool
	// From, if set, says that Key and MoreKeys hold another library's rules; see
	// [rulestore.Config].
	From     migrate.Format
	MoreKeys []string
	// Logger gets warnings. The default is [slog.Default].
	Logger *slog.Logger
}

// NewSource returns the rules in etcd, for [spillway.Config.Source]. Close the
// client after the Guard.
func NewSource(client *clientv3.Client, config Config) spillway.Source {
	return newSource(func() (*clientv3.Client, error) {
		if client == nil {
			return nil, errors.New("the client given to spilletcd.NewSource is nil")
		}
		return client, nil
	}, config)
}

func newSource(connect func() (*clientv3.Client, error), config Config) spillway.Source {
	s := store{connect}
	c := rulestore.Config{
		Name: "etcd", Keys: append([]string{config.Key}, config.MoreKeys...),
		From: config.From, Backup: config.Backup, Logger: config.Logger, Get: s.get, Watch: s.watch,
	}
	if !config.ReadOnly {
		c.Put = s.put
	}
	return rulestore.NewSource(c)
}

type store struct {
	connect func() (*clientv3.Client, error)
}

func (s store) get(ctx context.Context, key string) ([]byte, error) {
	client, err := s.connect()
	if err != nil {
		return nil, err
	}
	reply, err := client.Get(ctx, key)
	if err != nil {
		// After a long outage gRPC would wait up to two minutes to dial again.
		if conn := client.ActiveConnection(); conn != nil {
			conn.ResetConnectBackoff()
		}
		return nil, err
	}
	if len(reply.Kvs) == 0 {
		return nil, nil
	}
	return reply.Kvs[0].Value, nil
}

func (s store) put(ctx context.Context, key string, text, old []byte) error {
	client, err := s.connect()
	if err != nil {
		return err
	}
	// It goes by revision, since the old text would count against etcd's limit on a request.
	now, err := client.Get(ctx, key)
	if err != nil {
		return err
	}
	var revision int64 // that of a key which does not exist
	var held []byte
	if len(now.Kvs) > 0 {
		revision, held = now.Kvs[0].ModRevision, now.Kvs[0].Value
	}
	if !bytes.Equal(held, old) {
		return spillway.ErrConflict
	}
	reply, err := client.Txn(ctx).
		If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).
		Then(clientv3.OpPut(key, string(text))).
		Commit()
	if err == nil && !reply.Succeeded {
		return spillway.ErrConflict
	}
	return err
}

// watch never asks for past revisions, which may have been compacted. Each new
// watch reports a change as it is created, so the key is read afresh.
func (s store) watch(ctx context.Context, key string, changed func()) error {
	client, err := s.connect()
	for err == nil && ctx.Err() == nil {
		err = watchOnce(ctx, client, key, changed)
	}
	return err
}

func watchOnce(ctx context.Context, client *clientv3.Client, key string, changed func()) error {
	// A member that is cut off from the others would keep a silent watch open.
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), watchLife)
	defer cancel()
	for reply := range client.Watch(ctx, key, clientv3.WithCreatedNotify()) {
		if err := reply.Err(); err != nil && ctx.Err() == nil {
			return err
		}
		changed()
	}
	if ctx.Err() == nil {
		return errors.New("the watch was closed")
	}
	return nil
}
