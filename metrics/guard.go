package metrics

import (
	"github.com/spillway/spillway"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
	"github.com/spillway/spillway/sysload"
)

type snapshot = spillway.Snapshot

// guardMetrics describe the Guard as a whole.
func guardMetrics() []Metric {
	return []Metric{
		single("spillway.overload.shedding", "{state}", "1 while inbound calls are being shed, or would be but for a dry run.",
			func(s *snapshot) float64 { return oneIf(s.Overload.State == overload.Shedding) }),
		{
			Name: "spillway.overload.shed", Unit: "{call}", Counter: true, Labels: []string{"priority"},
			Help: "Inbound calls shed, or that a dry run would have shed.",
			Read: func(s *snapshot, emit Emit) {
				for _, p := range s.Overload.Priorities {
					emit(float64(p.Shed), p.Priority.String())
				}
			},
		},
		single("spillway.overload.run_queue_delay", "s", "Time that a new request last took to reach the CPU.",
			func(s *snapshot) float64 { return s.Overload.RunQueueDelay.Seconds() }),
		single("spillway.overload.limit", "{call}", "Adaptive limit on inbound calls in flight; 0 while none is needed.",
			func(s *snapshot) float64 { return float64(s.Overload.Limit) }),
		single("spillway.overload.optional", "1", "Share of optional work that is being given up.",
			func(s *snapshot) float64 { return s.Overload.Optional }),
		single("spillway.overload.waiting", "{call}", "Inbound calls that wait their turn.",
			func(s *snapshot) float64 { return float64(s.Overload.Waiting) }),

		system("spillway.cpu.limit", "{cpu}", "Cores that the container may use.",
			func(s *sysload.Stats) (float64, sysload.Source) { return s.CPULimit, s.Sources.CPULimit }),
		system("spillway.cpu.used", "1", "Share of the CPU limit in use.",
			func(s *sysload.Stats) (float64, sysload.Source) { return s.CPUUsed, s.Sources.CPUUsed }),
		system("spillway.memory.limit", "By", "Memory that the container may use.",
			func(s *sysload.Stats) (float64, sysload.Source) { return float64(s.MemoryLimit), s.Sources.MemoryLimit }),
		system("spillway.memory.used", "By", "Memory in use, without page cache.",
			func(s *sysload.Stats) (float64, sysload.Source) { return float64(s.MemoryUsed), s.Sources.MemoryUsed }),

		pool("spillway.pool.limit", "{slot}", "Slots in a shared pool.", func(s bulkhead.Status) int { return s.Limit }),
		pool("spillway.pool.used", "{slot}", "Slots of a shared pool that are taken.", func(s bulkhead.Status) int { return s.InFlight }),
		pool("spillway.pool.waiting", "{call}", "Calls in a shared pool's queue.", func(s bulkhead.Status) int { return s.Waiting }),

		quota("spillway.quota.limit", "{call}", "Calls that a quota admits in each period; with a key, for each value that has no plan or override.",
			func(s ratelimit.Status) (float64, bool) { return s.Limit, !s.Unlimited }),
		quota("spillway.quota.available", "{call}", "Calls that a local quota with no key would admit at once.",
			func(s ratelimit.Status) (float64, bool) {
				return float64(s.Available), !s.Unlimited && !s.Keyed && s.Instances == 0
			}),
		quota("spillway.quota.keys", "{key}", "Values of its key that a quota tracks.",
			func(s ratelimit.Status) (float64, bool) { return float64(s.Keys), s.Keyed }),

		single("spillway.rules.stale", "{state}", "1 while the rule source is invalid or unreachable, and the last good rules stay in force.",
			func(s *snapshot) float64 { return oneIf(s.Rules.Error != "") }),
		single("spillway.rules.applied_timestamp", "s", "When the rules in force were applied, since the Unix epoch.",
			func(s *snapshot) float64 { return float64(s.Rules.Applied.Unix()) }),
		single("spillway.rules.unmatched", "{entry}", "Entries of the rules that no resource has matched.",
			func(s *snapshot) float64 { return float64(len(s.Rules.Unmatched)) }),
		incidents("spillway.incidents", "{incident}", "Incident records begun.", func(s *spillway.IncidentStatus) uint64 { return s.Begun }),
		incidents("spillway.incidents.failed_writes", "{write}", "Writes of an incident record that failed, as on a full disk.",
			func(s *spillway.IncidentStatus) uint64 { return s.FailedWrites }),
		single("spillway.resources", "{resource}", "Resources being tracked.",
			func(s *snapshot) float64 { return float64(len(s.Resources)) }),
		{
			Name: "spillway.resources.overflows", Unit: "{lookup}", Counter: true,
			Help: "Lookups of a name that found the table of resources full.",
			Read: func(s *snapshot, emit Emit) { emit(float64(s.Overflowed)) },
		},
	}
}

func single(name, unit, help string, read func(*snapshot) float64) Metric {
	return Metric{Name: name, Unit: unit, Help: help, Read: func(s *snapshot, emit Emit) { emit(read(s)) }}
}

func incidents(name, unit, help string, read func(*spillway.IncidentStatus) uint64) Metric {
	return Metric{Name: name, Unit: unit, Help: help, Counter: true, Read: func(s *snapshot, emit Emit) {
		if s.Incidents != nil {
			emit(float64(read(s.Incidents)))
		}
	}}
}

// system leaves out a reading that is unknown, which as 0 would look healthy.
func system(name, unit, help string, read func(*sysload.Stats) (float64, sysload.Source)) Metric {
	return Metric{Name: name, Unit: unit, Help: help, Read: func(s *snapshot, emit Emit) {
		if value, source := read(&s.Overload.System); source.Known() {
			emit(value)
		}
	}}
}

func pool(name, unit, help string, read func(bulkhead.Status) int) Metric {
	return Metric{Name: name, Unit: unit, Help: help, Labels: []string{"pool"}, Read: func(s *snapshot, emit Emit) {
		for name, status := range s.Pools {
			if value := read(status); value >= 0 { // no limit is -1
				emit(float64(value), Label(name))
			}
		}
	}}
}

func quota(name, unit, help string, read func(ratelimit.Status) (value float64, known bool)) Metric {
	return Metric{Name: name, Unit: unit, Help: help, Labels: []string{"quota"}, Read: func(s *snapshot, emit Emit) {
		for name, status := range s.Quotas {
			if value, known := read(status); known {
				emit(value, Label(name))
			}
		}
	}}
}
