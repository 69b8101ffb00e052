package ruledoc

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

var texts = []string{
	`%YAML 1.1
--- # a comment, with [ and {
x-shared: &shared {timeout: 1s, breaker: [{}, {probes: 2}, {}]}
resources: &all
  a,b:
    timeout:
      1s

    callers:
      deny:
      - c,d
      -   "e, ] f"
      - one name
        on two lines
      -
      - |
        a: [b,
        c
      - - x
        - y
        - z
      - 'it''s,
        [quoted'
    rate_limit:
      - limit: 1
        per: &second 1s
        key: 用户
      -    limit: 2
           per: *second
           burst: 3
      - {limit: 2,
         key: user, per: 2s}
  "GET /{id": {retry: {attempts: 2, backoff: 1s}, callers: {allow: [a, b, c: d, [e, f, g]]}}
  merged:
    <<: *shared
    deadline: !!str 1s
    &key timeout: >-
      1s
  last: *key
...
---
`,
	`{"version":1,"resources":{"a{":{"timeout":"1s","callers":{"deny":["x,y","\",]","é",""]}},"b":{},"c":{"breaker":[{},{"probes":1},{}]}}}`,
	"{\n\t\"a\": [\n\t\t1,\n\t\t2,\n\t\t3\n\t],\n\t\"b\": {},\n\t\"c\": {\"d\": [[], [[]], []]}\n}\n",
	"? a\n: 1\nb: 2\nc: 3\n? d\n: {? e, f, ? g: h, i}\nj:\n? [k, l, m, n]\n: o\np: q\n",
	"a:\n  [b, c, d, e]: f\n  g: [[h, i, j, k]: l, m]\n",
	"a: \"x\u2028y\"\nb: 1\u0085c: 2\nd: 3\ne: 4\n",
	"a: 1\nb: 2\nc: 3\nd: 4\n  e: 5\nf: 6\n",
	"a: 1\nb: 2\n\n: c: 4\n  d: 5\ne: 6\n",
	"a: [1, 2, 3, 4}\nb: 2\n",
	"a: 1\nb: 2\nc: 3\nd: [1, 2, 3,\n",
	"a: 1\nb: 2\nc: 3\nd: \"4\ne: 5\n",
	"a: 1\nb: 2\nc: 3\nd: \xff\ne: 5\n",
	"a: 1\nb: 2\nc: 3\n---\nd: 4\ne: 5\n",
	"a: &a\n  b: 1\n  c: 2\n  d: 3\n  e: *a\n",
	"a: 1\nb: 2\nc: 3\nd: *e\n",
}

func sameInParts(t *testing.T, text string, size int, sameError bool) {
	t.Helper()
	want, wantFault := parseTree([]byte(text), len(text))
	got, fault := parseTree([]byte(text), size)
	switch {
	case (fault == nil) != (wantFault == nil), sameError && !reflect.DeepEqual(fault, wantFault):
		t.Fatalf("in parts of %d: %v; whole: %v\n%q", size, fault, wantFault, text)
	case fault == nil && (!reflect.DeepEqual(got.pages, want.pages) || got.text.String() != want.text.String()):
		t.Fatalf("in parts of %d, this is read differently:\n%q", size, text)
	}
}

func TestATextIsReadTheSameWhereverItIsCut(t *testing.T) {
	for _, text := range texts {
		for size := 0; size < len(text); size += 1 + size/8 {
			for _, lineBreak := range []string{"\n", "\r\n", "\r"} {
				sameInParts(t, strings.ReplaceAll(text, "\n", lineBreak), size, true)
			}
		}
	}
}

func FuzzParts(f *testing.F) {
	for _, text := range texts {
		f.Add(text, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) { sameInParts(t, text, int(size), false) })
}

// Memory is bounded only if each part can be closed, and most of it blanked.
func TestLittleOfAPartIsKept(t *testing.T) {
	for start, item := range map[string]string{
		"resources:\n":              "  a: {timeout: 1s}\n",
		"# [\nlist:\n":              "- a\n",
		"{":                         "a,",
		"[[[":                       "[[[],[]]],",
		`{"a}":{"b":[`:              `"c",`,
		`{"a":{"b[":{`:              "\"c\": 1,\n",
		"a: [" + `"b","c","d","e,f`: "",
	} {
		part := []byte(start + strings.Repeat(item, 1000))
		root, err := loadPart(part, false)
		if root == nil {
			t.Errorf("%q could not be closed: %v", start, err)
			continue
		}
		_, done := complete(root)
		if kept := strings.Join(strings.Fields(string(blank(part, done))), ""); len(done) == 0 || len(kept) > 60 {
			t.Errorf("%q: kept %.100q", start, kept)
		}
	}
}

func TestAnEarlyErrorEndsTheReading(t *testing.T) {
	part := []byte("a: [b}\n" + strings.Repeat("c: d\n", maxKeySize))
	if _, err := loadPart(part, false); !strings.Contains(fmt.Sprint(err), "did not find expected") {
		t.Errorf("got %v", err)
	}
}
