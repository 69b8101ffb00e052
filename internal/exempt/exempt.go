// Package exempt lets the HTTP middleware tell the proxy that a request is exempt.
package exempt

import "context"

type key struct{}

// Mark returns a context for an exempt request.
func Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Marked reports whether ctx is that of an exempt request.
func Marked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
