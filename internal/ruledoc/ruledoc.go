// Package ruledoc turns the text of a rule file into Rules and back, keeping the
// line of each field for messages about it. The YAML library parses the text;
// the decoding is done here because the library's stops short of what a rule
// file needs: the path of each error, percentages, and a rule that may be one or
// a list.
package ruledoc

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway/spillway"
)

// MaxSize is the size of the largest rule file, in bytes.
const MaxSize = 8 << 20

// MaxListed is the most errors, or warnings, that are listed for a file.
const MaxListed = 100

// A File is a valid rule file.
type File struct {
	Name  string
	Rules spillway.Rules
	*Document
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
		return File{}, ruleErrors(name, spillway.RuleError{Message: err.Error()})
	}
	tree, fault := parseTree(joinSurrogates(text), partSize)
	if fault != nil {
		return File{}, ruleErrors(name, *fault)
	}
	root, _ := tree.node(0)
	document := &Document{root, map[int32]map[string]int32{}}
	rules, faults := document.decode()
	if len(faults) > 0 {
		return File{}, ruleErrors(name, faults...)
	}
	return File{name, rules, document}, nil
}

func ruleErrors(name string, faults ...spillway.RuleError) error {
	for i := range faults {
		faults[i].File = name
	}
	return spillway.RuleErrors(faults)
}
