package sysload_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway/sysload"
)

// FuzzRead puts any two texts, one after the other, in any file of any layout.
func FuzzRead(f *testing.F) {
	type place struct {
		layout
		file string
	}
	var places []place
	add := func(l layout, file, before, after string) {
		f.Add(uint16(len(places)), before, after)
		places = append(places, place{l, file})
	}
	paths, _ := filepath.Glob("testdata/*.txtar") // the pattern is sound
	for _, path := range paths {
		l := loadLayout(f, strings.TrimSuffix(filepath.Base(path), ".txtar"))
		after := l.before.with(l.after)
		for _, file := range slices.Sorted(maps.Keys(after)) {
			add(l, file, l.before[file], after[file])
		}
	}
	v2 := loadLayout(f, "systemd-v2-parent-limit")
	add(v2, "proc/loadavg", "", "NaN Inf -1")
	add(v2, "proc/self/cgroup", "0::/../..", "0:://./shop.slice//")
	add(v2, "proc/self/status", "Cpus_allowed_list:\t0-1", "Cpus_allowed_list:\t0\nVmRSS:\t9223372036854775807 kB")
	add(v2, "sys/fs/cgroup/shop.slice/cpu.max", "1 0", "1 9223372036854775807")
	// With no cgroup and no host's times, the process's own are read.
	own := layout{before: tree{"proc/stat": "cpu0 1\n"}}
	add(own, "proc/self/stat", ownTicks(0), ownTicks(50))
	add(own, "proc/self/status", "", "VmRSS:\t1024 kB")

	f.Fuzz(func(t *testing.T, at uint16, before, after string) {
		p := places[int(at)%len(places)]
		checkSound(t, boot(p.before.with(tree{p.file: before})).after(time.Second, tree{}.with(p.after).with(tree{p.file: after})))
	})
}

// checkSound checks what holds whatever the files say.
func checkSound(t *testing.T, s sysload.Stats) {
	memory, _ := s.MemoryShare()
	for _, share := range []float64{s.CPUUsed, s.CPUThrottled, s.CPUPressure, s.MemoryPressure, memory} {
		if !(share >= 0 && share <= 1) {
			t.Errorf("a share of %v in %+v", share, s)
		}
	}
	from := s.Sources
	if from.CPULimit.Known() != (s.CPULimit > 0) || from.MemoryLimit.Known() != (s.MemoryLimit > 0) ||
		from.MemoryUsed.Known() != (s.MemoryUsed > 0) || from.HostCPUs.Known() != (s.HostCPUs > 0) {
		t.Errorf("a false zero, or a figure with no source, in %+v", s)
	}
	if from.HostCPUs.Known() && s.CPULimit > float64(s.HostCPUs) {
		t.Errorf("a limit of %v cores on a host with %d", s.CPULimit, s.HostCPUs)
	}
	// JSON has no NaN, and drops any figure that has no source.
	var back sysload.Stats
	text, err := json.Marshal(s)
	if err == nil {
		err = json.Unmarshal(text, &back)
	}
	if back.Sources = from; err != nil || back != s {
		t.Errorf("%+v came back as %+v, %v", s, back, err)
	}
}
