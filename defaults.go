package spillway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
)

// defaultsKey stands where an entry's name would, for rules from SetDefaults.
const defaultsKey = "(defaults)"

// SetDefaults gives r default rules, for a library that knows what its calls need
// but does not own the rule file. They take precedence over patterns, and an entry
// with r's exact name takes precedence over them. They survive reloads, and do not
// appear in [Guard.Rules]. Each call replaces the previous defaults.
func (r *Resource) SetDefaults(rules ResourceRules) error {
	if r.name != r.matchAs || r.name == overflowName {
		return fmt.Errorf("cannot set defaults on %q, which is shared by the names over the limit; raise Config.MaxResources", r.name)
	}
	if slices.ContainsFunc(rules.RateLimit, func(l ratelimit.Config) bool { return l.Related != "" }) {
		return errors.New("a rate limit with a related resource belongs in the Guard's rules, not in defaults")
	}
	if rules.entries() != nil {
		return errors.New("a limit with entries belongs in the Guard's rules, not in defaults")
	}
	g := r.guard
	g.Resource(r.name) // so that they are not evicted
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := (Rules{Pools: g.set.rules.Pools, Quotas: g.set.rules.Quotas, Resources: map[string]ResourceRules{defaultsKey: rules}}).Validate(); err != nil {
		return err
	}
	r.defaults = newEntry(defaultsKey, deepCopy(rules))
	r.compile(g.set)
	return nil
}

// SetOverloadDefaults is like [Resource.SetDefaults] for [Rules.Overload]. It uses
// only these fields of config: Pressure, unless the rules set it; MaxConcurrent and
// MaxWait, unless the rules set MaxConcurrent; and Exempt, which is added to the
// rules' list.
func (g *Guard) SetOverloadDefaults(config overload.Config) error {
	if err := (Rules{Overload: &config}).Validate(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.overloadDefaults = deepCopy(config)
	g.compile(g.set.rules)
	return nil
}

func withDefaults(config, defaults overload.Config) overload.Config {
	config.Pressure = cmp.Or(config.Pressure, defaults.Pressure)
	if config.MaxConcurrent == nil {
		config.MaxConcurrent, config.MaxWait = defaults.MaxConcurrent, defaults.MaxWait
	}
	config.Exempt = slices.Concat(config.Exempt, defaults.Exempt)
	return config
}
