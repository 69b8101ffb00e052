package overload

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/sysload"
)

// readEvery is the longest time between readings that a rule depends on, and
// the age at which Status takes a new one.
const readEvery = time.Second

// A monitor reads the container and applies the thresholds of [Pressure] and
// MaxLoad. It runs on a timer, and only while one of them is set.
type monitor struct {
	timeline *admit.Timeline
	journal  *journal

	shedding   atomic.Bool
	loadIsHigh atomic.Bool

	mu        sync.Mutex // held through a reading, so that close outlasts it
	cfg       Config
	system    *sysload.Reader
	read      func(time.Time) sysload.Stats // nil if there is nothing to read
	stop      func() bool                   // of the timer; nil if none is set
	epoch     int                           // tells a timer that fired as it was stopped
	closed    bool
	stats     sysload.Stats
	staleAt   time.Duration
	decideAt  time.Duration
	cpu       []cpuReading // those in the window, oldest first
	warnedFor []string
}

type cpuReading struct {
	at   time.Duration
	used float64
}

func newMonitor(tl *admit.Timeline, j *journal) *monitor {
	m := &monitor{timeline: tl, journal: j, system: sysload.System()}
	if !tl.Virtual() {
		m.read = m.system.Read
	}
	return m
}

func (m *monitor) update(cfg Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cfg = cfg
	m.system.SetLimits(cfg.CPULimit, uint64(cfg.MemoryLimitMiB)<<20)
	m.restart()
}

func (m *monitor) setReader(read func(time.Time) sysload.Stats) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.read, m.staleAt, m.cpu = read, 0, nil
	m.restart()
}

func (m *monitor) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.restart()
}

// restart makes the next reading and decision come at once, if any is needed.
func (m *monitor) restart() {
	if m.stop != nil {
		m.stop()
	}
	m.stop, m.decideAt = nil, 0
	m.epoch++
	on := !m.closed && !m.cfg.Disabled && m.read != nil
	if !on || m.cfg.Pressure == nil {
		m.set(m.timeline.Now(), Calm, "the pressure rule was switched off")
	}
	if !on || m.cfg.MaxLoad == nil {
		m.loadIsHigh.Store(false)
	}
	if on && (m.cfg.Pressure != nil || m.cfg.MaxLoad != nil) {
		// A reading just taken is used again: CPU use over a moment means nothing.
		m.schedule(0, m.staleAt-m.timeline.Now() < readEvery-minInterval)
	}
}

func (m *monitor) schedule(wait time.Duration, fresh bool) {
	epoch := m.epoch
	m.stop = m.timeline.AfterFunc(wait, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if epoch == m.epoch {
			m.schedule(m.step(m.timeline.Now(), fresh), true)
		}
	})
}

// step applies the rules, to a fresh reading if asked, and returns the time to
// the next step.
func (m *monitor) step(now time.Duration, fresh bool) time.Duration {
	if fresh {
		m.refresh(now)
	}
	if limit := m.cfg.MaxLoad; limit != nil {
		m.loadIsHigh.Store(m.known(now, "load", m.stats.Sources.Load.Known()) && m.stats.Load1 > *limit)
	}
	p := m.cfg.Pressure
	if p == nil {
		return readEvery
	}
	m.cpu = slices.DeleteFunc(m.cpu, func(r cpuReading) bool { return now-r.at >= p.cpuWindow() })
	if fresh && m.stats.Sources.CPUUsed.Known() {
		m.cpu = append(m.cpu, cpuReading{now, m.stats.CPUUsed})
	}
	// Readings are evenly spaced, so that a plain mean of them is the mean use.
	spacing := p.interval() / ((p.interval() + readEvery - 1) / readEvery)
	if now >= m.decideAt {
		m.decide(now, p, spacing, m.decideAt == 0)
		m.decideAt = now + p.interval() - spacing/2
	}
	return spacing
}

func (m *monitor) refresh(now time.Duration) {
	m.stats, m.staleAt = m.read(m.timeline.Time(now)), now+readEvery
}

func (m *monitor) decide(now time.Duration, p *Pressure, spacing time.Duration, first bool) {
	var over []string
	var readings []Reading
	back := true
	weigh := func(name string, rising, falling, threshold float64, format func(float64) string) {
		if rising > threshold {
			over = append(over, fmt.Sprintf("%s is %s, above %s", name, format(rising), format(threshold)))
			readings = append(readings, Reading{name, rising, threshold})
		}
		back = back && falling <= threshold*(1-or(p.Hysteresis, defaultHysteresis))
	}
	// CPU use takes two readings, so it is no fault that the first lacks it.
	if p.CPU != nil && m.known(now, "CPU use", first || len(m.cpu) > 0) && len(m.cpu) > 0 {
		var sum float64
		for _, r := range m.cpu {
			sum += r.used
		}
		// The time before the first reading counts as idle, or a busy start would trip it.
		mean := sum / float64(max(len(m.cpu), int(p.cpuWindow()/spacing)))
		weigh("CPU use", mean, sum/float64(len(m.cpu)), *p.CPU, percent)
	}
	if share, ok := m.stats.MemoryShare(); p.Memory != nil && m.known(now, "memory use", ok) {
		weigh("memory use", share, share, *p.Memory, percent)
	}
	if p.Load != nil && m.known(now, "load", m.stats.Sources.Load.Known()) {
		weigh("load", m.stats.Load5, m.stats.Load1, *p.Load, func(v float64) string { return number(math.Round(v*1000) / 1000) })
	}
	if back {
		m.set(now, Calm, "every reading is back under its threshold")
	} else if len(over) > 0 {
		m.set(now, Shedding, strings.Join(over, " and "), readings...)
	}
}

// known returns ok, and warns the first time that it is false for this figure.
func (m *monitor) known(now time.Duration, figure string, ok bool) bool {
	if !ok && !slices.Contains(m.warnedFor, figure) {
		m.warnedFor = append(m.warnedFor, figure)
		m.journal.note(now, Change{Cause: CausePressure, State: stateOf(m.shedding.Load()), Warning: true, Readings: []Reading{{Name: figure}},
			Reason: figure + " cannot be read on this machine, so its threshold is off"})
	}
	return ok
}

func (m *monitor) set(now time.Duration, state State, reason string, readings ...Reading) {
	if on := state == Shedding; m.shedding.Swap(on) != on {
		m.journal.note(now, Change{Cause: CausePressure, State: state, Reason: reason, Readings: readings})
	}
}

// reading returns the latest figures. It takes new ones only if the timer does
// not, since a reading starts the span over which the next measures CPU use.
func (m *monitor) reading(now time.Duration) sysload.Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stop == nil && m.read != nil && now >= m.staleAt {
		m.refresh(now)
	}
	return m.stats
}

// memoryLimit returns the container's limit in bytes, or 0 if it is unknown. It
// seldom changes, so an old reading will do.
func (m *monitor) memoryLimit(now time.Duration) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stop == nil && m.read != nil && (m.staleAt == 0 || now >= m.staleAt+time.Minute) {
		m.refresh(now)
	}
	return m.stats.MemoryLimit
}
