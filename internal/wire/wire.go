// Package wire names what Spillway sends between services, so that the HTTP,
// gRPC and tRPC adapters agree and a priority survives a change of protocol.
package wire

import "github.com/spillway/spillway/admit"

// The name under which a call's priority travels. The value is the priority's
// String.
const (
	// PriorityHeader is the HTTP header, in canonical form.
	PriorityHeader = "Spillway-Priority"
	// PriorityKey is the gRPC and tRPC metadata key.
	PriorityKey = "spillway-priority"
)

// ParsePriority reads a priority that came with a request. Anything but a
// priority's name is no priority: a bad hint must not fail the call.
func ParsePriority(text string) (p admit.Priority, ok bool) {
	ok = text != "" && p.UnmarshalText([]byte(text)) == nil
	return p, ok
}
