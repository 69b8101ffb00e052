package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func replayRules(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(`resources: {"d*": {breaker: {consecutive_failures: 1}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReplayReadsALogByItsFlags(t *testing.T) {
	const log = "when;spent;status;priority\n0;1,5;500;P1\nTotal;;;\n10;2;200;P2\n"
	args := []string{
		"replay", "--rules", replayRules(t), "--resource", "db", "--json", "-", "--time-format", "ms", "--duration-unit", "ms",
		"--column", "time=when", "--column", "duration=spent", "--column", "priority=",
	}
	if _, _, err := runImport(t, log, args...); err == nil || !strings.HasPrefix(err.Error(), `stdin: line 3: when "Total"`) {
		t.Errorf("got %v", err)
	}
	out, _, err := runImport(t, log, append(args, "--skip-bad")...)
	if err != nil {
		t.Fatal(err)
	}
	var report struct {
		Skipped   int `json:"skipped_lines"`
		Resources []struct{ Calls, Refused, Opened int }
	}
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		t.Fatal(err)
	}
	if db := report.Resources[0]; report.Skipped != 1 || db.Calls != 2 || db.Refused != 1 || db.Opened != 1 {
		t.Errorf("got %+v", report)
	}
}

func TestReplayStepsWarnOfAResourceWithNoRules(t *testing.T) {
	for resource, warned := range map[string]bool{"db": false, "bd": true} {
		out, notes, err := runImport(t, `{"at_ms":0,"op":"acquire"}`, "replay", "--rules", replayRules(t), "--resource", resource, "--steps", "-")
		if err != nil || !strings.HasPrefix(out, `{"allowed":true`) || strings.Contains(notes, "has no rules for") != warned {
			t.Errorf("%s: got %q, %q, %v", resource, out, notes, err)
		}
	}
}
