package rulefile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/overload"
	"github.com/spillway/spillway/ratelimit"
	"github.com/spillway/spillway/rulefile"
)

const sample = `# Rules for the café.
version: 1
overload:
  exempt: ["GET /healthz"]
resources:
  reviews:
    timeout: 300ms # each attempt
    breaker: {window: 10s, failure_ratio: 0.29}
    bulkhead: {max_concurrent: 0}
  "GET /搜索":
    rate_limit:
      - {limit: 500, burst: 50}
      - {limit: 2.5, key: user, overrides: {"007": 10}}
    dry_run: true
`

const sampleJSON = `{
	"$schema": "rules.schema.json",
	"version": 1,
	"overload": {"exempt": ["GET \/healthz"]},
	"resources": {
		"reviews": {"timeout":"300ms", "breaker":{"window":"10s","failure_ratio":"29%"}, "bulkhead": {"max_concurrent": 0}},
		"GET /\u641c\u7d22": {
			"rate_limit": [{"limit": 5e2, "burst": 50.0}, {"limit": 2.5, "key": "user", "overrides": {"007": 10}}],
			"dry_run": true
		}
	}
}`

var sampleRules = spillway.Rules{
	Version:  1,
	Overload: &overload.Config{Exempt: []string{"GET /healthz"}},
	Resources: map[string]spillway.ResourceRules{
		"reviews": {
			Timeout:  new(300 * time.Millisecond),
			Breaker:  []breaker.Config{{Window: 10 * time.Second, FailureRatio: 0.29}},
			Bulkhead: &bulkhead.Config{MaxConcurrent: new(0)},
		},
		"GET /搜索": {
			RateLimit: []ratelimit.Config{{Limit: new(500.0), Burst: 50}, {Limit: new(2.5), Key: "user", Overrides: map[string]float64{"007": 10}}},
			DryRun:    new(true),
		},
	},
}

func mustParse(t *testing.T, text string) spillway.Rules {
	t.Helper()
	rules, err := rulefile.Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse: %v\n%s", err, text)
	}
	return rules
}

func utf16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestEverySpellingGivesTheSameRules(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	for name, text := range map[string]string{
		"plain":             sample,
		"Windows":           "\ufeff" + crlf,
		"UTF-16LE":          utf16(t, unicode.LittleEndian, crlf),
		"UTF-16BE":          utf16(t, unicode.BigEndian, sample),
		"JSON with tabs":    sampleJSON,
		"JSON from Windows": "\ufeff" + strings.ReplaceAll(sampleJSON, "\n", "\r\n"),
		"document markers":  "---\n" + sample + "---\n",
		"percentage":        replace("0.29", "29%"),
		"spaces":            replace("0.29", "29 %", "300ms", "300 ms"),
		"quoted":            replace("500", `"500"`, "true", `"True"`, "50}", "'50'}"),
		"leading zero":      replace("burst: 50", "burst: 050", `"007"`, "007"),
		"yes":               replace("true", "yes"),
		"list of one":       replace("{window: 10s, failure_ratio: 0.29}", "[{window: 10s, failure_ratio: 0.29}]"),
		"one for a list":    replace(`["GET /healthz"]`, "GET /healthz"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustParse(t, text); !reflect.DeepEqual(got, sampleRules) {
				t.Errorf("got  %+v\nwant %+v", got, sampleRules)
			}
		})
	}
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	got := mustParse(t, `
x-quick: &quick {open_for: 1s, probes: 2}
x-wary: &wary {probes: 9, min_calls: 5}
resources:
  a: &a
    timeout: 1s
    breaker: {min_calls: 7, <<: [*quick, *wary]}
  b:
    <<: *a
    timeout: 2s
  c: *a
`)
	want := mustParse(t, `
resources:
  a: {timeout: 1s, breaker: {open_for: 1s, probes: 2, min_calls: 7}}
  b: {timeout: 2s, breaker: {open_for: 1s, probes: 2, min_calls: 7}}
  c: {timeout: 1s, breaker: {open_for: 1s, probes: 2, min_calls: 7}}
`)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestNamesAreKeptAsWritten(t *testing.T) {
	for text, want := range map[string]string{
		`{"resources": {"\ud83d\ude42": {}}}`:   "🙂",
		`{"resources": {"\\ud83d\\ude42": {}}}`: `\ud83d\ude42`,
		`resources: {'\ud83d\ude42': {}}`:       `\ud83d\ude42`,
		`resources: {"“a”": {}}`:                "“a”",
		`resources: {!!str 5: {}}`:              "5",
		"resources:\n  /*: {}":                  "/*",
		"resources:\n  GET /a/{id}: {}":         "GET /a/{id}",
	} {
		if _, ok := mustParse(t, text).Resources[want]; !ok {
			t.Errorf("%s has no resource %q", text, want)
		}
	}
}

func TestEmptyListIsNotAnAbsentOne(t *testing.T) {
	a := mustParse(t, "resources: {a: {breaker: []}}").Resources["a"]
	if a.Breaker == nil || len(a.Breaker) != 0 || a.RateLimit != nil {
		t.Errorf("breaker = %#v, rate_limit = %#v", a.Breaker, a.RateLimit)
	}
}

func TestOneErrorListsEveryFault(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	write(t, path, `resources:
  a:
    timeout: 300
    braker: {}
    bulkhead:
      max_wait: -1s
  "GET /b":
    breaker:
      - probes: 1.5
      - open_for: 1s
        failure_ratio: 50
    pool: db
    pool: db
`)
	rules, err := rulefile.Load(path)
	if !reflect.DeepEqual(rules, spillway.Rules{}) {
		t.Errorf("half of the rules were returned: %+v", rules)
	}
	faults, _ := errors.AsType[spillway.RuleErrors](err)
	want := []string{
		":3: resources.a.timeout: 300 has no unit; write 300ms or 300s",
		":4: resources.a.braker: unknown key; did you mean breaker?",
		":5: resources.a.bulkhead.max_concurrent: is required",
		":6: resources.a.bulkhead.max_wait: must not be negative",
		`:9: resources."GET /b".breaker[0].probes: must be a whole number`,
		`:11: resources."GET /b".breaker[1].failure_ratio: must be from 0 to 1`,
		`:12: resources."GET /b".pool: there is no "db"`,
		`:13: resources."GET /b".pool: is written twice; the first is on line 12`,
	}
	if len(faults) != len(want) {
		t.Fatalf("got %d faults, want %d:\n%v", len(faults), len(want), err)
	}
	for i, fault := range faults {
		if !strings.HasPrefix(fault.Error(), path+want[i]) {
			t.Errorf("got  %v\nwant %s", fault, path+want[i])
		}
	}
}

// Each of these has one cause, and so must give one fault.
var faulty = []struct{ text, want string }{
	{"", "the file is empty"},
	{"# nothing yet\n---\n", "the file is empty"},
	{"version: 2\nshiny: true", "line 1: version: this release reads version 1, not 2"},
	{"version: one", "line 1: version: must be a whole number"},
	{"version: 1\n---\nversion: 1", "line 2: a second document"},
	{"- a\n- b", "this is not a rule file"},
	{"version: 1\nresources:\n", "line 2: resources: has no value"},
	{"resources:\n  a:\n    breaker:\n", "line 3: resources.a.breaker: has no value; remove it, or give it keys indented under it, {} for the defaults"},
	{"resources:\n  a:\n    bulkhead:\n", "line 3: resources.a.bulkhead: has no value"},
	{`{"resources": {"a": {"timeout": null}}}`, "resources.a.timeout: has no value"},
	{"resources:\n  *: {}", `line 2: not valid YAML or JSON: did not find expected alphabetic or numeric character; a name that starts with * needs quotes`},
	{"resources:\n\ta: {}", "line 2: not valid YAML or JSON: found character that cannot start any token; indent with spaces"},
	{"resources:\n  a: {timeout: 1s\n", "from line 2"},
	{"version: 1\n# caf\xe9 au lait\n", "line 2: invalid trailing UTF-8 octet (value: 32); save the file as UTF-8"},
	{"resources:\n  a: {}\n  a: {}", "line 3: resources.a: is written twice; the first is on line 2"},
	{"resources:\n  [a, b]: {}", "line 2: resources: a key must be plain text"},
	{"resources: {a: {<<: 3}}", "only a section can be merged"},
	{"resources: &r {a: {<<: *r}}", "the alias *r contains itself"},
	{"resources: {a: {rateLimit: {limit: 1}}}", "did you mean rate_limit?"},
	{"resources: {a: {bulkhead: {max_concurent: 1}}}", "did you mean max_concurrent?"},
	{"resources: {a: {bulkhead: {max_concurrent: many}}}", `must be a whole number, not "many"`},
	{"resources: {a: {bulkhead: {max_concurrent: 99999999999999999999}}}", "is too large"},
	{"resources: {a: {bulkhead: {max_concurrent:5}}}", "put a space after the colon"},
	{"resources: {a: {rate_limit: {limit: 1,000}}}", "write 1000 or 0.5"},
	{"resources: {a: {rate_limit: {limit: 50%}}}", `must be a number, not "50%"`},
	{"resources: {a: {rate_limit: {limit: .inf}}}", "must be a number"},
	{"resources: {a: {open_for: 1s}}", "it belongs in breaker"},
	{"timeout: 1s", "it belongs in resources.NAME"},
	{"resources: {a: {x-note: hello}}", "unknown key; the keys here are timeout, "},
	{"resources: {a: {timeout: 1d}}", "units: ns, us, ms, s, m, h"},
	{"resources: {a: {timeout: 1 500ms}}", "must be a duration"},
	{"resources: {a: {timeout: [1s]}}", "not a list"},
	{"resources: {a: {dry_run: maybe}}", "must be true or false"},
	{"resources: {a: {retry: 3}}", "must be a section with keys such as attempts"},
	{"resources:\n  a:\n    breaker:\n      - window: 1s\n        probes: -1", "line 5: resources.a.breaker[0].probes: must not be negative"},
	{"overload:\n  exempt: ''", "line 2: overload.exempt: must not be empty"},
	{"resources:\n  - name: a", `line 1: resources: must be a section of "name: value" lines, not a list`},
	{"resources:\n  a: {}\n  timeout: 1s", "timeout is read as a name here; indent it"},
	{"resources:\n  a: {}\n  breaker:\n    probes: 2", "line 4: resources.breaker.probes: unknown key; breaker is read as a name here"},
	{"resources:\n  a:\n    timeout:1s", "put a colon and a space after timeout"},
	{"resources:\n  a:\n    timeout：1s", "put a colon and a space after timeout"},
	{"resources:\n  a:\n    timeout:1s\n    deadline: 2s", "ends in a colon and a space"},
	{"resources:\n  a:\n    timeout: 1s\n   deadline: 2s", "check this line's indentation"},
	{"resources: {a: {breaker: true}}", "write {} for the defaults"},
	{"overload: {enabled: false}", "off with disabled: true"},
	{"resources: {a: {circuit_breaker: {}}}", "did you mean breaker?"},
	{"resources: {a: {callers: {allow: true}}}", "must be a name, not true"},
	{"resources: {a: {callers: {allow: !include callers.yaml}}}", `"!include" is a YAML tag`},
	{"resources:\n  “GET /a”: {}", "line 2: “GET /a” has curly quotes"},
	{"resources:\n\u00a0\u00a0a: {}", "line 2: has U+00A0 in place of a plain space"},
	{"{\"resources\": {\n  // the database\n  \"a\": {}}}", "line 2: \"// the database \\\"a\\\"\" would be read as a name; a comment starts with #"},
	{`{"resources": {/*old*/ "a": {}}}`, "a comment starts with #"},
	{"{\"version\": 1 // note: new\n}", "a comment starts with #"},
	{`resources: {"a\*": {}}`, "put single quotes around"},
	{"overload: {exempt: [GET /items/{id}]}", "put quotes around a name with braces"},
	{"resources:\n<<<<<<< HEAD\n  a: {}\n=======\n  b: {}\n>>>>>>> main", "merge conflict"},
	{"x-a: &a {probes: 1, probes: 2}\nresources: {a: {breaker: {probes: 3, <<: *a}}}", "is written twice"},
	{"resources: {!!binary /g==: {}}", "is a YAML tag"},
	{"```yaml\nversion: 1\n```", "remove the ``` lines"},
	{"version:\u00a01\nresources: {}", "a no-break or wide space"},
	{"resources: {a: {rate_limit: {limit: many, burst: 5}}}", "limit: must be a number"},
	{"resources: {a: {breaker: {slowCall: 1s, slow_ratio: 0.5}}}", "did you mean slow_call?"},
	{"// exported\n{\n  \"version\": 1\n}", "a comment starts with #"},
	{strings.Repeat("[", 1000), "depth"},
}

func TestFaultsNameTheirCause(t *testing.T) {
	for _, c := range faulty {
		_, err := rulefile.Parse([]byte(c.text))
		if faults, _ := errors.AsType[spillway.RuleErrors](err); len(faults) != 1 || !strings.Contains(err.Error(), c.want) {
			t.Errorf("Parse(%.80q):\ngot  %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestSizeLimit(t *testing.T) {
	const limit = 8 << 20
	path := filepath.Join(t.TempDir(), "rules.yaml")
	write(t, path, "")
	if err := os.Truncate(path, 1<<30); err != nil {
		t.Fatal(err)
	}
	_, loadErr := rulefile.Load(path)
	_, parseErr := rulefile.Parse(make([]byte, limit+1))
	for _, err := range []error{loadErr, parseErr} {
		if err == nil || !strings.Contains(err.Error(), "8 MiB") {
			t.Errorf("got %v, want the limit named", err)
		}
	}
	if _, err := rulefile.Parse(make([]byte, limit)); err == nil || strings.Contains(err.Error(), "8 MiB") {
		t.Errorf("a file of NULs at the limit: got %v, want it read and found invalid", err)
	}
}

func TestRunawayAliasesAreRefused(t *testing.T) {
	text := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 40; i++ {
		text += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	if _, err := rulefile.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), "line 7: aliases repeat") {
		t.Errorf("got %v", err)
	}
}

func TestManyResourcesMayShareAnAnchor(t *testing.T) {
	var text strings.Builder
	text.WriteString("x-rules: &rules {timeout: 1s, breaker: {probes: 2}, retry: {attempts: 2}}\nresources:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, "  r%d: *rules\n", i)
	}
	if got := len(mustParse(t, text.String()).Resources); got != 10_000 {
		t.Errorf("got %d resources", got)
	}
}

func TestTheListOfFaultsIsBounded(t *testing.T) {
	var text strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&text, "key%d: 1\n", i)
	}
	_, err := rulefile.Parse([]byte(text.String()))
	faults, _ := errors.AsType[spillway.RuleErrors](err)
	if len(faults) != 101 || faults[100].Message != "stopped after 100 errors; there are more" {
		t.Errorf("got %d faults", len(faults))
	}
}

func TestLoadOfAMissingFile(t *testing.T) {
	if _, err := rulefile.Load(filepath.Join(t.TempDir(), "none.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestMarshalRoundTrips(t *testing.T) {
	awkward := spillway.Rules{Version: 1, Overload: &overload.Config{}, Resources: map[string]spillway.ResourceRules{
		"lifted": {Breaker: []breaker.Config{}, Timeout: new(time.Duration(0)), Pool: new(""), DryRun: new(false)},
		"exact":  {Breaker: []breaker.Config{{FailureRatio: 0.5000000000000001, OpenFor: time.Hour, Window: 90 * time.Second, SlowCall: 1001}}},
	}}
	for _, name := range []string{"*", "<<", "null", "~", "no", "1e3", "a: b", "# c", " d ", "e\nf", "[0]", "-", `\*`, "2026-01-02", "🙂"} {
		awkward.Resources[name] = spillway.ResourceRules{Callers: &spillway.CallerRules{Allow: []string{name}}}
	}
	for _, rules := range []spillway.Rules{{Version: 1}, sampleRules, awkward} {
		text, err := rulefile.Marshal(rules, rulefile.Comment{Text: "a\u2028resources: 1\rb"}, rulefile.Comment{Path: []string{"resources", "exact", "breaker", "window"}, Text: "c"})
		if err != nil {
			t.Fatal(err)
		}
		if got := mustParse(t, string(text)); !reflect.DeepEqual(got, rules) {
			t.Errorf("other rules came back from\n%s", text)
		}
	}
	if _, err := rulefile.Marshal(spillway.Rules{Version: 2}); err == nil {
		t.Error("invalid rules were written")
	}
}

// The first release limited only a file's size, and what it stored must open.
func TestALongCommentOrNameIsReadWhole(t *testing.T) {
	const many = 200_000 // several of the parts that a file is read in
	rules := mustParse(t, "# "+strings.Repeat(":", many)+"\nresources: {a: {callers: {deny: ['"+strings.Repeat(",", many)+"', b]}}}")
	if got := rules.Resources["a"].Callers.Deny; len(got) != 2 || len(got[0]) != many {
		t.Errorf("got the callers %.20q", got)
	}
}
