package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway/internal/testenv"
)

func runRules(stdin string, args ...string) (string, error) {
	var out strings.Builder
	cmd := newRootCommand()
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"rules"}, args...))
	err := cmd.Execute()
	return out.String(), err
}

func TestRulesArePushedListedAndShown(t *testing.T) {
	t.Setenv("SPILLWAY_REDIS", "")
	if _, err := runRules("", "history"); err == nil || !strings.Contains(err.Error(), "--redis URL") {
		t.Errorf("with no Redis named: %v", err)
	}
	t.Setenv("SPILLWAY_REDIS", "redis://"+testenv.NewRedis(t).Addr())
	t.Setenv("SPILLWAY_APP", "")
	if _, err := runRules("", "history"); err == nil || !strings.Contains(err.Error(), "--app NAME") {
		t.Errorf("with no service named: %v", err)
	}
	t.Setenv("SPILLWAY_APP", "shop")
	first, second := "version: 1 # first\n", "version: 1 # second\n"
	for _, step := range []struct{ stdin, args, want string }{
		{"", "history", `no rules for the app "shop"`},
		{first, "push -", `now at version 1-\w+`},
		{second, "push -", `now at version 2-\w+`},
		{"version: 1\nresorces: {}\n", "push -", `^stdin:2`},
		{"", "history", `BY\n2-\w+ +\S+ +push +\S+\n1-\w+ .*\n$`},
		{"", "show", "^" + second + "$"},
		{"", "show 1", "^" + first + "$"},
		{"", "show 3", `no version "3"`},
		{"", "show --app other", `no rules for the app "other"`},
		{"", "histroy", `no command "histroy"`},
	} {
		got, err := runRules(step.stdin, strings.Fields(step.args)...)
		if err != nil {
			got = err.Error()
		}
		if !regexp.MustCompile(step.want).MatchString(got) {
			t.Errorf("rules %s: got %q, want %q", step.args, got, step.want)
		}
	}
}

func TestProxiesFollowPushedRulesAndShowInOneConsole(t *testing.T) {
	t.Setenv("SPILLWAY_REDIS", "redis://"+testenv.NewRedis(t).Addr())
	t.Setenv("SPILLWAY_APP", "shop")
	if _, err := runRules("version: 1\nresources: {inbound: {rate_limit: {limit: 4, per: 24h, scope: fleet}}}", "push", "-"); err != nil {
		t.Fatal(err)
	}
	upstream, _ := startUpstream(t, "127.0.0.1:0")
	for range 2 {
		url, log, _ := startProxy(t, "--upstream", "http://"+upstream)
		log.await(t, `at version 1-`)
		awaitProxy(t, "the limit", func() bool {
			status, _ := getThroughProxy(t, url)
			return status == http.StatusTooManyRequests
		})
	}

	ctx, cancel := context.WithCancel(t.Context())
	cmd, log, done := newRootCommand(), &proxyLog{}, make(chan error)
	cmd.SetErr(log)
	cmd.SetArgs([]string{"console", "--listen", "127.0.0.1:0"})
	go func() { done <- cmd.ExecuteContext(ctx) }()
	url := log.await(t, `console=(\S+)`)
	awaitProxy(t, "both proxies in the console", func() bool {
		var overview struct {
			Fleet struct{ Instances []struct{} }
		}
		_, body := getThroughProxy(t, url+"api/overview")
		return json.Unmarshal([]byte(body), &overview) == nil && len(overview.Fleet.Instances) == 2 && strings.Contains(body, `"inbound"`)
	})
	cancel()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestAProxyDoesNotJoinAFleetWithNoName(t *testing.T) {
	t.Setenv("SPILLWAY_APP", "")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	upstream, _ := startUpstream(t, "127.0.0.1:0")
	cmd := newRootCommand()
	cmd.SetErr(io.Discard)
	cmd.SetArgs([]string{"proxy", "--listen", "127.0.0.1:0", "--upstream", "http://" + upstream, "--redis", "redis://" + testenv.NewRedis(t).Addr()})
	if err := cmd.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), "--app NAME") {
		t.Errorf("got %v", err)
	}
}
