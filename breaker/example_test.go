package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
)

func Example() {
	b, err := breaker.New(breaker.Config{ConsecutiveFailures: 2, OpenFor: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		err := b.Do(context.Background(), func(context.Context) error {
			return errors.New("connection refused")
		})
		if errors.Is(err, admit.ErrOpen) {
			fmt.Println("not sent")
		} else {
			fmt.Println(err)
		}
	}
	// Output:
	// connection refused
	// connection refused
	// not sent
}

func ExampleBreaker_Subscribe() {
	b, err := breaker.New(breaker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	transitions := make(chan breaker.Transition)
	defer b.Subscribe(func(t breaker.Transition) { transitions <- t })()

	b.ForceOpen(time.Hour, "database upgrade")
	fmt.Println(<-transitions)
	// Output: closed -> open for 1h0m0s: forced (database upgrade)
}

func ExampleThrottle() {
	throttle, err := breaker.NewThrottle(breaker.ThrottleConfig{Window: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	for range 1000 {
		_ = throttle.Do(context.Background(), func(context.Context) error {
			return errors.New("503 Service Unavailable")
		})
	}
	fmt.Println(throttle.Status(throttle.Now()))
	// Output: refusing 95%: 0 of 1000 calls succeeded
}
