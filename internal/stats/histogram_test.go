package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestBinOfAgreesWithASearch(t *testing.T) {
	durations := []time.Duration{-1, 0, math.MaxInt64}
	for _, bound := range bounds[:Bins-1] {
		durations = append(durations, bound-1, bound, bound+1)
	}
	dice := rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		durations = append(durations, time.Duration(dice.Int64()>>dice.IntN(63)))
	}
	for _, d := range durations {
		if want, _ := slices.BinarySearch(bounds[:], d); binOf(d) != want {
			t.Fatalf("binOf(%d) = %d, want %d", d, binOf(d), want)
		}
	}
}

func TestBoundsAreRoundAndClose(t *testing.T) {
	for decade := time.Microsecond; decade < 100*time.Second; decade *= 10 {
		for _, d := range []time.Duration{decade, decade * 5 / 2, decade * 5, decade * 10} {
			if !slices.Contains(bounds[:], d) {
				t.Errorf("%v is no bound", d)
			}
		}
	}
	for i := 1; i < Bins-1; i++ {
		if bounds[i] <= bounds[i-1] || bounds[i] > bounds[i-1]*6/5 {
			t.Errorf("bound %v follows %v", bounds[i], bounds[i-1])
		}
	}
}
