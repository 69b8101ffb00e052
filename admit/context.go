package admit

import (
	"context"
	"iter"
	"slices"
)

type (
	priorityKey struct{}
	callerKey   struct{}
	keyKey      struct{}
	planKey     struct{}
	entryKey    struct{}
)

// WithPriority returns a context whose calls have priority p. A value out of
// range counts as the nearest priority.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, min(max(p, Background), Critical))
}

// PriorityFrom returns the priority set on ctx, or Normal.
func PriorityFrom(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}

// WithCaller returns a context whose calls come from the named caller.
func WithCaller(ctx context.Context, caller string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerFrom returns the caller set on ctx, or "".
func CallerFrom(ctx context.Context) string {
	caller, _ := ctx.Value(callerKey{}).(string)
	return caller
}

// WithPlan returns a context whose calls are on the named plan, such as "pro". A
// keyed rate limit that lists the plan gives their key that plan's limit.
func WithPlan(ctx context.Context, plan string) context.Context {
	return context.WithValue(ctx, planKey{}, plan)
}

// PlanFrom returns the plan set on ctx, or "".
func PlanFrom(ctx context.Context) string {
	plan, _ := ctx.Value(planKey{}).(string)
	return plan
}

// WithEntry returns a context whose calls count as made while serving the named
// entry point, in addition to any that ctx has. Limits that list entries apply only
// to such calls.
func WithEntry(ctx context.Context, entry string) context.Context {
	return context.WithValue(ctx, entryKey{}, append(slices.Clip(EntriesFrom(ctx)), entry))
}

// EntriesFrom returns the entries set on ctx, oldest first. Do not change them.
func EntriesFrom(ctx context.Context) []string {
	entries, _ := ctx.Value(entryKey{}).([]string)
	return entries
}

// keys is a list, newest first, so that a lookup by name boxes no string.
type keys struct {
	name, value string
	older       *keys
}

// WithKey returns a context whose calls have this value for the named key,
// such as the user "ann". A context may hold several keys.
func WithKey(ctx context.Context, name, value string) context.Context {
	older, _ := ctx.Value(keyKey{}).(*keys)
	return context.WithValue(ctx, keyKey{}, &keys{name, value, older})
}

// KeyFrom returns the value of the named key on ctx, and whether it is set.
// The empty name stands for the key that was set first, whatever its name.
func KeyFrom(ctx context.Context, name string) (value string, ok bool) {
	k, _ := ctx.Value(keyKey{}).(*keys)
	for ; k != nil; k = k.older {
		if k.name == name || name == "" && k.older == nil {
			return k.value, true
		}
	}
	return "", false
}

// Keys yields the name and value of each key on ctx, newest first. A name that was
// set twice is yielded twice, and the newer value is the one in effect.
func Keys(ctx context.Context) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		k, _ := ctx.Value(keyKey{}).(*keys)
		for k != nil && yield(k.name, k.value) {
			k = k.older
		}
	}
}
