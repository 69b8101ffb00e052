// Package admit defines what all of Spillway's mechanisms share: outcomes, the
// refusal error, context values, error marks and the clock.
//
// A program that uses a Guard rarely needs it, because package spillway repeats the
// common names. Import it to write an adapter, or to use a mechanism such as a
// breaker by itself. Start with [Rejection] for refusals, and with [Expected] for
// the marks that say how an error counts.
package admit

import (
	"fmt"
	"slices"
	"strings"
)

// An Outcome is how a call ended.
type Outcome uint8

const (
	// Success is any answer that shows the dependency to be working.
	Success Outcome = iota
	// Failure counts against the dependency.
	Failure
	// Ignored says nothing about the dependency, as when the caller gave up.
	Ignored
)

var outcomeNames = []string{"success", "failure", "ignored"}

// String returns "success", "failure" or "ignored".
func (o Outcome) String() string { return nameOf(outcomeNames, int(o)) }

// A Priority ranks calls. The lowest is shed first, and waits longest in a queue.
// The zero value is Normal.
type Priority int8

// The priorities, lowest first.
const (
	Background Priority = iota - 2
	Low
	Normal
	Critical
)

var priorityNames = []string{"background", "low", "normal", "critical"}

// String returns the priority's name in lower case.
func (p Priority) String() string { return nameOf(priorityNames, int(p-Background)) }

// MarshalText returns the priority's name.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText accepts a priority's name in any case.
func (p *Priority) UnmarshalText(text []byte) error {
	i, err := indexOf(priorityNames, "priority", text)
	if err == nil {
		*p = Background + Priority(i)
	}
	return err
}

func nameOf(names []string, i int) string {
	if i < 0 || i >= len(names) {
		return "unknown"
	}
	return names[i]
}

func indexOf(names []string, kind string, text []byte) (int, error) {
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, string(text)) })
	if i < 0 {
		return 0, fmt.Errorf("unknown %s %.40q: want one of %s", kind, text, strings.Join(names, ", "))
	}
	return i, nil
}
