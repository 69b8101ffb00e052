package explain

import (
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
)

func parse(t *testing.T, text string) ruledoc.File {
	t.Helper()
	file, err := ruledoc.Parse("rules.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

const layeredRules = `
pools: {db: {max_concurrent: 4}}
resources:
  "*": {timeout: 1s, breaker: {}}
  "pay.*": {timeout: 2s, pool: db}
  "*.card": {deadline: 9s, timeout: 3s}
  "pay.c*": {retry: {dry_run: true}}
  "pay.card": {breaker: [], rate_limit: [{limit: 5}, {limit: 9, disabled: true}]}
  'a\*': {timeout: 0s}
`

func TestFileSaysWhatEachEntryDoesAndInherits(t *testing.T) {
	got := strings.Join(strings.Fields(described(parse(t, layeredRules))), " ")
	for _, want := range []string{
		"rules.yaml is valid.",
		"pool db (shared by the resources that name it) at most 4 calls at once",
		"pay.* (a pattern: each resource that matches gets these rules, and is counted separately) timeout each attempt is cut off after 2s breaker opens for 5s",
		`1 probe decides (from "*") pool each call also takes a slot in the pool "db" pay.c*`,
		`breaker none rate_limit admits 5 calls`,
		"rate_limit switched off",
		`; dry run (from "pay.c*") retry_budget`,
		`a\* timeout none`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	if strings.Contains(got, "Other resources") || !strings.Contains(described(parse(t, "version: 1")), "Other resources have no rules") {
		t.Error(`other resources are only measured if there is no "*"`)
	}
}

func TestLayeringAgreesWithTheGuard(t *testing.T) {
	rules := parse(t, layeredRules).Rules
	g, err := spillway.New(spillway.Config{Rules: rules})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	for _, name := range []string{"x", "pay.", "pay.card", "pay.cash", "pay.c.card", "gift.card", "a*", "ab"} {
		want := map[string]string{}
		for _, section := range g.Resource(name).Snapshot().Rules {
			want[section.Key] = section.From
		}
		if got := newEntries(rules).ofName(name).from; !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

func TestEverySectionHasWords(t *testing.T) {
	for _, f := range ruledoc.Fields(reflect.TypeFor[spillway.ResourceRules]()) {
		section := ruledoc.Element(f.Type)
		_, worded := phrases[f.Key]
		if _, speaks := section.MethodByName("String"); !worded && (!speaks || section.Kind() != reflect.Struct) {
			t.Errorf("%s has no phrase and no String method", f.Key)
		}
	}
}

func TestWarnings(t *testing.T) {
	for rules, want := range map[string]string{
		layeredRules: "",
		"resources: {a: {timeout: 0s, bulkhead: {max_concurrent: 1, max_wait: 0s}, retry: {backoff: 0s}}}": "",
		"resources: {a: {rate_limit: {limit: 0, disabled: true}, deadline: 1h}}":                           "",
		"resources: {a: {rate_limit: {limit: 5, key: user, overrides: {bot: 0}}}}":                         "",
		"resources: {'*': {timeout: 5s}, a: {deadline: 1s}}":                                               "",

		"resources:\n  a:\n    rate_limit: {limit: 0}":                                                "rules.yaml:3: resources.a.rate_limit.limit: 0 refuses everything",
		"resources: {a: {breaker: [{}, {failure_ratio: 0}]}}":                                         "breaker[1].failure_ratio: 0 does not turn this off",
		"resources: {a: {retry: {attempts: 0}}}":                                                      "attempts: 0 does not turn this off",
		"resources: {a: {timeout: 300m}}":                                                             "for milliseconds, write 300ms",
		"resources: {a: {timeout: 2s, deadline: 1s}}":                                                 "timeout: 2s is never reached",
		"resources: {a: {timeout: 1s, deadline: 1s, retry: {}}}":                                      "is never retried",
		"resources: {a: {deadline: 1s, retry: {backoff: 2s}}}":                                        "leaves no time to retry",
		"resources: {a: {timeout: 1s, hedge: {after: 1s}}}":                                           "hedge.after: 1s is never reached",
		"resources: {'*': {timeout: 1s}, 'a*': {breaker: {slow_call: 2s}}, ab: {retry: {}}}":          `resources."a*".breaker.slow_call: 2s is never reached, since the timeout is 1s`,
		"resources: {a: {deadline: 1s, bulkhead: {max_concurrent: 1, max_wait: 1s}}}":                 "can use up the whole deadline",
		"resources: {a: {rate_limit: {limit: 1}, breaker: {window: 10s, min_calls: 50}}}":             "this breaker never opens",
		"resources: {a: {rate_limit: {per: 1s}}}":                                                     "has no limit",
		"resources: {a: {callers: {allow: []}}}":                                                      "refuses every caller",
		"resources: {a: {callers: {allow: [x], deny: [x]}}}":                                          "is in both allow and deny",
		"resources:\n  a:\n    callers:\n      deny: x, y":                                            "write [x, y]",
		"resources: {'get /a': {}}":                                                                   "in capitals",
		"resources: {'^a.+': {}}":                                                                     "regular expression",
		"resources: {'a ': {}}":                                                                       "with a space",
		"resources:\n  a: {timeout: 1s}\n  retry: {disabled: true}":                                   "rules.yaml:3: resources.retry: is read as a resource's name",
		"resources: {fallback: {timeout: 1s}, a: {rate_limit: {limit: 1, key: '*'}}}":                 "",
		"resources: {a: {callers: {deny: [x, 'bot*']}}}":                                              `deny[1]: "bot*" is not a pattern here`,
		"resources: {a: {rate_limit: {limit: 1, related: 'b*'}}}":                                     "is not a pattern here",
		"resources: {a: {rate_limit: {limit: 1, callers: []}}}":                                       "applies to every caller",
		"resources: {a: {rate_limit: {limit: 1.000}}}":                                                "1.000 is 1, because",
		"quotas: {q: {limit: 1}}":                                                                     "add quota: q",
		"{quotas: {q: {per: 1s}}, resources: {a: {quota: q}}}":                                        "quotas.q: has no limit",
		"{quotas: {q: {key: user, plans: {pro: 1}}}, resources: {a: {quota: q}}}":                     "",
		"resources: {'GET /a': {retry: {}}}":                                                          "retry: has no effect on an inbound route",
		"resources: {'* /a/*': {hedge: {after: 1s}}}":                                                 "hedge: has no effect on an inbound route",
		"resources: {/shop.Cart/Add: {last_good: {}}}":                                                "only a Loader",
		"resources: {'*': {retry: {}}, 'GET /a': {timeout: 1s}, 'GET /b': {retry: {disabled: true}}}": "",
		"resources: {a: {retry_budget: {ratio: 0.5}}}":                                                "without retry or hedge",
		"pools: {db: {max_concurrent: 1}}":                                                            "no resource uses it",
		"resources: {upstream: {reply: {body: x}}}":                                                   "no effect on outbound calls",
		"overload: {exempt: ['*']}":                                                                   "exempts every inbound call",
		"overload: {exempt: ['GET /up*']}\nresources: {'GET /up': {rate_limit: {limit: 10}}}":         "skip these rules",
	} {
		got := spillway.RuleErrors(Warnings(parse(t, rules)))
		if len(got) != min(len(want), 1) || !strings.Contains(got.Error(), want) {
			t.Errorf("%s:\ngot  %v\nwant %s", rules, got, want)
		}
	}
}

func described(file ruledoc.File) string {
	var b strings.Builder
	_ = File(&b, file) // a Builder never fails
	return b.String()
}

func TestTheListOfWarningsIsBounded(t *testing.T) {
	warnings := Warnings(parse(t, "resources: {a: {callers: {deny: ["+strings.Repeat("a*, ", 500)+"]}}}"))
	if len(warnings) != 101 || warnings[100].Message != "stopped after 100 warnings; there are more" {
		t.Errorf("got %d warnings", len(warnings))
	}
}
