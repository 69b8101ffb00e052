package migrate_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/migrate"
	"github.com/spillway/spillway/rulefile"
)

func file(name, text string) migrate.File { return migrate.File{Name: name, Data: []byte(text)} }

// imported returns the result of an import, its rules having been written out
// and read back.
func imported(t *testing.T, opts migrate.Options, files ...migrate.File) migrate.Result {
	t.Helper()
	result, err := migrate.Import(opts, files...)
	if err != nil {
		t.Fatal(err)
	}
	text, err := result.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	if reread := parse(t, string(text)); !reflect.DeepEqual(reread, result.Rules) {
		t.Fatalf("the rules change on being written out:\n%s", text)
	}
	comments := strings.Join(strings.Fields(strings.ReplaceAll(string(text), "# ", "")), " ")
	for _, note := range result.Notes {
		if !strings.Contains(comments, note.Text) {
			t.Errorf("no comment says %q:\n%s", note.Text, text)
		}
	}
	return result
}

func parse(t *testing.T, text string) spillway.Rules {
	t.Helper()
	rules, err := rulefile.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	rules.Version = 1
	return rules
}

func show(t *testing.T, rules spillway.Rules) string {
	t.Helper()
	text, err := rulefile.Marshal(rules)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantWarnings(t *testing.T, result migrate.Result, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !slices.ContainsFunc(result.Notes, func(n migrate.Note) bool { return n.Warning && strings.Contains(n.String(), phrase) }) {
			t.Errorf("no warning says %q: %q", phrase, result.Notes)
		}
	}
}

// A translation is an input, the whole rule file that it must give, and phrases
// from its warnings. With no phrase there must be no warning.
type translation struct {
	name, in, want string
	warnings       []string
}

func checkTranslations(t *testing.T, tests []translation) {
	t.Helper()
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			result := imported(t, migrate.Options{}, file("in", tt.in))
			if got, want := show(t, result.Rules), show(t, parse(t, tt.want)); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
			wantWarnings(t, result, tt.warnings...)
			if tt.warnings == nil && slices.ContainsFunc(result.Notes, func(n migrate.Note) bool { return n.Warning }) {
				t.Errorf("unexpected warnings: %q", result.Notes)
			}
		})
	}
}
