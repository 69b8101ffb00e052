package rulefile_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/rulefile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

// timeout returns a rule file that can be told from others by n.
func timeout(n int) string { return fmt.Sprintf("resources:\n  db: {timeout: %ds}\n", n) }

// A watched is a Guard that follows a file, on synctest's clock.
type watched struct {
	*testing.T
	path  string
	guard *spillway.Guard
}

func watch(t *testing.T, test func(w *watched)) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "rules.yaml")
		write(t, path, timeout(1))
		test(follow(t, path))
	})
}

func follow(t *testing.T, path string) *watched {
	g, err := spillway.New(spillway.Config{Source: rulefile.NewSource(path), Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { g.Close() })
	return &watched{t, path, g}
}

// expect waits, and then wants timeout(n) in force and this error, if any, shown.
func (w *watched) expect(wait time.Duration, n int, problem string) {
	w.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if got := w.guard.Rules().Resources["db"].Timeout; got == nil || *got != time.Duration(n)*time.Second {
		w.Fatalf("the timeout is %v, want %ds", got, n)
	}
	if got := w.guard.Snapshot().Rules.Error; (got == "") != (problem == "") || !strings.Contains(got, problem) {
		w.Fatalf("the error shown is %q, want %q", got, problem)
	}
}

func (w *watched) read() spillway.Document {
	w.Helper()
	doc, err := w.guard.Source().Read(w.Context())
	must(w.T, err)
	return doc
}

func TestWatchFollowsEveryWayOfSaving(t *testing.T) {
	watch(t, func(w *watched) {
		write(w.T, w.path, timeout(2))
		w.expect(3*time.Second, 2, "")

		write(w.T, w.path+".new", timeout(3))
		must(w.T, os.Rename(w.path+".new", w.path))
		w.expect(time.Second, 3, "")

		must(w.T, os.Rename(w.path, w.path+"~")) // as Vim does
		time.Sleep(100 * time.Millisecond)
		write(w.T, w.path, timeout(4))
		w.expect(time.Second, 4, "")

		must(w.T, os.RemoveAll(filepath.Dir(w.path)))
		w.expect(time.Second, 4, "rules.yaml")
		must(w.T, os.Mkdir(filepath.Dir(w.path), 0o755))
		write(w.T, w.path, timeout(5))
		w.expect(time.Second, 5, "")

		before, err := os.Stat(w.path)
		must(w.T, err)
		write(w.T, w.path, timeout(6)) // the same file, size and time
		must(w.T, os.Chtimes(w.path, before.ModTime(), before.ModTime()))
		w.expect(3*time.Second, 6, "")
	})
}

// mountConfigMap lays a version out as the kubelet does.
func mountConfigMap(t *testing.T, dir string, n int) string {
	t.Helper()
	version := fmt.Sprintf("..2026_01_0%d_00_00_00.1", n)
	old, _ := os.Readlink(filepath.Join(dir, "..data"))
	must(t, os.Mkdir(filepath.Join(dir, version), 0o755))
	write(t, filepath.Join(dir, version, "rules.yaml"), timeout(n))
	if err := os.Symlink(version, filepath.Join(dir, "..data_tmp")); err != nil {
		t.Skip("no symbolic links here:", err)
	}
	must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	if old == "" {
		must(t, os.Symlink("..data/rules.yaml", filepath.Join(dir, "rules.yaml")))
	} else {
		must(t, os.RemoveAll(filepath.Join(dir, old)))
	}
	return filepath.Join(dir, "rules.yaml")
}

func TestWatchFollowsConfigMapSwaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		w := follow(t, mountConfigMap(t, dir, 1))
		for n := 2; n <= 4; n++ {
			mountConfigMap(t, dir, n)
			w.expect(time.Second, n, "")
		}
		doc := w.read()
		if _, err := w.guard.Edit(t.Context(), []byte(timeout(9)), doc.Version); !doc.ReadOnly || !errors.Is(err, spillway.ErrReadOnly) {
			t.Errorf("ReadOnly = %v, Edit: %v", doc.ReadOnly, err)
		}
	})
}

func TestABadFileKeepsTheLastGoodRules(t *testing.T) {
	watch(t, func(w *watched) {
		for text, problem := range map[string]string{
			"":                            "the file is empty",
			"resources:\n":                "rules.yaml:1: resources: has no value",
			"resources:\n  db: {timeout:": "not valid YAML",
			timeout(2) + "colour: blue\n": "rules.yaml:3: colour: unknown key",
		} {
			write(w.T, w.path, text)
			w.expect(time.Second, 1, problem)
			write(w.T, w.path, timeout(1))
			w.expect(time.Second, 1, "")
		}
	})
}

func TestAFileWrittenInPiecesIsAppliedOnlyWhole(t *testing.T) {
	watch(t, func(w *watched) {
		applied := w.guard.Generation()
		text := timeout(2)
		for i := range 50 { // each piece leaves a valid file
			text += fmt.Sprintf("  r%d: {}\n", i)
			write(w.T, w.path, text)
			w.expect(100*time.Millisecond, 1, "")
		}
		w.expect(time.Second, 2, "")
		if got := w.guard.Generation() - applied; got != 1 {
			w.Errorf("applied %d times", got)
		}
	})
}

func TestAStalledWriterIsWaitedFor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells whether a file is open for writing")
	}
	watch(t, func(w *watched) {
		f, err := os.Create(w.path)
		must(w.T, err)
		defer f.Close()
		fmt.Fprint(f, timeout(2))
		w.expect(time.Minute, 1, "still writing")
		fmt.Fprint(f, "  cache: {}\n")
		must(w.T, f.Close())
		w.expect(3*time.Second, 2, "")
	})
}

func TestAWriterThatNeverClosesDoesNotPreventStarting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, err := os.Create(filepath.Join(t.TempDir(), "rules.yaml"))
		must(t, err)
		defer f.Close()
		fmt.Fprint(f, timeout(1))
		follow(t, f.Name()).expect(time.Minute, 1, "")
	})
}

func TestAnEditThatIsUndoneAtOnceIsNoticed(t *testing.T) {
	watch(t, func(w *watched) {
		w.expect(time.Second, 1, "")
		_, err := w.guard.Edit(w.Context(), []byte(timeout(2)), w.read().Version)
		must(w.T, err)
		write(w.T, w.path, timeout(1))
		w.expect(time.Second, 1, "")
	})
}

func TestSavingKeepsTextModeAndLinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, link := filepath.Join(t.TempDir(), "real.yaml"), filepath.Join(t.TempDir(), "rules.yaml")
		write(t, target, timeout(1))
		must(t, os.Chmod(target, 0o664))
		if err := os.Symlink(target, link); err != nil {
			t.Skip("no symbolic links here:", err)
		}
		before, _ := os.Stat(target)
		w := follow(t, link)
		text := "# why\r\n" + timeout(2)
		saved, err := w.guard.Edit(t.Context(), []byte(text), w.read().Version)
		must(t, err)
		w.expect(time.Second, 2, "")

		if got, _ := os.ReadFile(target); string(got) != text {
			t.Errorf("the target holds %q", got)
		}
		if after, _ := os.Stat(target); after.Mode() != before.Mode() {
			t.Errorf("the mode went from %v to %v", before.Mode(), after.Mode())
		}
		if got, _ := os.Readlink(link); got != target {
			t.Error("the link was replaced")
		}
		if files, _ := os.ReadDir(filepath.Dir(target)); len(files) != 1 {
			t.Errorf("files left behind: %v", files)
		}
		if got := w.read().Version; got != saved.Version {
			t.Errorf("Write gave version %s, and Read %s", saved.Version, got)
		}
	})
}

func TestSavingOverAnotherVersionConflicts(t *testing.T) {
	watch(t, func(w *watched) {
		stale := w.read().Version
		write(w.T, w.path, timeout(2))
		if _, err := w.guard.Edit(w.Context(), []byte(timeout(3)), stale); !errors.Is(err, spillway.ErrConflict) {
			w.Errorf("got %v", err)
		}
		w.expect(3*time.Second, 2, "")
	})
}

func TestOneOfManyEditorsWinsAndReadersSeeWholeFiles(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no lock on a directory")
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	write(t, path, timeout(0))
	doc, err := rulefile.NewSource(path).Read(t.Context())
	must(t, err)
	results := make([]error, 8)
	var editors sync.WaitGroup
	for i := range results {
		editors.Go(func() { // each with a Source of its own, as in another process
			_, results[i] = rulefile.NewSource(path).Write(t.Context(), []byte(timeout(i+1)), doc.Version)
			if _, err := rulefile.Load(path); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	var winners []string
	for i, err := range results {
		if err == nil {
			winners = append(winners, timeout(i+1))
		} else if !errors.Is(err, spillway.ErrConflict) {
			t.Error(err)
		}
	}
	if got, _ := os.ReadFile(path); len(winners) != 1 || string(got) != winners[0] {
		t.Errorf("saved %q, and the file holds %q", winners, got)
	}
}

func TestAFileWithNoWritePermissionIsReadOnly(t *testing.T) {
	watch(t, func(w *watched) {
		if w.read().ReadOnly {
			w.Error("a writable file is read-only")
		}
		must(w.T, os.Chmod(w.path, 0o444))
		doc := w.read()
		if _, err := w.guard.Edit(w.Context(), []byte(timeout(2)), doc.Version); !doc.ReadOnly || !errors.Is(err, spillway.ErrReadOnly) {
			w.Errorf("ReadOnly = %v, Edit: %v", doc.ReadOnly, err)
		}
		w.expect(time.Second, 1, "")
	})
}

func TestReadGivesUTF8(t *testing.T) {
	watch(t, func(w *watched) {
		write(w.T, w.path, utf16(w.T, unicode.LittleEndian, timeout(2)))
		w.expect(time.Second, 2, "")
		if got := w.read().Text; string(got) != timeout(2) {
			w.Errorf("got %q", got)
		}
	})
}

func TestADirectoryIsNoRuleFile(t *testing.T) {
	if _, err := rulefile.NewSource(t.TempDir()).Read(t.Context()); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}
