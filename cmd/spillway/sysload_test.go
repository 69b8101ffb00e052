package main

import (
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spillway/spillway/sysload"
)

func TestSysloadReadsThisMachine(t *testing.T) {
	var out strings.Builder
	cmd := newRootCommand()
	cmd.SetOut(&out)
	cmd.SetArgs([]string{"sysload", "--interval", "250ms", "--json"})
	if err := cmd.Execute(); err != nil {
		t.Fatal(err)
	}
	var stats sysload.Stats
	if err := json.Unmarshal([]byte(out.String()), &stats); err != nil || stats.CPULimit <= 0 || !stats.Sources.CPULimit.Known() {
		t.Errorf("got %s, %v", &out, err)
	}
}

func TestSysloadRefusesAnIntervalTooShortToMeanAnything(t *testing.T) {
	cmd := newRootCommand()
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	cmd.SetArgs([]string{"sysload", "--interval", "1ms"})
	if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), "at least 250ms") {
		t.Errorf("got %v", err)
	}
}

func TestSysloadPrintsSourcesAndNoFalseZero(t *testing.T) {
	var out strings.Builder
	err := printSysload(&out, sysload.Stats{
		CPULimit: 1.5, HostCPUs: 2, Load1: 0.16,
		Sources: sysload.Sources{CPULimit: "/sys/fs/cgroup/cpu.max", HostCPUs: "/proc/stat", Load: "/proc/loadavg"},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`cores +1\.5 +/sys/fs/cgroup/cpu\.max`, `CPU used +unknown`, `Memory used +unknown`, `threshold +1\.264`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}
