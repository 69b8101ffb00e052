package ruledoc

import (
	"fmt"
	"iter"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/spillway/spillway"
)

// maxAliased lets 10,000 resources each repeat a template of 100 keys and values.
const maxAliased = 1_000_000

type kind uint8

const (
	otherScalar kind = iota
	boolean
	null
	mergeKey
	alias
	mapping
	list
)

// A cell stores one key or value in 16 bytes, where the YAML library takes 170.
type cell struct {
	kind kind
	line int32
	// These bound a scalar's text, or the cells inside a mapping or a list.
	// For an alias, from is the cell that it stands for.
	from, to int32
}

const pageSize = 1024

// A tree holds a document's cells in the order of the text.
type tree struct {
	pages []*[pageSize]cell // so that growing copies nothing
	size  int32
	text  strings.Builder
}

func (t *tree) cell(i int32) *cell { return &t.pages[i/pageSize][i%pageSize] }

func (t *tree) append(c cell) {
	if t.size%pageSize == 0 {
		t.pages = append(t.pages, new([pageSize]cell))
	}
	*t.cell(t.size) = c
	t.size++
}

// A node is a key or a value. An alias is the node that it stands for, but for its line.
type node struct {
	tree *tree
	cell
}

// node returns the node in cell i, and the cell of its next sibling.
func (t *tree) node(i int32) (n node, next int32) {
	switch c := *t.cell(i); c.kind {
	case alias:
		n = node{t, *t.cell(c.from)}
		n.line = c.line
		return n, i + 1
	case mapping, list:
		return node{t, c}, c.to
	default:
		return node{t, c}, i + 1
	}
}

func (n node) isScalar() bool { return n.kind != mapping && n.kind != list }

// text returns a scalar's value. It shares the memory of the whole tree's text.
func (n node) text() string {
	if !n.isScalar() {
		return ""
	}
	return n.tree.text.String()[n.from:n.to]
}

// children yields a list's items, or a mapping's keys and values in turn, with their cells.
func (n node) children() iter.Seq2[int32, node] {
	return func(yield func(int32, node) bool) {
		for i := n.from; !n.isScalar() && i < n.to; {
			child, next := n.tree.node(i)
			if !yield(i, child) {
				return
			}
			i = next
		}
	}
}

func (n node) len() (count int) {
	for range n.children() {
		count++
	}
	return count
}

// A builder fills a tree from the library's nodes, a part of the text at a time.
type builder struct {
	tree    *tree
	anchors map[string]int32
	aliased int
	// open lists the cells from the root to where the last part stopped, with the
	// keys on the way. The next part begins with the same nodes.
	open  []int32
	fault *spillway.RuleError
}

// add copies the nodes under root that come before stop, which may be nil. It
// reports false if they do not continue the last part.
func (b *builder) add(root, stop *yaml.Node) (continues bool) {
	resumed, stopped := b.open, false
	b.open, continues = nil, true
	var walk func(*yaml.Node) int32
	walk = func(n *yaml.Node) int32 {
		at := b.tree.size
		if len(resumed) > 0 {
			at, resumed = resumed[0], resumed[1:]
			continues = continues && b.tree.cell(at).kind == kindOf(n)
		} else {
			b.append(n)
		}
		if n.Kind != yaml.MappingNode && n.Kind != yaml.SequenceNode {
			return at
		}
		depth := len(b.open)
		var key int32
		for i, child := range n.Content {
			b.open = append(b.open[:depth], at)
			if stopped = child == stop; stopped || !continues || b.fault != nil {
				return at
			}
			if n.Kind == yaml.MappingNode && i%2 == 1 {
				b.open = append(b.open, key)
			}
			if key = walk(child); stopped {
				return at
			}
		}
		b.tree.cell(at).to = b.tree.size
		return at
	}
	walk(root)
	return continues
}

func kindOf(n *yaml.Node) kind {
	switch n.Kind {
	case yaml.AliasNode:
		return alias
	case yaml.MappingNode:
		return mapping
	case yaml.SequenceNode:
		return list
	}
	return scalarKinds[n.ShortTag()]
}

var scalarKinds = map[string]kind{"!!bool": boolean, "!!null": null, "!!merge": mergeKey}

func (b *builder) append(n *yaml.Node) {
	t := b.tree
	c := cell{kind: kindOf(n), line: int32(n.Line)}
	b.fault = misread(n)
	switch c.kind {
	case alias:
		c.from = b.resolve(n)
	case mapping, list:
		c.from = t.size + 1 // to stays 0 until it ends
	default:
		c.from, c.to = int32(t.text.Len()), int32(t.text.Len()+len(n.Value))
		t.text.WriteString(n.Value)
	}
	if n.Anchor != "" {
		b.anchors[n.Anchor] = t.size
	}
	t.append(c)
}

// resolve returns the cell that an alias stands for. It refuses aliases that go in
// a circle or multiply the document, so that later walks may follow them freely.
func (b *builder) resolve(n *yaml.Node) int32 {
	fail := func(format string, args ...any) {
		b.fault = &spillway.RuleError{Line: n.Line, Message: fmt.Sprintf(format, args...)}
	}
	at, defined := b.anchors[n.Value]
	if !defined {
		fail(`*%.40s is read as a YAML alias, but there is no &%.40[1]s above it; put quotes around a name that starts with *`, n.Value)
		return 0
	}
	if target, _ := b.tree.node(at); !target.isScalar() && target.to == 0 {
		fail("the alias *%.40s contains itself", n.Value)
	} else if b.aliased += weight(target); b.aliased > maxAliased {
		fail("aliases repeat more than a million values; use a name pattern to share rules")
	}
	return at
}

func weight(n node) int {
	size := 1 + len(n.text())/64 // long text costs more to repeat
	for _, child := range n.children() {
		size += weight(child)
	}
	return size
}
