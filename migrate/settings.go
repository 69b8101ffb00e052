package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"go.yaml.in/yaml/v4"

	"github.com/spillway/spillway/internal/ruledoc"
)

// A setting is one key of a YAML or properties file, with its full path. A list
// of plain values is one setting, with commas between its items.
type setting struct {
	path []string
	value
}

func (s setting) key() string { return strings.Join(s.path, ".") }

// under returns the rest of s's path if it begins with prefix, which is folded.
func (s setting) under(prefix ...string) ([]string, bool) {
	if len(s.path) < len(prefix) {
		return nil, false
	}
	same := slices.EqualFunc(s.path[:len(prefix)], prefix, func(step, want string) bool { return fold(step) == want })
	return s.path[len(prefix):], same
}

// format returns the library that s configures, or "".
func (s setting) format() Format {
	is := func(prefix ...string) bool { rest, ok := s.under(prefix...); return ok && len(rest) > 0 }
	switch {
	case is("resilience4j"):
		return Resilience4j
	case is("hystrix"), is("plugins", "circuitbreaker", "hystrix"):
		return Hystrix
	case is("plugins", "circuitbreaker", "degrade"):
		return Degrade
	}
	return ""
}

// A document is the settings between two document separators.
type document []setting

// Brackets keep the dots of a name, as in instances[orders.v2].
var keyStep = regexp.MustCompile(`\[([^\]]*)\]|[^.\[]+`)

func splitKey(key string) []string {
	var steps []string
	for _, m := range keyStep.FindAllStringSubmatch(key, maxDepth) {
		if m[0][0] == '[' {
			m[0] = m[1]
		}
		steps = append(steps, m[0])
	}
	return steps
}

var (
	propertiesSeparator = regexp.MustCompile(`(?m)^[#!]---$`)
	listIndex           = regexp.MustCompile(`\[\d+\]$`)
)

func (im *importer) readProperties(file, text string) []document {
	var documents []document
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library takes a backslash before CRLF for the end of the value.
	text = strings.ReplaceAll(text, "\r\n", "\n")
	for _, part := range propertiesSeparator.Split(text, maxDocuments+1) {
		p, err := loader.LoadBytes([]byte(part + "\n"))
		if err != nil {
			if _, whole := loader.LoadBytes([]byte(text + "\n")); whole != nil { // for the line's number in the file
				err = whole
			}
			im.fail(file, "%v", err)
			return nil
		}
		var d document
		for _, key := range p.Keys() {
			text, _ := p.Get(key)
			list := listIndex.ReplaceAllString(key, "")
			s := setting{splitKey(list), value{text: strings.TrimSpace(text), file: file, place: file + ": " + key}}
			if last := len(d) - 1; list != key && last >= 0 && len(d[last].text) < maxValue && slices.Equal(d[last].path, s.path) {
				d[last].text += ", " + s.text
			} else {
				d = append(d, s)
			}
		}
		documents = append(documents, d)
	}
	return documents
}

// Maven fills in @name@ when it builds. Until then the file is not valid YAML.
var mavenToken = regexp.MustCompile(`(?m)([:-][ \t]+)(@[\w.-]+@[\w.@-]*)`)

func (im *importer) readYAML(file, text string) []document {
	loader, err := yaml.NewLoader(strings.NewReader(mavenToken.ReplaceAllString(text, "${1}_$2")))
	f := flattener{file: file, budget: maxFlattened - im.flattened}
	defer func() { im.flattened = maxFlattened - f.budget }()
	var documents []document
	for err == nil && len(documents) <= maxDocuments {
		var root yaml.Node
		if err = loader.Load(&root); err == nil {
			if f.settings = nil; expanded(&root, map[*yaml.Node]int{}) > maxFlattened/nodeCost {
				err = errExpands(root.Line) // as walk would find, after taking all of its budget
				break
			}
			err = f.walk(&root, nil, root.Line, 0)
			documents = append(documents, f.settings)
		}
	}
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok && syntax.Mark.Line > 0 {
		message := strings.TrimSuffix(syntax.Message+"; "+ruledoc.SyntaxHint([]byte(text), syntax), "; ")
		im.fail(fmt.Sprintf("%s:%d", file, syntax.Mark.Line), "not valid YAML: %s", message)
	} else if err != nil && !errors.Is(err, io.EOF) {
		im.fail(file, "%v", err)
	}
	return documents
}

// These are about the memory that one step of a path takes, and one value.
const (
	stepCost = 32
	nodeCost = 4 * stepCost
)

func errExpands(line int) error {
	return fmt.Errorf("line %d: the nesting is too deep, or aliases repeat too many values", line)
}

// expanded counts the values under n, with each alias written out.
func expanded(n *yaml.Node, anchors map[*yaml.Node]int) int {
	if n.Kind == yaml.AliasNode {
		return anchors[n.Alias]
	}
	count := 1
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode || i%2 == 1 {
			count = min(count+expanded(child, anchors), maxFlattened)
		}
	}
	if n.Anchor != "" {
		anchors[n] = count
	}
	return count
}

// A flattener turns YAML into settings, as Spring does.
type flattener struct {
	file     string
	settings document
	budget   int
}

func (f *flattener) walk(n *yaml.Node, path []string, line, depth int) error {
	if f.budget -= len(n.Value) + nodeCost + stepCost*len(path); f.budget < 0 || depth > maxDepth {
		return errExpands(line)
	}
	add := func(text string) {
		place := fmt.Sprintf("%s:%d", f.file, line)
		f.settings = append(f.settings, setting{path, value{text: strings.TrimSpace(text), file: f.file, place: place}})
	}
	switch {
	case n.Kind == yaml.AliasNode:
		return f.walk(n.Alias, path, line, depth+1)
	case n.Kind == yaml.DocumentNode && len(n.Content) > 0:
		return f.walk(n.Content[0], path, line, depth+1)
	case n.Kind == yaml.MappingNode && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode:
		add("{{ a template }}") // as Helm's, not yet filled in
	case n.Kind == yaml.MappingNode && len(n.Content) > 0:
		return f.walkMapping(n, path, depth)
	case n.Kind == yaml.SequenceNode && slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return cmp.Or(item.Alias, item).Kind != yaml.ScalarNode }):
		for i, item := range n.Content {
			if err := f.walk(item, append(slices.Clip(path), strconv.Itoa(i)), item.Line, depth+1); err != nil {
				return err
			}
		}
	case n.Kind == yaml.SequenceNode:
		items := make([]string, len(n.Content))
		for i, item := range n.Content {
			items[i] = cmp.Or(item.Alias, item).Value
			if f.budget -= len(items[i]) + stepCost; f.budget < 0 {
				return f.walk(item, path, line, depth)
			}
		}
		add(strings.Join(items, ", "))
	case n.ShortTag() == "!!null":
		add("")
	default:
		add(n.Value)
	}
	return nil
}

// walkMapping takes a mapping's own keys, and then those that it merges with
// "<<" and does not have.
func (f *flattener) walkMapping(n *yaml.Node, path []string, depth int) error {
	var merges []*yaml.Node
	start := len(f.settings)
	for pair := range slices.Chunk(n.Content, 2) {
		key, content := cmp.Or(pair[0].Alias, pair[0]), pair[1]
		switch {
		case key.ShortTag() != "!!merge":
			f.budget -= len(key.Value)
			if err := f.walk(content, slices.Concat(path, splitKey(key.Value)), key.Line, depth+1); err != nil {
				return err
			}
		case content.Kind == yaml.SequenceNode:
			merges = append(merges, content.Content...)
		default:
			merges = append(merges, content)
		}
	}
	for _, merge := range merges {
		own, taken := len(f.settings), map[string]bool{}
		for _, s := range f.settings[start:] {
			taken[s.key()] = true
			f.budget -= stepCost * len(s.path)
		}
		if err := f.walk(merge, path, merge.Line, depth+1); err != nil {
			return err
		}
		kept := slices.DeleteFunc(f.settings[own:], func(s setting) bool { return taken[s.key()] })
		f.settings = f.settings[:own+len(kept)]
	}
	return nil
}
