// Package spillway keeps a service doing useful work when a dependency fails or
// traffic exceeds capacity. It has timeouts, circuit breakers, rate limits,
// bulkheads, retries, fallbacks and load shedding.
//
// Start with [New], which makes a [Guard]. A Guard holds named resources, such as a
// dependency or a route, and the [Rules] that protect them. Your code only marks the
// calls. The rules say how they are protected, and can change while it runs:
//
//	guard, err := spillway.New(spillway.Config{Source: rulefile.NewSource("rules.yaml")})
//	reviews := guard.Resource("reviews")
//	list, err := spillway.CallOr(ctx, reviews, fetchReviews, noReviews)
//
// # Making calls
//
// [Resource.Do], [Call] and [CallOr] run work on the caller's goroutine. [Go] runs
// it on another, so that the caller can return while the work hangs. For HTTP, gRPC
// and other frameworks, use the packages under adapter/. To write an adapter of your
// own, use [Resource.Enter] and [Send].
//
// The rules apply in a fixed order:
//
//	inbound    exempt (skips all) -> caller check -> overload shedder -> attempt
//	outbound   deadline -> [ retry or hedge -> attempt ] -> fallback
//	attempt    breaker -> rate limits -> bulkhead -> timeout -> work
//
// # Errors
//
// A call that a rule refuses does not run, and returns a [*Rejection]. A call that
// runs ends as a [Success], a [Failure] or [Ignored]. Every error is a failure,
// unless it is marked [Expected], [Config.Classify] says otherwise, or the caller
// cancelled.
//
// # Cost
//
// An admitted call with no timeout and no wait allocates nothing and reads the clock
// twice. An idle resource has no goroutine and no timer.
package spillway
