package spillway_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/spillway/spillway"
)

// A drill shows that the fallback works, before an outage does.
func ExampleGuard_Override_drill() {
	guard, err := spillway.New(spillway.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer guard.Close()

	err = guard.Override("payments", spillway.Override{
		Action: spillway.DrillFail, Share: 1, Reason: "game day", Until: time.Now().Add(5 * time.Minute),
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(spillway.CallOr(context.Background(), guard.Resource("payments"),
		func(context.Context) (string, error) { return "paid", nil },
		func(_ context.Context, cause error) (string, error) { return "queued: " + cause.Error(), nil }))
	// Output: queued: failed on purpose by a drill <nil>
}
