package compat

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The release's proxy recorded calls.jsonl. Each rule here reads one more of its fields.
const replayedRules = `
resources:
  "GET /a": {callers: {deny: [web]}}
  "GET /b": {rate_limit: {limit: 1, per: 1h, key: user, overrides: {ann: 2}}}
  "GET /c": {timeout: 1us}
`

func TestItsCallLogReplaysWhole(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(rules, []byte(replayedRules), 0o600); err != nil {
		t.Fatal(err)
	}
	replay := exec.CommandContext(t.Context(), "go", "-C", "../..", "run", "./cmd/spillway",
		"replay", "--json", "--rules", rules, "e2e/compat/testdata/calls.jsonl")
	replay.Stderr = t.Output()
	out, err := replay.Output()
	if err != nil {
		t.Fatal(err)
	}
	type counts struct {
		Calls, Failed, Refused int
		TimedOut               int `json:"timed_out"`
	}
	var report struct {
		Resources []struct {
			Name string
			counts
		}
	}
	if err := json.Unmarshal(out, &report); err != nil {
		t.Fatal(err)
	}
	got := map[string]counts{}
	for _, r := range report.Resources {
		got[r.Name] = r.counts
	}
	want := map[string]counts{
		"GET /a":   {Calls: 3, Refused: 3},
		"GET /b":   {Calls: 3, Refused: 1},
		"GET /c":   {Calls: 3, TimedOut: 3},
		"GET /d":   {Calls: 4},
		"inbound":  {Calls: 1, Failed: 1},
		"upstream": {Calls: 13, Failed: 1},
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
