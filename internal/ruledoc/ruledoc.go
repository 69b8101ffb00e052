// Package ruledoc reads a rule file into Rules, keeping the line of each field
// for messages about it.
package ruledoc

import (
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/ruleyaml"
)

// MaxSize is the size of the largest rule file, in bytes.
const MaxSize = 8 << 20

// A File is a valid rule file.
type File struct {
	Name  string
	Rules spillway.Rules
	*ruleyaml.Document
}

// Load reads and validates the file at path.
func Load(path string) (File, error) {
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	return Read(path, f)
}

// Read reads and validates a rule file. Name is for messages.
func Read(name string, r io.Reader) (File, error) {
	data, err := ReadAll(name, r)
	if err != nil {
		return File{}, err
	}
	return Parse(name, data)
}

// ReadAll returns the bytes of a rule file, and stops early if there are too many.
func ReadAll(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	return data, CheckSize(name, data)
}

// CheckSize refuses data that is larger than MaxSize.
func CheckSize(name string, data []byte) error {
	if len(data) > MaxSize {
		return spillway.RuleErrors{{File: name, Message: "larger than 8 MiB, the limit for a rule file"}}
	}
	return nil
}

// UTF8 returns data as UTF-8 with no byte order mark.
func UTF8(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// Parse validates the text of a rule file. Name is for messages.
func Parse(name string, data []byte) (File, error) {
	if err := CheckSize(name, data); err != nil {
		return File{}, err
	}
	text, err := UTF8(data)
	if err != nil {
		return File{}, ruleErrors(name, ruleyaml.Fault{Message: err.Error()})
	}
	document, fault := ruleyaml.Parse(text)
	if fault != nil {
		return File{}, ruleErrors(name, *fault)
	}
	var rules spillway.Rules
	faults := document.Decode(&rules, func() check.Faults { return validate(rules) })
	// Keys of another version would be faults here, but the version is the cause.
	if i := slices.IndexFunc(faults, aboutVersion); i >= 0 && rules.Version > 1 {
		faults = faults[i : i+1]
	}
	if len(faults) > 0 {
		return File{}, ruleErrors(name, faults...)
	}
	return File{name, rules, document}, nil
}

func aboutVersion(f ruleyaml.Fault) bool { return slices.Equal(f.Path, check.Path{"version"}) }

func validate(rules spillway.Rules) (faults check.Faults) {
	err := rules.Validate()
	list, ok := errors.AsType[spillway.RuleErrors](err)
	if !ok {
		faults.Nest(err)
	}
	for _, e := range list {
		faults = append(faults, check.Fault{Path: e.Path, Message: e.Message})
	}
	return faults
}

func ruleErrors(name string, faults ...ruleyaml.Fault) error {
	list := make(spillway.RuleErrors, len(faults))
	for i, f := range faults {
		list[i] = spillway.RuleError{File: name, Line: f.Line, Path: f.Path, Message: f.Message}
	}
	return list
}
