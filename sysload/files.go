package sysload

import (
	"io"
	"io/fs"
	"math"
	"strconv"
	"strings"
)

// maxFile bounds one read. The largest file is mountinfo, at a few megabytes on
// a crowded host.
const maxFile = 16 << 20

// files reads the kernel's text formats. A file that is missing, unreadable or
// garbled has no value; the caller moves on to its next source.
type files struct{ root fs.FS }

func sourceOf(name string) Source { return Source("/" + name) }

func (f files) text(name string) string {
	if f.root == nil {
		return ""
	}
	file, err := f.root.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFile))
	if err != nil {
		return ""
	}
	return string(data)
}

// number reads a file that holds one count. "max" and -1, which mean no limit,
// are not counts.
func (f files) number(name string) (uint64, bool) { return parseCount(f.text(name)) }

func parseCount(text string) (uint64, bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	return n, err == nil
}

func parseAmount(text string) (float64, bool) {
	x, err := strconv.ParseFloat(text, 64)
	return x, err == nil && x >= 0 && x < math.MaxInt64
}

// A table is the text of a file whose lines are "key value" or "Key: value kB".
type table string

func (f files) table(name string) table { return table(f.text(name)) }

// field returns what follows key on its line.
func (t table) field(key string) string {
	for line := range strings.Lines(string(t)) {
		if rest, ok := strings.CutPrefix(line, key); ok && strings.IndexAny(rest, ": \t") == 0 {
			return strings.TrimSpace(rest[1:])
		}
	}
	return ""
}

// sum adds the values of keys, in bytes where they have a unit. It fails if any
// is missing.
func (t table) sum(keys ...string) (total uint64, ok bool) {
	for _, key := range keys {
		text, inKB := strings.CutSuffix(t.field(key), "kB")
		n, ok := parseCount(text)
		if !ok || inKB && n > math.MaxInt64>>10 {
			return 0, false
		}
		if inKB {
			n <<= 10
		}
		total += n
	}
	return total, true
}

// countCPUs returns the size of a list such as "2-3,6", or 0 if it is not one.
func countCPUs(list string) (count int) {
	for span := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 16)
		last, err2 := strconv.ParseUint(to, 10, 16)
		if err1 != nil || err2 != nil || last < first || count > math.MaxUint16 {
			return 0
		}
		count += int(last-first) + 1
	}
	return count
}

// readLoad fills in the load averages.
func (f files) readLoad(s *Stats) {
	const name = "proc/loadavg"
	fields := strings.Fields(f.text(name))
	// The fourth field counts tasks. Only a stub, such as gVisor's, has none.
	if len(fields) < 3 || len(fields) > 3 && fields[3] == "0/0" {
		return
	}
	load1, ok1 := parseAmount(fields[0])
	load5, ok5 := parseAmount(fields[1])
	load15, ok15 := parseAmount(fields[2])
	if ok1 && ok5 && ok15 {
		s.Load1, s.Load5, s.Load15, s.Sources.Load = load1, load5, load15, sourceOf(name)
	}
}

// pressure returns the "some avg10" figure, as a share, of the first of these
// pressure stall files that has one.
func (f files) pressure(names ...string) (float64, Source) {
	for _, name := range names {
		first, _, _ := strings.Cut(f.table(name).field("some"), " ")
		text, found := strings.CutPrefix(first, "avg10=")
		if percent, ok := parseAmount(text); found && ok && percent <= 100 {
			return percent / 100, sourceOf(name)
		}
	}
	return 0, ""
}
