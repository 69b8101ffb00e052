package spillway_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/ratelimit"
	"github.com/spillway/spillway/retry"
)

func guardWith(name string, rules spillway.ResourceRules) *spillway.Guard {
	guard, err := spillway.New(spillway.Config{Rules: spillway.Rules{
		Resources: map[string]spillway.ResourceRules{name: rules},
	}})
	if err != nil {
		log.Fatal(err)
	}
	return guard
}

// The page is served without reviews while that service fails, and once the
// breaker is open the service is left alone.
func Example() {
	guard, err := spillway.New(spillway.Config{Rules: spillway.Rules{
		Resources: map[string]spillway.ResourceRules{
			"reviews": {
				Timeout: new(300 * time.Millisecond),
				Breaker: []breaker.Config{{MinCalls: 2}},
			},
		},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	reviews := guard.Resource("reviews")
	fetch := func(context.Context) (string, error) { return "", errors.New("connection refused") }
	none := func(_ context.Context, cause error) (string, error) {
		return fmt.Sprint("no reviews; breaker open: ", errors.Is(cause, spillway.ErrOpen)), nil
	}
	for range 3 {
		text, _ := spillway.CallOr(context.Background(), reviews, fetch, none)
		fmt.Println(text)
	}
	// Output:
	// no reviews; breaker open: false
	// no reviews; breaker open: false
	// no reviews; breaker open: true
}

func ExampleExpected() {
	guard := guardWith("db", spillway.ResourceRules{Breaker: []breaker.Config{{MinCalls: 1}}})
	defer guard.Close()

	db := guard.Resource("db")
	err := db.Do(context.Background(), func(context.Context) error { return spillway.Expected(sql.ErrNoRows) })
	fmt.Println(err, "-", db.State())
	// Output: sql: no rows in result set - closed
}

func ExampleGo() {
	guard := guardWith("legacy", spillway.ResourceRules{Timeout: new(10 * time.Millisecond)})
	defer guard.Close()

	stuck := make(chan string)
	defer close(stuck)
	legacy := guard.Resource("legacy")
	future := spillway.Go(context.Background(), legacy, func(context.Context) (string, error) {
		return <-stuck, nil // ignores its context
	})
	_, err := future.Wait()
	fmt.Println(err)
	fmt.Println("abandoned:", legacy.Snapshot().Abandoned)
	// Output:
	// legacy: timed out after 10ms (resources.legacy.timeout)
	// abandoned: 1
}

func ExampleResource_Enter() {
	guard := guardWith("export", spillway.ResourceRules{Bulkhead: &bulkhead.Config{MaxConcurrent: new(5)}})
	defer guard.Close()

	export := guard.Resource("export")
	permit, err := export.Enter(context.Background(), spillway.Weight(3))
	if err != nil {
		return
	}
	defer permit.Finish(spillway.Success)

	_, err = export.Enter(context.Background(), spillway.Weight(3))
	if refusal, ok := errors.AsType[*spillway.Rejection](err); ok {
		fmt.Println(refusal.Reason, "by", refusal.Rule)
	}
	// Output: bulkhead_full by resources.export.bulkhead
}

func ExampleWithKey() {
	guard := guardWith("search", spillway.ResourceRules{
		RateLimit: []ratelimit.Config{{Limit: new(1.0), Per: time.Minute, Key: "user"}},
	})
	defer guard.Close()

	for _, user := range []string{"ann", "ann", "bo"} {
		ctx := spillway.WithKey(context.Background(), "user", user)
		err := guard.Resource("search").Do(ctx, func(context.Context) error { return nil })
		fmt.Println(user, "limited:", errors.Is(err, spillway.ErrRateLimited))
	}
	// Output:
	// ann limited: false
	// ann limited: true
	// bo limited: false
}

// The reply outlives the function that got it, so the adapter keeps the permit, and
// finishes it when the reply has been read.
func ExampleSend() {
	guard := guardWith("feed", spillway.ResourceRules{Retry: &retry.Config{Backoff: new(time.Millisecond)}})
	defer guard.Close()

	type reply struct {
		body   string
		permit spillway.Permit
	}
	feed, attempts := guard.Resource("feed"), 0
	got, err := spillway.Send(context.Background(), feed, spillway.Request[reply]{
		Attempt: func(permit spillway.Permit) (reply, error) {
			if attempts++; attempts == 1 {
				return reply{}, errors.New("connection reset")
			}
			return reply{"news", permit}, nil
		},
		InTurn: true, // the attempts share a counter
	})
	if err != nil {
		return
	}
	fmt.Println(got.body, "at attempt", attempts, "- in flight:", feed.Snapshot().InFlight)
	got.permit.Finish(spillway.Success)
	fmt.Println("in flight:", feed.Snapshot().InFlight)
	// Output:
	// news at attempt 2 - in flight: 1
	// in flight: 0
}
