// Package rulefile reads, watches and saves Spillway's rule files, in YAML or
// JSON.
//
// [Load] and [Parse] read rules once. A [Source] keeps a Guard's rules in step
// with a file, and saves the console's edits to it. [Marshal] writes rules that
// were made in Go.
//
// An invalid file is rejected as a whole. The error is a [spillway.RuleErrors]
// that lists the first 100 problems, each with its line and field.
package rulefile

import (
	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
)

// Load reads and validates the rule file at path.
func Load(path string) (spillway.Rules, error) {
	file, err := ruledoc.Load(path)
	return file.Rules, err
}

// Parse reads and validates the text of a rule file, which may be up to 8 MiB
// of UTF-8, or of UTF-16 with a byte order mark.
func Parse(data []byte) (spillway.Rules, error) {
	file, err := ruledoc.Parse("", data)
	return file.Rules, err
}
