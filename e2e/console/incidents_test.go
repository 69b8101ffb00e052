package console_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"testing"
)

func TestARecordOutlivesAKilledProxy(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "incidents")
	s := newService(t, "--rules", ruleFile(t, shopRules), "--incidents", dir)
	b := open(t, s.page())
	b.click("#tab-incidents", "")
	b.sees("#incidents", "No incident has been recorded")

	s.broken.Store(true)
	s.said(`WARN msg="spillway: trouble".*most common error: HTTP status 500`)
	b.sees("#incidents", "Going on.*upstream")
	s.kill() // with SIGKILL

	out, err := command(t, "incidents", dir).CombinedOutput()
	check(t, err)
	if !regexp.MustCompile(`(?s)no end; last written.*upstream +failing: .*HTTP status 500`).Match(out) {
		t.Errorf("the list is:\n%s", out)
	}

	link := start(t, "incidents", dir, "--console", "127.0.0.1:0").said(`Open (\S+)`)
	b = open(t, link)
	b.sees("nav", "^Incidents$")
	b.click("#incidents a", "upstream")
	b.sees("#page", "No end.*may have been killed")
	b.sees("#troubles", "Failing upstream.*most common error: HTTP status 500")
	b.sees("#charts h2", "Calls per second Latency Refusals per second In flight .*Goroutines")
	b.click("#incident-rules summary", "")
	b.sees("#incident-rules", `"GET /search": \{rate_limit: \{limit: 1000\}\}`)
	b.click("#incident-goroutines summary", "")
	b.sees("#incident-goroutines", `goroutine profile: total \d+`)
	b.click("#language", "")
	b.sees("#troubles", "出了什么问题.*最常见的错误")
}

func TestADrillIsStartedMarkedAndEnded(t *testing.T) {
	t.Parallel()
	s := newService(t, "--rules", ruleFile(t, "overload: {disabled: true}\nresources: {upstream: {timeout: 1s}}"))
	b := open(t, s.page())
	s.answers(http.StatusOK)
	b.visit("resource?name=upstream")
	b.click("#drill", "")
	const reason = "<b id=planted>game day"
	for name, value := range map[string]string{"share": "100", "delay": "2.5", "reason": reason} {
		eval[string](b, `(name, value) => document.querySelector('#dialog [name=' + name + ']').value = value`, name, value)
	}
	b.confirm()
	s.answers(http.StatusGatewayTimeout)

	b.visit("events")
	b.sees("#notices", fmt.Sprintf("Drill on upstream: 100%% of calls are delayed by 2.5 s %s · ends in", reason))
	b.sees("#events", "Drill upstream 100% of calls are delayed")
	b.click(".end-drill", "")
	s.answers(http.StatusOK)
	b.sees("#events", "Drill ended upstream")
	b.sees(".end-drill", "^$")
}
