package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/jsonc"
)

// A sentinelRule is one rule of either Sentinel, of a kind not yet known.
type sentinelRule struct {
	*block
	format Format
	// named is the kind that the key around it, or else its file's name, tells.
	named string
	// amongIsolation says that its file has sentinel-golang's isolation rules, and no flow rules.
	amongIsolation bool
}

// Fields that only one of the two Sentinels has.
var (
	javaSystemFields = []string{"highestSystemLoad", "highestCpuUsage", "qps", "avgRt", "maxThread"}
	javaFields       = append([]string{"count", "grade", "limitApp", "timeWindow", "paramIdx", "apiName"}, javaSystemFields...)
	goFields         = []string{"threshold", "triggerCount", "metricType", "tokenCalculateStrategy", "retryTimeoutMs", "paramIndex"}
)

// clusterFields are those of the settings of a token server and its clients.
var clusterFields = []string{"maxAllowedQps", "exceedCount", "maxOccupyRatio", "serverHost", "requestTimeout"}

func (im *importer) readJSON(file, text string) bool {
	text = string(jsonc.ToJSON([]byte(text))) // Sentinel's parser takes comments and trailing commas
	var root any
	if err := json.Unmarshal([]byte(text), &root); err != nil {
		place := file
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			place = fmt.Sprintf("%s:%d", file, 1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"))
		}
		im.fail(place, "not valid JSON: %v", err)
		return false
	}
	if list, ok := root.([]any); ok && len(list) == 0 {
		im.warn(file, "%s is an empty list of rules", file)
		return true
	}
	c := collector{im: im, file: file}
	c.collect(root, false, namedKind(filepath.Base(file)))
	if len(c.rules) == 0 {
		return c.exported || im.addDocuments(file, im.readYAML(file, text)) // JSON is YAML too
	}
	for _, stray := range c.strays {
		im.warn(file, "not carried over, because the importer does not know this kind of rule: %.200s", stray)
	}
	format := im.sentinelFormat(file, c.rules)
	if format != Sentinel && format != SentinelGo {
		return false
	}
	isolation := holdsIsolationRules(c.rules)
	for i, b := range c.rules {
		im.sentinelRules = append(im.sentinelRules, sentinelRule{b, format, c.named[i], isolation})
	}
	return true
}

// sentinelFormat tells the two Sentinels apart. It must not guess, because the
// same number means different things: controlBehavior 1 warms up in Java and
// paces in Go.
func (im *importer) sentinelFormat(file string, rules []*block) Format {
	if im.opts.From != "" {
		return im.opts.From
	}
	isJava := slices.ContainsFunc(rules, func(b *block) bool { return b.has(javaFields...) })
	isGo := slices.ContainsFunc(rules, func(b *block) bool { return b.has(goFields...) })
	switch {
	case isJava == isGo:
		im.fail(file, "could be Sentinel's or sentinel-golang's; say which with --from sentinel or --from sentinel-go")
		return ""
	case isGo:
		return SentinelGo
	}
	return Sentinel
}

// A collector finds rules inside whatever the dashboard or Nacos wrapped them in.
type collector struct {
	im       *importer
	file     string
	rules    []*block
	named    []string // the namedKind of each rule
	strays   []string
	exported bool // rules were found in a file within this one
}

func (c *collector) collect(node any, listed bool, named string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			c.collect(item, true, named)
		}
	case map[string]any:
		if inner, ok := node["rule"].(map[string]any); ok { // the dashboard's record of a rule
			delete(node, "rule")
			maps.Copy(node, inner)
		}
		if content, ok := node["content"].(string); ok { // Nacos's record of a file
			id, _ := node["dataId"].(string)
			c.exported = c.im.readExported(File{c.file + "/" + id, []byte(content)}) || c.exported
			return
		}
		if content, ok := node["data"].(string); ok && node["code"] != nil { // the reply of Nacos's v2 API
			c.exported = c.im.readExported(File{c.file + "/data", []byte(content)}) || c.exported
			return
		}
		if isSentinelRule(node) {
			if c.im.admitRule(c.file) {
				c.rules = append(c.rules, c.block(node, fmt.Sprintf("%s: rule %d", c.file, len(c.rules)+1)))
				c.named = append(c.named, named)
			}
			return
		}
		if listed || isMisspeltRule(node) {
			if len(node) > 0 {
				c.strays = append(c.strays, jsonText(node))
			}
			return
		}
		for _, key := range slices.Sorted(maps.Keys(node)) {
			c.collect(node[key], false, cmp.Or(namedKind(key), named))
		}
	}
}

func isSentinelRule(object map[string]any) bool {
	marks := append([]string{"resource", "apiName", "triggerCount", "grade", "controlBehavior", "threshold"}, javaSystemFields...)
	for key, field := range object {
		_, nested := field.(map[string]any)
		if !nested && slices.ContainsFunc(marks, func(mark string) bool { return fold(mark) == fold(key) }) {
			return true
		}
	}
	return false
}

// isMisspeltRule reports whether object has a rule's field and wraps nothing.
func isMisspeltRule(object map[string]any) (found bool) {
	for key, field := range object {
		switch field.(type) {
		case []any, map[string]any:
			return false
		}
		found = found || slices.Contains(javaFields, key) || slices.Contains(goFields, key) || slices.Contains(clusterFields, key)
	}
	return found
}

// block makes a block of a rule's fields, and of the objects directly in them.
func (c *collector) block(object map[string]any, place string) *block {
	b := c.flatBlock(object, place)
	for key, v := range b.values {
		items, ok := object[v.name].([]any)
		if !ok {
			items = []any{object[v.name]}
		}
		for _, item := range items {
			if inner, ok := item.(map[string]any); ok {
				v.items = append(v.items, c.flatBlock(inner, place+": "+v.name))
			}
		}
		b.values[key] = v
	}
	return b
}

func (c *collector) flatBlock(object map[string]any, place string) *block {
	b := c.im.newBlock(c.file, place)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if object[name] != nil {
			b.set(value{name: name, text: jsonText(object[name]), file: c.file, place: place})
		}
	}
	return b
}

func jsonText(node any) string {
	if text, ok := node.(string); ok {
		return text
	}
	text, _ := json.Marshal(node) // it came from JSON
	return string(text)
}

// objects returns the objects in a field that holds one or a list of them.
func (b *block) objects(name string) []*block {
	v, _ := b.get(name)
	if len(v.items) == 0 && !slices.Contains([]string{"", "[]"}, v.text) {
		b.reject(v, "a list of objects")
	}
	return v.items
}
