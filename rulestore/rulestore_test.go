package rulestore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/migrate"
	"github.com/spillway/spillway/rulestore"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	errDown = errors.New("connection refused")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// timeout returns a rule file that can be told from others by n.
func timeout(n int) []byte { return fmt.Appendf(nil, "resources:\n  db: {timeout: %ds}\n", n) }

// A store holds one document. Like many clients, it ignores contexts.
type store struct {
	mu        sync.Mutex
	text      []byte
	err       error
	hung      chan struct{}
	listeners []func()
	calls     int
}

func (s *store) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *store) set(text []byte) {
	s.change(func() {
		s.text = text
		for _, changed := range s.listeners {
			changed()
		}
	})
}

func (s *store) config(backup string) rulestore.Config {
	return rulestore.Config{
		Keys: []string{"rules"}, Backup: backup, Logger: quiet,
		Get: func(context.Context, string) (text []byte, err error) {
			var hung chan struct{}
			s.change(func() { s.calls++; text, err, hung = s.text, s.err, s.hung })
			if hung != nil {
				<-hung
			}
			return text, err
		},
		Watch: func(_ context.Context, _ string, changed func()) error {
			s.change(func() { s.listeners = append(s.listeners, changed) })
			return nil
		},
		Put: func(_ context.Context, _ string, text, _ []byte) error { s.set(text); return nil },
	}
}

func start(t *testing.T, source spillway.Source) *spillway.Guard {
	t.Helper()
	g, err := spillway.New(spillway.Config{Source: source, Logger: quiet})
	must(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

// expect waits, and then wants timeout(n) in force and this error, if any, shown.
func expect(t *testing.T, g *spillway.Guard, wait time.Duration, n int, problem string) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if got := g.Rules().Resources["db"].Timeout; got == nil || *got != time.Duration(n)*time.Second {
		t.Fatalf("the timeout is %v, want %ds", got, n)
	}
	if got := g.Snapshot().Rules.Error; (got == "") != (problem == "") || !strings.Contains(got, problem) {
		t.Fatalf("the error shown is %q, want %q", got, problem)
	}
}

func read(t *testing.T, g *spillway.Guard) spillway.Document {
	t.Helper()
	doc, err := g.Source().Read(t.Context())
	must(t, err)
	return doc
}

func TestFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := rulestore.NewSource(rulestore.Config{Keys: []string{"rules"}})
		time.AfterFunc(2*time.Second, func() { source.Feed("rules", timeout(1)) })
		g := start(t, source)
		expect(t, g, 0, 1, "")

		buffer := timeout(2)
		source.Feed("rules", buffer)
		clear(buffer)
		source.Feed("another", timeout(9))
		expect(t, g, 0, 2, "")

		for text, problem := range map[string]string{
			"":                         "store:rules does not exist",
			"colour: blue\n":           "store:rules:1: colour: unknown key",
			strings.Repeat("#", 9<<20): "8 MiB",
		} {
			source.Feed("rules", []byte(text))
			expect(t, g, 0, 2, problem)
			source.Feed("rules", append([]byte("\ufeff"), timeout(2)...))
			expect(t, g, 0, 2, "")
		}
		doc := read(t, g)
		if _, err := g.Edit(t.Context(), timeout(3), doc.Version); !doc.ReadOnly || !errors.Is(err, spillway.ErrReadOnly) {
			t.Errorf("ReadOnly = %v, Edit: %v", doc.ReadOnly, err)
		}
	})
}

func TestFollowsThroughOutagesAndLostNotifications(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{text: timeout(1)}
		g := start(t, rulestore.NewSource(s.config("")))
		expect(t, g, 0, 1, "")
		s.set(timeout(2))
		expect(t, g, 0, 2, "")
		s.change(func() { s.text = timeout(3) })
		expect(t, g, 10*time.Second, 3, "")

		s.change(func() { s.err = errDown })
		expect(t, g, 10*time.Second, 3, "store:rules: connection refused")
		if _, err := g.Edit(t.Context(), timeout(9), read(t, g).Version); !errors.Is(err, errDown) {
			t.Errorf("Edit: %v", err)
		}
		s.change(func() { s.err = nil })
		expect(t, g, time.Second, 3, "")

		hung := make(chan struct{})
		s.change(func() { s.hung, s.calls = hung, 0 })
		expect(t, g, time.Hour, 3, "has not answered")
		s.change(func() {
			if s.calls != 1 || len(s.listeners) != 1 {
				t.Errorf("%d calls hang and %d listeners were added, want 1 of each", s.calls, len(s.listeners))
			}
			s.hung, s.text = nil, timeout(4)
		})
		close(hung)
		expect(t, g, time.Second, 4, "")
	})
}

func TestAFailedWatchIsMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{text: timeout(1)}
		config := s.config("")
		watch, failures := config.Watch, 3
		config.Watch = func(ctx context.Context, key string, changed func()) error {
			if failures--; failures >= 0 {
				return errDown
			}
			return watch(ctx, key, changed)
		}
		g := start(t, rulestore.NewSource(config))
		expect(t, g, 4*time.Second, 1, "")
		s.set(timeout(2))
		expect(t, g, 0, 2, "")
	})
}

func TestStartWithoutTheStore(t *testing.T) {
	for name, c := range map[string]struct {
		spoil   func(*store, *rulestore.Config)
		problem string
	}{
		"down":    {func(s *store, _ *rulestore.Config) { s.err = errDown }, "connection refused"},
		"hung":    {func(s *store, _ *rulestore.Config) { s.hung = make(chan struct{}) }, "has not answered"},
		"empty":   {func(s *store, _ *rulestore.Config) { s.text = nil }, "does not exist"},
		"invalid": {func(s *store, _ *rulestore.Config) { s.text = []byte("colour: blue") }, "unknown key"},
		"not fed": {func(_ *store, c *rulestore.Config) { c.Get, c.Watch = nil, nil }, "nothing has come"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backup := filepath.Join(t.TempDir(), "new", "rules.yaml")
				s := &store{text: timeout(1)}
				config := s.config(backup)
				c.spoil(s, &config)
				if s.hung != nil {
					defer synctest.Wait() // for the backup of the late answer
					defer close(s.hung)
				}
				began := time.Now()
				_, err := spillway.New(spillway.Config{Source: rulestore.NewSource(config)})
				if err == nil || !strings.Contains(err.Error(), c.problem) || !strings.Contains(err.Error(), backup) || time.Since(began) > 3*time.Second {
					t.Fatalf("with no backup, after %v: %v", time.Since(began), err)
				}

				earlier := rulestore.NewSource(rulestore.Config{Keys: config.Keys, Backup: backup})
				for _, text := range [][]byte{timeout(1), timeout(2), []byte("colour: red"), nil} {
					earlier.Feed("rules", text)
				}
				began = time.Now()
				source := rulestore.NewSource(config)
				g := start(t, source)
				if took := time.Since(began); took > time.Second {
					t.Errorf("the start took %v", took)
				}
				expect(t, g, 0, 2, c.problem)
				source.Feed("rules", timeout(3))
				expect(t, g, 0, 3, "")
			})
		})
	}
}

func TestABadBackupDoesNotHoldUpTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "rules.yaml")
		must(t, os.WriteFile(path, []byte("resources: {"), 0o600))
		for _, backup := range []string{filepath.Join(path, "under-a-file"), path} {
			s := &store{text: timeout(1)}
			expect(t, start(t, rulestore.NewSource(s.config(backup))), 0, 1, "")
		}
		if text, _ := os.ReadFile(path); !bytes.Equal(text, timeout(1)) {
			t.Errorf("the backup holds %q", text)
		}
	})
}

func TestEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{text: timeout(1)}
		a, b := start(t, rulestore.NewSource(s.config(""))), start(t, rulestore.NewSource(s.config("")))
		synctest.Wait()
		first := read(t, a).Version
		for range 2 { // as after a lost reply
			_, err := a.Edit(t.Context(), timeout(2), first)
			must(t, err)
			expect(t, b, 0, 2, "")
		}

		s.change(func() { s.text = timeout(3) }) // which nobody has heard of
		if _, err := a.Edit(t.Context(), timeout(9), read(t, a).Version); !errors.Is(err, spillway.ErrConflict) {
			t.Errorf("an edit of old rules: %v", err)
		}
		expect(t, a, 0, 3, "")

		for bad, shown := range map[string]string{"colour: blue": "colour: blue", "": string(timeout(3))} {
			s.set([]byte(bad))
			synctest.Wait()
			doc := read(t, a)
			if string(doc.Text) != shown {
				t.Errorf("for %q the editor shows %q", bad, doc.Text)
			}
			_, err := a.Edit(t.Context(), timeout(3), doc.Version)
			must(t, err)
			expect(t, b, 0, 3, "")
		}
	})
}

func TestAfterAFailedPutTheStoreDecides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{text: timeout(1)}
		config := s.config("")
		config.Put = func(context.Context, string, []byte, []byte) error { s.set(timeout(2)); return errDown }
		g := start(t, rulestore.NewSource(config))
		_, err := g.Edit(t.Context(), timeout(2), read(t, g).Version)
		must(t, err) // only the reply was lost
		expect(t, g, 0, 2, "")
		if _, err := g.Edit(t.Context(), timeout(3), read(t, g).Version); !errors.Is(err, errDown) {
			t.Errorf("with the store unchanged: %v", err)
		}
		s.set(timeout(1))
		expect(t, g, 0, 1, "")
		if _, err := g.Edit(t.Context(), timeout(3), read(t, g).Version); !errors.Is(err, spillway.ErrConflict) {
			t.Errorf("with another's edit in the store: %v", err)
		}
	})
}

func TestASlowAnswerDoesNotUndoAFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{text: timeout(1)}
		source := rulestore.NewSource(s.config(""))
		g := start(t, source)
		synctest.Wait()
		hung := make(chan struct{})
		s.change(func() { s.hung = hung })
		s.set(timeout(2))
		synctest.Wait()
		source.Feed("rules", timeout(3))
		close(hung)
		expect(t, g, 0, 3, "")
	})
}

func TestSentinelRulesAsTheyAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		config := rulestore.Config{
			Keys: []string{"flow", "degrade", "system"}, From: migrate.Sentinel,
			Backup: filepath.Join(t.TempDir(), "rules.yaml"), Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Put: func(context.Context, string, []byte, []byte) error { return errors.New("must not be called") },
		}
		flow := func(n int) []byte {
			return fmt.Appendf(nil, `[{"app":"shop","id":1,"resource":"db","limitApp":"default","grade":1,"count":%d,"strategy":0,"controlBehavior":0}, {"colour":1}]`, n)
		}
		admits := func(g *spillway.Guard, want int) {
			t.Helper()
			time.Sleep(2 * time.Second)
			got := 0
			for got < 100 && g.Resource("db").Do(t.Context(), func(context.Context) error { return nil }) == nil {
				got++
			}
			if got != want {
				t.Fatalf("admitted %d, want %d", got, want)
			}
		}
		source := rulestore.NewSource(config)
		source.Feed("flow", flow(3))
		source.Feed("degrade", []byte(`[{"resource":"pay","grade":2,"count":5,"timeWindow":10}]`))
		source.Feed("system", nil)
		g := start(t, source)
		admits(g, 3)
		source.Feed("flow", flow(5))
		admits(g, 5)
		if n := strings.Count(log.String(), "colour"); n != 1 {
			t.Errorf("the stray rule was logged %d times:\n%s", n, &log)
		}
		source.Feed("flow", []byte(`[{"resource":`))
		admits(g, 5)
		if got := g.Snapshot().Rules.Error; !strings.Contains(got, "flow:1: not valid JSON") {
			t.Errorf("the error shown is %q", got)
		}
		if _, err := g.Edit(t.Context(), timeout(1), read(t, g).Version); !errors.Is(err, spillway.ErrReadOnly) {
			t.Errorf("Edit: %v", err)
		}

		restarted := rulestore.NewSource(config)
		restarted.Feed("flow", flow(7)) // a part of the rules does not replace the whole
		admits(start(t, restarted), 5)

		source.Feed("flow", []byte("[]"))
		admits(g, 100)
		if _, ok := g.Rules().Resources["pay"]; !ok {
			t.Error("the other key's rule has gone")
		}
		source.Feed("degrade", []byte("[]"))
		synctest.Wait()
		if rules := g.Rules().Resources; len(rules) > 0 {
			t.Errorf("with every list empty the rules are %v", rules)
		}
	})
}

func TestInvalidConfig(t *testing.T) {
	for problem, config := range map[string]rulestore.Config{
		"Config.Keys must":  {},
		"twice":             {Keys: []string{"a", "a"}, From: migrate.Sentinel},
		"need Config.From":  {Keys: []string{"a", "b"}},
		"needs Config.Get":  {Keys: []string{"a"}, Watch: new(store).config("").Watch},
		"must not be negat": {Keys: []string{"a"}, Interval: -1},
		"unknown format":    {Keys: []string{"a"}, From: "sentinal", Get: (&store{text: []byte("[]")}).config("").Get},
	} {
		if _, err := spillway.New(spillway.Config{Source: rulestore.NewSource(config)}); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q", err, problem)
		}
	}
}

// A slowLog takes its time over each line, as the work around it would on a loaded machine.
type slowLog time.Duration

func (l slowLog) Write(line []byte) (int, error) {
	time.Sleep(time.Duration(l))
	return len(line), nil
}

func TestOnlyTheStoresOwnTimeCountsAgainstIt(t *testing.T) {
	notADirectory := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(notADirectory, nil, 0o600))
	slowDisk := (&store{text: timeout(1)}).config(filepath.Join(notADirectory, "rules.yaml"))
	slowDisk.Logger = slog.New(slog.NewTextHandler(slowLog(time.Minute), nil))
	slowParse := (&store{text: []byte(`[{"resource": "db", "grade": 1, "count": 20}, {"colour": 1}]`)}).config("")
	slowParse.From, slowParse.Logger = migrate.Sentinel, slog.New(slog.NewTextHandler(slowLog(4*time.Second), nil))

	for took, config := range map[time.Duration]rulestore.Config{time.Second: slowDisk, 4 * time.Second: slowParse} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			g := start(t, rulestore.NewSource(config))
			if s := g.Snapshot(); time.Since(began) != took || s.Rules.Error != "" || len(g.Rules().Resources) != 1 {
				t.Errorf("after %v the rules are %+v", time.Since(began), s.Rules)
			}
			time.Sleep(time.Minute)
		})
	}
}
