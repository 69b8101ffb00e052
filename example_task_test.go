package spillway_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/spillway/spillway"
)

func ExampleCall() {
	guard := guardFrom(`resources: {stock: {timeout: 300ms, deadline: 1s, breaker: {}, bulkhead: {max_concurrent: 32}, retry: {attempts: 2}}}`)
	defer guard.Close()

	ctx, down := context.Background(), true
	fetchStock := func(context.Context) (int, error) {
		if down {
			down = false
			return 0, errors.New("connection reset")
		}
		return 7, nil
	}
	count, err := spillway.Call(ctx, guard.Resource("stock"), fetchStock)
	fmt.Println(count, err)
	// Output: 7 <nil>
}
