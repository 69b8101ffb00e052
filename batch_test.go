package spillway_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/batch"
	"github.com/spillway/spillway/breaker"
)

// A priceList is a dependency that takes 50 ms to price an item at twice its number.
type priceList struct {
	t       *testing.T
	guard   *spillway.Guard
	fetches atomic.Int64
	err     error
}

func newPriceList(t *testing.T, rules spillway.ResourceRules) *priceList {
	g, err := spillway.New(spillway.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	p := &priceList{t: t, guard: g}
	p.apply(rules)
	return p
}

func (p *priceList) apply(rules spillway.ResourceRules) {
	if err := p.guard.Apply(spillway.Rules{Resources: map[string]spillway.ResourceRules{"prices": rules}}); err != nil {
		p.t.Fatal(err)
	}
}

func (p *priceList) fetch(ctx context.Context, items []int) (map[int]int, error) {
	p.fetches.Add(1)
	select {
	case <-time.After(50 * time.Millisecond):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	prices := map[int]int{}
	for _, item := range items {
		prices[item] = 2 * item
	}
	return prices, p.err
}

func (p *priceList) loader() *spillway.Loader[int, int] {
	return spillway.NewBatchLoader(p.guard.Resource("prices"), p.fetch)
}

func (p *priceList) total() spillway.Stats { return p.guard.Snapshot().Resources[0].Total }

// getAll asks for the items all at once, and returns how many fetches that took.
func (p *priceList) getAll(ctx context.Context, l *spillway.Loader[int, int], items ...int) int64 {
	before := p.fetches.Load()
	var callers sync.WaitGroup
	for _, item := range items {
		callers.Go(func() {
			if price, err := l.Get(ctx, item); price != 2*item || err != nil {
				p.t.Errorf("item %d: %d, %v", item, price, err)
			}
		})
	}
	callers.Wait()
	return p.fetches.Load() - before
}

func TestLoaderFollowsItsRulesLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, spillway.ResourceRules{})
		l := p.loader()
		for i, step := range []struct {
			rules   spillway.ResourceRules
			fetches int64
		}{
			{spillway.ResourceRules{}, 4},
			{spillway.ResourceRules{Collapse: &batch.CollapseConfig{}}, 1},
			{spillway.ResourceRules{RequestCache: &batch.CacheConfig{}}, 3},
			{spillway.ResourceRules{RequestCache: &batch.CacheConfig{}, Collapse: &batch.CollapseConfig{MaxBatch: 2}}, 2},
			{spillway.ResourceRules{RequestCache: &batch.CacheConfig{Disabled: true}}, 4},
		} {
			p.apply(step.rules)
			if got := p.getAll(batch.WithScope(t.Context()), l, 1, 2, 3, 1); got != step.fetches {
				t.Errorf("step %d: %d fetches, want %d", i, got, step.fetches)
			}
		}
		if s := p.total(); s.Successes != 14 || s.Collapsed != 4 || s.CacheHits != 2 {
			t.Errorf("stats %+v", s)
		}
	})
}

func TestOneKeyLoaderSharesTheFetchInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, spillway.ResourceRules{Collapse: &batch.CollapseConfig{}})
		l := spillway.NewLoader(p.guard.Resource("prices"), func(ctx context.Context, item int) (int, error) {
			prices, err := p.fetch(ctx, []int{item})
			return prices[item], err
		})
		start := time.Now()
		if got := p.getAll(t.Context(), l, 1, 2, 1, 1, 2); got != 2 || time.Since(start) != 50*time.Millisecond {
			t.Errorf("%d fetches in %v", got, time.Since(start))
		}
	})
}

func TestLoaderServesTheLastGoodValueThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, spillway.ResourceRules{
			LastGood: &batch.LastGoodConfig{},
			Breaker:  []breaker.Config{{MinCalls: 4}},
		})
		l := p.loader()
		p.getAll(t.Context(), l, 1)
		p.err = errors.New("down")
		for range 10 {
			if price, stale, err := l.Lookup(t.Context(), 1); price != 2 || !stale || err != nil {
				t.Errorf("got %d, %v, %v", price, stale, err)
			}
		}
		if s := p.total(); s.StaleServed != 10 || s.Failures != 3 || s.Refused.Open != 7 {
			t.Errorf("stats %+v", s)
		}
		l.Forget(t.Context(), 1)
		if _, err := l.Get(t.Context(), 1); !errors.Is(err, spillway.ErrOpen) {
			t.Errorf("after Forget: %v", err)
		}
	})
}

func TestLoaderTakesNotFoundAsAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, spillway.ResourceRules{LastGood: &batch.LastGoodConfig{}, RequestCache: &batch.CacheConfig{}})
		l := p.loader()
		p.getAll(t.Context(), l, 1)
		p.err = spillway.Expected(sql.ErrNoRows)
		ctx := batch.WithScope(t.Context())
		for range 2 {
			if _, err := l.Get(ctx, 1); err != sql.ErrNoRows { //nolint:errorlint // the caller gets the error itself
				t.Errorf("got %#v", err)
			}
		}
		if s := p.total(); s.Successes != 2 || s.CacheHits != 1 || s.StaleServed != 0 {
			t.Errorf("stats %+v", s)
		}
	})
}

func TestLoaderInADryRunOnlyCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPriceList(t, spillway.ResourceRules{
			DryRun:   new(true),
			Collapse: &batch.CollapseConfig{}, RequestCache: &batch.CacheConfig{}, LastGood: &batch.LastGoodConfig{},
		})
		l, ctx := p.loader(), batch.WithScope(t.Context())
		p.getAll(ctx, l, 1, 2)
		p.err = errors.New("down")
		if _, err := l.Get(ctx, 1); !errors.Is(err, p.err) {
			t.Errorf("got %v", err)
		}
		if s := p.total(); p.fetches.Load() != 3 || s.WouldShare != 2 || s.WouldServeStale != 1 || s.Collapsed+s.CacheHits+s.StaleServed != 0 {
			t.Errorf("%d fetches, stats %+v", p.fetches.Load(), s)
		}
	})
}

func ExampleLoader() {
	guard, err := spillway.New(spillway.Config{Rules: spillway.Rules{Resources: map[string]spillway.ResourceRules{
		"rates": {LastGood: &batch.LastGoodConfig{MaxAge: time.Hour}},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	var outage error
	rates := spillway.NewLoader(guard.Resource("rates"), func(context.Context, string) (float64, error) {
		return 1.08, outage // outage is nil until the provider fails
	})
	fmt.Println(rates.Lookup(context.Background(), "EUR"))
	outage = errors.New("connection refused")
	fmt.Println(rates.Lookup(context.Background(), "EUR"))
	// Output:
	// 1.08 false <nil>
	// 1.08 true <nil>
}

func TestLoaderHoldsEachCallerToTheCallerLists(t *testing.T) {
	for _, callers := range [][]string{{"web", "crawler"}, {"crawler", "web"}} {
		withDep(t, "callers: {deny: [crawler]}, collapse: {}, last_good: {}", func(f fixture) {
			loader := spillway.NewBatchLoader(f.r, func(context.Context, []int) (map[int]int, error) { return map[int]int{1: 2}, nil })
			for range 2 { // the second time there is a last good value
				var calls sync.WaitGroup
				for _, caller := range callers {
					calls.Go(func() {
						_, err := loader.Get(spillway.WithCaller(f.Context(), caller), 1)
						if errors.Is(err, spillway.ErrDenied) != (caller == "crawler") {
							f.Errorf("of %v, %s got %v", callers, caller, err)
						}
					})
					synctest.Wait()
				}
				calls.Wait()
			}
			equal(f.T, "denied", f.total().Refused.Denied, 2)
		})
	}
}

func TestAFetchThatPanicsAfterItsCallersLeftIsAnEvent(t *testing.T) {
	withDep(t, "collapse: {}", func(f fixture) {
		var panics atomic.Int64
		f.g.Subscribe(func(e spillway.Event) {
			if e.Kind == spillway.EventPanic && strings.Contains(e.Message, "explode") {
				panics.Add(1)
			}
		})
		loader := spillway.NewLoader(f.r, func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			return 0, explode(ctx)
		})
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		_, err := loader.Get(ctx, 1)
		f.is(err, context.DeadlineExceeded)
		synctest.Wait()
		equal(t, "events", panics.Load(), 1)
	})
}
