package replica

import (
	"cmp"
	"slices"
	"time"
)

// A State says whether a replica gets calls.
type State string

// The states of a replica.
const (
	Healthy   State = "healthy"   // it gets its share
	Silent    State = "silent"    // it has stopped answering, and gets calls only if the others have as many waiting
	Ejected   State = "ejected"   // it gets only probes
	Returning State = "returning" // its share is growing
	Absent    State = "absent"    // it is no longer given to Pick, as when it cannot be connected to
)

// A Status describes one replica.
type Status struct {
	Address  string `json:"address"`
	State    State  `json:"state"`
	InFlight int    `json:"in_flight"`
	// The counts cover the time for which the replica has been known.
	Calls     uint64 `json:"calls"`
	Failures  uint64 `json:"failures"`
	Ejections uint64 `json:"ejections"`
}

// A SetStatus describes a service's replicas.
type SetStatus struct {
	// Replicas is sorted by address.
	Replicas []Status `json:"replicas"`
	// MostLookBad says that over half of the replicas look bad, so that even the
	// ejected ones get calls.
	MostLookBad bool `json:"most_look_bad,omitempty"`
	// DryRun says that ejected replicas still get calls; see [Set.Switches].
	DryRun   bool      `json:"dry_run,omitempty"`
	LastCall time.Time `json:"last_call"`
}

// Status returns the state of s. It changes no decision.
func (s *Set) Status() SetStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := SetStatus{MostLookBad: s.mostLookBad(), DryRun: s.dryRun, LastCall: s.lastPick}
	for _, r := range s.known {
		one := r.Status
		switch absent := r.absentFor(s.lastPick); {
		case absent > forgetAfter:
			continue
		case absent > time.Second: // calls may each be offered a part of the replicas
			one.State = Absent
		case one.State == Ejected:
		case r.overdue > 1:
			one.State = Silent
		case one.State == Returning && time.Since(r.returned) >= rampUp:
			one.State = Healthy
		}
		status.Replicas = append(status.Replicas, one)
	}
	slices.SortFunc(status.Replicas, func(a, b Status) int { return cmp.Compare(a.Address, b.Address) })
	return status
}
