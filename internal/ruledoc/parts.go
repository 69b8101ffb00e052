package ruledoc

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/spillway/spillway"
)

const (
	// maxDepth is several times the depth of the deepest rule.
	maxDepth = 64
	// partSize is how much new text the library is given at once.
	partSize = 64 << 10
	// maxKeySize is the longest key that YAML allows, in bytes. An error that is
	// further than this from a cut was not caused by the cut.
	maxKeySize = 1024 * utf8.UTFMax
)

// parseTree parses text, which must hold exactly one YAML or JSON document.
//
// The library cannot stream, and needs 20 to 400 times the size of a text. So it is
// given the text up to a cut. The entries that are complete go into the tree, and
// are blanked out of the text before it is given more. What remains are the line
// breaks and the keys and brackets that lead to the cut, so lines stay as they were.
func parseTree(text []byte, size int) (*tree, *spillway.RuleError) {
	b := builder{tree: new(tree), anchors: map[string]int32{}}
	var part []byte
	for rest, more := text, 0; ; {
		cut := nextCut(rest, size+more)
		part, rest = append(part, rest[:cut]...), rest[cut:]
		last := len(rest) == 0
		root, err := loadPart(part, last)
		if err != nil {
			return nil, syntaxFault(text, len(text)-len(rest)-len(part), err)
		}
		var stop *yaml.Node
		var done []span
		switch {
		case last && root == nil:
			return nil, &spillway.RuleError{Message: `the file is empty; for no rules at all, write "version: 1"`}
		case !last:
			if stop, done = complete(root); stop == nil {
				more = min(len(part), 16*size) // so that a long value is not read many times
				continue
			}
		}
		if !b.add(root, stop) { // what seemed a value was the start of a key, as in [a, b]: c
			return parseTree(text, len(text))
		}
		if last || b.fault != nil {
			return b.tree, b.fault
		}
		part = blank(part, done)
		more = len(part) / 8 // what remains is read again with each part
	}
}

// nextCut returns the end of a line soon after size or, in a long line, of an item.
func nextCut(text []byte, size int) int {
	if size >= len(text) {
		return len(text)
	}
	after := text[size:]
	i := bytes.IndexByte(after[:min(len(after), maxKeySize)], '\n')
	if i < 0 {
		i = bytes.IndexAny(after, ",\r\n")
	}
	if i < 0 {
		return len(text)
	}
	return size + i + 1
}

// loadPart parses part, closing the brackets and quotes that its cut left open.
// It returns nil if it needs more text.
func loadPart(part []byte, last bool) (*yaml.Node, error) {
	if last {
		return load(part)
	}
	if root, err := load(slices.Concat(part, []byte("\n"), closers(part))); err == nil {
		return root, nil
	}
	// There are brackets in names or comments. The errors tell what is open.
	closed := slices.Concat(part, []byte("\n"))
	for range 2 * maxDepth {
		root, err := load(closed)
		e, ok := errors.AsType[*yaml.LoadError](err)
		if !ok || e.Stage == yaml.ReaderStage {
			return root, err
		}
		switch at := offset(closed, e.Mark.Line, e.Mark.Column); {
		case at < len(part)-maxKeySize:
			return nil, err
		case at < len(closed):
			return nil, nil
		case strings.Contains(e.ContextMsg, "quoted"):
			closed = append(closed, closed[offset(closed, e.ContextMark.Line, e.ContextMark.Column)])
		case strings.Contains(e.ContextMsg, "flow node"):
			closed = append(closed, '~')
		case strings.Contains(e.ContextMsg, "flow sequence"):
			closed = append(closed, ']')
		case strings.Contains(e.ContextMsg, "flow mapping"):
			closed = append(closed, '}')
		default:
			return nil, nil
		}
	}
	return nil, nil
}

// closers returns the brackets that text seems to leave open, closed.
func closers(text []byte) (open []byte) {
	for _, c := range text {
		switch c {
		case '[':
			open = append(open, ']')
		case '{':
			open = append(open, '}')
		case ']', '}':
			open = open[:max(len(open)-1, 0)]
		}
	}
	slices.Reverse(open)
	return open
}

// load returns the one document in text, or nil if there is none.
func load(text []byte) (root *yaml.Node, err error) {
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth)), anyAlias{}))
	for err == nil {
		var document yaml.Node
		switch err = loader.Load(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil, len(document.Content) == 0, kindOf(document.Content[0]) == null: // a stray "---"
		case root != nil:
			err = spillway.RuleError{Line: document.Line, Message: "a second document starts here; a rule file holds only one"}
		default:
			root = document.Content[0]
		}
	}
	return nil, err
}

// anyAlias leaves aliases to the builder, since their anchors may be in an earlier part.
type anyAlias struct{}

var unresolved = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str"}

func (a anyAlias) NewAliasDataContext(yaml.AliasDataServices) (yaml.AliasDataContext, error) {
	return a, nil
}
func (anyAlias) BeginDocument() error                          { return nil }
func (anyAlias) EndDocument() error                            { return nil }
func (anyAlias) DefineAnchor(string, *yaml.Node) error         { return nil }
func (anyAlias) ResolveAlias(string) (*yaml.Node, bool, error) { return unresolved, true, nil }

// A span is the entries of a mapping or a list from the first up to next.
type span struct {
	first, next *yaml.Node
	list, flow  bool
}

// complete returns the entries under n that the cut cannot have changed, outermost
// first, and the node that follows the last of them.
func complete(n *yaml.Node) (stop *yaml.Node, done []span) {
	for n != nil && len(n.Content) > 0 {
		next, inner := len(n.Content)-1, n.Content[len(n.Content)-1]
		width := 1
		if n.Kind == yaml.MappingNode {
			next, width = next-1, 2
		}
		if len(inner.Content) == 0 { // this entry may be what closed the part
			next -= width
		}
		if next > 0 {
			s := span{n.Content[0], n.Content[next], n.Kind == yaml.SequenceNode, n.Style&yaml.FlowStyle != 0}
			if !s.list && !s.flow && s.first.Column != s.next.Column { // one follows a "?"
				break
			}
			stop, done = s.next, append(done, s)
		}
		n = inner
	}
	return stop, done
}

// blank removes the spans from part, but for their line breaks and the indentation after them.
func blank(part []byte, done []span) []byte {
	var kept []byte
	end := 0
	for _, s := range done {
		kept = append(kept, part[end:offset(part, s.first.Line, s.first.Column)]...)
		from, to := s.first.Column, s.next.Column
		if lines := s.next.Line - s.first.Line; lines > 0 {
			kept, from = append(kept, " "+strings.Repeat("\n", lines)...), 1 // the space keeps a CR from joining them
		}
		if s.flow { // which need only be indented further than the block around it
			to = min(to, 8*maxDepth)
		}
		kept = append(kept, strings.Repeat(" ", max(to-from, 0))...)
		if s.list && kindOf(s.next) == null && s.next.Value == "" && s.next.Style == 0 {
			kept = append(kept, "!!null "...) // or this empty item would move to the first one's line
		}
		end = offset(part, s.next.Line, s.next.Column)
	}
	return append(kept, part[end:]...)
}

// offset returns the index in text of a line and a column, as the library counts them.
func offset(text []byte, line, column int) (i int) {
	for i < len(text) && (line > 1 || column > 1) {
		r, width := utf8.DecodeRune(text[i:])
		switch i += width; {
		case line <= 1:
			column--
		case r == '\r' && bytes.HasPrefix(text[i:], []byte("\n")):
		case r == '\n', r == '\r', r == '\u0085', r == '\u2028', r == '\u2029':
			line--
		}
	}
	return i
}
