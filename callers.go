package spillway

import (
	"context"

	"github.com/spillway/spillway/admit"
)

// callerLists is CallerRules arranged for lookup.
type callerLists struct {
	admits map[string]bool
	others bool // whether a caller on neither list is admitted
}

func newCallerLists(rules CallerRules) callerLists {
	l := callerLists{admits: map[string]bool{}, others: rules.Allow == nil}
	for _, caller := range rules.Allow {
		l.admits[caller] = true
	}
	for _, caller := range rules.Deny {
		l.admits[caller] = false
	}
	return l
}

func (l callerLists) admit(ctx context.Context) error {
	switch admitted, listed := l.admits[admit.CallerFrom(ctx)]; {
	case listed && !admitted:
		return &Rejection{Reason: admit.ReasonDenied, Detail: "on the deny list"}
	case !listed && !l.others:
		return &Rejection{Reason: admit.ReasonDenied, Detail: "not on the allow list"}
	}
	return nil
}
