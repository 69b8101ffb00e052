package spillway

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/spillway/spillway/internal/async"
)

// A PanicError is the error of work that panicked on a goroutine that this package
// started, as for [Go].
type PanicError struct {
	// Value is the value passed to panic, and Stack the stack trace at that point.
	Value any
	Stack []byte
}

// Error returns the value and the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack) }

// contain calls f and then done, turning a panic or Goexit into an error.
func contain[T any](r *Resource, f func() (T, error), done func(T, error)) {
	async.Run(f, func(res async.Result[T]) {
		if res.Panic != nil {
			res.Err = Permanent(r.panicked(res.Panic))
		} else if errors.Is(res.Err, async.ErrGoexit) {
			res.Err = Permanent(res.Err)
		}
		done(res.Value, res.Err)
	})
}

// shield runs a hook of the user's, whose panic must not disturb the call.
func (r *Resource) shield(hook func()) {
	defer func() {
		if v := recover(); v != nil {
			_ = r.panicked(&async.Panic{Value: v, Stack: debug.Stack()}) // the event is all there is to do
		}
	}()
	hook()
}

func (r *Resource) panicked(p *async.Panic) error {
	err := &PanicError{p.Value, p.Stack}
	r.guard.publish(Event{Kind: EventPanic, Resource: r.name, Message: fmt.Sprintf("%.8000s", err)})
	return err
}
