package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway/admit"
)

// A source counts its fetches, each of which takes a second.
type source struct {
	fetches atomic.Int64
	err     error
}

func (s *source) fetch(ctx context.Context) (int64, error) {
	n := s.fetches.Add(1)
	select {
	case <-time.After(time.Second):
		return n, s.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func TestCacheRemembers(t *testing.T) {
	for name, test := range map[string]struct {
		cfg     CacheConfig
		err     error
		fetches int64
		status  Status
	}{
		"a value":               {fetches: 1, status: Status{Calls: 6, Hits: 5}},
		"an answer":             {err: admit.Expected(errDown), fetches: 1, status: Status{Calls: 6, Hits: 5}},
		"a failure, in flight":  {err: errDown, fetches: 2, status: Status{Calls: 6, Hits: 4}},
		"a failure, if told to": {cfg: CacheConfig{KeepFailures: true}, err: errDown, fetches: 1, status: Status{Calls: 6, Hits: 5}},
		"nothing in a dry run":  {cfg: CacheConfig{DryRun: true}, fetches: 6, status: Status{Calls: 6, DryRunHits: 5}},
		"nothing when disabled": {cfg: CacheConfig{Disabled: true}, fetches: 6, status: Status{Calls: 6}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, s, ctx := must(NewCache[string, int64](test.cfg)), source{err: test.err}, WithScope(t.Context())
				get := func() {
					if _, err := c.Get(ctx, "a", s.fetch); errors.Is(err, errDown) != (test.err != nil) {
						t.Errorf("got %v, want %v", err, test.err)
					}
				}
				var callers sync.WaitGroup
				for range 5 {
					callers.Go(get)
				}
				callers.Wait()
				get()
				if s.fetches.Load() != test.fetches || c.Status() != test.status {
					t.Errorf("%d fetches and %+v, want %d and %+v", s.fetches.Load(), c.Status(), test.fetches, test.status)
				}
			})
		})
	}
}

func TestCacheKeepsRequestsCachesAndKeysApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, other := must(NewCache[string, int64](CacheConfig{MaxEntries: 2})), must(NewCache[string, int64](CacheConfig{}))
		var s source
		want := func(ctx context.Context, c *Cache[string, int64], key string, fetch int64) {
			t.Helper()
			if got := must(c.Get(ctx, key, s.fetch)); got != fetch {
				t.Errorf("%s came from fetch %d, want %d", key, got, fetch)
			}
		}
		ctx := WithScope(t.Context())
		want(ctx, c, "a", 1)
		want(ctx, c, "b", 2)
		want(ctx, other, "a", 3)
		want(WithScope(ctx), c, "a", 4)
		want(t.Context(), c, "a", 5)
		want(t.Context(), c, "a", 6)
		want(ctx, c, "no room", 7)
		want(ctx, c, "no room", 8)
		want(ctx, c, "a", 1)
		c.Forget(ctx, "a")
		want(ctx, c, "a", 9)
	})
}

func TestWaiterTakesOverFromACallThatLeaves(t *testing.T) {
	for _, panics := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c, ctx := must(NewCache[string, int64](CacheConfig{KeepFailures: true})), WithScope(t.Context())
			hasty, cancel := context.WithTimeout(ctx, 10*ms)
			defer cancel()
			go func() {
				defer func() { _ = recover() }()
				_, _ = c.Get(hasty, "a", func(ctx context.Context) (int64, error) {
					if <-ctx.Done(); panics {
						panic("bug")
					}
					return 0, ctx.Err()
				})
			}()
			synctest.Wait()
			if value, err := c.Get(ctx, "a", new(source).fetch); value != 1 || err != nil {
				t.Errorf("got %d, %v", value, err)
			}
		})
	}
}

func TestWaiterLeavesOnItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, ctx := must(NewCache[string, int64](CacheConfig{})), WithScope(t.Context())
		var s source
		var first sync.WaitGroup
		first.Go(func() { must(c.Get(ctx, "a", s.fetch)) })
		synctest.Wait()
		hasty, cancel := context.WithTimeout(ctx, 10*ms)
		defer cancel()
		start := time.Now()
		if _, err := c.Get(hasty, "a", s.fetch); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 10*ms {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		first.Wait()
	})
}
