package rulefile_test

import (
	"fmt"
	"testing"

	"github.com/spillway/spillway/rulefile"
)

// BenchmarkParse reads 10,000 resources of three rules each, in 1.2 MB.
func BenchmarkParse(b *testing.B) {
	text := []byte("resources:\n")
	for i := range 10_000 {
		text = fmt.Appendf(text, "  service.call%d:\n    timeout: 1s\n    breaker: {window: 10s, min_calls: 20, failure_ratio: 0.5}\n    rate_limit: {limit: 100}\n", i)
	}
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		if _, err := rulefile.Parse(text); err != nil {
			b.Fatal(err)
		}
	}
}
