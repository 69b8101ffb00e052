package ruledoc

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/spillway/spillway/internal/check"
)

// maxSearched is the size of a mapping that is searched; a larger one is indexed.
const maxSearched = 32

// A Document is a parsed rule file.
type Document struct {
	root    node
	indexes map[int32]map[string]int32 // the cells of each large mapping's keys, as Locate needs them
}

// An entry is a key of a mapping with its value.
type entry struct {
	key, value node
	at         int32 // the key's cell
}

func (t *tree) entry(at int32) entry {
	key, next := t.node(at)
	value, _ := t.node(next)
	return entry{key, value, at}
}

// entries yields a mapping's own entries and then those that it merges with "<<".
// It passes over each invalid one, and tells report.
func entries(n node, report func(key node, message string)) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		type origin struct{ visit, line int32 } // a visit is the reading of one mapping
		var (
			seen   = map[string]origin{}
			visits int32
			add    func(node) bool
		)
		add = func(n node) bool {
			visits++
			var merged []node
			isKey := false
			for at := range n.children() {
				if isKey = !isKey; !isKey {
					continue
				}
				e := n.tree.entry(at)
				first, taken := seen[e.key.text()]
				switch {
				case !e.key.isScalar():
					report(e.key, "a key must be plain text; put quotes around it")
				case e.key.kind == mergeKey:
					for source := range elements(e.value) {
						if source.kind == mapping {
							merged = append(merged, source)
						} else {
							report(e.key, "only a section can be merged, as in <<: *defaults")
						}
					}
				case first.visit == visits:
					report(e.key, fmt.Sprintf("is written twice; the first is on line %d", first.line))
				default:
					if seen[e.key.text()] = (origin{visits, e.key.line}); !taken && !yield(e) {
						return false
					}
				}
			}
			for _, source := range merged {
				if !add(source) {
					return false
				}
			}
			return true
		}
		add(n)
	}
}

// elements yields the items of a list. Anything else is a list of one.
func elements(n node) iter.Seq[node] {
	return func(yield func(node) bool) {
		if n.kind != list {
			yield(n)
			return
		}
		for _, item := range n.children() {
			if !yield(item) {
				return
			}
		}
	}
}

// Locate returns the line of the field at path or, if that is not written, of
// the nearest section around it. It also returns the path as the file has it:
// with an index where there is a list, and without where there is one rule.
func (d *Document) Locate(path check.Path) (line int, written check.Path) {
	_, line, written = d.find(path)
	return line, written
}

// Text returns the value at path as it is written, or "" if there is none.
func (d *Document) Text(path check.Path) string {
	text, _, _ := d.find(path)
	return text
}

func (d *Document) find(path check.Path) (text string, line int, written check.Path) {
	n, line, written := d.root, int(d.root.line), make(check.Path, 0, len(path)+1)
	for i, step := range path {
		index, isIndex := indexOf(step)
		if item, ok := itemAt(n, index); ok {
			n, line, written = item, int(item.line), append(written, check.Index(index))
			if isIndex {
				continue
			}
		}
		if e, ok := d.lookUp(n, step); ok {
			n, line, written = e.value, int(e.key.line), append(written, step)
		} else if !isIndex {
			return "", line, append(written, path[i:]...)
		}
	}
	return n.text(), line, written
}

func itemAt(n node, index int) (node, bool) {
	if n.kind != list {
		return node{}, false
	}
	for _, item := range n.children() {
		if index--; index < 0 {
			return item, true
		}
	}
	return node{}, false
}

func (d *Document) lookUp(n node, key string) (entry, bool) {
	if n.kind != mapping {
		return entry{}, false
	}
	index := d.indexes[n.from]
	if index == nil {
		if e, ok, sure := search(n, key); sure {
			return e, ok
		}
		index = map[string]int32{}
		for e := range entries(n, func(node, string) {}) {
			index[e.key.text()] = e.at
		}
		if max(len(index), n.len()/2) > maxSearched {
			d.indexes[n.from] = index
		}
	}
	if at, ok := index[key]; ok {
		return n.tree.entry(at), true
	}
	return entry{}, false
}

// search looks through the first entries of a mapping. It is not sure if there are
// more, or if some are merged.
func search(n node, key string) (e entry, ok, sure bool) {
	for at, searched := n.from, 0; at < n.to; searched++ {
		k, valueAt := n.tree.node(at)
		if k.kind == mergeKey || searched == maxSearched {
			return entry{}, false, false
		}
		value, next := n.tree.node(valueAt)
		if k.isScalar() && k.text() == key {
			return entry{k, value, at}, true, true
		}
		at = next
	}
	return entry{}, false, true
}

// indexOf is the inverse of check.Index. It returns 0 for any other step.
func indexOf(step string) (int, bool) {
	if !strings.HasPrefix(step, "[") {
		return 0, false
	}
	i, err := strconv.Atoi(strings.Trim(step, "[]"))
	if err != nil || i < 0 || step != check.Index(i) {
		return 0, false
	}
	return i, true
}

// clip shortens a user's text for a message.
func clip(text string, runes int) string {
	short := fmt.Sprintf("%.*s", runes, text)
	if len(short) < len(text) {
		return short + "..."
	}
	return short
}
