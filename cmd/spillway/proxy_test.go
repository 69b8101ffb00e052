package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spillway/spillway/internal/testenv"
)

// A proxyLog collects what a running proxy writes.
type proxyLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *proxyLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *proxyLog) await(t *testing.T, pattern string) string {
	t.Helper()
	var match []string
	awaitProxy(t, pattern, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		match = regexp.MustCompile(pattern).FindStringSubmatch(l.text.String())
		return match != nil
	})
	return match[len(match)-1]
}

func awaitProxy(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw ", what)
		}
	}
}

func startProxy(t *testing.T, args ...string) (url string, log *proxyLog, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cmd, done := newRootCommand(), make(chan error, 1)
	log = &proxyLog{}
	cmd.SetErr(log)
	cmd.SetArgs(append([]string{"proxy", "--listen", "127.0.0.1:0"}, args...))
	go func() { done <- cmd.ExecuteContext(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return "http://" + log.await(t, `listen=(\S+)`), log, stop
}

// startUpstream serves "hello" on address.
func startUpstream(t *testing.T, address string) (bound string, stop func() error) {
	t.Helper()
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })}
	go server.Serve(l) //nolint:errcheck // it ends when closed
	t.Cleanup(func() { _ = server.Close() })
	return l.Addr().String(), server.Close
}

func getThroughProxy(t *testing.T, url string) (status int, body string) {
	t.Helper()
	reply, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text)
}

func TestProxyWithNoRulesRefusesWhileTheServiceIsDownAndRecovers(t *testing.T) {
	address, stopUpstream := startUpstream(t, "127.0.0.1:0")
	url, log, _ := startProxy(t, "--upstream", "http://"+address)
	answers := func() bool { _, body := getThroughProxy(t, url); return body == "hello" }
	awaitProxy(t, "a reply", answers)
	if err := stopUpstream(); err != nil {
		t.Fatal(err)
	}
	awaitProxy(t, "the breaker refuse", func() bool {
		status, body := getThroughProxy(t, url)
		if status != http.StatusServiceUnavailable {
			t.Fatalf("got %d %q while the service was down", status, body)
		}
		return strings.Contains(body, "open")
	})
	startUpstream(t, address)
	awaitProxy(t, "a recovery", answers)
	log.await(t, "-> closed")
}

func TestProxyWatchesRulesServesMetricsAndRecords(t *testing.T) {
	rules, record := filepath.Join(t.TempDir(), "rules.yaml"), filepath.Join(t.TempDir(), "calls.jsonl")
	write := func(text string) {
		if err := os.WriteFile(rules, []byte("version: 1\n"+text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("overload: {disabled: true}")
	address, _ := startUpstream(t, "127.0.0.1:0")
	url, log, stop := startProxy(t, "--upstream", "http://"+address, "--rules", rules, "--record", record, "--console", "127.0.0.1:0")
	if status, _ := getThroughProxy(t, url+"/search"); status != http.StatusOK {
		t.Fatalf("status %d", status)
	}
	write(`resources: {"GET /search": {rate_limit: {limit: 0}}}`)
	awaitProxy(t, "the new rule", func() bool {
		status, _ := getThroughProxy(t, url+"/search")
		return status == http.StatusTooManyRequests
	})
	console := log.await(t, `console=(\S+)`)
	for path, want := range map[string]string{
		"metrics":      `spillway_refusals_total{reason="rate_limited",resource="GET /search"} 1`,
		"api/snapshot": `"upstream"`,
	} {
		if _, body := getThroughProxy(t, console+path); !strings.Contains(body, want) {
			t.Errorf("%s lacks %s", path, want)
		}
	}
	stop()
	if text, err := os.ReadFile(record); !strings.Contains(string(text), `"inbound"`) || !strings.Contains(string(text), `"GET /search"`) {
		t.Errorf("the record is %q, %v", text, err)
	}
}

func TestProxyTakesAKeyFromForwardedForOnlyBehindATrustedProxy(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(rules, []byte("version: 1\nresources: {inbound: {rate_limit: {limit: 1, per: 1h, key: ip}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	address, _ := startUpstream(t, "127.0.0.1:0")
	for trusted, want := range map[string][]int{"10.0.0.0/8": {200, 429, 429}, "10.0.0.0/8, 127.0.0.1": {200, 429, 200}} {
		url, _, _ := startProxy(t, "--upstream", "http://"+address, "--rules", rules, "--key-header", "ip=x-forwarded-for", "--trusted-proxies", trusted)
		for i, hops := range []string{"2001:db8::1", "forged, [2001:db8::2]:80, 10.0.0.1", "192.0.2.1"} {
			r, _ := http.NewRequest(http.MethodGet, url, nil)
			r.Header.Set("X-Forwarded-For", hops)
			reply, err := http.DefaultClient.Do(r)
			if err != nil {
				t.Fatal(err)
			}
			if _ = reply.Body.Close(); reply.StatusCode != want[i] {
				t.Errorf("trusting %s, for %s: status %d, want %d", trusted, hops, reply.StatusCode, want[i])
			}
		}
	}
}

func TestProxyThatCannotListenTellsTheFleetNothing(t *testing.T) {
	server := testenv.NewRedis(t)
	client := server.Client(t)
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(rules, []byte("version: 1\nresources: {inbound: {rate_limit: {limit: 0}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	taken, _ := startUpstream(t, "127.0.0.1:0")
	for _, flag := range []string{"--listen", "--console"} {
		cmd := newRootCommand()
		cmd.SetArgs([]string{"proxy", "--listen", "127.0.0.1:0", "--upstream", "http://" + taken, "--rules", rules, "--redis", "redis://" + server.Addr(), "--app", "shop", flag, taken})
		if err := cmd.Execute(); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%s: error = %v", flag, err)
		}
		if keys, err := client.Keys(t.Context(), "*").Result(); len(keys) > 0 || err != nil {
			t.Errorf("%s: Redis holds %q, %v", flag, keys, err)
		}
	}
}

func TestProxyNamesTheBadFlag(t *testing.T) {
	t.Setenv("SPILLWAY_TOKEN", "")
	taken, _ := startUpstream(t, "127.0.0.1:0")
	for args, want := range map[string]string{
		"--upstream localhost:8000":                            "--upstream: \"localhost:8000\" has no scheme",
		"--upstream ftp://localhost":                           "not http, https or h2c",
		"--upstream http://":                                   "has no host",
		"--upstream http://" + taken:                           "is given twice",
		"--upstream http://127.0.0.1:0/v2":                     "must be replicas of one service",
		"--key-query user":                                     "user=user_id",
		"--tls-cert a.pem":                                     "must be given together",
		"--tls-cert a.pem --tls-key b.pem":                     "--tls-cert and --tls-key: open a.pem",
		"--upstream-ca ca.pem":                                 "need an https upstream",
		"--upstream https://127.0.0.1:0 --upstream-ca main.go": "main.go holds no PEM certificate",
		"--listen 8080":                                        "--listen \"8080\": write it like :8080",
		"--console " + taken:                                   "--console: listen",
		"--key-header X-User":                                  "user=X-User-Id",
		"--trusted-proxies ::1,lb":                             `--trusted-proxies "lb": write an IP address`,
		"--protect-reads":                                      "needs SPILLWAY_TOKEN",
		"--rules missing.yaml":                                 "missing.yaml",
		"--record missing/calls":                               "--record: ",
	} {
		cmd := newRootCommand()
		cmd.SetArgs(strings.Fields("proxy --listen 127.0.0.1:0 --upstream http://" + taken + " " + args))
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", args, err, want)
		}
	}
}
