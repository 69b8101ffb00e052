package hystrix_test

import (
	"errors"
	"fmt"

	"github.com/spillway/spillway/adapter/hystrix"
)

func Example() {
	defer hystrix.Flush()
	hystrix.ConfigureCommand("reviews", hystrix.CommandConfig{Timeout: 30_000, RequestVolumeThreshold: 2})
	for range 3 {
		_ = hystrix.Do("reviews",
			func() error { return errors.New("connection refused") },
			func(err error) error {
				fmt.Println("no reviews:", err)
				return nil
			})
	}
	fmt.Println(hystrix.Guard().Resource("reviews").State())
	// Output:
	// no reviews: connection refused
	// no reviews: connection refused
	// no reviews: hystrix: circuit open
	// open
}
