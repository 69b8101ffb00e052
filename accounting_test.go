package spillway_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/spillway/spillway"
)

// A fuse is a context that is cancelled just after its nth check.
type fuse struct {
	context.Context
	cancel context.CancelFunc
	left   atomic.Int64
}

func (f *fuse) Err() error {
	if f.left.Add(-1) == 0 {
		defer f.cancel()
	}
	return f.Context.Err()
}

func TestEachAttemptIsCountedWheneverItsCallerLeaves(t *testing.T) {
	for checks := range int64(12) {
		withDep(t, "retry: {attempts: 3, backoff: 0s}, hedge: {after: 1s}", func(f fixture) {
			ctx := &fuse{}
			ctx.Context, ctx.cancel = context.WithCancel(f.Context())
			defer ctx.cancel()
			ctx.left.Store(checks + 1)
			_, _ = spillway.Send(ctx, f.r, spillway.Request[int]{Attempt: func(spillway.Permit) (int, error) { return 0, errDown }})
			synctest.Wait()
			total := f.total()
			equal(f.T, "attempts", total.Failures+total.Ignored, 1+total.Retries)
		})
	}
}
