package spilletcd_test

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spilletcd"
	"github.com/spillway/spillway/console"
	"github.com/spillway/spillway/migrate"
)

const key = "/shop/rules.yaml"

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // they mostly wait; the command line still wins
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting until " + what)
		}
	}
}

// timeout returns a rule file that can be told from others by n.
func timeout(n int) string { return fmt.Sprintf("resources:\n  db: {timeout: %ds}\n", n) }

func open(client *clientv3.Client, config spilletcd.Config) (*spillway.Guard, error) {
	config.Key, config.Logger = key, quiet
	return spillway.New(spillway.Config{Source: spilletcd.NewSource(client, config), Logger: quiet})
}

func start(t *testing.T, client *clientv3.Client, config spilletcd.Config) *spillway.Guard {
	t.Helper()
	g, err := open(client, config)
	must(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

// expect waits for timeout(n) to be in force and this error, if any, to be shown.
func expect(t *testing.T, g *spillway.Guard, n int, problem string) {
	t.Helper()
	eventually(t, fmt.Sprintf("the timeout is %ds and the error %q", n, problem), func() bool {
		got, shown := g.Rules().Resources["db"].Timeout, g.Snapshot().Rules.Error
		return got != nil && *got == time.Duration(n)*time.Second && (shown == "") == (problem == "") && strings.Contains(shown, problem)
	})
}

// expectWatching makes more changes in a row than polling could deliver in the time.
func expectWatching(t *testing.T, e *etcd, g *spillway.Guard) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for n := 100; n < 110; n++ {
		e.put(key, timeout(n))
		expect(t, g, n, "")
	}
	if time.Now().After(deadline) {
		t.Fatal("changes come only by polling")
	}
}

func TestFollowsTheKey(t *testing.T) {
	e := newEtcd(t)
	if _, err := open(e.admin, spilletcd.Config{}); err == nil || !strings.Contains(err.Error(), "etcd:"+key+" does not exist") {
		t.Errorf("a start with no key: %v", err)
	}
	e.put(key, timeout(1))
	g := start(t, e.client(e.addr), spilletcd.Config{})
	expectWatching(t, e, g)
	e.put(key, "colour: blue")
	expect(t, g, 109, "etcd:/shop/rules.yaml:1: colour: unknown key")
	_, err := e.admin.Delete(t.Context(), key)
	must(t, err)
	expect(t, g, 109, "does not exist")

	_, err = g.Edit(t.Context(), []byte(timeout(2)), g.Snapshot().Rules.Version)
	if must(t, err); e.get() != timeout(2) {
		t.Errorf("after an edit of the deleted key it holds %q", e.get())
	}
	g = start(t, e.admin, spilletcd.Config{ReadOnly: true})
	if _, err := g.Edit(t.Context(), []byte(timeout(3)), g.Snapshot().Rules.Version); !errors.Is(err, spillway.ErrReadOnly) {
		t.Errorf("an edit with ReadOnly: %v", err)
	}
}

func TestAnEditInTheConsole(t *testing.T) {
	e := newEtcd(t)
	e.put(key, timeout(1))
	a, b := start(t, e.client(e.addr), spilletcd.Config{}), start(t, e.client(e.addr), spilletcd.Config{})
	handler := console.New(a, console.Config{Token: "a-token-for-this-test"})
	first := a.Snapshot().Rules.Version
	save := func(text, version string, want int) {
		t.Helper()
		r, w := httptest.NewRequest(http.MethodPut, "http://localhost/api/rules", strings.NewReader(text)), httptest.NewRecorder()
		r.Header.Set("Authorization", "Bearer a-token-for-this-test")
		r.Header.Set("If-Match", `"`+version+`"`)
		if handler.ServeHTTP(w, r); w.Code != want {
			t.Fatalf("status %d, want %d: %s", w.Code, want, w.Body)
		}
	}
	edited := "# 超时\n" + timeout(2) + strings.Repeat("# more than half of what etcd takes\n", 1000)
	save(edited, first, http.StatusOK)
	expect(t, b, 2, "")
	save(timeout(3), first, http.StatusPreconditionFailed)
	save(edited+strings.Repeat("#", 32_000), a.Snapshot().Rules.Version, http.StatusBadGateway)
	if e.get() != edited {
		t.Error("etcd does not hold the edit as it was typed")
	}
	save(timeout(4), a.Snapshot().Rules.Version, http.StatusOK)
	expect(t, b, 4, "")
}

func TestOfSimultaneousEditsOneWins(t *testing.T) {
	e := newEtcd(t)
	e.put(key, timeout(1))
	var guards []*spillway.Guard
	for range 6 {
		guards = append(guards, start(t, e.client(e.addr), spilletcd.Config{}))
	}
	for round := 1; round <= 10; round++ {
		version, won := guards[0].Snapshot().Rules.Version, make(chan int, len(guards))
		var wg sync.WaitGroup
		for i, g := range guards {
			wg.Go(func() {
				if _, err := g.Edit(t.Context(), []byte(timeout(10*round+i)), version); err == nil {
					won <- 10*round + i
				} else if !errors.Is(err, spillway.ErrConflict) {
					t.Error(err)
				}
			})
		}
		if wg.Wait(); len(won) != 1 {
			t.Fatalf("%d edits were saved", len(won))
		}
		winner := <-won
		for _, g := range guards {
			expect(t, g, winner, "")
		}
	}
}

func TestCompactionWhileCutOff(t *testing.T) {
	e := newEtcd(t)
	e.put(key, timeout(1))
	link := e.link()
	g := start(t, e.client(link.addr), spilletcd.Config{})
	expectWatching(t, e, g)

	link.cut(true)
	e.put(key, timeout(2))
	e.put("other", "")
	_, err := e.admin.Compact(t.Context(), e.put("other", ""), clientv3.WithCompactPhysical())
	must(t, err)
	link.cut(false)
	expect(t, g, 2, "")
	expectWatching(t, e, g)
}

func TestOutage(t *testing.T) {
	e := newEtcd(t)
	e.put(key, timeout(1))
	config := spilletcd.Config{Backup: filepath.Join(t.TempDir(), "rules.yaml")}
	running := start(t, e.client(e.addr), config)
	e.put(key, timeout(2))
	expect(t, running, 2, "")

	e.kill()
	if _, err := open(e.client(e.addr), spilletcd.Config{}); err == nil || !strings.Contains(err.Error(), "etcd:"+key) {
		t.Errorf("a start with no backup: %v", err)
	}
	restarted := start(t, e.client(e.addr), config)
	expect(t, restarted, 2, "has not answered")
	if _, err := restarted.Edit(t.Context(), []byte(timeout(9)), restarted.Snapshot().Rules.Version); err == nil {
		t.Error("an edit succeeded without etcd")
	}
	// Whether it shows an error yet depends on when it last polled.
	if got := *running.Rules().Resources["db"].Timeout; got != 2*time.Second {
		t.Errorf("without etcd the timeout is %v", got)
	}

	e.start()
	expect(t, restarted, 2, "")
	expectWatching(t, e, running)
	expectWatching(t, e, restarted)
}

func TestEtcdComesBackAtAnEarlierRevision(t *testing.T) {
	e := newEtcd(t)
	e.put(key, timeout(1))
	g := start(t, e.client(e.addr), spilletcd.Config{})
	expectWatching(t, e, g)
	e.kill()
	e.dir = t.TempDir()
	e.start()
	e.put(key, timeout(2))
	expect(t, g, 2, "")
}

func TestDialWithAPassword(t *testing.T) {
	e := newEtcd(t)
	e.put(key, timeout(1))
	_, added := e.admin.UserAdd(t.Context(), "root", "secret")
	_, made := e.admin.RoleAdd(t.Context(), "root")
	_, granted := e.admin.UserGrantRole(t.Context(), "root", "root")
	_, enabled := e.admin.AuthEnable(t.Context())
	must(t, errors.Join(added, made, granted, enabled))
	backup := filepath.Join(t.TempDir(), "rules.yaml")
	dial := func(password string) (*spillway.Guard, error) {
		source, stop := spilletcd.Dial(
			clientv3.Config{Endpoints: []string{e.addr}, Username: "root", Password: password, Logger: zap.NewNop()},
			spilletcd.Config{Key: key, Backup: backup, Logger: quiet})
		t.Cleanup(stop)
		g, err := spillway.New(spillway.Config{Source: source, Logger: quiet})
		if err == nil {
			t.Cleanup(func() { _ = g.Close() })
		}
		return g, err
	}
	if _, err := dial("wrong"); err == nil || !strings.Contains(err.Error(), "authentication failed") {
		t.Errorf("with a wrong password: %v", err)
	}
	running, err := dial("secret")
	must(t, err)

	e.password = "secret"
	e.kill()
	restarted, err := dial("secret")
	must(t, err)
	expect(t, restarted, 1, "etcd:"+key)
	e.start() // which forgets the tokens that it gave out
	expect(t, restarted, 1, "")
	expectWatching(t, e, restarted)
	expectWatching(t, e, running)
}

func TestSentinelRules(t *testing.T) {
	e := newEtcd(t)
	e.put(key, `[{"resource": "db", "grade": 1, "count": 20}]`)
	g := start(t, e.admin, spilletcd.Config{From: migrate.Sentinel, MoreKeys: []string{"degrade"}})
	e.put("degrade", `[{"resource": "pay", "grade": 2, "count": 5, "timeWindow": 10}]`)
	eventually(t, "both keys are in force", func() bool { return len(g.Rules().Resources) == 2 })
}
