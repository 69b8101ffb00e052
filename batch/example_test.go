package batch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/batch"
)

// When a popular entry is missing from a cache, every request goes to the
// database for it at once. A Collapser behind the cache makes that one query.
func Example_cacheStampede() {
	var cache sync.Map
	var queries atomic.Int64
	query := func(_ context.Context, ids []int) map[int]string {
		queries.Add(1) // SELECT id, name FROM products WHERE id IN (...)
		time.Sleep(20 * time.Millisecond)
		rows := map[int]string{}
		for _, id := range ids {
			rows[id] = fmt.Sprint("product ", id)
		}
		return rows
	}

	products, err := batch.NewCollapser(batch.CollapseConfig{JoinInFlight: true},
		func(ctx context.Context, ids []int) (map[int]string, error) {
			// Look again: a fetch may have ended since these callers missed.
			found := map[int]string{}
			ids = slices.DeleteFunc(ids, func(id int) bool {
				name, ok := cache.Load(id)
				if ok {
					found[id] = name.(string)
				}
				return ok
			})
			if len(ids) > 0 {
				for id, name := range query(ctx, ids) {
					cache.Store(id, name)
					found[id] = name
				}
			}
			return found, nil
		})
	if err != nil {
		log.Fatal(err)
	}
	product := func(ctx context.Context, id int) (string, error) {
		if name, ok := cache.Load(id); ok {
			return name.(string), nil
		}
		return products.Get(ctx, id)
	}

	var served atomic.Int64
	var requests sync.WaitGroup
	for range 1000 {
		requests.Go(func() {
			if name, err := product(context.Background(), 7); err == nil && name == "product 7" {
				served.Add(1)
			}
		})
	}
	requests.Wait()
	fmt.Println("served:", served.Load(), "queries:", queries.Load())
	// Output: served: 1000 queries: 1
}

func ExampleCollapser() {
	prices, err := batch.NewCollapser(batch.CollapseConfig{MaxWait: time.Minute, MaxBatch: 3},
		func(_ context.Context, items []string) (map[string]int, error) {
			slices.Sort(items)
			fmt.Println("fetching", items)
			return map[string]int{"fig": 4, "pear": 2, "plum": 1}, nil
		})
	if err != nil {
		log.Fatal(err)
	}
	var total atomic.Int64
	var callers sync.WaitGroup
	for _, item := range []string{"pear", "fig", "plum"} {
		callers.Go(func() {
			if price, err := prices.Get(context.Background(), item); err == nil {
				total.Add(int64(price))
			}
		})
	}
	callers.Wait()
	fmt.Println("total", total.Load())
	// Output:
	// fetching [fig pear plum]
	// total 7
}

func ExampleCache() {
	users, err := batch.NewCache[int, string](batch.CacheConfig{})
	if err != nil {
		log.Fatal(err)
	}
	fetch := func(context.Context) (string, error) {
		fmt.Println("fetching")
		return "Ann", nil
	}

	ctx := batch.WithScope(context.Background()) // once for each request
	fmt.Println(users.Get(ctx, 1, fetch))
	fmt.Println(users.Get(ctx, 1, fetch))
	// Output:
	// fetching
	// Ann <nil>
	// Ann <nil>
}

func ExampleLastGood() {
	rates, err := batch.NewLastGood[string, float64](batch.LastGoodConfig{MaxAge: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	up := func(context.Context) (float64, error) { return 1.08, nil }
	down := func(context.Context) (float64, error) { return 0, errors.New("connection refused") }

	ctx := context.Background()
	fmt.Println(rates.Get(ctx, "EUR", up))
	fmt.Println(rates.Get(ctx, "EUR", down))
	fmt.Println(rates.Get(ctx, "JPY", down))
	// Output:
	// 1.08 false <nil>
	// 1.08 true <nil>
	// 0 false connection refused
}
