package metrics

import (
	"slices"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
)

type resource = spillway.ResourceSnapshot

// resourceMetrics have a series for each resource. A counter that a rule can
// move starts at zero, since a rate cannot see the step that creates a series.
func resourceMetrics() []Metric {
	return []Metric{
		counter("spillway.calls", "{call}", "Attempts that ran, by how they ended.", func(r *resource, emit Emit) {
			emit(float64(r.Total.Successes), "success")
			emit(float64(r.Total.Failures), "failure")
			emit(float64(r.Total.Ignored), "ignored")
		}, "outcome"),
		counter("spillway.refusals", "{call}", "Attempts refused before they ran.", func(r *resource, emit Emit) {
			byReason(r.Total.Refused, emit)
		}, "reason"),
		counter("spillway.dry_run.refusals", "{call}", "Attempts that a rule in a dry run would have refused.", func(r *resource, emit Emit) {
			if r.Total.WouldRefuse.Total() > 0 {
				byReason(r.Total.WouldRefuse, emit)
			}
		}, "reason"),
		counter("spillway.timeouts", "{call}", "Failures caused by a timeout or deadline rule.", func(r *resource, emit Emit) {
			emit(float64(r.Total.Timeouts))
		}),
		counter("spillway.shed_replies", "{call}", "Failures in which the server said that it shed the call.", func(r *resource, emit Emit) {
			emit(float64(r.Total.Shed))
		}),
		gauge("spillway.calls.in_flight", "{call}", "Attempts that are running.", func(r *resource, emit Emit) {
			emit(float64(r.InFlight))
		}),
		gauge("spillway.calls.abandoned", "{call}", "Running attempts whose caller has stopped waiting.", func(r *resource, emit Emit) {
			emit(float64(r.Abandoned))
		}),
		gauge("spillway.calls.waiting", "{call}", "Calls that wait for a rate limit, or pause until they are admitted.", func(r *resource, emit Emit) {
			if len(r.RateLimits) > 0 || r.Waiting > 0 {
				emit(float64(r.Waiting))
			}
		}),
		counter("spillway.repeats", "{call}", "Extra attempts begun, and those that the retry budget did not cover.", repeats, "kind"),
		counter("spillway.fallbacks", "{call}", "Fallbacks that ran, those of them that failed, and those over their limit.", fallbacks, "event"),
		counter("spillway.stand_ins", "{call}", "Refusals and failures that a reply rule answered, or would have but for a dry run.", standIns, "mode"),
		counter("spillway.calls.saved", "{call}", "Calls answered by a batch, the request cache or the last good value.", saved, "by"),
		gauge("spillway.breaker.state", "{state}", "1 for the state that the breaker is in, and 0 for the others.", breakerState, "state"),
		counter("spillway.breaker.transitions", "{transition}", "Changes of breaker state, by the state entered.", transitions, "to"),
		gauge("spillway.breaker.forced", "{override}", "1 while an override holds the breaker open or closed.", func(r *resource, emit Emit) {
			if hasBreaker(r) {
				emit(oneIf(r.Override != nil))
			}
		}),
		gauge("spillway.trouble", "{state}", "1 while a resource is failing, timing out or refusing calls; absent otherwise.", troubles, "kind"),
		gauge("spillway.drill", "1", "Share of attempts that a drill delays or fails; absent without one.", func(r *resource, emit Emit) {
			if r.Drill != nil {
				emit(r.Drill.Share, string(r.Drill.Action))
			}
		}, "action"),
		counter("spillway.drill.calls", "{call}", "Attempts that a drill delayed or failed.", func(r *resource, emit Emit) {
			if t := &r.Total; r.Drill != nil || t.DrillDelays+t.DrillFailures > 0 {
				emit(float64(t.DrillDelays), string(spillway.DrillDelay))
				emit(float64(t.DrillFailures), string(spillway.DrillFail))
			}
		}, "action"),
		gauge("spillway.throttle.refusal", "1", "Share of calls that the adaptive throttle refuses.", func(r *resource, emit Emit) {
			if r.Throttle != nil {
				emit(r.Throttle.Status.RefuseShare)
			}
		}),
		fleetDegraded(),
		gauge("spillway.bulkhead.limit", "{slot}", "Slots in the bulkhead.", func(r *resource, emit Emit) {
			if r.Bulkhead != nil && r.Bulkhead.Status.Limit >= 0 {
				emit(float64(r.Bulkhead.Status.Limit))
			}
		}),
		gauge("spillway.bulkhead.used", "{slot}", "Bulkhead slots that are taken.", func(r *resource, emit Emit) {
			if r.Bulkhead != nil {
				emit(float64(r.Bulkhead.Status.InFlight))
			}
		}),
		gauge("spillway.bulkhead.waiting", "{call}", "Calls in the bulkhead's queue.", func(r *resource, emit Emit) {
			if r.Bulkhead != nil {
				emit(float64(r.Bulkhead.Status.Waiting))
			}
		}),
	}
}

func counter(name, unit, help string, read func(*resource, Emit), labels ...string) Metric {
	m := gauge(name, unit, help, read, labels...)
	m.Counter = true
	return m
}

func gauge(name, unit, help string, read func(*resource, Emit), labels ...string) Metric {
	return Metric{
		Name: name, Unit: unit, Help: help, Labels: append([]string{resourceLabel}, labels...),
		Read: func(s *spillway.Snapshot, emit Emit) {
			for i := range s.Resources {
				read(&s.Resources[i], func(value float64, labels ...string) {
					emit(value, append([]string{Label(s.Resources[i].Name)}, labels...)...)
				})
			}
		},
	}
}

func byReason(r spillway.Refusals, emit Emit) {
	emit(float64(r.Open), admit.ReasonOpen.String())
	emit(float64(r.Throttled), admit.ReasonThrottled.String())
	emit(float64(r.RateLimited), admit.ReasonRateLimited.String())
	emit(float64(r.BulkheadFull), admit.ReasonBulkheadFull.String())
	emit(float64(r.Overloaded), admit.ReasonOverloaded.String())
	emit(float64(r.Denied), admit.ReasonDenied.String())
}

func repeats(r *resource, emit Emit) {
	if t := &r.Total; r.RetryBudget != nil || t.Retries+t.Hedges+t.OverBudget > 0 {
		emit(float64(t.Retries), "retry")
		emit(float64(t.Hedges), "hedge")
		emit(float64(t.OverBudget), "over_budget")
	}
}

func fallbacks(r *resource, emit Emit) {
	if t := &r.Total; t.Fallbacks+t.FallbacksRefused > 0 {
		// Runs and failures are separate counters: their difference could fall
		// while a fallback is running.
		emit(float64(t.Fallbacks), "run")
		emit(float64(t.FallbackFailures), "failure")
		emit(float64(t.FallbacksRefused), "refused")
	}
}

func standIns(r *resource, emit Emit) {
	if slices.ContainsFunc(r.Rules, func(s spillway.Section) bool { return s.Key == "reply" }) || r.Total.StandIns+r.Total.WouldStandIn > 0 {
		emit(float64(r.Total.StandIns), "sent")
		emit(float64(r.Total.WouldStandIn), "dry_run")
	}
}

func saved(r *resource, emit Emit) {
	if t := &r.Total; t.Collapsed+t.CacheHits+t.StaleServed > 0 {
		emit(float64(t.Collapsed), "collapse")
		emit(float64(t.CacheHits), "request_cache")
		emit(float64(t.StaleServed), "last_good")
	}
}

func troubles(r *resource, emit Emit) {
	for i, t := range r.Troubles {
		if i == 0 || t.Kind != r.Troubles[0].Kind { // a breaker and a limit may both be refusing
			emit(1, string(t.Kind))
		}
	}
}

func hasBreaker(r *resource) bool {
	return len(r.Breakers) > 0 || r.Override != nil || r.Transitions != spillway.Transitions{}
}

func breakerState(r *resource, emit Emit) {
	if hasBreaker(r) {
		for _, state := range []breaker.State{breaker.Closed, breaker.Open, breaker.HalfOpen} {
			emit(oneIf(r.State == state), state.String())
		}
	}
}

func transitions(r *resource, emit Emit) {
	if hasBreaker(r) {
		emit(float64(r.Transitions.Closed), breaker.Closed.String())
		emit(float64(r.Transitions.Open), breaker.Open.String())
		emit(float64(r.Transitions.HalfOpen), breaker.HalfOpen.String())
	}
}

// fleetDegraded has a series for the instance, whose resource is empty, beside
// those of the resources with a fleet limit.
func fleetDegraded() Metric {
	m := gauge("spillway.fleet.degraded", "{state}", "1 while the fleet's store is away or, for a resource, its fleet limit runs on this instance's own share.", degraded)
	byResource := m.Read
	m.Read = func(s *spillway.Snapshot, emit Emit) {
		if s.Fleet != nil {
			emit(oneIf(s.Fleet.Degraded), "")
		}
		byResource(s, emit)
	}
	return m
}

func degraded(r *resource, emit Emit) {
	var shared, degraded bool
	for _, limit := range r.RateLimits {
		shared = shared || limit.Status.Instances > 0
		degraded = degraded || limit.Status.Degraded
	}
	if b := r.Bulkhead; b != nil {
		shared, degraded = shared || b.Status.Instances > 0, degraded || b.Status.Degraded
	}
	if shared || degraded {
		emit(oneIf(degraded))
	}
}
