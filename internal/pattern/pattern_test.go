package pattern

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCompareOrdersBySpecificity(t *testing.T) {
	want := []string{"*", "GET *", "*.refund", "payments.*", "payments.*.refund"}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, func(a, b string) int { return Compare(Parse(a), Parse(b)) })
	if !slices.Equal(got, want) {
		t.Errorf("order = %q, want %q", got, want)
	}
}

func FuzzMatch(f *testing.F) {
	for _, seed := range [][2]string{
		{"*", ""}, {"a*", "abc"}, {"a*a", "a"}, {"a*b*c", "abbc"}, {`a\*`, "a*"}, {`a\*`, "ab"}, {`a\b*`, `a\bc`}, {"a", "ab"},
	} {
		f.Add(seed[0], seed[1])
	}
	translate := strings.NewReplacer(`\\\*`, `\*`, `\*`, `.*`, `\\`, `\\`)
	f.Fuzz(func(t *testing.T, text, name string) {
		if exact, ok := Parse(Escape(name)).Exact(); !ok || exact != name {
			t.Errorf("Escape(%q) stands for %q", name, exact)
		}
		if !utf8.ValidString(text) || !utf8.ValidString(name) {
			return
		}
		want := regexp.MustCompile("(?s)^" + translate.Replace(regexp.QuoteMeta(text)) + "$").MatchString(name)
		if got := Parse(text).Match(name); got != want {
			t.Errorf("%q matches %q: %v, want %v", text, name, got, want)
		}
	})
}
