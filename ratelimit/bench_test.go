package ratelimit_test

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/ratelimit"
)

func BenchmarkReserve(b *testing.B) {
	ctx := user("ann")
	for name, cfg := range kinds(1e9) {
		b.Run(name, func(b *testing.B) {
			l, _ := ratelimit.New(cfg)
			for now := time.Duration(0); b.Loop(); now += 50 {
				if _, err := (ratelimit.Guarded{Limiter: l}).Reserve(ctx, now, 1, admit.Forever, false); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkMillionKeys reports the heap that a limiter holds after a million
// distinct keys of 200 bytes, none of which has refilled. It fails at 64 MB, or
// if a key that ran out beforehand gets a call.
func BenchmarkMillionKeys(b *testing.B) {
	for name, cfg := range map[string]ratelimit.Config{
		"bucket":  {},
		"sliding": {Window: ratelimit.WindowSliding},
		"warm-up": {WarmUp: 10 * time.Hour},
	} {
		b.Run(name, func(b *testing.B) {
			cfg.Limit, cfg.Per, cfg.Key = new(10.0), time.Hour, "user"
			padding := strings.Repeat("x", 193)
			var held int64
			for b.Loop() {
				before, r := heapInUse(), newRig(b, cfg)
				r.drain(user("hot"))
				for i := range 1_000_000 {
					r.must(user(strconv.Itoa(1_000_000+i)+padding), 1)
				}
				held = max(held, heapInUse()-before)
				r.wantDrain(user("hot"), 0)
			}
			if b.ReportMetric(float64(held)/1e6, "MB"); held >= 64e6 {
				b.Errorf("the keys take %.1f MB, want under 64", float64(held)/1e6)
			}
		})
	}
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
