package sysload_test

import (
	"fmt"
	"testing/fstest"
	"time"

	"github.com/spillway/spillway/sysload"
)

func ExampleSystem() {
	reader := sysload.System()
	reader.Read(time.Now()) // CPU use is measured between two readings
	time.Sleep(time.Second)
	stats := reader.Read(time.Now())
	if stats.Sources.CPUUsed.Known() {
		fmt.Printf("%.0f%% of %g cores\n", 100*stats.CPUUsed, stats.CPULimit)
	}
}

func ExampleNewReader() {
	root := fstest.MapFS{
		"proc/self/cgroup":       {Data: []byte("0::/")},
		"proc/self/mountinfo":    {Data: []byte("28 27 0:28 / /sys/fs/cgroup ro - cgroup2 cgroup2 rw")},
		"sys/fs/cgroup/cpu.max":  {Data: []byte("150000 100000")},
		"sys/fs/cgroup/cpu.stat": {Data: []byte("usage_usec 1000000")},
	}
	reader := sysload.NewReader(root)
	start := time.Now()
	reader.Read(start)

	root["sys/fs/cgroup/cpu.stat"].Data = []byte("usage_usec 2200000")
	stats := reader.Read(start.Add(time.Second))
	fmt.Printf("%.0f%% of %g cores, from %v\n", 100*stats.CPUUsed, stats.CPULimit, stats.Sources.CPULimit)
	fmt.Println("memory limit:", stats.Sources.MemoryLimit)
	// Output:
	// 80% of 1.5 cores, from /sys/fs/cgroup/cpu.max
	// memory limit: unknown
}
