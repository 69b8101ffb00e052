package spillway

import (
	"cmp"
	"slices"
	"time"

	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/pattern"
	"github.com/spillway/spillway/ratelimit"
)

// A globalFleet is a Fleet that can reach beyond its service.
type globalFleet interface {
	// Global returns the fleet of all instances, of any service, that ask for name.
	Global(name string) ratelimit.Fleet
}

// The fleet knows a quota or pool by its name after one of these, which no resource's
// name begins with. They must never change: stores name their keys after them.
const (
	quotaPrefix = "\x00quota "
	poolPrefix  = "\x00pool "
)

// fleetFor returns the fleet that keeps a limit of this scope, or nil.
func (g *Guard) fleetFor(scope ratelimit.Scope, name string) ratelimit.Fleet {
	if f, ok := g.config.Fleet.(globalFleet); ok && scope == ratelimit.ScopeGlobal {
		return f.Global(name)
	}
	return g.config.Fleet
}

// share joins a bulkhead to its fleet, if it has one.
func (g *Guard) share(b bulkheadRule, name string) {
	f, _ := g.fleetFor(b.config.Scope, name).(bulkhead.Fleet)
	b.live.Join(f, name)
}

// newQuotas gives each quota a limiter, carrying state over from g.set.
func (g *Guard) newQuotas(configs map[string]ratelimit.Config) map[string]limiterRule {
	quotas := map[string]limiterRule{}
	for name, config := range configs {
		if config.Disabled {
			continue
		}
		q, ok := g.set.quotas[name]
		if ok {
			must(q.live.Update(config))
		} else {
			q.live = g.newLimiter(config)
		}
		q.config, q.site = config, site{check.Path{"quotas", name}.String(), config.DryRun}
		g.reportFull(q, "")
		if f := g.fleetFor(config.Scope, quotaPrefix+name); f != nil {
			q.live.Join(f, quotaPrefix+name, map[string]int{})
		}
		quotas[name] = q
	}
	return quotas
}

func (g *Guard) reportFull(l limiterRule, resource string) {
	l.live.OnFull(func() {
		g.publish(Event{
			Kind: EventOverflow, Resource: resource, Rule: l.place, DryRun: l.dry,
			Message: "the rate limit has more keys than max_keys, so some are forgotten and get a fresh allowance; raise max_keys",
		})
	})
}

// entryPoints returns the inbound resources that any limit is confined to.
func entryPoints(rules Rules) pattern.List {
	var names []string
	for _, q := range rules.Quotas {
		names = append(names, q.Entries...)
	}
	for _, r := range rules.Resources {
		names = append(names, r.entries()...)
	}
	slices.Sort(names)
	return pattern.ParseList(slices.Compact(names))
}

func (r ResourceRules) entries() (names []string) {
	for _, l := range r.RateLimit {
		names = append(names, l.Entries...)
	}
	for _, k := range r.KeyConcurrency {
		names = append(names, k.Entries...)
	}
	return names
}

// quota puts the resource's quota after its own rate limits.
func (c compiler) quota(p *plan, set *ruleSet) {
	name := valueOf(c.layers.setting("quota").rules.Quota)
	if q, ok := set.quotas[name]; ok && name != "" {
		q.dry = q.dry || c.dry
		p.quota, p.limiters = name, append(p.limiters, q)
	}
}

// ownLimiters returns the limiters but for the quota.
func (p *plan) ownLimiters() []limiterRule {
	if p.quota == "" {
		return p.limiters
	}
	return p.limiters[:len(p.limiters)-1]
}

// orderLimits says when each rate limit is asked, so that it bounds when calls start.
//
// Calls that have gathered in a bulkhead's queue must not start all at once, so a
// limit gets a twin behind the queue, at which they wait. To move the limit itself
// there would let calls that are over it fill the queue. But a twin counts only one
// resource in one process, so a quota for everybody does move, as does a strict window.
func (c compiler) orderLimits(p, old *plan) {
	var wait time.Duration
	for _, b := range p.slots {
		if !b.dry && b.config.Adaptive {
			wait += max(b.config.MaxWait, time.Second)
		} else if !b.dry {
			wait += b.config.MaxWait
		}
	}
	p.queues = wait > 0
	for i, l := range p.limiters {
		enforced := !l.dry && l.config.Related == ""
		forAll := i >= len(p.ownLimiters()) && l.config.Key == "" && !l.config.PerCaller
		if enforced && (l.config.Window == ratelimit.WindowStrict || p.queues && forAll) {
			p.lastLimiters = append(p.lastLimiters, l)
			continue
		}
		p.firstLimiters = append(p.firstLimiters, l)
		// A fleet's windows do not begin when a twin's would, so a twin that cannot wait
		// for its next one would refuse calls that the fleet has room for.
		outOfStep := l.config.Scope.Shared() && l.config.Window != "" && cmp.Or(l.config.Per, time.Second) > wait
		if enforced && p.queues && !outOfStep {
			twin := l.config
			twin.MaxWait, twin.WarmUp, twin.ColdFactor, twin.Scope = min(twin.MaxWait+wait, check.MaxDuration), 0, 0, ""
			p.startLimiters = append(p.startLimiters, limiterRule{site: l.site, config: twin})
		}
	}
	carry(p.startLimiters, old.startLimiters, c.r.guard.newLimiter)
	// A wait for a later one delays a call that an earlier one has counted, which
	// matters least to the longest period.
	slices.SortStableFunc(p.lastLimiters, func(a, b limiterRule) int {
		return cmp.Compare(cmp.Or(b.config.Per, time.Second), cmp.Or(a.config.Per, time.Second))
	})
}

// askLastLimiters asks each only once the wait for the one before is over.
func (a *attempt) askLastLimiters(taken *turns) error {
	for i := range a.plan.lastLimiters {
		if err := a.askLimiters(a.plan.lastLimiters[i:i+1], taken); err != nil {
			return err
		}
	}
	return nil
}

// askAfterQueue asks the rate limits about a call that may have queued for a slot.
func (a *attempt) askAfterQueue(taken *turns) error {
	limiters := a.plan.startLimiters
	if !a.plan.queues { // it queued only for WithWait, so there are no twins
		a.cancel(taken)
		limiters = a.plan.firstLimiters
	}
	if err := a.askLimiters(limiters, taken); err != nil {
		return err
	}
	return a.askLastLimiters(taken)
}

func (a *attempt) cancel(taken *turns) {
	for i := range taken.n {
		taken.at(i).Cancel(a.now)
	}
	*taken = turns{}
}
