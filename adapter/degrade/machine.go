package degrade

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/load"

	"github.com/spillway/spillway/sysload"
)

// Periods in seconds, from 1 to 3,600. Set them before Setup.
var (
	// UpdateSysPeriod is the longest time between samples. While a threshold is
	// set there is one each second. The default is 30.
	UpdateSysPeriod = 30
	// WaitCPUTime is the time over which CPU use is averaged. The default is 90.
	WaitCPUTime = 90
)

func seconds(n int) time.Duration { return time.Duration(min(max(n, 1), 3600)) * time.Second }

// GetCPUIdle returns the idle share of the container's CPU over the last
// [WaitCPUTime], in percent. As in the original, it is 100 while that is unknown.
func GetCPUIdle() int {
	machine.read(time.Now())
	return int(math.Round(100 * (1 - machine.meanCPU(seconds(WaitCPUTime)))))
}

// GetMemoryStat returns the share of the container's memory in use, in percent.
// As in the original, it is 0 if that is unknown.
func GetMemoryStat() float64 {
	share, _ := machine.read(time.Now()).MemoryShare()
	return 100 * share
}

// GetLoadAvg returns the host's load averages.
func GetLoadAvg() (*load.AvgStat, error) {
	s := machine.read(time.Now())
	if !s.Sources.Load.Known() {
		return nil, errors.New("degrade: the load average is unknown here")
	}
	return &load.AvgStat{Load1: s.Load1, Load5: s.Load5, Load15: s.Load15}, nil
}

// UpdateSysInfoPerTime takes a sample every [UpdateSysPeriod], and never returns.
// There is no need to call it after Setup.
func UpdateSysInfoPerTime() { machine.sampleEvery(context.Background(), seconds(UpdateSysPeriod)) }

// minSpan is the shortest time over which CPU use means anything.
const minSpan = 250 * time.Millisecond

var machine = &meter{reader: sysload.System()}

// A meter lets the shedder and the getters share one Reader, and remembers the
// CPU use of the last hour, which is the longest WaitCPUTime.
type meter struct {
	mu     sync.Mutex
	reader *sysload.Reader
	readAt time.Time
	latest sysload.Stats
	spans  []span // oldest first
}

type span struct {
	start, end time.Time
	cpuUsed    float64
}

func (m *meter) read(now time.Time) sysload.Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now.Sub(m.readAt) < minSpan {
		return m.latest
	}
	m.latest = m.reader.Read(now)
	m.latest.MappedFiles, m.latest.Garbage = 0, 0 // the original counts both as use
	if m.latest.Sources.CPUUsed.Known() {
		m.spans = append(m.spans, span{m.readAt, now, m.latest.CPUUsed})
	}
	for len(m.spans) > 0 && now.Sub(m.spans[0].end) > time.Hour {
		m.spans = m.spans[1:]
	}
	m.readAt = now
	return m.latest
}

// settle returns a reading that has CPU use, if that can be known.
func (m *meter) settle() sysload.Stats {
	m.read(time.Now())
	time.Sleep(minSpan)
	return m.read(time.Now())
}

// meanCPU returns the mean use in the window that ends at the last reading.
func (m *meter) meanCPU(window time.Duration) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	var used, covered float64
	for _, s := range slices.Backward(m.spans) {
		length := min(s.end.Sub(s.start), window-m.readAt.Sub(s.end)).Seconds()
		if length <= 0 {
			break
		}
		used, covered = used+length*s.cpuUsed, covered+length
	}
	if covered == 0 {
		return 0
	}
	return used / covered
}

func (m *meter) sampleEvery(ctx context.Context, period time.Duration) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		m.read(time.Now())
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
