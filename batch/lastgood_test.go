package batch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway/admit"
)

func returns(value int, err error) func(context.Context) (int, error) {
	return func(context.Context) (int, error) { return value, err }
}

// fallback returns what l serves for key during an outage, or 0.
func fallback(t *testing.T, l *LastGood[float64, int], key float64) int {
	t.Helper()
	value, stale, err := l.Get(t.Context(), key, returns(0, errDown))
	if stale != (err == nil) {
		t.Errorf("stale is %v with error %v", stale, err)
	}
	return value
}

func TestLastGoodServesUpToItsMaximumAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := must(NewLastGood[float64, int](LastGoodConfig{MaxAge: time.Minute}))
		_, _, _ = l.Get(t.Context(), 1, returns(7, nil))
		time.Sleep(time.Minute)
		if got := fallback(t, l, 1); got != 7 {
			t.Errorf("at the maximum age: %d", got)
		}
		time.Sleep(time.Nanosecond)
		if got := fallback(t, l, 1); got != 0 {
			t.Errorf("past the maximum age: %d", got)
		}
	})
}

func TestLastGoodNeverHidesAnAnswerOrACancellation(t *testing.T) {
	l := must(NewLastGood[float64, int](LastGoodConfig{}))
	_, _, _ = l.Get(t.Context(), 1, returns(7, nil))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := l.Get(ctx, 1, returns(0, ctx.Err())); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
	notFound := errors.New("not found")
	if _, _, err := l.Get(t.Context(), 1, returns(0, admit.Expected(notFound))); !errors.Is(err, notFound) {
		t.Errorf("deleted: %v", err)
	}
	if got := fallback(t, l, 1); got != 0 {
		t.Errorf("a deleted value came back: %d", got)
	}
}

func TestSlowFetchDoesNotOverwriteLaterNews(t *testing.T) {
	l := must(NewLastGood[float64, int](LastGoodConfig{}))
	for want, meanwhile := range map[int]func(){
		2: func() { _, _, _ = l.Get(t.Context(), 1, returns(2, nil)) },
		0: func() { l.Forget(1) },
	} {
		_, _, _ = l.Get(t.Context(), 1, func(context.Context) (int, error) { meanwhile(); return 1, nil })
		if got := fallback(t, l, 1); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestLastGoodIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	l := must(NewLastGood[float64, int](LastGoodConfig{MaxEntries: 10}))
	_, _, _ = l.Get(t.Context(), -1, returns(7, nil))
	for key := range 1000 {
		_, _, _ = l.Get(t.Context(), float64(key), returns(1, nil))
		_, _, _ = l.Get(t.Context(), math.NaN(), returns(1, nil))
		fallback(t, l, -1)
	}
	for key := range 1000 {
		_, _, _ = l.Get(t.Context(), float64(5000+key), returns(0, ErrMissing))
	}
	if len(l.byKey) != 10 || len(l.fetching) != 0 || fallback(t, l, 999) != 1 || fallback(t, l, -1) != 7 {
		t.Errorf("kept %v", l.byKey)
	}
	if err := l.Update(LastGoodConfig{MaxEntries: 1}); err != nil || len(l.byKey) != 1 || fallback(t, l, -1) != 7 {
		t.Errorf("after shrinking: %v, %v", l.byKey, err)
	}
	if err := l.Update(LastGoodConfig{Disabled: true}); err != nil || len(l.byKey) != 0 {
		t.Errorf("after disabling: %v, %v", l.byKey, err)
	}
}

func TestLastGoodDryRunOnlyCounts(t *testing.T) {
	l := must(NewLastGood[float64, int](LastGoodConfig{DryRun: true}))
	_, _, _ = l.Get(t.Context(), 1, returns(7, nil))
	if got := fallback(t, l, 1); got != 0 || l.Status() != (Status{Calls: 2, DryRunHits: 1}) {
		t.Errorf("got %d and %+v", got, l.Status())
	}
}

func TestConfigsNameEveryFault(t *testing.T) {
	for want, err := range map[string]error{
		"max_wait: must not be negative, not -1ns\nmax_batch: must not be negative, not -2": CollapseConfig{MaxWait: -1, MaxBatch: -2}.Validate(),
		"max_entries: must not be negative, not -1":                                         CacheConfig{MaxEntries: -1}.Validate(),
		"max_age: must not be negative, not -1ns":                                           LastGoodConfig{MaxAge: -1}.Validate(),
	} {
		if fmt.Sprint(err) != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}

func TestAFullLastGoodStillForgets(t *testing.T) {
	l := must(NewLastGood[float64, int](LastGoodConfig{MaxEntries: 1}))
	_, _, _ = l.Get(t.Context(), 9, returns(9, nil))
	_, _, _ = l.Get(t.Context(), 1, func(context.Context) (int, error) { l.Forget(1); return 1, nil })
	if got := fallback(t, l, 1); got != 0 {
		t.Errorf("served %d, which was read before the write", got)
	}
}

func TestLastGoodIsNotServedToADeniedCaller(t *testing.T) {
	l := must(NewLastGood[float64, int](LastGoodConfig{}))
	_, _, _ = l.Get(t.Context(), 1, returns(7, nil))
	if got, _, err := l.Get(t.Context(), 1, returns(0, &admit.Rejection{Reason: admit.ReasonDenied})); !errors.Is(err, admit.ErrDenied) {
		t.Errorf("got %d, %v", got, err)
	}
	if got := fallback(t, l, 1); got != 7 {
		t.Errorf("the others get %d", got)
	}
}
