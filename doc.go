// Package spillway keeps a service doing useful work when a dependency fails or
// traffic exceeds capacity.
//
// A [Guard] holds named resources, such as a dependency or a route, and the
// [Rules] that protect them. Code says only what is a call; the rules, which may
// change while it runs, say how it is protected:
//
//	reviews := guard.Resource("reviews")
//	list, err := spillway.CallOr(ctx, reviews, fetchReviews, noReviews)
//
// Every call takes the same way, so there are no policies to compose:
//
//	inbound    exempt (skips all) -> caller check -> overload shedder -> attempt
//	outbound   deadline -> [ retry or hedge -> attempt ] -> fallback
//	attempt    breaker -> rate limits -> bulkhead -> timeout -> work
//
// [Resource.Do], [Call] and [CallOr] run work on the caller's goroutine. [Go] runs
// it on another, so that the caller can leave work that hangs. [Resource.Enter]
// and [Send] are for adapters; those for HTTP, gRPC and tRPC are under adapter/.
//
// A call ends as a success, a failure or ignored. Any error is a failure unless it
// is [Expected], [Config.Classify] says otherwise, or the caller gave up. A call
// that a rule refuses does not run, and returns a [*Rejection].
//
// An admitted call with no timeout and no wait allocates nothing and reads the
// clock twice. No resource has a goroutine or a timer.
package spillway
