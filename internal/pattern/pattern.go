// Package pattern matches resource names against the patterns of a rule file,
// in which * stands for any run of characters and \* for a star.
package pattern

import (
	"cmp"
	"slices"
	"strings"
)

// A Pattern is the literal parts that lie between a pattern's wildcards.
type Pattern []string

// Parse reads a pattern. Every string is one.
func Parse(text string) Pattern {
	var p Pattern
	escaped := false
	for part := range strings.SplitSeq(text, "*") {
		if last := len(p) - 1; escaped {
			p[last] = strings.TrimSuffix(p[last], `\`) + "*" + part
		} else {
			p = append(p, part)
		}
		escaped = strings.HasSuffix(part, `\`)
	}
	return p
}

// Escape returns the pattern that matches name alone.
func Escape(name string) string { return strings.ReplaceAll(name, "*", `\*`) }

// Exact returns the only name that p matches, if p has no wildcard.
func (p Pattern) Exact() (name string, ok bool) { return p[0], len(p) == 1 }

// Match reports whether p matches the whole of name.
func (p Pattern) Match(name string) bool {
	rest, ok := strings.CutPrefix(name, p[0])
	if !ok || len(p) == 1 {
		return ok && rest == ""
	}
	for _, part := range p[1 : len(p)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p[len(p)-1])
}

// Compare orders patterns from the least specific to the most: by how much
// literal text they have, then by how much of it leads, then alphabetically.
func Compare(a, b Pattern) int {
	return cmp.Or(
		cmp.Compare(len(strings.Join(a, "")), len(strings.Join(b, ""))),
		cmp.Compare(len(a[0]), len(b[0])),
		slices.Compare(a, b),
	)
}
