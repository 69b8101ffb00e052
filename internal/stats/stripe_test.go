package stats

import (
	"sync"
	"testing"
	"time"
)

func TestQuickSuccessesAreCountedExactlyPastAFullWord(t *testing.T) {
	const calls = quickFull/quickCall + 60_000
	longest := Bound(quickBins - 1)
	var r Recorder
	for range calls {
		r.Succeed(r.Enter(), 0, longest)
	}
	got := r.Read(0)
	if got.Total.Counts[Successes] != calls || got.Total.Latency[quickBins-1] != calls || got.Total.Sum != calls*longest || got.InFlight != 0 {
		t.Errorf("%d successes that took %v, and %d in flight", got.Total.Counts[Successes], got.Total.Sum, got.InFlight)
	}
}

func TestAReaderLosesNoSuccessAndSeesNoneTwice(t *testing.T) {
	const writers, each = 4, 20_000
	var r Recorder
	var calls sync.WaitGroup
	for range writers {
		calls.Go(func() {
			for i := range each {
				r.Succeed(r.Enter(), time.Duration(i)*time.Millisecond, time.Duration(i%2000)*time.Microsecond)
			}
		})
	}
	for range 200 {
		if n := r.Read(0).InFlight; n < 0 {
			t.Errorf("%d in flight", n)
		}
	}
	calls.Wait()
	const sum = writers * each * 1999 * time.Microsecond / 2
	if got := r.Read(time.Minute); got.Total.Counts[Successes] != writers*each || got.Total.Sum != sum || got.InFlight != 0 {
		t.Errorf("%d successes that took %v, and %d in flight", got.Total.Counts[Successes], got.Total.Sum, got.InFlight)
	}
}
