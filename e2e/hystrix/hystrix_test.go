package hystrix_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const (
	original = `"github.com/afex/hystrix-go/hystrix"`
	ours     = `"github.com/spillway/spillway/adapter/hystrix"`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// build compiles the program with this import, and returns the command to run it.
func build(t *testing.T, importPath string) *exec.Cmd {
	dir, source := t.TempDir(), must(filepath.Abs(filepath.Join("program", "main.go")))
	text := string(must(os.ReadFile(source)))
	if !strings.Contains(text, original) {
		t.Fatal("the program does not import " + original)
	}
	changed, overlay, binary := filepath.Join(dir, "main.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "program.exe")
	for name, data := range map[string][]byte{
		changed: []byte(strings.Replace(text, original, importPath, 1)),
		overlay: must(json.Marshal(map[string]map[string]string{"Replace": {source: changed}})),
	} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", binary, "./program").CombinedOutput(); err != nil {
		t.Fatalf("building with %s: %v\n%s", importPath, err, out)
	}
	return exec.CommandContext(t.Context(), binary)
}

func TestOneProgramGivesTheSameAnswersWithEitherImport(t *testing.T) {
	var answers [2]string
	var running sync.WaitGroup
	for i, program := range []*exec.Cmd{build(t, original), build(t, ours)} {
		running.Go(func() {
			out, err := program.CombinedOutput()
			if answers[i] = string(out); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	running.Wait()
	if answers[0] != answers[1] || !strings.Contains(answers[0], "open after rejections: true") {
		t.Errorf("hystrix-go says:\n%s\nthe adapter says:\n%s", answers[0], answers[1])
	}
	t.Log("\n" + answers[1])
}
