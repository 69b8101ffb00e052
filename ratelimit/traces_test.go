package ratelimit_test

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway/ratelimit"
)

// peerConfig holds the fields of resilience4j's RateLimiter and Sentinel's flow rule.
type peerConfig struct {
	LimitForPeriod                      float64
	LimitRefreshPeriod, TimeoutDuration string

	Count                              float64
	ControlBehavior                    int
	MaxQueueingTimeMs, WarmUpPeriodSec int
}

func (p peerConfig) translate(t *testing.T) ratelimit.Config {
	if p.LimitForPeriod > 0 {
		return ratelimit.Config{
			Limit: &p.LimitForPeriod, Per: duration(t, p.LimitRefreshPeriod),
			Window: ratelimit.WindowFixed, MaxWait: duration(t, p.TimeoutDuration),
		}
	}
	cfg := ratelimit.Config{Limit: &p.Count, Window: ratelimit.WindowSliding, Buckets: 2}
	switch p.ControlBehavior {
	case 1:
		cfg.WarmUp = time.Duration(p.WarmUpPeriodSec) * time.Second
	case 2:
		cfg = ratelimit.Config{Limit: &p.Count, Burst: 1, MaxWait: time.Duration(p.MaxQueueingTimeMs) * ms}
		if p.Count <= 1000 && math.Mod(1000, math.Round(p.Count)) == 0 {
			cfg.Limit, cfg.Per = new(1.0), time.Duration(math.Round(1000/p.Count))*ms
		}
	}
	return cfg
}

func duration(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestSameDecisionsAsPeers(t *testing.T) {
	for _, file := range []string{"resilience4j_ratelimiter", "sentinel_flow_reject", "sentinel_flow_queue", "sentinel_flow_warmup"} {
		text, err := os.ReadFile("../testdata/traces/" + file + ".jsonl")
		if err != nil || len(text) == 0 {
			t.Fatalf("%s: %d bytes, %v", file, len(text), err)
		}
		for line := range strings.Lines(string(text)) {
			s := scenario{Config: peerConfig{TimeoutDuration: "5s", MaxQueueingTimeMs: 500, WarmUpPeriodSec: 10}}
			if err := json.Unmarshal([]byte(line), &s); err != nil {
				t.Fatal(err)
			}
			t.Run(s.Name, s.run)
		}
	}
}

type scenario struct {
	Name   string
	Config peerConfig
	Steps  []struct {
		At      int64 `json:"at_ms"`
		Wait    int64 `json:"wait_ms"`
		Allowed bool
	}
}

func (s scenario) run(t *testing.T) {
	r := newRig(t, s.Config.translate(t))
	if strings.HasSuffix(s.Name, "count-below-cold-factor") {
		// Sentinel never admits a call under this rule. Here it starts at one a second.
		r.wantDrain(background, 1)
		for second := range 9 {
			r.at(time.Duration(second) * time.Second).drain(background)
		}
		r.at(9*time.Second).wantDrain(background, 2)
		return
	}
	for i, step := range s.Steps {
		got, err := r.at(time.Duration(step.At)*ms).reserve(background, 1)
		if off := got.Delay().Milliseconds() - step.Wait; (err == nil) != step.Allowed || off < -1 || off > 1 {
			t.Fatalf("step %d: got wait %v and error %v, want %+v", i, got.Delay(), err, step)
		}
	}
}
