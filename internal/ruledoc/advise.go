package ruledoc

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/check"
)

const offHint = "a rule is on once it is written, and off with disabled: true"

// advise guesses why a section has an unknown key, and which key was meant.
func (d *decoder) advise(e entry, fields []Field) (meant, hint string) {
	key, keys := e.key.text(), keysOf(fields)
	if name, ok := runTogether(key, keys); ok {
		return name, "put a space after the colon"
	}
	if e.value.kind == null && strings.Trim(key, "0123456789%ms") == "" {
		return "", "a comma ends a value here, so write 1000 or 0.5, not 1,000 or 0,5"
	}
	for _, f := range fields {
		if check.Fold(f.Key) == check.Fold(key) {
			return f.Key, "did you mean " + f.Key + "?"
		}
	}
	if key == "enabled" || key == "enable" {
		return "", offHint
	}
	homes := homesOf(key, reflect.TypeFor[spillway.Rules](), "the top level")
	if last := len(d.path) - 1; last >= 0 && slices.Contains(homes, d.path[last]) {
		return "", underIndented(d.path[last])
	}
	if len(homes) > 0 {
		hint = "it belongs in " + strings.Join(homes, " or ") + "; "
	} else if meant, ok := check.Nearest(key, keys); ok {
		return meant, "did you mean " + meant + "?"
	}
	return "", hint + "the keys here are " + strings.Join(keys, ", ")
}

// runTogether returns the one of keys that text starts with, as in "timeout:1s".
func runTogether(text string, keys []string) (string, bool) {
	end := strings.IndexAny(text, ":：= ")
	key := strings.TrimSpace(text[:max(end, 0)])
	return key, slices.Contains(keys, key)
}

func underIndented(key string) string {
	return key + " is read as a name here; indent it under the name that it is for"
}

// homesOf names the sections within t, which is called name, that have key.
func homesOf(key string, t reflect.Type, name string) (homes []string) {
	for _, f := range Fields(t) {
		if f.Key == key {
			homes = append(homes, name)
		}
		if inner := Element(f.Type); inner.Kind() == reflect.Struct {
			name := f.Key
			if f.Type.Kind() == reflect.Map {
				name += ".NAME"
			}
			homes = append(homes, homesOf(key, inner, name)...)
		}
	}
	return homes
}

// mismatch says that n, at the current path, is the wrong kind of thing for t.
func (d *decoder) mismatch(n node, t reflect.Type, ratio bool) string {
	got := fmt.Sprintf("%q", clip(n.text(), 40))
	switch n.kind {
	case mapping:
		got = "a section"
	case list:
		got = "a list"
	}
	if t.Kind() == reflect.Map {
		return `must be a section of "name: value" lines, not ` + got
	}
	if t.Kind() != reflect.Struct {
		return "must be " + wanted(t, ratio) + ", not " + got
	}
	keys := keysOf(Fields(t))
	message := "must be a section with keys such as " + strings.Join(keys[:min(3, len(keys))], ", ") + ", not " + got
	if key, ok := runTogether(n.text(), keys); ok {
		return message + "; put a colon and a space after " + key
	}
	switch _, isBool := truths[strings.ToLower(n.text())]; {
	case len(d.path) == 0:
		return "this is not a rule file, which starts with a key such as version or resources; found " + got
	case slices.Contains(keys, d.path[len(d.path)-1]):
		return message + "; " + underIndented(d.path[len(d.path)-1])
	case isBool:
		return message + "; write {} for the defaults, or {disabled: true}"
	}
	return message
}
