package spillway_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/spillway/spillway"
)

type stringWork = func(context.Context) (string, error)

// Work that obeys its context cannot tell Go from Call, whatever the rules.
func TestGoEndsAsCallDoes(t *testing.T) {
	errAnswer, errSkip := errors.New("answer"), errors.New("skip")
	classify := func(_ string, err error) spillway.Outcome {
		switch {
		case errors.Is(err, errAnswer):
			return spillway.Success
		case errors.Is(err, errSkip):
			return spillway.Ignored
		}
		return spillway.Failure
	}
	fallback := func(_ context.Context, cause error) (string, error) { return "fallback for " + cause.Error(), nil }
	forms := []func(context.Context, *spillway.Resource, stringWork) (string, error){
		func(ctx context.Context, r *spillway.Resource, work stringWork) (string, error) {
			return spillway.CallOr(ctx, r, work, fallback)
		},
		func(ctx context.Context, r *spillway.Resource, work stringWork) (string, error) {
			return spillway.GoOr(ctx, r, work, fallback).Wait()
		},
	}
	for _, sections := range []string{
		"", "timeout: 1s", "deadline: 1s", "retry: {attempts: 3, backoff: 0s}", "timeout: 1s, retry: {attempts: 3, backoff: 0s}", "hedge: {after: 1h}",
		"timeout: 1s, retry: {attempts: 3, backoff: 0s}, dry_run: true", "bulkhead: {max_concurrent: 1, max_wait: 1s}",
		"bulkhead: {max_concurrent: 0, max_wait: 1h}", "retry: {attempts: 3, backoff: 0s}, " + tripsAtOnce,
	} {
		for _, err := range []error{
			nil, errDown, errAnswer, errSkip, spillway.Expected(errDown), fmt.Errorf("query: %w", spillway.Expected(errDown)),
			spillway.Permanent(errDown), &spillway.Rejection{}, context.Canceled, context.DeadlineExceeded,
		} {
			var endings []string
			for _, call := range forms {
				withConfig(t, spillway.Config{Rules: depRules(t, sections), Classify: classify}, func(f fixture) {
					ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
					defer cancel()
					if err == context.Canceled { //nolint:errorlint // the case itself
						defer time.AfterFunc(time.Millisecond, cancel).Stop()
					}
					value, got := call(ctx, f.r, func(ctx context.Context) (string, error) {
						if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
							return "", hang(ctx)
						}
						return "work", err
					})
					time.Sleep(time.Hour)
					n := f.total()
					endings = append(endings, fmt.Sprintf("%q, %v after %d successes, %d failures, %d ignored, %d retries",
						value, got, n.Successes, n.Failures, n.Ignored, n.Retries))
				})
			}
			if endings[0] != endings[1] {
				t.Errorf("{%s} and %v:\nCall: %s\nGo:   %s", sections, err, endings[0], endings[1])
			}
		}
	}
}
