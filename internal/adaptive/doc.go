// Package adaptive holds back the calls that a bottleneck cannot take, with
// nothing to tune. It serves the shedder and the adaptive bulkhead.
//
// Its first goal is to do no harm: a call that would have been served in time
// without it must be served. So it keeps two decisions apart.
//
//   - Where calls wait. A limit on calls in flight moves the queue from the
//     bottleneck to a [Queue], where it can be put in order. A right limit costs
//     nothing. A [Route] sets one only on evidence that its own calls queue
//     (evidence.go, losses.go), tests it (trial.go), and then steers it (limit.go).
//   - Whether any is refused. A Queue sheds only once its limit is proven, and
//     its callers give up or it has grown for seconds.
//
// It is no goal to bound the latency of callers who are content to wait.
//
// Lock order: a Route, then its [Routes], then whatever Routes.Changed takes.
package adaptive
