package spillredis

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed scripts
var scriptFiles embed.FS

// A store is one application's part of a Redis.
type store struct {
	client  redis.UniversalClient
	app     string
	scripts map[string]*redis.Script
}

func newStore(client redis.UniversalClient, app string) (*store, error) {
	if client == nil {
		return nil, errors.New("spillredis: the Redis client is nil")
	}
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if app == "" || len(app) > 64 || strings.Trim(app, allowed) != "" {
		return nil, fmt.Errorf("the application's name must be 1 to 64 letters, digits, dots, hyphens or underscores, not %.80q", app)
	}
	s := &store{client: client, app: app, scripts: map[string]*redis.Script{}}
	for _, files := range [][]string{
		{"beat"}, {"bucket"}, {"count"}, {"overrides"}, {"silent"}, {"slots"}, {"watch"}, {"window"},
		{"revisions", "migrate", "sync"}, {"revisions", "migrate", "write"}, // Lua in Redis has no imports
	} {
		var script []byte
		for _, name := range files {
			text, err := scriptFiles.ReadFile("scripts/" + name + ".lua")
			if err != nil {
				return nil, err
			}
			script = append(script, text...)
		}
		s.scripts[files[len(files)-1]] = redis.NewScript(string(script))
	}
	return s, nil
}

// keys names keys that scripts use together, so they share a Cluster slot.
func (s *store) keys(names ...string) []string {
	for i, name := range names {
		names[i] = prefix + "{" + s.app + "}:" + name
	}
	return names
}

// spread names a key that may be on any node of a Cluster.
func (s *store) spread(name string) string { return prefix + s.app + ":" + name }

// channel carries a nudge whenever a heartbeat would have news.
func (s *store) channel() string { return s.spread("changed") }

// run runs a script, and returns when ctx ends at the latest.
func (s *store) run(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	cmd, err := within(ctx, func() (*redis.Cmd, error) {
		return s.scripts[script].Run(ctx, s.client, keys, args...), nil
	})
	if err != nil {
		cmd = redis.NewCmd(ctx)
		cmd.SetErr(err)
	}
	return cmd
}

// change runs a script that a person waits for, and that is safe to repeat. If the
// connection fails, only asking again tells whether it ran.
func (s *store) change(ctx context.Context, script string, keys []string, args ...any) *redis.Cmd {
	unanswered := func(cmd *redis.Cmd) bool {
		_, answered := errors.AsType[redis.Error](cmd.Err())
		return cmd.Err() != nil && !answered
	}
	cmd := s.run(ctx, script, keys, args...)
	if unanswered(cmd) && ctx.Err() == nil {
		cmd = s.run(ctx, script, keys, args...)
	}
	if unanswered(cmd) {
		cmd.SetErr(fmt.Errorf("the change was sent, and may yet take effect: %w", cmd.Err()))
	}
	return cmd
}

// within returns f's result, or an error once ctx ends. A go-redis client does
// not obey a context while it reads, unless it was set up to, and its own
// timeouts and retries add up to many seconds.
func within[T any](ctx context.Context, f func() (T, error)) (T, error) {
	return await(ctx, "Redis", f)
}

var errNoAnswer = errors.New("no answer")

func await[T any](ctx context.Context, whom string, f func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := f()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		if r.err == nil || ctx.Err() == nil {
			return r.value, r.err
		}
	case <-ctx.Done():
	}
	var none T
	return none, fmt.Errorf("%w from %s: %w", errNoAnswer, whom, ctx.Err())
}

// fields reads a script's reply of names and values.
func fields(reply any) map[string]string {
	list, _ := reply.([]any)
	m := make(map[string]string, len(list)/2)
	for i := 0; i+1 < len(list); i += 2 {
		m[fmt.Sprint(list[i])] = fmt.Sprint(list[i+1])
	}
	return m
}
