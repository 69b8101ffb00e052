package sysload

import "encoding/json"

// A Source says where a figure came from: a file, such as
// "/sys/fs/cgroup/cpu.max", or a system call. The zero value means that the
// figure is unknown.
type Source string

// Known reports whether the figure could be read.
func (s Source) Known() bool { return s != "" }

// String returns the source, or "unknown".
func (s Source) String() string {
	if !s.Known() {
		return "unknown"
	}
	return string(s)
}

// Stats is one reading. A figure whose source is not [Source.Known] holds zero
// and means nothing; in JSON it is null.
type Stats struct {
	// CPULimit is the number of cores that the process may use, such as 1.5: the
	// least of its quota, its CPU set and the online CPUs.
	CPULimit float64 `json:"cpu_limit"`
	// CPUUsed is the share of CPULimit used since the previous Read, from 0 to 1.
	CPUUsed float64 `json:"cpu_used"`
	// CPUThrottled is the share of quota periods since the previous Read in
	// which the quota ran out. It shows bursts that CPUUsed averages away.
	CPUThrottled float64 `json:"cpu_throttled"`
	// CPUPressure is the share of the last 10 s in which some task waited for a CPU.
	CPUPressure float64 `json:"cpu_pressure"`

	// HostCPUs is the number of online CPUs, which the load averages relate to.
	HostCPUs int `json:"host_cpus"`
	// Load1, Load5 and Load15 are the load averages of the host, not the container.
	Load1  float64 `json:"load1"`
	Load5  float64 `json:"load5"`
	Load15 float64 `json:"load15"`

	// MemoryLimit is the least of the cgroup limits and the host's memory, in bytes.
	MemoryLimit uint64 `json:"memory_limit"`
	// MemoryHigh is the use at which cgroup v2 slows the process down, if one is set.
	MemoryHigh uint64 `json:"memory_high"`
	// MemoryUsed is anonymous memory plus mapped files. Much of it may be
	// reclaimable: see [Stats.MemoryShare].
	MemoryUsed uint64 `json:"memory_used"`
	// WorkingSet is all charged memory but inactive page cache.
	WorkingSet uint64 `json:"working_set"`
	// MappedFiles is the part of MemoryUsed that is files which the kernel can
	// drop and read again. Shared and locked memory are not among them.
	MappedFiles uint64 `json:"mapped_files"`
	// Garbage is the part of MemoryUsed that is Go's heap beyond what the last
	// collection found live. Only the Reader from [System] knows it.
	Garbage uint64 `json:"garbage"`
	// HeapFree is the part of MemoryUsed that the Go runtime has freed but not
	// yet returned to the system. Only the Reader from [System] knows it.
	HeapFree uint64 `json:"heap_free"`
	// MemoryPressure is the share of the last 10 s in which some task waited for memory.
	MemoryPressure float64 `json:"memory_pressure"`

	// Sources says where each figure came from, or that it is unknown.
	Sources Sources `json:"sources"`
}

// Sources holds the source of each figure of [Stats].
type Sources struct {
	CPULimit       Source `json:"cpu_limit,omitempty"`
	CPUUsed        Source `json:"cpu_used,omitempty"`
	CPUThrottled   Source `json:"cpu_throttled,omitempty"`
	CPUPressure    Source `json:"cpu_pressure,omitempty"`
	HostCPUs       Source `json:"host_cpus,omitempty"`
	Load           Source `json:"load,omitempty"` // of all three averages
	MemoryLimit    Source `json:"memory_limit,omitempty"`
	MemoryHigh     Source `json:"memory_high,omitempty"`
	MemoryUsed     Source `json:"memory_used,omitempty"`
	WorkingSet     Source `json:"working_set,omitempty"`
	MappedFiles    Source `json:"mapped_files,omitempty"`
	Garbage        Source `json:"garbage,omitempty"`
	HeapFree       Source `json:"heap_free,omitempty"`
	MemoryPressure Source `json:"memory_pressure,omitempty"`
}

// MemoryShare returns the share of MemoryLimit in use, from 0 to 1, and whether
// that is known. It is the figure to shed on: it leaves out MappedFiles,
// Garbage and HeapFree, all of which can be reclaimed.
func (s Stats) MemoryShare() (share float64, known bool) {
	if !s.Sources.MemoryUsed.Known() || s.MemoryLimit == 0 {
		return 0, false
	}
	return min(float64(minus(s.MemoryUsed, s.MappedFiles+s.Garbage+s.HeapFree))/float64(s.MemoryLimit), 1), true
}

// SuggestedLoad returns a threshold for the load average, and whether one is
// known: (2 x Load1 + 3 x HostCPUs) / 5. Take it while the service is idle.
func (s Stats) SuggestedLoad() (load float64, known bool) {
	if !s.Sources.Load.Known() || !s.Sources.HostCPUs.Known() {
		return 0, false
	}
	return (2*s.Load1 + 3*float64(s.HostCPUs)) / 5, true
}

// MarshalJSON writes null for each unknown figure, so that none passes for zero.
func (s Stats) MarshalJSON() ([]byte, error) {
	from := s.Sources
	return json.Marshal(map[string]any{
		"cpu_limit":       orNull(s.CPULimit, from.CPULimit),
		"cpu_used":        orNull(s.CPUUsed, from.CPUUsed),
		"cpu_throttled":   orNull(s.CPUThrottled, from.CPUThrottled),
		"cpu_pressure":    orNull(s.CPUPressure, from.CPUPressure),
		"host_cpus":       orNull(s.HostCPUs, from.HostCPUs),
		"load1":           orNull(s.Load1, from.Load),
		"load5":           orNull(s.Load5, from.Load),
		"load15":          orNull(s.Load15, from.Load),
		"memory_limit":    orNull(s.MemoryLimit, from.MemoryLimit),
		"memory_high":     orNull(s.MemoryHigh, from.MemoryHigh),
		"memory_used":     orNull(s.MemoryUsed, from.MemoryUsed),
		"working_set":     orNull(s.WorkingSet, from.WorkingSet),
		"mapped_files":    orNull(s.MappedFiles, from.MappedFiles),
		"garbage":         orNull(s.Garbage, from.Garbage),
		"heap_free":       orNull(s.HeapFree, from.HeapFree),
		"memory_pressure": orNull(s.MemoryPressure, from.MemoryPressure),
		"sources":         from,
	})
}

func orNull[T int | uint64 | float64](figure T, from Source) *T {
	if !from.Known() {
		return nil
	}
	return &figure
}

// minus is a - b, or 0 if that would be negative: figures from different files
// are never of quite the same instant.
func minus(a, b uint64) uint64 { return a - min(a, b) }
