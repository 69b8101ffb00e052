package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyCompatibleChangesPass(t *testing.T) {
	const released = "type T struct{ A int `yaml:\"a\"` }; func (T) M(x int) {}; type I interface{ M(int) }; const C = 1"
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("go.mod", "module example.com/spillway\ngo 1.26\n")
	write("api.txt", "")
	write("p.go", "package p; "+released)
	if err := check(dir, true); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ old, new, want string }{
		{"x int", "y int", ""},
		{"const C", "var v int; const C", ""},
		{"const C", "var V int; const C", "new API"},
		{"x int", "x int64", "incompatible"},
		{`"a"`, `"b"`, "incompatible"},
		{"(T) M", "(*T) M", "incompatible"},
		{"M(int) }", "M(int); N() }", "incompatible"},
		{"C = 1", "C = 2", "incompatible"},
	} {
		write("p.go", "package p; "+strings.Replace(released, tc.old, tc.new, 1))
		if err := check(dir, false); (err == nil) != (tc.want == "") || err != nil && !strings.HasPrefix(err.Error(), tc.want) {
			t.Errorf("%s to %s: error = %v, want %q", tc.old, tc.new, err, tc.want)
		}
	}
}
