package spillway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
)

// An OnAttempt hook takes every call off the direct path.
func TestDirectPathDecidesAsTheFullOneDoes(t *testing.T) {
	rules := depRules(t, `breaker: {min_calls: 4, window: 2s, failure_ratio: 0.4, open_for: 300ms, probes: 2, slow_call: 80ms, slow_ratio: 0.6},
		rate_limit: {limit: 20, burst: 3}, bulkhead: {max_concurrent: 2, max_wait: 20ms}`)
	script := func(config spillway.Config) string {
		var mu sync.Mutex
		var log strings.Builder
		withConfig(t, config, func(f fixture) {
			dice := rand.New(rand.NewPCG(3, 4))
			for i := range 3000 {
				// No two things happen at one instant, so there is one order.
				took := time.Duration(dice.IntN(120))*time.Millisecond + time.Duration(i+1)
				answer := []error{nil, nil, errDown, spillway.Expected(errDown)}[dice.IntN(4)]
				go func() {
					err := f.do(func(context.Context) error { time.Sleep(took); return answer })
					mu.Lock()
					defer mu.Unlock()
					fmt.Fprintln(&log, i, err)
				}()
				synctest.Wait()
				time.Sleep(time.Duration(dice.IntN(80))*time.Millisecond + 7*time.Microsecond)
			}
			time.Sleep(time.Second)
			s := f.r.Snapshot()
			if r := s.Total.Refused; r.Open == 0 || r.RateLimited == 0 || r.BulkheadFull == 0 {
				t.Errorf("the script does not reach every refusal: %+v", r)
			}
			mu.Lock()
			defer mu.Unlock()
			f.is(json.NewEncoder(&log).Encode(s), nil)
		})
		return log.String()
	}
	full := script(spillway.Config{Rules: rules, OnAttempt: func(context.Context, spillway.Attempt) {}})
	equal(t, "same decisions", script(spillway.Config{Rules: rules}) == full, true)
}
