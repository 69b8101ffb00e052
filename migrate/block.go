package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spillway/spillway/internal/check"
)

// A value is one field of the original, as it was written.
type value struct {
	name  string
	text  string
	file  string
	place string   // the file and where in it
	from  string   // the placeholder that text was filled from, if any
	items []*block // the objects in a JSON field
}

// A block is the fields of one rule of the original. Its getters report a bad
// value as a fault and return the default. It knows which fields have been read,
// so that the rest can be named, and holds notes until the rule has a path.
type block struct {
	im     *importer
	file   string
	place  string
	values map[string]value // by folded name
	read   map[string]bool
	notes  []Note
}

func (im *importer) newBlock(file, place string) *block {
	return &block{im: im, file: file, place: place, values: map[string]value{}, read: map[string]bool{}}
}

var separators = strings.NewReplacer("-", "", "_", "")

// fold makes camelCase, kebab-case and snake_case the same.
func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

func (b *block) set(v value) {
	if key := fold(v.name); len(b.values) < maxFields || b.has(key) {
		b.values[key] = v
	} else {
		b.im.fail(b.place, "a rule has more than %d settings", maxFields)
	}
}

// over returns a block with b's fields and, where b has none, base's. Either may be nil.
func (b *block) over(base *block) *block {
	top := cmp.Or(b, base)
	merged := top.im.newBlock(top.file, top.place)
	for _, layer := range []*block{base, b} {
		if layer != nil {
			maps.Copy(merged.values, layer.values)
		}
	}
	return merged
}

func (b *block) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, ok := b.values[fold(name)]; return ok })
}

func (b *block) get(name string) (value, bool) {
	key := fold(name)
	v, ok := b.values[key]
	if ok && !b.read[key] && v.from != "" {
		b.warn("%s was %s and is now fixed at %s", v.name, clip(v.from), clip(v.text))
	}
	b.read[key] = true
	return v, ok
}

// skip passes over fields that have no bearing on any decision.
func (b *block) skip(names ...string) {
	for _, name := range names {
		b.read[fold(name)] = true
	}
}

func (b *block) require(name string) {
	if !b.has(name) {
		b.im.fail(b.place, "%s is missing", name)
	}
}

func (b *block) reject(v value, want string) {
	b.im.fail(v.place, "%s must be %s, not %.40q", v.name, want, v.text)
}

func (b *block) text(name, otherwise string) string {
	if v, ok := b.get(name); ok {
		return v.text
	}
	return otherwise
}

// most bounds every number, so that it fits an int and, as seconds, a Duration.
const most = math.MaxInt32

func (b *block) number(name string, otherwise, low, high float64) float64 {
	v, ok := b.get(name)
	if !ok {
		return otherwise
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(v.text), 64)
	if err != nil || !(n >= low && n <= high) {
		b.reject(v, "a number "+span(low, high))
		return otherwise
	}
	return n
}

func (b *block) whole(name string, otherwise, low, high int) int {
	v, ok := b.get(name)
	if !ok {
		return otherwise
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(v.text), 64)
	if err != nil || n != math.Trunc(n) || n < float64(low) || n > float64(high) {
		b.reject(v, "a whole number "+span(float64(low), float64(high)))
		return otherwise
	}
	return int(n)
}

// limit reads a number of calls at once. Java's files say "no limit" with the
// largest int, which is more than a rule may hold.
func (b *block) limit(name string, otherwise, low int) int {
	return b.atMost(name, b.whole(name, otherwise, low, most), check.MaxCalls)
}

func (b *block) atMost(name string, n, largest int) int {
	if n > largest {
		b.explain("%s %d is cut to the most that a rule may hold.", name, n)
	}
	return min(n, largest)
}

func span(low, high float64) string {
	if low == -most {
		return fmt.Sprintf("up to %.0f", high)
	}
	return fmt.Sprintf("from %v to %.0f", low, high)
}

// count reads a duration that is written as a whole number of units.
func (b *block) count(name string, unit time.Duration, otherwise, low int) time.Duration {
	return time.Duration(b.whole(name, otherwise, low, most)) * unit
}

func (b *block) flag(name string, otherwise bool) bool {
	v, ok := b.get(name)
	if !ok {
		return otherwise
	}
	switch strings.ToLower(strings.TrimSpace(v.text)) {
	case "true", "yes", "on", "1":
		return true
	case "false", "no", "off", "0":
		return false
	}
	b.reject(v, "true or false")
	return otherwise
}

// choice returns one of options. The first is the default.
func (b *block) choice(name string, options ...string) string {
	v, ok := b.get(name)
	if !ok {
		return options[0]
	}
	i := slices.IndexFunc(options, func(option string) bool { return fold(option) == fold(v.text) })
	if i < 0 {
		b.reject(v, "one of "+strings.Join(options, ", "))
	}
	return options[max(i, 0)]
}

var (
	plainDuration = regexp.MustCompile(`^\+?(\d+)(ns|us|ms|s|m|h|d|)$`)
	isoDuration   = regexp.MustCompile(`^p(?:(\d+)d)?(?:t((?:\d+h)?(?:\d+m)?(?:\d+(?:[.,]\d+)?s)?))?$`)
)

// duration reads a duration as Spring does: a bare number is milliseconds.
func (b *block) duration(name string, otherwise, low time.Duration) time.Duration {
	v, ok := b.get(name)
	if !ok {
		return otherwise
	}
	var days, rest string
	text := strings.ToLower(v.text)
	if m := plainDuration.FindStringSubmatch(text); m != nil && m[2] == "d" {
		days = m[1]
	} else if m != nil {
		rest = m[1] + cmp.Or(m[2], "ms")
	} else if m := isoDuration.FindStringSubmatch(text); m != nil {
		days, rest = m[1], strings.ReplaceAll(m[2], ",", ".")
	}
	n, dayErr := strconv.ParseUint(cmp.Or(days, "0"), 10, 9)
	d, err := time.ParseDuration(cmp.Or(rest, "0"))
	total := time.Duration(n)*24*time.Hour + d
	if days+rest == "" || dayErr != nil || err != nil || total < low || total > check.MaxDuration {
		b.reject(v, fmt.Sprintf("a duration from %v to a year, such as 500, 500ms or PT0.5S", low))
		return otherwise
	}
	return total
}

// explain says why a value of the rule being made is as it is.
func (b *block) explain(format string, args ...any) {
	b.notes = append(b.notes, Note{File: b.file, Text: fmt.Sprintf(format, args...)})
}

// warn says how the rule being made differs from the original.
func (b *block) warn(format string, args ...any) {
	b.notes = append(b.notes, Note{File: b.file, Text: fmt.Sprintf(format, args...), Warning: true})
}

// lose names those of the fields that are set, which cannot be carried over.
func (b *block) lose(advice string, names ...string) {
	var lost []string
	for _, name := range names {
		if v, ok := b.get(name); ok && v.text != "" && len(b.im.faults) == 0 {
			lost = append(lost, clip(v.name)+" = "+clip(v.text))
		}
	}
	if lost != nil {
		b.warn("not carried over: %s; %s", strings.Join(lost, "; "), advice)
	}
}

// loseRest names the fields that nothing has read. Call it once the rule is made.
func (b *block) loseRest() {
	b.lose("the importer does not know this setting", b.unread()...)
}

func (b *block) unread() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.values)), func(key string) bool { return b.read[key] })
}

// placeNotes hands over the notes made so far, as being about the rule at path.
func (b *block) placeNotes(path ...string) {
	for _, note := range b.notes {
		note.Path = path
		b.im.note(note)
	}
	b.notes = nil
}
