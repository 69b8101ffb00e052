package main

import (
	"io"
	"strings"
	"testing"
)

func TestAWrongCommandLineIsExplained(t *testing.T) {
	for line, want := range map[string]string{
		"import":                                 "name a file to import\nUsage: spillway import FILE...",
		"incidents":                              "name the directory of the records",
		"incidents main.go":                      "main.go is a file; name the directory",
		"override open GET /x":                   `"/x" is one argument too many; put quotes`,
		"override opn a":                         `no command "opn"; it has close, delay,`,
		"override open a":                        "--console is required: the console's URL",
		"proxy localhost:80":                     `takes only flags, not "localhost:80"`,
		"check --bogus":                          `Run "spillway check --help"`,
		"drill":                                  "Did you mean this?\n\toverride",
		"override reset a --console 127.0.0.1:0": "no answer from the console at http://127.0.0.1:0",
		"proxy --listen 127.0.0.1:0 --upstream http://127.0.0.1:0 --tls-cert x": "--tls-cert and --tls-key must be given together",
	} {
		root, stderr := newRootCommand(), new(strings.Builder)
		root.SetArgs(strings.Fields(line))
		if status := executePlainly(t.Context(), root, io.Discard, stderr); status != 1 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: status %d and %q, want %q", line, status, stderr, want)
		}
	}
}
