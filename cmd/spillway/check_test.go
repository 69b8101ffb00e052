package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func withInput(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	root := newRootCommand()
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errOut)
	root.SetArgs(args)
	err = root.ExecuteContext(t.Context())
	return out.String(), errOut.String(), err
}

func TestCheck(t *testing.T) {
	bad := filepath.Join(t.TempDir(), "bad.yaml")
	if err := os.WriteFile(bad, []byte("resources:\n  a: {timeout: 300}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const doubtful = `resources: {"a*": {timeout: 300m}}`
	for _, c := range []struct {
		args                []string
		stdout, stderr, err string
	}{
		{[]string{"-"}, "stdin is valid.", "warning: stdin:1: ", ""},
		{[]string{"-q", "-"}, "", "warning: ", ""},
		{[]string{"-q", "--strict", "-"}, "", "warning: ", "--strict is set"},
		{[]string{"--resource", "ab", "-"}, `after 5h0m0s (from "a*")`, "warning: ", ""},
		{[]string{bad, "-"}, "stdin is valid.", "warning: ", bad + ":2: resources.a.timeout: 300 has no unit"},
		{[]string{bad + ".gone"}, "", "", "bad.yaml.gone"},
		{nil, "", "", "name a rule file"},
	} {
		stdout, stderr, err := withInput(t, doubtful, append([]string{"check"}, c.args...)...)
		message := ""
		if err != nil {
			message = err.Error()
		}
		for _, pair := range [][2]string{{stdout, c.stdout}, {stderr, c.stderr}, {message, c.err}} {
			if got, want := pair[0], pair[1]; !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("check %q: got %q, want %q", c.args, got, want)
			}
		}
	}
}

func TestSchemaIsPrintedAsJSON(t *testing.T) {
	stdout, _, err := withInput(t, "", "schema")
	if err != nil || !json.Valid([]byte(stdout)) || !strings.Contains(stdout, `"failure_ratio"`) {
		t.Errorf("got %.80q, %v", stdout, err)
	}
}
