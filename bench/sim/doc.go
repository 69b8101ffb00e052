// Package sim judges the overload shedder on simulated traffic. Its tests play
// generated and named scenarios through the real HTTP middleware, on the virtual
// clock of [testing/synctest], and, if the shedder held or refused any call, again
// without it to learn the right answer.
// Handlers sleep, so it says nothing of CPU, memory or connections: the overload
// command measures those.
//
//	go test ./sim                            # 200 seeds and the named scenarios
//	go test ./sim -v -run Seeds -seeds 5000      # the share that meets each bar, and the worst seeds
//	go test ./sim -v -run Seeds -seed 42         # one seed, second by second
//	go test ./sim -v -run Seeds -kind slow-pool  # one hard family, in place of the mix
//	go test ./sim -v -run Named/flap -timeline
//
// A seed fixes the traffic and the work of each call, but not the shedder's own
// random choices, nor the order of calls that are due at the same instant.
//
// # Bars
//
// A call is lost if it is refused, fails, or is answered after its client left.
//
//	harm       under 0.1% lost, if the unprotected service loses none and never queues over a second of work
//	bystander  under 0.1% lost of calls that share nothing with a route that is flooded or hangs
//	held       the shedder holds no call for over 2 s + 5 x its handler, or past its resource's deadline
//	useful     in a surge, 90% of the bottleneck's time goes to useful replies; 80% above 3x
//	critical   99% of Critical calls are served
//	p99        of useful replies is within 100 ms + 5 x the handler
//	tenants    99% of the other tenants' calls are served while one floods
//	free       99% of the calls to a route that costs nothing are served
//	recovery   calls sent from 1 s after a surge are served, and within the p99 bar
//
// Where a handler's time varies, "5 x the handler" is four times its mean plus its
// own p99. One lost call never misses a 99% bar, however few were sent. A surge bar
// is not counted if a pool that knows its size and sheds for itself misses it too.
//
// # The start of a surge
//
// Until a surge has queued a second of work or cost ten calls, it cannot be told
// from a burst that must be left alone. Nor can it be seen before three handler
// times have passed and twenty calls have ended. The useful, critical, p99 and
// tenants bars apply from a second after the work that was let in by then could
// have been served. The report also gives the figures with the start included.
package sim
