package overload

import (
	"slices"
	"testing"
	"time"
)

// batches returns what a pace lets out of an endless queue, when a call takes
// cost and each lap also waits for others.
func batches(p *pace, n int, cost, others time.Duration) (sizes []int) {
	var now time.Duration
	for served := 0; len(sizes) < n; {
		turn, lap := time.Duration(served)*cost, others+10*time.Microsecond
		if !p.timesTurn() {
			turn, lap = 0, turn+lap
		}
		now += turn + lap
		served = p.next(now, served, turn, lap)
		sizes = append(sizes, served)
	}
	return sizes
}

func TestABatchGrowsToFillItsTime(t *testing.T) {
	if got, want := batches(new(pace), 6, 110*time.Microsecond, 0), []int{1, 3, 9, 27, 45, 45}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestABatchTakesItsShareBesideABackgroundJobAndShrinksAfterIt(t *testing.T) {
	var p pace
	if got, want := batches(&p, 10, ms, 20*ms), []int{1, 0, 0, 1, 3, 9, 27, 65, 65, 65}; !slices.Equal(got, want) {
		t.Errorf("beside the job got %v, want %v", got, want)
	}
	if got := batches(&p, 5, ms, 0); got[4] > 6 {
		t.Errorf("after it got %v", got)
	}
}

func TestAHeavyCallIsGivenTimeToFinishButNotForEver(t *testing.T) {
	if got, want := batches(new(pace), 11, 10*ms, 10*ms), []int{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
