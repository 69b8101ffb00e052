// Package sysload reads the CPU, memory and load of the container that a process
// runs in: cgroup v1, v2, a mix of both, or none. Get a [Reader] from [System], and
// call [Reader.Read] at intervals.
//
// Each figure falls back on its own, from the cgroup to the host to the process,
// and comes with its source. One that cannot be read is marked unknown, because
// a false zero would look healthy. Limits are read again each time, so a
// container that is resized is followed.
//
// The sources, in the order that they are tried:
//
//	Figure       cgroup v2            cgroup v1                    Then
//	CPULimit     cpu.max, CPU set     cpu.cfs_quota_us, CPU set    affinity, online CPUs
//	CPUUsed      cpu.stat             cpuacct.usage                /proc/stat, the process
//	MemoryLimit  memory.max           memory.limit_in_bytes        MemTotal
//	MemoryUsed   anon + file_mapped   rss + mapped_file            /proc/meminfo, the process
//	WorkingSet   memory.current less  memory.usage_in_bytes less   /proc/meminfo, the process
//	             inactive_file        inactive_file
//	Pressure     *.pressure           the same, if v2 is mounted   /proc/pressure
//
// The tightest limit among the visible ancestors counts, and with it that ancestor's
// use. The host's use is never compared with a narrower limit: the process's own is.
// Counters that a sandbox such as gVisor fills with zeros are skipped.
//
// The package does no I/O outside [Reader.Read], and starts no goroutine.
package sysload

import (
	"io/fs"
	"math"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
)

// manual is the source of a limit given to SetLimits.
const manual Source = "set by hand"

// A Reader takes readings. It is safe for concurrent use, but each Read starts
// the span that the next one measures CPU use over, so give each sampler its own.
type Reader struct {
	files files
	// ask puts the questions that no file answers. It is nil unless the files
	// are those of the running process.
	ask func() answers

	mu          sync.Mutex
	cpuLimit    float64 // set by hand, or 0
	memoryLimit uint64  // set by hand, or 0
	cgroups     cgroups
	readAt      time.Time
	usage       counter
	throttling  counter
}

// answers is what system calls say of the process and its host.
type answers struct {
	Stats
	cpuTime counter
}

// NewReader returns a Reader of the Linux files under root, which holds proc/
// and sys/. It looks at nothing else. For the running process use [System].
func NewReader(root fs.FS) *Reader { return &Reader{files: files{root}} }

// System returns a Reader of the running process. On Linux it reads /proc and
// /sys, and asks the system only for what they lack. On macOS and Windows it
// reports the process's use of the machine.
func System() *Reader { return &Reader{files: files{systemRoot()}, ask: askSystem} }

// SetLimits makes later readings use these limits in place of the detected ones,
// for a sandbox that hides its quota. Zero leaves a limit to be detected, as
// does a number of cores that is not positive and finite.
func (r *Reader) SetLimits(cores float64, memory uint64) {
	if !(cores > 0) || math.IsInf(cores, 0) {
		cores = 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cpuLimit, r.memoryLimit = cores, memory
}

// Read takes a reading at now. CPU use and throttling are since the previous
// Read, and so are unknown in the first. Leave 250 ms or more between readings:
// a quota is granted in periods, usually of 100 ms.
func (r *Reader) Read(now time.Time) Stats {
	r.mu.Lock()
	defer r.mu.Unlock()

	var system answers
	if r.ask != nil {
		system = r.ask()
	}
	r.cgroups.locate(r.files)
	s := system.Stats // each figure stands unless a file knows better
	r.files.readLoad(&s)
	r.readCPU(&s, now, system.cpuTime)
	r.readMemory(&s)
	return s
}

func askSystem() answers {
	const from Source = "Go runtime"
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)

	var a answers
	a.HostCPUs, a.Sources.HostCPUs = runtime.NumCPU(), from
	a.MemoryUsed, a.Sources.MemoryUsed = minus(samples[0].Value.Uint64(), samples[1].Value.Uint64()), from
	a.HeapFree, a.Sources.HeapFree = samples[2].Value.Uint64(), from
	if live := samples[4].Value.Uint64(); live > 0 { // until the first collection, any of it may be live
		a.Garbage, a.Sources.Garbage = minus(samples[3].Value.Uint64(), live), from
	}
	a.cpuTime = processTime()
	askHost(&a.Stats)
	return a
}
