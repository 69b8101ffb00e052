package migrate_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/spillway/spillway/migrate"
)

func zipOf(t *testing.T, files ...migrate.File) string {
	t.Helper()
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for _, f := range files {
		w, err := archive.Create(f.Name)
		if err == nil {
			_, err = w.Write(f.Data)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestSeveralFilesMerge(t *testing.T) {
	export := zipOf(t, file(".metadata.yml", "metadata: []"), file("GROUP/flow", `[{"resource":"a","count":5}]`), file("GROUP/notes.txt", "[draft"))
	result := imported(t, migrate.Options{},
		file("nacos.zip", export),
		file("go.json", `[{"resource":"a","threshold":7}]`),
		file("application.yml", "resilience4j.timelimiter.configs.x.timeoutDuration: 3s"),
		file("more.properties", "resilience4j.timelimiter.instances.a.baseConfig x"),
		file("hystrix.properties", "hystrix.command.a.execution.isolation.thread.timeoutInMilliseconds: 4000"))
	checkFacts(t, result, "a|rate_limit|[0]: limit=5", "a|rate_limit|[1]: limit=7", "a: timeout=3s", "a|breaker: min_calls=20")
	wantWarnings(t, result, "notes.txt holds no rules", "the shorter is kept")
}

func TestFromPicksOneLibrary(t *testing.T) {
	mixed := file("in", `[{"resource":"a","count":9,"threshold":5,"controlBehavior":1}]`)
	checkFacts(t, imported(t, migrate.Options{From: migrate.Sentinel}, mixed), "a|rate_limit: limit=9 warm_up=10s")
	checkFacts(t, imported(t, migrate.Options{From: migrate.SentinelGo}, mixed), "a|rate_limit: limit=5 burst=1")

	result := imported(t, migrate.Options{From: migrate.Resilience4j}, file("in", timeoutKey+"=1s\nhystrix.command.b.fallback.enabled=true"))
	checkFacts(t, result, "a: timeout=1s", "b: timeout=")
	wantWarnings(t, result, "the hystrix settings")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for _, clean := range []string{
		"// note\n[\n{\"resource\":\"订单\",\"grade\":0,\n\t\"count\":3}\n]\n",
		"# note\nresilience4j.bulkhead:\n  instances:\n    订单:\n      maxConcurrentCalls: 3\n",
		"# note\nresilience4j.bulkhead.instances.订单.maxConcurrentCalls = \\\n  3\n",
	} {
		wide, err := utf16.NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{
			clean, "\uFEFF" + clean, wide, "\n\n" + clean + "\n\n", strings.TrimSpace(clean),
			strings.ReplaceAll(clean, "\n", "\r\n"), strings.Replace(clean, "note", "\xb6\xa9\xb5\xa5", 1),
		} {
			checkFacts(t, imported(t, migrate.Options{}, file("in", text)), "订单|bulkhead: max_concurrent=3")
		}
	}
}

func TestBadInputIsRefusedWithItsPlace(t *testing.T) {
	const bulkhead = "resilience4j.bulkhead."
	laughs := "a0: &a0 {x: 1, y: 1}\n"
	for i := range 40 {
		laughs += fmt.Sprintf("a%d: &a%[1]d {x: *a%d, y: *a%[2]d}\n", i+1, i)
	}
	for _, tt := range [][2]string{
		{"", "in: holds no rules"},
		{"server:\n  port: 80", "in: holds no rules"},
		{"[\n{\"resource\":\"a\"\n\"count\":1}]", "in:3: not valid JSON"},
		{"hystrix:\n\tcommand: 1", "in:2: not valid YAML"},
		{`[{"resource":"a","controlBehavior":1}]`, "say which with --from"},
		{`[{"resource":"a","count":1},{"resource":"b","grade":1}]`, "in: rule 2: count is missing"},
		{`[{"grade":1,"count":1}]`, "resource is missing"},
		{`[{"resource":"a","count":"1,5"}]`, `count must be a number from 0 to 1000000000000, not "1,5"`},
		{`[{"resource":"a","grade":1,"count":50,"timeWindow":1}]`, "count must be a number from 0 to 1,"},
		{`[{"resource":"a","grade":2,"count":5}]`, "grade must be"},
		{`[{"resource":"a","paramIdx":0,"count":5,"paramFlowItemList":[3]}]`, "a list of objects"},
		{"[{\"resource\":\"caf\xe9\",\"count\":1}]", "save the file as UTF-8"},
		{`[{"resource":"a","grade":2,"count":5,"timeWindow":99999999}]`, "resources.a.breaker.open_for: must be at most"},
		{"\n" + bulkhead + "instances.a.maxConcurrentCalls: many", "in:2: maxConcurrentCalls must be a whole number"},
		{bulkhead + "instances.a.baseConfig=x", `baseConfig names "x", which is not under configs`},
		{bulkhead + "configs: {x.baseConfig: y, y.baseConfig: x}", "goes in a circle"},
		{"hystrix.command.a.circuitBreaker.enabled=maybe", "must be true or false"},
		{"hystrix.command.a.execution.isolation.strategy=FIBER", "must be one of THREAD, SEMAPHORE"},
		{timeoutKey + "=${WAIT}", "${WAIT} has no value and no default"},
		{timeoutKey + "=${WAIT:1s", "has no end"},
		{"x=${x}\n" + timeoutKey + "=${x}", "go in a circle"},
		{"spring.profiles: a\n" + timeoutKey + ": 1\n---\nspring.profiles: b\n" + timeoutKey + ": 2", "choose one with --profile"},
		{bulkhead + "instances.a:\n  maxConcurrentCalls: {{ .Values.calls }}", `in:2: maxConcurrentCalls must be a whole number from 0 to 2147483647, not "{{`},
		{bulkhead + "instances.a:\n\u00a0\u00a0maxConcurrentCalls: 3", "in:2: a key begins with U+00A0"},
		{"a=1\n#---\nb=2\npath=C:\\users", "Line 4"},
		{laughs, "aliases repeat too many values"},
		{"a: &a {b: *a}", "aliases repeat too many values"},
		{strings.Repeat(" ", 8<<20+1), "larger than 8 MiB"},
		{zipOf(t, file("big", strings.Repeat(" ", 9<<20))), "unpacks to more than 8 MiB"},
	} {
		if _, err := migrate.Import(migrate.Options{}, file("in", tt[0])); err == nil || !strings.Contains(err.Error(), tt[1]) {
			t.Errorf("%.80q: got %v, want %q", tt[0], err, tt[1])
		}
	}
	for from, want := range map[migrate.Format]string{"polly": "unknown format", migrate.Hystrix: "holds no hystrix rules"} {
		if _, err := migrate.Import(migrate.Options{From: from}, file("in", `[{"resource":"a","count":1}]`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("from %s: got %v, want %q", from, err, want)
		}
	}
}

func TestNothingIsDroppedSilently(t *testing.T) {
	const known = timeoutKey + ": 1s\n"
	for in, want := range map[string]string{
		known + "spring:\n  resilience4j.retry.instances.a.maxAttempts: 5":                                   "spring.resilience4j.retry.instances.a.maxAttempts = 5",
		known + "RESILIENCE4J_RETRY_INSTANCES_A_MAXATTEMPTS: 5":                                              "A_MAXATTEMPTS = 5",
		known + "spring.cloud.sentinel.flow.cold-factor: 5":                                                  "set cold_factor",
		known + "spring.config.activate.on-cloud-platform: kubernetes":                                       "cloud platform kubernetes",
		"resilience4j.retry.instances.a.maxAttempts: ${ATTEMPTS:}":                                           "counts as not set",
		"resilience4j.retry.instances.a.max-retry-attempts: 5":                                               "rename it maxAttempts",
		"hystrix: {command.default.execution.isolation.strategy: SEMAPHORE, threadpool.default.coreSize: 7}": "coreSize = 7",
		`[{"resource":"a","grade":0,"count":5,"clusterMode":true,"clusterConfig":{"thresholdType":1}}]`:      "clusterMode",
		`{"one":{"resource":"a","count":5},"two":{"name":"b","count":3}}`:                                    `"name":"b"`,
	} {
		wantWarnings(t, imported(t, migrate.Options{}, file("in", in)), want)
	}
}

func TestRulesAreFoundWhereverTheOriginalFindsThem(t *testing.T) {
	const inEU = "\n---\nspring.config.activate.on-profile: eu\n" + timeoutKey + ": 2s"
	for _, in := range []string{
		timeoutKey + ": 1s\nspring.profiles.include: [eu]" + inEU,
		timeoutKey + ": 1s\nspring.profiles.default: eu" + inEU,
		timeoutKey + ": 1s\nspring.profiles: {active: prod, group: {prod: [live], live: [prod, eu]}}" + inEU,
		"a=1\n\ufeff" + timeoutKey + "=2s",
		"key: &k " + timeoutKey + "\n*k : 2s",
		`{"code":0,"message":"success","data":"` + timeoutKey + `=2s"}`,
	} {
		checkFacts(t, imported(t, migrate.Options{}, file("in", in)), "a: timeout=2s")
	}
}

func TestASmallFileCannotMultiplyWithoutEnd(t *testing.T) {
	times := func(n int, format string) string {
		var b strings.Builder
		for i := range n {
			fmt.Fprintf(&b, format, i)
		}
		return b.String()
	}
	const retry = "resilience4j.retry."
	wrapped := `[{"resource":"a","count":1}]`
	for range 3 {
		wrapped = fmt.Sprintf(`{"content":%q,"note":"hystrix"}`, wrapped)
	}
	for _, tt := range [][2]string{
		{times(20_001, "hystrix.command.%d.x=1\n"), "more than 20000 rules"},
		{times(101, retry+"configs.default.f%d=1\n"), "more than 100 settings"},
		{times(1001, "a=%d\n#---\n"), "more than 1000 documents"},
		{times(1001, "a: %d\n---\n"), "more than 1000 documents"},
		{retry + "configs.default.retryExceptions=" + times(9000, "e%d,") + times(2100, "\n"+retry+"instances.%d.maxAttempts=2"), "notes on it come to more than 8 MiB"},
		{"x=" + times(2000, "%d") + "\n" + timeoutKey + "=${x}", "longer than 4096 bytes"},
		{timeoutKey + "=1\nspring.profiles.active=" + times(101, "p%d,"), "more than 100 are active"},
		{"[" + times(200, `{"resource":"a","count":%d},`) + "]", "resources.a.rate_limit"},
		{"[" + strings.Repeat("{},", 500_001), "more than 500000 lines or items"},
		{wrapped, "too deep"},
		{"[" + strings.Repeat(`/* "" `, 100_000), "not valid JSON"},
	} {
		if _, err := migrate.Import(migrate.Options{}, file("in", tt[0])); err == nil || !strings.Contains(err.Error(), tt[1]) {
			t.Errorf("%.80q: got %.200v, want %q", tt[0], err, tt[1])
		}
	}
}
