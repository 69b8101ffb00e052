package sysload

import (
	"strings"
	"time"
)

// tick is the unit of CPU time in /proc. Linux fixes it at 10 ms on every
// architecture that Go supports.
const tick = 10 * time.Millisecond

// A counter is a reading of a total that only grows.
type counter struct {
	from  Source
	count float64 // for CPU time, in seconds
	outOf float64 // the total that count is a part of, where the source has one
}

// since returns how c has grown. There is no answer if the source has changed,
// or has started again from zero.
func (c counter) since(earlier counter) (count, outOf float64, ok bool) {
	count, outOf = c.count-earlier.count, c.outOf-earlier.outOf
	return count, outOf, c.from.Known() && c.from == earlier.from && count >= 0 && outOf >= 0
}

// A cpuLimit is a bound on CPU time, and who shares it.
type cpuLimit struct {
	cores float64
	from  Source
	// holder is the group whose quota this is, if it is one.
	holder group
	// private marks an affinity mask, which binds this process alone.
	private bool
}

func (l *cpuLimit) narrow(other cpuLimit) {
	if other.cores > 0 && (l.cores == 0 || other.cores < l.cores) {
		*l = other
	}
}

func (r *Reader) readCPU(s *Stats, now time.Time, processTime counter) {
	host := r.files.table("proc/stat")
	if n, from := r.files.onlineCPUs(host); n > 0 {
		s.HostCPUs, s.Sources.HostCPUs = n, from
	}
	quota := r.files.quota(r.cgroups.cpu)
	limit := quota
	limit.narrow(cpuLimit{cores: float64(s.HostCPUs), from: s.Sources.HostCPUs})
	limit.narrow(r.files.cpuSet(r.cgroups.cpuset))
	limit.narrow(r.files.affinity())
	if r.cpuLimit > 0 {
		limit.cores, limit.from = r.cpuLimit, manual
	}
	s.CPULimit, s.Sources.CPULimit = limit.cores, limit.from

	usage := r.groupTime(limit)
	if !usage.from.Known() && limit.cores == float64(s.HostCPUs) && limit.from != manual {
		usage = hostTime(host) // says nothing of a limit narrower than the host
	}
	if !usage.from.Known() {
		usage = r.files.ownTime(processTime)
	}
	if used, outOf, ok := usage.since(r.usage); ok {
		if usage.outOf == 0 {
			outOf = now.Sub(r.readAt).Seconds() * limit.cores
		}
		if outOf > 0 {
			s.CPUUsed, s.Sources.CPUUsed = min(used/outOf, 1), usage.from
		}
	}

	throttling := r.files.throttling(quota.holder)
	if throttled, periods, ok := throttling.since(r.throttling); ok {
		// An idle group runs through no periods.
		s.CPUThrottled, s.Sources.CPUThrottled = min(throttled/max(periods, 1), 1), throttling.from
	}
	r.readAt, r.usage, r.throttling = now, usage, throttling

	stalls := r.cgroups.pressureGroup(limit.holder).file("cpu.pressure")
	s.CPUPressure, s.Sources.CPUPressure = r.files.pressure(stalls, "proc/pressure/cpu")
}

func (f files) onlineCPUs(host table) (int, Source) {
	n := 0
	for line := range strings.Lines(string(host)) {
		if rest, ok := strings.CutPrefix(line, "cpu"); ok && strings.IndexAny(rest, "0123456789") == 0 {
			n++
		}
	}
	if n > 0 {
		return n, sourceOf("proc/stat")
	}
	const online = "sys/devices/system/cpu/online"
	return countCPUs(f.text(online)), sourceOf(online)
}

// quota returns the smallest quota from g upward. Of equal ones it takes the
// highest, which siblings draw on too.
func (f files) quota(g group) cpuLimit {
	var least cpuLimit
	for level := range g.upward() {
		var name, quotaText, periodText string
		if level.v2 {
			name = level.file("cpu.max")
			quotaText, periodText, _ = strings.Cut(f.text(name), " ")
		} else {
			name = level.file("cpu.cfs_quota_us")
			quotaText, periodText = f.text(name), f.text(level.file("cpu.cfs_period_us"))
		}
		quota, hasQuota := parseCount(quotaText)
		period, hasPeriod := parseCount(periodText)
		if !hasQuota || !hasPeriod || quota == 0 || period == 0 {
			continue
		}
		if cores := float64(quota) / float64(period); least.cores == 0 || cores <= least.cores {
			least = cpuLimit{cores: cores, from: sourceOf(name), holder: level}
		}
	}
	return least
}

// cpuSet returns the nearest CPU set from g upward.
func (f files) cpuSet(g group) cpuLimit {
	names := []string{"cpuset.effective_cpus", "cpuset.cpus"}
	if g.v2 {
		names = []string{"cpuset.cpus.effective"}
	}
	for level := range g.upward() {
		for _, name := range names {
			if n := countCPUs(f.text(level.file(name))); n > 0 {
				return cpuLimit{cores: float64(n), from: sourceOf(level.file(name))}
			}
		}
	}
	return cpuLimit{}
}

// affinity returns the CPUs that taskset or systemd's CPUAffinity has left.
func (f files) affinity() cpuLimit {
	const name = "proc/self/status"
	n := countCPUs(f.table(name).field("Cpus_allowed_list"))
	return cpuLimit{cores: float64(n), from: sourceOf(name), private: true}
}

// groupTime returns the CPU time of the cgroup that draws on limit, if one is
// counted.
func (r *Reader) groupTime(limit cpuLimit) counter {
	if limit.private {
		return counter{}
	}
	for _, own := range []group{r.cgroups.cpuacct, r.cgroups.unified} {
		g := accountOf(own, limit.holder)
		name, unit := g.file("cpuacct.usage"), time.Nanosecond
		var n uint64
		var ok bool
		if g.v2 {
			name, unit = g.file("cpu.stat"), time.Microsecond
			n, ok = r.files.table(name).sum("usage_usec")
		} else {
			n, ok = r.files.number(name)
		}
		if ok && n > 0 { // a group that runs this code has used some; zero is a stub
			return counter{from: sourceOf(name), count: float64(n) * unit.Seconds()}
		}
	}
	return counter{}
}

// accountOf returns the level of own's hierarchy that counts the tasks of a
// quota's holder. In v1 the two hierarchies need not be laid out alike.
func accountOf(own, holder group) group {
	if !holder.exists() {
		return own
	}
	for level := range own.upward() {
		if level.name == holder.name {
			return level
		}
	}
	if _, wider := below(holder.name, own.name); wider {
		return group{} // it also counts tasks that the quota does not bind
	}
	return own
}

// hostTime returns the busy and total ticks of all CPUs.
func hostTime(host table) counter {
	const idle, iowait, columns = 3, 4, 8 // later columns repeat time spent in guests
	c := counter{from: sourceOf("proc/stat")}
	fields := strings.Fields(host.field("cpu"))
	for i, field := range fields[:min(len(fields), columns)] {
		n, ok := parseCount(field)
		if !ok {
			return counter{}
		}
		c.outOf += float64(n)
		if i != idle && i != iowait {
			c.count += float64(n)
		}
	}
	if len(fields) <= idle || c.outOf == 0 {
		return counter{}
	}
	return c
}

// ownTime returns the process's CPU time: the system's answer, which is finer,
// or else the file's.
func (f files) ownTime(answer counter) counter {
	if answer.from.Known() {
		return answer
	}
	const name = "proc/self/stat"
	const utime, stime = 11, 12 // counted from the field after the command, which may hold anything
	text := f.text(name)
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if len(fields) <= stime {
		return counter{}
	}
	user, ok1 := parseCount(fields[utime])
	system, ok2 := parseCount(fields[stime])
	if !ok1 || !ok2 || user+system == 0 {
		return counter{}
	}
	return counter{from: sourceOf(name), count: float64(user+system) * tick.Seconds()}
}

func (f files) throttling(holder group) counter {
	name := holder.file("cpu.stat")
	stat := f.table(name)
	throttled, ok1 := stat.sum("nr_throttled")
	periods, ok2 := stat.sum("nr_periods")
	if !ok1 || !ok2 || periods == 0 {
		return counter{}
	}
	return counter{from: sourceOf(name), count: float64(throttled), outOf: float64(periods)}
}
