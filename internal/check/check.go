// Package check collects the faults of a configuration with their places, so
// that one error can list them all and a rule file can point at their lines.
package check

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Path leads from the top of a configuration to a field. Each step is a rule
// file key, a map key or an [Index].
type Path []string

// Index returns the step to element i of a list.
func Index(i int) string { return "[" + strconv.Itoa(i) + "]" }

// String returns a form such as resources."GET /search".rate_limit[1].limit.
func (p Path) String() string {
	var b strings.Builder
	for _, step := range p {
		if isIndex(step) {
			b.WriteString(step)
			continue
		}
		if b.Len() > 0 {
			b.WriteByte('.')
		}
		if step == "" || strings.ContainsFunc(step, needsQuotes) {
			step = strconv.Quote(step)
		}
		b.WriteString(step)
	}
	return b.String()
}

// Quoted lists a user's names for a message.
func Quoted(names []string) string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = strconv.Quote(name)
	}
	return strings.Join(all, ", ")
}

func isIndex(step string) bool {
	i, err := strconv.Atoi(strings.Trim(step, "[]"))
	return err == nil && step == Index(i)
}

func needsQuotes(r rune) bool {
	return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// A Fault is one thing wrong with a configuration.
type Fault struct {
	Path    Path
	Message string
}

// maxFaults bounds the memory that a large configuration with many faults takes.
const maxFaults = 1000

// Faults is the faults found, up to the first thousand. The zero value is ready to use.
type Faults []Fault

// Error lists the errors, one per line.
func (f Faults) Error() string {
	lines := make([]string, len(f))
	for i, fault := range f {
		lines[i] = fault.Message
		if len(fault.Path) > 0 {
			lines[i] = fault.Path.String() + ": " + fault.Message
		}
	}
	return strings.Join(lines, "\n")
}

// Err returns f as an error, or nil if it is empty.
func (f Faults) Err() error {
	if len(f) == 0 {
		return nil
	}
	return f
}

// Add notes a fault in the field with this rule file key. An empty key stands
// for the section as a whole.
func (f *Faults) Add(key, format string, args ...any) {
	fault := Fault{Message: fmt.Sprintf(format, args...)}
	if key != "" {
		fault.Path = Path{key}
	}
	if len(*f) < maxFaults {
		*f = append(*f, fault)
	}
}

// Nest notes the faults in err, which may be nil, as lying under path.
func (f *Faults) Nest(err error, path ...string) {
	inner, ok := errors.AsType[Faults](err)
	if !ok && err != nil {
		inner = Faults{{Message: err.Error()}}
	}
	for _, fault := range inner[:min(len(inner), max(maxFaults-len(*f), 0))] {
		*f = append(*f, Fault{append(append(Path{}, path...), fault.Path...), fault.Message})
	}
}

// MaxDuration is the longest duration that a rule may hold. It keeps sums of
// them far from overflow.
const MaxDuration = 366 * 24 * time.Hour

// MaxCalls is the largest count of calls that every rule may hold. It fits an
// int on any platform.
const MaxCalls = 1_000_000_000

// Duration notes a fault unless d is from 0 to MaxDuration.
func (f *Faults) Duration(key string, d time.Duration) {
	switch {
	case d < 0:
		f.Add(key, "must not be negative, not %v", d)
	case d > MaxDuration:
		f.Add(key, "must be at most %v, not %v", MaxDuration, d)
	}
}

// Count notes a fault unless n is from 0 to most.
func (f *Faults) Count(key string, n, most int) {
	switch {
	case n < 0:
		f.Add(key, "must not be negative, not %d", n)
	case n > most:
		f.Add(key, "must be at most %d, not %d", most, n)
	}
}

// RuleCount reports whether a list may hold n rules, and notes a fault if not.
func (f *Faults) RuleCount(key string, n int) bool {
	const most = 64 // every call goes through the whole list
	if n > most {
		f.Add(key, "must list at most %d rules, not %d", most, n)
	}
	return n <= most
}

// Ratio notes a fault unless r is from 0 to 1.
func (f *Faults) Ratio(key string, r float64) {
	switch {
	case r > 1 && r <= 100:
		f.Add(key, "must be from 0 to 1, not %v; for a percentage write %v%%", r, r)
	case !(r >= 0 && r <= 1): // NaN too
		f.Add(key, "must be from 0 to 1, not %v", r)
	}
}
