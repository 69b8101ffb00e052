package ratelimit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/ratelimit"
)

func TestUpdateGivesNoFreshBurst(t *testing.T) {
	for name, cfg := range kinds(10) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, cfg)
			r.wantDrain(background, 10)
			r.update(cfg)
			r.wantDrain(background, 0)
			cfg.DryRun = true
			r.update(cfg)
			r.wantDrain(background, 0)
			cfg.Limit = new(5.0)
			r.update(cfg)
			r.wantDrain(background, 0)
			r.at(time.Second).wantDrain(background, 5)
		})
	}
}

func TestUpdateKeepsThePartSpent(t *testing.T) {
	for _, from := range []string{"bucket", "fixed", "sliding", "callers"} {
		for _, to := range []string{"bucket", "fixed", "sliding", "callers"} {
			r := newRig(t, kinds(10)[from])
			r.at(1250*ms).must(background, 6)
			r.update(kinds(10)[to])
			if got := r.drain(background); got != 4 {
				t.Errorf("%s to %s: admitted %d, want 4", from, to, got)
			}
		}
	}
}

func TestARaisedRateAppliesFromTheUpdate(t *testing.T) {
	for _, key := range []string{"", "user"} {
		r := newRig(t, ratelimit.Config{Limit: new(1.0), Per: 24 * time.Hour, Key: key})
		r.wantDrain(background, 1)
		r.update(ratelimit.Config{Limit: new(1000.0), Key: key})
		r.at(100*ms).wantDrain(background, 100)
	}
}

func TestAValueKeepsWhatItSpentAsOverridesComeAndGo(t *testing.T) {
	cfg := ratelimit.Config{Limit: new(10.0), Key: "user"}
	with := cfg
	with.Overrides = map[string]float64{"ann": 20}
	r := newRig(t, cfg)
	r.wantDrain(user("ann"), 10)
	r.update(with)
	r.wantDrain(user("ann"), 0)
	r.at(time.Second).wantDrain(user("ann"), 20)
	with.Overrides["ann"] = 1000 // the limiter has its own copy
	r.at(2*time.Second).wantDrain(user("ann"), 20)
	r.update(cfg)
	r.wantDrain(user("ann"), 0)
}

func TestUpdatesDuringCallsLoseNoCount(t *testing.T) {
	configs := []ratelimit.Config{kinds(4096)["bucket"], kinds(4096)["callers"], kinds(4096)["fixed"]}
	r := newRig(t, configs[0])
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { admitted.Add(int64(r.drain(background))) })
	}
	for i := range 300 {
		r.update(configs[i%3])
	}
	if wg.Wait(); admitted.Load() != 4096 {
		t.Errorf("admitted %d, want 4096", admitted.Load())
	}
}

// behaviour sums up how a limiter treats a fixed mix of calls.
func behaviour(r *rig) (seen []int) {
	for _, at := range []time.Duration{550 * ms, 1010 * ms, 1530 * ms, 3 * time.Second} {
		for _, ctx := range []context.Context{background, user("ann"), user("bob"), caller("web"), caller("cron"), admit.WithPlan(user("cy"), "pro")} {
			seen = append(seen, r.at(at).drain(ctx))
		}
	}
	return append(seen, r.Status().Keys)
}

func TestEveryFieldTakesEffectOnUpdate(t *testing.T) {
	type config = ratelimit.Config
	keyed := config{Key: "user"}
	changes := map[string]struct {
		base  config
		value any
	}{
		"Limit": {value: new(7.0)}, "Per": {value: time.Minute}, "Burst": {value: 3}, "MaxWait": {value: time.Second},
		"Window":         {value: ratelimit.WindowFixed},
		"Buckets":        {config{Window: ratelimit.WindowSliding}, 1},
		"WarmUp":         {value: time.Second},
		"ColdFactor":     {config{WarmUp: time.Minute}, 6.0},
		"Key":            {value: "user"},
		"PerCaller":      {value: true},
		"Callers":        {value: []string{"web"}},
		"ExceptCallers":  {value: []string{"web"}},
		"SkipMissing":    {keyed, true},
		"Overrides":      {keyed, map[string]float64{"ann": 1}},
		"BurstOverrides": {keyed, map[string]int{"ann": 1}},
		"MaxKeys":        {keyed, 1},
		"Entries":        {value: []string{"GET /"}},
		"Plans":          {keyed, map[string]float64{"pro": 1}},
		"Related":        {value: "writes"},
	}
	testedElsewhere := map[string]bool{"Scope": true, "DryRun": true, "Disabled": true}
	for field := range reflect.TypeFor[config]().Fields() {
		change, ok := changes[field.Name]
		if !ok {
			if !testedElsewhere[field.Name] {
				t.Errorf("%s is not tested", field.Name)
			}
			continue
		}
		change.base.Limit = new(30.0)
		cfg := change.base
		reflect.ValueOf(&cfg).Elem().FieldByName(field.Name).Set(reflect.ValueOf(change.value))
		updated := newRig(t, change.base)
		updated.update(cfg)
		if reflect.DeepEqual(behaviour(updated), behaviour(newRig(t, change.base))) {
			t.Errorf("a change of %s does nothing", field.Name)
		}
	}
}

func TestInvalidRulesAreNamedAndLeaveTheOldOne(t *testing.T) {
	one := new(1.0)
	for want, cfg := range map[string]ratelimit.Config{
		"limit: must be 0 or more, not NaN":  {Limit: new(math.NaN())},
		"limit: must be 0 or more, not -1":   {Limit: new(-1.0)},
		"for no limit, leave it out":         {Limit: new(math.Inf(1))},
		"less than one call a year":          {Limit: new(1e-300)},
		"per: must not be negative":          {Limit: one, Per: -1},
		"burst: must not be negative":        {Limit: one, Burst: -1},
		"burst: has no effect":               {Burst: 1},
		"over 100 years":                     {Limit: one, Per: time.Hour, Burst: 1e9},
		"window: must be fixed, sliding":     {Limit: one, Window: "10s"},
		"burst: is for a token bucket":       {Limit: one, Window: "fixed", Burst: 2},
		"buckets: needs window: sliding":     {Limit: one, Buckets: 2},
		"per: 5ns is too short":              {Limit: one, Window: "sliding", Per: 5},
		"warm_up: must be at least per":      {Limit: one, WarmUp: ms},
		"cold_factor: must be over 1":        {Limit: one, WarmUp: time.Minute, ColdFactor: 1},
		"cold_factor: needs warm_up":         {Limit: one, ColdFactor: 2},
		"per_caller: cannot be combined":     {Limit: one, Key: "user", PerCaller: true},
		"except_callers: cannot be combined": {Limit: one, Callers: []string{"a"}, ExceptCallers: []string{"b"}},
		"overrides: needs key":               {Limit: one, Overrides: map[string]float64{"a": 1}},
		`overrides."a b": must be 0 or more`: {Key: "user", Overrides: map[string]float64{"a b": -1}},
		"burst_overrides.a: must not be":     {Limit: one, Key: "user", BurstOverrides: map[string]int{"a": -1}},
		"max_wait: cannot be combined":       {Limit: one, Related: "x", MaxWait: ms},
		"scope: must be local, fleet or":     {Limit: one, Scope: "world"},
		"plans: needs key":                   {Limit: one, Plans: map[string]float64{"a": 1}},
		"plans.a: must be 0 or more":         {Key: "user", Plans: map[string]float64{"a": -1}},
		"warm_up: cannot be combined":        {Limit: one, Scope: "fleet", WarmUp: time.Minute},
	} {
		r := newRig(t, kinds(3)["bucket"])
		if err := r.Update(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		r.wantDrain(background, 3)
	}
}

func TestExtremeRulesWork(t *testing.T) {
	year := 366 * 24 * time.Hour
	for _, cfg := range []ratelimit.Config{
		{Limit: new(1e12), MaxWait: year}, {Limit: new(1e12)}, {Limit: new(1e15), Per: year}, {Limit: new(1.0), Per: year, Burst: 99, MaxWait: year},
		{Limit: new(50.0), Per: 500, Window: "fixed", MaxWait: 5 * time.Second}, {Limit: new(1e-7), Window: "sliding"},
		{Limit: new(1.0), Per: 1, WarmUp: year, ColdFactor: 100}, {Limit: new(0.001), WarmUp: time.Second},
	} {
		r := newRig(t, cfg)
		for _, at := range []time.Duration{0, year / 3} {
			if got, err := r.at(at).reserve(background, 1); err != nil || got.Delay() != 0 {
				t.Errorf("%v, at %v: waits %v, %v", cfg, at, got.Delay(), err)
			}
		}
	}
}

func TestString(t *testing.T) {
	for want, cfg := range map[string]ratelimit.Config{
		"sets no limit":                         {},
		"refuses every call; dry run":           {Limit: new(0.0), DryRun: true},
		"admits 1 call per 5s in fixed windows": {Limit: new(0.2), Window: "fixed"},
		"admits 500 calls per 1h, in bursts of up to 500; shared by the fleet":                 {Limit: new(500.0), Per: time.Hour, Scope: "fleet"},
		"admits 10 calls per 1s, evenly spaced; a call waits up to 1m30s for its turn":         {Limit: new(10.0), Burst: 1, MaxWait: 90 * time.Second},
		`admits 2.5 calls per 1s, in bursts of up to 3, for each caller, except from "a", "b"`: {Limit: new(2.5), PerCaller: true, ExceptCallers: []string{"a", "b"}},
	} {
		if got := cfg.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStatusAndIdle(t *testing.T) {
	for name, cfg := range kinds(10) {
		r := newRig(t, cfg)
		if !r.Idle(0) {
			t.Errorf("%s: not idle when new", name)
		}
		r.must(admit.WithKey(background, "user", "ann"), 4)
		want := ratelimit.Status{Limit: 10, Per: time.Second, Burst: 10, Current: 10, Available: 6}
		if cfg.Key != "" {
			want.Available, want.Keyed, want.Keys = 0, true, 1
		}
		var got ratelimit.Status
		text, _ := json.Marshal(r.StatusAt(0))
		if err := json.Unmarshal(text, &got); err != nil || got != want {
			t.Errorf("%s: got %+v, %v, want %+v", name, got, err, want)
		}
		if r.Idle(100*ms) || !r.Idle(time.Second) {
			t.Errorf("%s: idle is %v while refilling and %v after", name, r.Idle(100*ms), r.Idle(time.Second))
		}
	}
	cold := newRig(t, ratelimit.Config{Limit: new(90.0), WarmUp: time.Minute}).StatusAt(0)
	if math.Round(cold.Current) != 30 || cold.Available < 29 || cold.Available > 30 {
		t.Errorf("cold: got %+v, want a limit of 30", cold)
	}
}

func TestAnOverrideAddedDuringCallsGivesNoFreshBurst(t *testing.T) {
	cfg := ratelimit.Config{Limit: new(10.0), Key: "user"}
	with := cfg
	with.Overrides = map[string]float64{"ann": 10}
	for i := range 200 { // so that each update takes a while
		with.Overrides[fmt.Sprint("user ", i)] = 10
	}
	r := newRig(t, cfg)
	r.wantDrain(user("ann"), 10)
	var updated atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !updated.Load() && !t.Failed() {
			r.wantDrain(user("ann"), 0)
		}
	})
	for range 20 {
		r.update(with)
		r.update(cfg)
	}
	updated.Store(true)
	wg.Wait()
}

func TestACancelAfterAnUpdateEarnsNothing(t *testing.T) {
	for name, cfg := range kinds(10) {
		r := newRig(t, cfg)
		turn := r.must(background, 1)
		r.update(kinds(1000)[name])
		r.drain(background)
		turn.Cancel(0)
		if n := r.drain(background); n > 1 {
			t.Errorf("%s: one cancelled call made room for %d", name, n)
		}
	}
}
