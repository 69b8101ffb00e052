// Package migrate turns the configuration of Sentinel, sentinel-golang,
// resilience4j, Hystrix and tRPC-Go's degrade and hystrix plugins into Spillway
// rules that make the same decisions.
//
// The other library's defaults are written out, since Spillway's differ. Whatever
// cannot be carried over gets a [Note], and a value that makes no sense is an
// error. The parts of an application's file that belong to none of these
// libraries are ignored.
package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/rulefile"
)

// A Format is a library whose configuration can be imported.
type Format string

// The formats.
const (
	Sentinel     Format = "sentinel"
	SentinelGo   Format = "sentinel-go"
	Resilience4j Format = "resilience4j"
	Hystrix      Format = "hystrix" // the tRPC-Go hystrix plugin too
	Degrade      Format = "degrade"
)

var formats = []Format{Sentinel, SentinelGo, Resilience4j, Hystrix, Degrade}

// A File is JSON, YAML, Java properties, or a zip of them as Nacos exports. It
// may hold up to 8 MiB.
type File struct {
	// Name is for messages. If it ends in .properties, Data is read as properties.
	Name string
	Data []byte
}

// Options adjust an import. The zero value suits most files.
type Options struct {
	// From names the library to import. By default each file's is detected.
	From Format
	// Profiles are the active Spring profiles. The default is the files' own
	// spring.profiles.active, or else the only profile that has rules.
	Profiles []string
	// Lookup, such as [os.LookupEnv], supplies values for ${NAME:default}. Without
	// it they come from the files' other keys, or else the default.
	Lookup func(name string) (value string, ok bool)
}

// A Note is a remark about one of the imported rules.
type Note struct {
	// File is the name of the file that the rule came from.
	File string
	// Path leads to the rule, as [spillway.RuleError.Path] does. It is empty if no
	// rule was written.
	Path []string
	Text string
	// Warning says that behaviour changes, or that something is left for the user
	// to do. Other notes only explain a value.
	Warning bool
}

// String returns the note with its file and path.
func (n Note) String() string {
	return spillway.RuleError{File: n.File, Path: n.Path, Message: n.Text}.Error()
}

// A Result is valid rules and the notes on them.
type Result struct {
	Rules spillway.Rules
	Notes []Note
}

// Marshal returns the rule file, with each note as a comment above its rule.
func (r Result) Marshal() ([]byte, error) {
	const header = "Written by spillway import. \"spillway check\" says what each rule means.\n" +
		"Inbound calls also get adaptive overload protection, unless overload says otherwise."
	comments := []rulefile.Comment{{Text: header}}
	for _, note := range r.Notes {
		text := note.Text
		if note.Warning {
			text = "NOTE: " + text
		}
		comments = append(comments, rulefile.Comment{Path: note.Path, Text: wrap(text)})
	}
	text, err := rulefile.Marshal(r.Rules, comments...)
	if len(text) > maxSize {
		return nil, errors.New("the rules and their comments come to more than 8 MiB, the limit for a rule file")
	}
	return text, err
}

func wrap(text string) string {
	const width = 88
	var b strings.Builder
	column := 0
	for word := range strings.FieldsSeq(text) {
		if column > 0 && column+len(word) >= width {
			b.WriteByte('\n')
			column = 0
		} else if column > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(word)
		column += len(word) + 1
	}
	return b.String()
}

// Import translates files into one set of rules. Sentinel's rules add up; among
// YAML and properties files, a later value replaces an earlier one. The error
// lists the problems found, each with its file and place.
func Import(opts Options, files ...File) (Result, error) {
	if opts.From != "" && !slices.Contains(formats, opts.From) {
		return Result{}, fmt.Errorf("unknown format %.40q; the formats are %v", opts.From, formats)
	}
	if len(files) == 0 {
		return Result{}, errors.New("no file to import")
	}
	im := &importer{opts: opts, said: map[string]bool{}}
	im.rules.Version = 1
	for _, file := range files {
		im.readFile(file)
	}
	if len(im.faults) == 0 {
		im.importSentinel()
		settings := im.activeSettings()
		im.importHystrix(settings)
		im.importHystrixPlugin(settings)
		im.importResilience4j(settings)
		im.importDegrade(settings)
	}
	if len(im.faults) > 0 {
		return Result{}, errors.Join(im.faults...)
	}
	if err := im.rules.Validate(); err != nil {
		return Result{}, fmt.Errorf("the imported rules have values that a rule file does not allow:\n%w", err)
	}
	return Result{im.rules, im.notes}, nil
}

// An importer is one run of Import.
type importer struct {
	opts Options

	sentinelRules []sentinelRule
	apiGroups     map[string][]string // the routes of each
	documents     []document

	// What has been used of the limits.
	ruleCount, flattened, wrappers, noteBytes int

	rules  spillway.Rules
	notes  []Note
	faults []error
	said   map[string]bool // so that no note or fault is repeated
}

// maxFaults keeps the error readable when a large file is wrong throughout.
const maxFaults = 50

func (im *importer) first(message string) bool {
	repeated := im.said[message]
	im.said[message] = true
	return !repeated
}

func (im *importer) fail(place, format string, args ...any) {
	if len(im.faults) > maxFaults {
		return
	}
	switch message := clip(place) + ": " + fmt.Sprintf(format, args...); {
	case !im.first(message):
	case len(im.faults) == maxFaults:
		im.faults = append(im.faults, errors.New("and more"))
	default:
		im.faults = append(im.faults, errors.New(message))
	}
}

func (im *importer) note(n Note) {
	if len(im.faults) > 0 || !im.first(check.Path(n.Path).String()+"\n"+n.Text) {
		return
	}
	im.notes = append(im.notes, n)
	if im.noteBytes += len(n.Text); im.noteBytes > maxSize {
		im.fail(n.File, "the notes on it come to more than 8 MiB, the limit for a rule file")
	}
}

// warn notes something for which no rule is written.
func (im *importer) warn(file, format string, args ...any) {
	im.note(Note{File: file, Text: fmt.Sprintf(format, args...), Warning: true})
}
