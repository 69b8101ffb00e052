package spillway

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/ratelimit"
)

// A RuleError is one error in a set of rules.
type RuleError struct {
	// File and Line locate the error, if the rules came from a document.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Path leads to the field by rule file keys, resource names and list indexes
	// such as "[0]". It is empty for an error in the whole document.
	Path []string `json:"path,omitempty"`
	// Message says what is wrong.
	Message string `json:"message"`
}

// Error returns a form such as "rules.yaml:7: resources.db.timeout: message".
func (e RuleError) Error() string {
	place := e.File
	switch {
	case e.Line > 0 && e.File == "":
		place = fmt.Sprintf("line %d", e.Line)
	case e.Line > 0:
		place = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	parts := []string{place, check.Path(e.Path).String(), e.Message}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// RuleErrors is the error for invalid rules. It lists the problems, up to 1,000.
type RuleErrors []RuleError

// Error lists the errors, one per line.
func (e RuleErrors) Error() string {
	lines := make([]string, len(e))
	for i, fault := range e {
		lines[i] = fault.Error()
	}
	return strings.Join(lines, "\n")
}

// Validate returns nil, or [RuleErrors] with the errors in r.
func (r Rules) Validate() error {
	var faults check.Faults
	if r.Version != 0 && r.Version != 1 {
		faults.Add("version", "this release reads version 1, not %d", r.Version)
	}
	checkOne(&faults, "overload", r.Overload)
	for _, name := range slices.Sorted(maps.Keys(r.Pools)) {
		faults.Nest(r.Pools[name].Validate(), "pools", name)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Quotas)) {
		faults.Nest(r.Quotas[name].Validate(), "quotas", name)
		if r.Quotas[name].Related != "" {
			faults.Nest(errors.New("belongs in a resource's rate_limit, not in a quota"), "quotas", name, "related")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Resources)) {
		faults.Nest(r.checkResource(name), "resources", name)
	}
	if faults == nil {
		return nil
	}
	errs := make(RuleErrors, len(faults))
	for i, fault := range faults {
		errs[i] = RuleError{Path: fault.Path, Message: fault.Message}
	}
	return errs
}

func (r Rules) checkResource(name string) error {
	var faults check.Faults
	rules := r.Resources[name]
	if name == "" {
		faults.Add("", `a name must not be empty; "*" matches every resource`)
	}
	checkDuration(&faults, "timeout", rules.Timeout)
	checkDuration(&faults, "deadline", rules.Deadline)
	checkDuration(&faults, "min_deadline", rules.MinDeadline)
	checkList(&faults, "breaker", rules.Breaker)
	checkOne(&faults, "throttle", rules.Throttle)
	checkList(&faults, "rate_limit", rules.RateLimit)
	checkList(&faults, "key_concurrency", rules.KeyConcurrency)
	checkOne(&faults, "bulkhead", rules.Bulkhead)
	if pool := valueOf(rules.Pool); pool != "" {
		if _, ok := r.Pools[pool]; !ok {
			faults.Add("pool", "there is no %q under pools; define it there", pool)
		}
	}
	if quota := valueOf(rules.Quota); quota != "" {
		if _, ok := r.Quotas[quota]; !ok {
			faults.Add("quota", "there is no %q under quotas; define it there", quota)
		}
	}
	for i, l := range rules.RateLimit {
		faults.Nest(checkOwnScope(l.Scope, "quotas"), listPath("rate_limit", i, len(rules.RateLimit))...)
	}
	faults.Nest(checkOwnScope(valueOf(rules.Bulkhead).Scope, "pools"), "bulkhead")
	checkOne(&faults, "retry", rules.Retry)
	checkOne(&faults, "hedge", rules.Hedge)
	checkOne(&faults, "retry_budget", rules.RetryBudget)
	checkOne(&faults, "fallback", rules.Fallback.bulkhead())
	checkOne(&faults, "collapse", rules.Collapse)
	checkOne(&faults, "request_cache", rules.RequestCache)
	checkOne(&faults, "last_good", rules.LastGood)
	checkOne(&faults, "reply", rules.Reply)
	return faults.Err()
}

// checkOwnScope checks the scope of a rule that has no name to be known by elsewhere.
func checkOwnScope(scope ratelimit.Scope, home string) error {
	var faults check.Faults
	if scope == ratelimit.ScopeGlobal {
		faults.Add("scope", "global needs a name that other services can use; move the rule to %s", home)
	}
	return faults.Err()
}

type validator interface{ Validate() error }

func checkDuration(faults *check.Faults, key string, d *time.Duration) {
	faults.Duration(key, valueOf(d))
}

func checkOne[C validator](faults *check.Faults, key string, config *C) {
	if config != nil {
		faults.Nest((*config).Validate(), key)
	}
}

func checkList[C validator](faults *check.Faults, key string, configs []C) {
	if !faults.RuleCount(key, len(configs)) {
		return
	}
	for i, config := range configs {
		faults.Nest(config.Validate(), listPath(key, i, len(configs))...)
	}
}

// listPath leaves the index out for a lone rule, which a file need not write as a list.
func listPath(key string, i, n int) []string {
	if n == 1 {
		return []string{key}
	}
	return []string{key, check.Index(i)}
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
