// Package batch saves a dependency from work that it has done or is doing already.
//
//   - A [Collapser] gathers calls for single keys into batches.
//   - A [Cache] fetches each key once in a request.
//   - A [LastGood] answers with an earlier value while the dependency fails.
//
// All three give one value to several callers, who must not change it. A key must
// include everything that the value depends on, such as the user it is for.
//
// The package needs no Guard. With one, use a spillway.Loader, which combines the
// three under a resource's collapse, request_cache and last_good rules.
package batch

import "sync/atomic"

// Status counts the calls to a [Collapser], [Cache] or [LastGood] from its start.
type Status struct {
	// Calls counts them all.
	Calls uint64 `json:"calls"`
	// Hits counts those that joined another's batch, were answered by the cache
	// or got a last good value.
	Hits uint64 `json:"hits"`
	// DryRunHits counts those that would have been hits but for a dry run.
	DryRunHits uint64 `json:"dry_run_hits"`
}

type counter struct {
	calls, hits, dryRunHits atomic.Uint64
	onHit                   func(dryRun bool)
}

// Status returns the counts since the start.
func (c *counter) Status() Status {
	return Status{Hits: c.hits.Load(), DryRunHits: c.dryRunHits.Load(), Calls: c.calls.Load()}
}

// OnHit has f called at each hit, on the caller's goroutine and under no lock.
// Set it before the first call.
func (c *counter) OnHit(f func(dryRun bool)) { c.onHit = f }

func (c *counter) hit(dryRun bool) {
	if dryRun {
		c.dryRunHits.Add(1)
	} else {
		c.hits.Add(1)
	}
	if c.onHit != nil {
		c.onHit(dryRun)
	}
}
