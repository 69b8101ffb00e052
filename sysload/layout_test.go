package sysload_test

import (
	"encoding/json"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/spillway/spillway/sysload"
)

// A tree maps the names of files to their text.
type tree map[string]string

func (t tree) with(changes tree) tree {
	merged := maps.Clone(t)
	maps.Copy(merged, changes)
	return merged
}

func (t tree) writeTo(root fstest.MapFS) {
	for name, text := range t {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
}

// A machine is a Reader over files that change.
type machine struct {
	*sysload.Reader
	root fstest.MapFS
	now  time.Time
}

// boot returns a machine that has taken its first reading.
func boot(files tree) *machine {
	m := &machine{root: fstest.MapFS{}, now: time.Unix(1e9, 0)}
	m.Reader = sysload.NewReader(m.root)
	m.after(0, files)
	return m
}

func (m *machine) after(d time.Duration, changes tree) sysload.Stats {
	changes.writeTo(m.root)
	m.now = m.now.Add(d)
	return m.Read(m.now)
}

type layout struct {
	before, after tree
	expected      string
}

func loadLayout(t testing.TB, name string) layout {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name+".txtar"))
	if err != nil {
		t.Fatal(err)
	}
	l := layout{before: tree{}, after: tree{}}
	for _, entry := range strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n-- ")[1:] {
		file, body, _ := strings.Cut(entry+"\n", " --\n")
		switch when, file, _ := strings.Cut(file, "/"); when {
		case "before":
			l.before[file] = body
		case "after":
			l.after[file] = body
		default:
			l.expected = body
		}
	}
	return l
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got-want) <= 1e-6) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func from(t *testing.T, what string, got, want sysload.Source) {
	t.Helper()
	if got != want {
		t.Errorf("%s is from %v, want %v", what, got, want)
	}
}

func TestLayouts(t *testing.T) {
	for name, limitFrom := range map[string]sysload.Source{
		"hybrid-systemd-service":        "/sys/fs/cgroup/cpu,cpuacct/system.slice/api.service/cpu.cfs_quota_us",
		"k8s-v2-private-namespace":      "/sys/fs/cgroup/cpu.max",
		"no-cgroup":                     "/proc/stat",
		"systemd-v2-parent-limit":       "/sys/fs/cgroup/shop.slice/cpu.max",
		"v1-48core-quota25":             "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
		"v2-cpuset-narrower-than-quota": "/sys/fs/cgroup/cpuset.cpus.effective",
	} {
		t.Run(name, func(t *testing.T) {
			l := loadLayout(t, name)
			var want map[string]any
			if err := json.Unmarshal([]byte(l.expected), &want); err != nil {
				t.Fatal(err)
			}
			s := boot(l.before).after(time.Duration(want["interval_ms"].(float64)*1e6), l.after)
			for key, got := range map[string]float64{
				"cpu_limit_cores":          s.CPULimit,
				"cpu_used_fraction":        s.CPUUsed,
				"memory_limit_bytes":       float64(s.MemoryLimit),
				"memory_used_bytes":        float64(s.MemoryUsed),
				"memory_working_set_bytes": float64(s.WorkingSet),
				"load1":                    s.Load1,
				"load5":                    s.Load5,
			} {
				near(t, key, got, want[key].(float64))
			}
			from(t, "the CPU limit", s.Sources.CPULimit, limitFrom)
		})
	}
}

func TestThrottlingAndPressure(t *testing.T) {
	l := loadLayout(t, "k8s-v2-private-namespace")
	s := boot(l.before).after(2*time.Second, l.after)
	near(t, "CPUThrottled", s.CPUThrottled, 0.25)
	near(t, "CPUPressure", s.CPUPressure, 0.075)
	from(t, "memory pressure", s.Sources.MemoryPressure, "/sys/fs/cgroup/memory.pressure")

	l = loadLayout(t, "hybrid-systemd-service")
	s = boot(l.before).after(5*time.Second, l.after)
	from(t, "CPU pressure", s.Sources.CPUPressure, "/sys/fs/cgroup/unified/system.slice/api.service/cpu.pressure")

	l = loadLayout(t, "no-cgroup")
	m := boot(l.before)
	s = m.after(time.Second, l.after)
	from(t, "throttling", s.Sources.CPUThrottled, "")
	from(t, "CPU pressure", s.Sources.CPUPressure, "")
	s = m.after(time.Second, tree{"proc/pressure/cpu": "some avg10=12.00 avg60=0.00 avg300=0.00 total=1\n"})
	near(t, "the host's CPUPressure", s.CPUPressure, 0.12)
}

func TestSuggestedLoadCountsTheHostsCores(t *testing.T) {
	s := boot(tree{"proc/loadavg": "0.16 0.1 0.1 1/80 9\n", "proc/stat": "cpu0 1\ncpu1 1\n"}).after(time.Second, nil)
	load, _ := s.SuggestedLoad()
	near(t, "SuggestedLoad", load, 1.264)

	load, _ = boot(loadLayout(t, "v1-48core-quota25").before).after(0, tree{"proc/loadavg": "0 0 0 1/80 9"}).SuggestedLoad()
	near(t, "SuggestedLoad with 12 of 48 cores", load, 28.8)
}
