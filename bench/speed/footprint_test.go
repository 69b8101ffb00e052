//go:build unix

package main

import (
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/spillway/spillway"
)

const resources = 10_000

// A skippingClock is the system's, but can jump, so that history fills quickly.
type skippingClock struct{ skipped time.Duration }

func (c *skippingClock) Now() time.Time { return time.Now().Add(c.skipped) }

func (c *skippingClock) AfterFunc(d time.Duration, f func()) func() bool {
	return time.AfterFunc(d, f).Stop
}

// Resources with the whole stack, each with five minutes of history.
func BenchmarkFootprint(b *testing.B) {
	for b.Loop() {
		clock := &skippingClock{}
		before := liveHeap()
		g := newGuardOn(b, stack, clock)
		for range 61 {
			callAll(b, g)
			clock.skipped += 5 * time.Second
		}
		if history := g.History("0"); len(history) != 60 || history[0].Successes == 0 {
			b.Fatalf("history is not full: %v", history)
		}
		b.ReportMetric(float64(liveHeap()-before)/resources/1000, "KB/resource")

		goroutines := runtime.NumGoroutine()
		callAll(b, newGuard(b, stack))
		b.ReportMetric(float64(runtime.NumGoroutine()-goroutines), "goroutines")
		debug.FreeOSMemory() // so that the collector has nothing left to do
		start, used := time.Now(), cpuTime(b)
		time.Sleep(5 * time.Second)
		b.ReportMetric(100*float64(cpuTime(b)-used)/float64(time.Since(start)), "idle-%core")
	}
}

func callAll(b *testing.B, g *spillway.Guard) {
	for i := range resources {
		check(b, g.Resource(strconv.Itoa(i)).Do(ctx, work))
	}
}

func liveHeap() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
