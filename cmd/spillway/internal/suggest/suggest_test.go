package suggest_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway/cmd/spillway/internal/replay"
)

// steady returns a log of ten calls a second. Line gives the rest of each line.
func steady(columns string, calls int, line func(i int) string) []replay.File {
	text := []byte("time," + columns + "\n")
	for i := range calls {
		text = fmt.Appendf(text, "%d,%s\n", 1000*midnight+100*i, line(i))
	}
	return inMemory(text)
}

const usual = "resource,duration_ms,status"

func TestAnOutageDoesNotBecomeTheNorm(t *testing.T) {
	t.Parallel()
	healthy := func(i int) string { return fmt.Sprintf("db,%d,200", 50+i%100) }
	_, want := fitted(t, steady(usual, 12_000, healthy))
	for _, outage := range []struct {
		line     string
		from, to int
	}{
		{"db,1,500", 1000, 9000}, {"db,30000,504", 3003, 3303}, {"db,30000,200", 3003, 6007},
		{"db,30000,200", 3007, 3057}, {"db,60000,499", 0, 2000}, {"db,9000,200", 11_000, 12_000},
	} {
		result, got := fitted(t, steady(usual, 12_000, func(i int) string {
			if outage.from <= i && i < outage.to {
				return outage.line
			}
			return healthy(i)
		}))
		g, w := got.Resources["db"], want.Resources["db"]
		if *g.Timeout != *w.Timeout || *g.Bulkhead.MaxConcurrent != *w.Bulkhead.MaxConcurrent || g.Breaker[0] != w.Breaker[0] || strings.Count(result.RuleFile(), "Left out as an outage") != 1 {
			t.Errorf("%v: got\n%s", outage, result.RuleFile())
		}
	}
}

func TestSomeResourcesGetNoRuleAndAreToldWhy(t *testing.T) {
	result, rules := fitted(t, steady(usual+",inbound", 3000, func(i int) string {
		if i%100 == 0 {
			return "rare,5,200,false"
		}
		return []string{"broken,5,500,false", "served,5,200,true"}[i%2]
	}))
	for _, said := range []string{`"rare": No rule: too few normal calls (30)`, "No breaker: 100% of calls fail", "No bulkhead: the calls are inbound"} {
		if !strings.Contains(result.RuleFile(), said) {
			t.Errorf("no %q in\n%s", said, result.RuleFile())
		}
	}
	if served := rules.Resources["served"]; len(rules.Resources) != 1 || served.Bulkhead != nil || served.Breaker == nil {
		t.Errorf("got\n%s", result.RuleFile())
	}
}

func TestRawPathsBecomeRoutes(t *testing.T) {
	word := func(i int) string { return strings.Map(func(r rune) rune { return r - '0' + 'k' }, fmt.Sprint(i)) }
	result, rules := fitted(t, steady("method,path,duration_ms,status", 4000, func(i int) string {
		return []string{
			"GET,/", fmt.Sprintf("GET,/items/%d?v=2", i), fmt.Sprintf("PUT,/items/%d/tags/%032x", i, i), "GET,/users/" + word(i),
			"GET,/users/me", "GET,/repos/" + word(i) + "/" + word(i+1), "GET,/" + word(i) + ".php", "GET,/v2/search",
		}[i%8] + ",5,200"
	}))
	want := []string{"GET /items/{id}", "GET /repos/{id}/{id2}", "GET /users/me", "GET /users/{id}", "GET /v2/search", "GET /{$}", "PUT /items/{id}/tags/{id2}"}
	if got := slices.Sorted(maps.Keys(rules.Resources)); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if file := result.RuleFile(); strings.Count(file, "# 500 normal calls") != len(want) || strings.Count(file, "lost of 500 ") != len(want) {
		t.Errorf("the fit or the replay missed some calls:\n%s", file)
	}
}

func TestNamesStayText(t *testing.T) {
	names := []string{"*", "a: {b}\n# c", "订单 \x1b[2J\u2028.", "<<", "null", strings.Repeat("\t.", 500), `a"b\`}
	_, rules := fitted(t, steady(usual, 300*len(names), func(i int) string {
		return `"` + strings.ReplaceAll("x"+names[i%len(names)], `"`, `""`) + `",5,200`
	}))
	for _, name := range names {
		if rules.Resources["x"+strings.ReplaceAll(name, "*", `\*`)].Timeout == nil {
			t.Errorf("%q has no rules", name)
		}
	}
}

func TestEachInstanceFillsItsOwnWindow(t *testing.T) {
	var files []replay.File
	for range 5 {
		files = append(files, steady(usual, 600, func(int) string { return "db,5,200" })...)
	}
	result, rules := fitted(t, files)
	if b := rules.Resources["db"].Breaker[0]; b.Window != 10*time.Second || !strings.Contains(result.RuleFile(), "Quiet times have 10/s") {
		t.Errorf("got\n%s", result.RuleFile())
	}
}

func TestABusyHoursClumpsDoNotSlowTheBreakerAtNight(t *testing.T) {
	text, at := []byte("time,"+usual+"\n"), 1000*midnight
	for i := range 4000 {
		status, gap := 200, 50 // 20 calls a second, and then one in 2 s
		if i%500 >= 250 && i%500 < 290 && i < 3500 {
			status = 500
		} else if i >= 3500 {
			gap = 2000
		}
		at += gap
		text = fmt.Appendf(text, "%d,db,5,%d\n", at, status)
	}
	result, rules := fitted(t, inMemory(text))
	if b := rules.Resources["db"].Breaker[0]; b.Window == 0 || b.Window > 90*time.Second {
		t.Errorf("got\n%s", result.RuleFile())
	}
}

func TestEnoughCallsCanHangToOpenTheBreaker(t *testing.T) {
	text := []byte("time," + usual + "\n")
	for i := range 1000 { // slow calls, 20 s apart, with a run of 12 failures in every 100
		text = fmt.Appendf(text, "%d,db,30000,%d\n", 1000*midnight+20_000*i, map[bool]int{true: 500, false: 200}[i%100 < 12])
	}
	result, rules := fitted(t, inMemory(text))
	r := rules.Resources["db"]
	if needed := r.Breaker[0].FailureRatio * float64(r.Breaker[0].WindowCalls); needed <= 20 || float64(*r.Bulkhead.MaxConcurrent) < needed {
		t.Errorf("got\n%s", result.RuleFile())
	}
}
