// Package hystrix replaces github.com/afex/hystrix-go/hystrix. Change the import,
// and each command becomes a resource of a [spillway.Guard], which a console can
// show and a rule file can override. [Guard] returns that Guard, and [UseGuard]
// replaces it with your own.
//
// It behaves like the original. At the timeout the caller returns and the command's
// slot is freed, but its context is not cancelled. Refusals for concurrency count as
// errors. Circuit errors are not wrapped, so they can be compared with ==. To also
// limit work that outlives its timeout, use [spillway.Go].
//
// There are two main differences, both deliberate. Only the probe can close an open
// circuit; a success that began before it opened cannot. And a panic in a command
// does not end the process: it is logged, and becomes the command's error.
package hystrix

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/async"
)

// A CircuitError says why a command was not run, or not waited for.
type CircuitError struct {
	Message string
}

// Error returns the message with the original's prefix.
func (e CircuitError) Error() string { return "hystrix: " + e.Message }

// The circuit errors. A refusal by a rule that the original lacks, such as a rate
// limit, is ErrMaxConcurrency.
var (
	ErrMaxConcurrency = CircuitError{Message: "max concurrency"}
	ErrCircuitOpen    = CircuitError{Message: "circuit open"}
	ErrTimeout        = CircuitError{Message: "timeout"}
)

// Do is [DoC] for functions that take no context.
func Do(name string, run func() error, fallback func(error) error) error {
	runC, fallbackC := withContext(run, fallback)
	return DoC(context.Background(), name, runC, fallbackC)
}

// DoC runs the named command, on a goroutine of its own, and waits until it
// returns or times out or ctx ends. After any error it calls fallback, if that is
// not nil, whose success is then the command's.
func DoC(ctx context.Context, name string, run func(context.Context) error, fallback func(context.Context, error) error) error {
	err := execute(ctx, name, run)
	if err == nil || fallback == nil {
		return err
	}
	if fallbackErr := fallback(ctx, err); fallbackErr != nil {
		return fmt.Errorf("fallback failed with '%w'. run error was '%w'", fallbackErr, err)
	}
	return nil
}

// Go is [GoC] for functions that take no context.
func Go(name string, run func() error, fallback func(error) error) chan error {
	runC, fallbackC := withContext(run, fallback)
	return GoC(context.Background(), name, runC, fallbackC)
}

// GoC is [DoC] without the wait. The channel gets the error, if there is one. As
// in the original, it gets nothing on success and is never closed.
func GoC(ctx context.Context, name string, run func(context.Context) error, fallback func(context.Context, error) error) chan error {
	failed := make(chan error, 1)
	go contain(name, func() error { return DoC(ctx, name, run, fallback) }, func(err error) {
		if err != nil {
			failed <- err
		}
	})
	return failed
}

func withContext(run func() error, fallback func(error) error) (runC func(context.Context) error, fallbackC func(context.Context, error) error) {
	runC = func(context.Context) error { return run() }
	if fallback != nil {
		fallbackC = func(_ context.Context, err error) error { return fallback(err) }
	}
	return runC, fallbackC
}

func execute(ctx context.Context, name string, run func(context.Context) error) error {
	permit, err := commandFor(name).resource.Enter(ctx, spillway.FailWhenFull())
	switch {
	case errors.Is(err, spillway.ErrOpen):
		return ErrCircuitOpen
	case errors.Is(err, spillway.ErrRejected):
		return ErrMaxConcurrency
	case errors.Is(err, spillway.ErrTimeout): // in a drill
		return ErrTimeout
	case err != nil:
		return err
	}

	// Run gets the caller's context, not the permit's: code written for the
	// original goes on using it, as to read a response's body after DoC.
	returned := make(chan error, 1)
	go contain(name, func() error { return run(ctx) }, func(err error) { returned <- err })
	select {
	case err = <-returned:
	case <-permit.Context().Done():
		if err = ctx.Err(); err == nil {
			err = ErrTimeout
		}
	}
	if err == context.Canceled || err == context.DeadlineExceeded { //nolint:errorlint // the original excuses only the bare values
		permit.Finish(spillway.Ignored)
	}
	_ = permit.Done(err)
	return err
}

// contain calls f and then done, turning a panic into an error.
func contain(name string, f func() error, done func(error)) {
	async.Run(func() (struct{}, error) { return struct{}{}, f() }, func(result async.Result[struct{}]) {
		if p := result.Panic; p != nil {
			slog.Error("hystrix: command panicked", "command", name, "panic", p.Value, "stack", string(p.Stack))
			result.Err = &spillway.PanicError{Value: p.Value, Stack: p.Stack}
		}
		done(result.Err)
	})
}
