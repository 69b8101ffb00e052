package ruledoc

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/check"
)

// decode returns the rules, which may have gaps, and their errors in the order
// of their lines, less those that only follow from another.
func (d *Document) decode() (spillway.Rules, []spillway.RuleError) {
	var rules spillway.Rules
	dec := &decoder{unread: map[string]bool{}, incomplete: map[string]bool{}}
	// Keys of another version would be errors here, but the version is the cause.
	if version, _ := parseNumber(d.Text(check.Path{"version"}), false); version >= 2 && version < math.MaxInt32 {
		rules.Version = int(version)
	} else {
		dec.value(d.root, d.root.line, reflect.ValueOf(&rules).Elem(), false)
	}
	var invalid spillway.RuleErrors
	if !dec.stopped {
		invalid, _ = errors.AsType[spillway.RuleErrors](rules.Validate())
	}
	for _, fault := range invalid {
		if line, path := d.Locate(fault.Path); !dec.explains(path, fault.Message) {
			dec.add(spillway.RuleError{Line: line, Path: path, Message: fault.Message})
		}
	}
	slices.SortStableFunc(dec.faults, func(a, b spillway.RuleError) int { return a.Line - b.Line })
	if dec.stopped {
		dec.faults = append(dec.faults, spillway.RuleError{Message: fmt.Sprintf("stopped after %d errors; there are more", MaxListed)})
	}
	return rules, dec.faults
}

type decoder struct {
	path       check.Path // of the value being decoded
	faults     []spillway.RuleError
	stopped    bool            // there are more than MaxListed
	unread     map[string]bool // paths whose value could not be decoded
	incomplete map[string]bool // paths of the sections that hold those
}

func (d *decoder) add(fault spillway.RuleError) {
	if d.stopped = len(d.faults) == MaxListed; d.stopped {
		return
	}
	for i, step := range fault.Path {
		fault.Path[i] = clip(step, 200)
	}
	d.faults = append(d.faults, fault)
}

// fail notes a fault at the current path followed by key.
func (d *decoder) fail(line int32, message string, key ...string) {
	if !d.stopped {
		d.add(spillway.RuleError{Line: int(line), Path: slices.Concat(d.path, key), Message: message})
	}
}

// skip notes that the value at the current path is left out, and why.
func (d *decoder) skip(line int32, message string) {
	d.fail(line, message)
	d.unread[d.path.String()] = true
	d.incomplete[d.path[:max(len(d.path)-1, 0)].String()] = true
}

// explains reports whether a fault at path may be due to a value left out.
func (d *decoder) explains(path check.Path, message string) bool {
	if section := slices.Clip(path[:max(len(path)-1, 0)]); d.incomplete[section.String()] {
		for word := range strings.FieldsSeq(message) { // as in "needs max_wait"
			if d.unread[append(section, strings.Trim(word, ",:;")).String()] {
				return true
			}
		}
	}
	for end := range len(path) + 1 {
		if d.unread[path[:end].String()] {
			return true
		}
	}
	return d.incomplete[path.String()]
}

func (d *decoder) at(step string, n node, line int32, v reflect.Value, ratio bool) {
	d.path = append(d.path, step)
	d.value(n, line, v, ratio)
	d.path = d.path[:len(d.path)-1]
}

// value decodes n, whose key is on line, into v.
func (d *decoder) value(n node, line int32, v reflect.Value, ratio bool) {
	t := v.Type()
	switch kind := t.Kind(); {
	case n.kind == null:
		// Read as absent, a file that was cut short here would drop its rules.
		d.skip(line, "has no value; remove it, or give it "+wanted(t, ratio))
	case kind == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		d.value(n, line, v.Elem(), ratio)
	case kind == reflect.Slice && n.kind == list:
		d.list(n, line, v, ratio)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		d.value(n, line, v.Index(0), ratio)
	case kind == reflect.Struct && n.kind == mapping:
		d.section(n, v)
	case kind == reflect.Map && n.kind == mapping:
		d.names(n, v, ratio)
	case kind == reflect.Struct || kind == reflect.Map || !n.isScalar():
		if n.isScalar() && n.line > line { // a key below that lacks its colon
			line = n.line
		}
		d.skip(line, d.mismatch(n, t, ratio))
	case kind == reflect.String && n.kind == boolean:
		// As a name, "allow: true" would admit nobody.
		d.skip(line, fmt.Sprintf("must be a name, not %s; if that is the name, put quotes around it", clip(n.text(), 40)))
	default:
		if err := setScalar(v, n.text(), ratio); err != nil {
			d.skip(line, err.Error())
		}
	}
}

func (d *decoder) list(n node, line int32, v reflect.Value, ratio bool) {
	size := n.len()
	// A rule takes a hundred times the memory of "{},", so this cannot wait for Validate.
	if faults := new(check.Faults); v.Type().Elem().Kind() == reflect.Struct && !faults.RuleCount("", size) {
		d.skip(line, faults.Error())
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), size, size))
	i := 0
	for _, item := range n.children() {
		if d.at(check.Index(i), item, item.line, v.Index(i), ratio); d.stopped {
			return
		}
		i++
	}
}

// names decodes a mapping whose keys are the user's.
func (d *decoder) names(n node, v reflect.Value, ratio bool) {
	t := v.Type()
	v.Set(reflect.MakeMap(t))
	item := reflect.New(t.Elem()).Elem()
	for e := range entries(n, d.badKey) {
		item.SetZero()
		if d.at(e.key.text(), e.value, e.key.line, item, ratio); d.stopped {
			return
		}
		v.SetMapIndex(reflect.ValueOf(strings.Clone(e.key.text())).Convert(t.Key()), item)
	}
}

func (d *decoder) badKey(key node, message string) {
	if !key.isScalar() {
		d.fail(key.line, message)
		return
	}
	d.fail(key.line, message, key.text())
}

func (d *decoder) section(n node, v reflect.Value) {
	fields := Fields(v.Type())
	for e := range entries(n, d.badKey) {
		key := e.key.text()
		switch f, known := fieldNamed(fields, key); {
		case d.stopped:
			return
		case known:
			d.at(key, e.value, e.key.line, v.FieldByIndex(f.Index), f.Ratio)
		case len(d.path) == 0 && (key == "$schema" || strings.HasPrefix(key, "x-")): // for editors, and a place to define anchors
		default:
			d.incomplete[d.path.String()] = true
			meant, hint := d.advise(e, fields)
			d.fail(e.key.line, "unknown key; "+hint, key)
			if meant != "" {
				d.unread[append(slices.Clone(d.path), meant).String()] = true
			}
		}
	}
}
