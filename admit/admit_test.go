package admit_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/spillway/spillway/admit"
)

func TestKeys(t *testing.T) {
	ctx := admit.WithKey(t.Context(), "user", "ann")
	ctx = admit.WithKey(ctx, "shop", "7")
	ctx = admit.WithKey(ctx, "shop", "8")
	for name, want := range map[string]string{"user": "ann", "shop": "8", "": "ann", "other": ""} {
		if got, ok := admit.KeyFrom(ctx, name); got != want || ok != (want != "") {
			t.Errorf("KeyFrom(%q) = %q, %v; want %q", name, got, ok, want)
		}
	}
}

func TestPriorityIsKeptInRange(t *testing.T) {
	if got := admit.PriorityFrom(admit.WithPriority(t.Context(), 100)); got != admit.Critical {
		t.Errorf("priority = %v, want critical", got)
	}
	var p admit.Priority
	if err := p.UnmarshalText([]byte("LOW")); err != nil || p != admit.Low {
		t.Errorf("LOW read as %v, %v", p, err)
	}
	if err := p.UnmarshalText([]byte("urgent")); err == nil {
		t.Error("an unknown priority was accepted")
	}
}

func TestMarkingNilGivesNil(t *testing.T) {
	if err := errors.Join(admit.Expected(nil), admit.Permanent(nil), admit.RetryAfter(nil, 1)); err != nil {
		t.Errorf("error = %#v", err)
	}
}

func ExampleRejection() {
	var err error = &admit.Rejection{Resource: "search", Reason: admit.ReasonRateLimited, RetryAfter: time.Second}
	fmt.Println(err)
	fmt.Println(errors.Is(err, admit.ErrRejected), errors.Is(err, admit.ErrRateLimited), errors.Is(err, admit.ErrOpen))
	// Output:
	// search: rate limited; retry in 1s
	// true true false
}

func ExampleWithPriority() {
	ctx := context.Background()
	fmt.Println(admit.PriorityFrom(ctx), admit.PriorityFrom(admit.WithPriority(ctx, admit.Critical)))
	// Output: normal critical
}
