package ruledoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/spillway/spillway"
)

// pairOrBackslash matches an escaped backslash too, so as not to start within one.
var pairOrBackslash = regexp.MustCompile(`\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w`)

// joinSurrogates writes out the characters that JSON escapes as two halves,
// which YAML does not read.
func joinSurrogates(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return pairOrBackslash.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if escape[1] != 'u' || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

// syntaxFault words the library's error, with a hint where the cause is a usual one.
// What the library read was shorter than text by blanked bytes.
func syntaxFault(text []byte, blanked int, err error) *spillway.RuleError {
	if fault, ok := errors.AsType[spillway.RuleError](err); ok {
		return &fault
	}
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &spillway.RuleError{Message: err.Error()}
	}
	if e.Stage == yaml.ReaderStage { // which knows the offset but not the line
		line := 1 + bytes.Count(text[:min(max(blanked+e.Mark.Index, 0), len(text))], []byte("\n"))
		return &spillway.RuleError{Line: line, Message: e.Message + "; save the file as UTF-8"}
	}
	if line := lacksColon(text, e); line > 0 {
		return &spillway.RuleError{Line: line, Message: "not valid YAML or JSON: this line has no key; check that its key ends in a colon and a space"}
	}
	fault := &spillway.RuleError{Line: e.Mark.Line, Message: "not valid YAML or JSON: " + clip(e.Message, 120)}
	if e.ContextMsg != "" && e.ContextMark.Line != e.Mark.Line {
		fault.Message += fmt.Sprintf(" (%s from line %d)", e.ContextMsg, e.ContextMark.Line)
	}
	if hint := SyntaxHint(text, e); hint != "" {
		fault.Message += "; " + hint
	}
	return fault
}

var (
	startsLikeKey = regexp.MustCompile(`^ *(- +)?["'\pL\pN]`)
	hasColon      = regexp.MustCompile(`^([^#]|\S#)*:(\s|$)`)
)

// lacksColon returns the line whose missing colon caused e, or 0. YAML reads such
// a line as the start of a text, and fails only on the next.
func lacksColon(text []byte, e *yaml.LoadError) int {
	if strings.Contains(e.ContextMsg, "flow") || strings.Contains(e.ContextMsg, "quoted") {
		return 0
	}
	last := e.Mark.Line - 1
	if strings.Contains(e.ContextMsg, "simple key") {
		last = e.ContextMark.Line
	}
	at, number := 0, 0
	for l := range bytes.Lines(text) {
		if number++; number > last {
			break
		}
		if l = bytes.TrimSpace(l); len(l) > 0 && l[0] != '#' {
			at = number
		}
	}
	line := lineAt(text, at)
	isItem := strings.HasPrefix(strings.TrimSpace(line), "- ") && !strings.Contains(e.Message, "mapping values")
	if isItem || !startsLikeKey.MatchString(line) || hasColon.MatchString(line) || strings.ContainsAny(line, "\u00a0\u3000") {
		return 0
	}
	return at
}

const commentHint = "a comment starts with #"

var (
	conflictMark = regexp.MustCompile(`(?m)^<<<<<<< `)
	slashComment = regexp.MustCompile(`(^|\s)(//|/\*) `)
	wildcard     = regexp.MustCompile(`/\{\w`) // as in GET /items/{id}
)

// SyntaxHint returns the usual cause of the error e in text, or "".
func SyntaxHint(text []byte, e *yaml.LoadError) string {
	line := lineAt(text, e.Mark.Line)
	near := lineAt(text, e.Mark.Line-1) + line
	switch indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]; {
	case conflictMark.Match(text):
		return "the file holds a merge conflict"
	case strings.HasPrefix(line, "```"):
		return "remove the ``` lines around it"
	case strings.ContainsAny(near, "\u00a0\u3000"):
		return "this line or the one before has a no-break or wide space; replace it with a plain space"
	case strings.Contains(indent, "\t") && e.Stage == yaml.ScannerStage:
		return "indent with spaces, not tabs"
	case strings.Contains(e.ContextMsg, "alias") || strings.Contains(e.Message, "unknown anchor"):
		return `a name that starts with * needs quotes, as in "*"`
	case strings.Contains(e.Message, "unknown escape"):
		return "put single quotes around a name with a backslash"
	case slashComment.MatchString(near) || bytes.HasPrefix(text, []byte("//")):
		return commentHint
	case strings.Contains(e.ContextMsg, "flow") && wildcard.MatchString(line):
		return "put quotes around a name with braces"
	case strings.Contains(e.Message, "mapping values"):
		return "check this line's indentation, and that the key before it ends in a colon and a space"
	case strings.Contains(e.ContextMsg, "block"):
		return "check this line's indentation"
	}
	return ""
}

func lineAt(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}

// coreTags say nothing that the key does not, so they may be passed over.
var coreTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq", "!!merge"}

// misread returns an error if n is valid YAML, but YAML takes it for something
// other than what its writer meant. Most would end up in a name, which
// would then match nothing.
func misread(n *yaml.Node) *spillway.RuleError {
	startsWith := func(prefixes ...string) bool {
		for _, prefix := range prefixes {
			if n.Kind == yaml.ScalarNode && n.Style == 0 && strings.HasPrefix(n.Value, prefix) {
				return true
			}
		}
		return false
	}
	switch {
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains(coreTags, n.ShortTag()):
		return &spillway.RuleError{Line: n.Line, Message: fmt.Sprintf("%q is a YAML tag, and rule files have none; put quotes around a name that starts with !", clip(n.Tag, 40))}
	case startsWith("“", "”", "„", "‘", "’"):
		return &spillway.RuleError{Line: n.Line, Message: fmt.Sprintf(`%s has curly quotes; write " or ' instead`, clip(n.Value, 40))}
	case startsWith("\u00a0", "\u3000"):
		return &spillway.RuleError{Line: n.Line, Message: fmt.Sprintf("has %U in place of a plain space; text copied from a web page often does", []rune(n.Value)[0])}
	case startsWith("// ", "/* "), startsWith("//", "/*") && strings.Contains(n.Value, `"`):
		return &spillway.RuleError{Line: n.Line, Message: fmt.Sprintf("%q would be read as a name; %s", clip(n.Value, 40), commentHint)}
	}
	return nil
}
