package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file does what Spring does with settings before a library sees them:
// it picks the documents of the active profiles and fills in placeholders.

func (im *importer) wants(s setting) bool {
	format := s.format()
	return format != "" && format == cmp.Or(im.opts.From, format)
}

func (im *importer) addDocuments(file string, documents []document) (found bool) {
	if im.documents = append(im.documents, documents...); len(im.documents) > maxDocuments {
		im.fail(file, "more than %d documents, the limit for one import", maxDocuments)
		return false
	}
	for _, s := range slices.Concat(documents...) {
		im.checkKey(s)
	}
	return slices.ContainsFunc(documents, func(d document) bool { return slices.ContainsFunc(d, im.wants) })
}

// misplaced matches a library's key under another key, or in the spelling of an
// environment variable. The library never saw it, though its author may think so.
var misplaced = regexp.MustCompile(`(?i)(^|[._])(resilience4j[._][\w-]+[._](instances|configs|backends|limiters)|hystrix[._](command|threadpool|collapser))[._]`)

// checkKey speaks up for a setting that would else pass for none of ours.
func (im *importer) checkKey(s setting) {
	for _, step := range s.path {
		if r, _ := utf8.DecodeRuneInString(step); r > unicode.MaxASCII && unicode.IsSpace(r) {
			im.fail(s.place, "a key begins with %U, which looks like a space but is not one; indent with plain spaces", r)
		}
	}
	if key := s.key(); s.format() == "" && misplaced.MatchString(key) {
		im.warn(s.file, "not carried over: %s = %s; a key has effect in a file only if it begins with resilience4j. or hystrix.", clip(key), clip(s.text))
	}
}

func (d document) lookup(keys ...string) (last value) {
	for _, s := range d {
		if len(s.path) > 0 && s.path[0] == "spring" && slices.Contains(keys, fold(s.key())) {
			last = s.value
		}
	}
	return last
}

// condition returns the profiles that d is for. Its text is empty if d is for all.
func (d document) condition() value {
	return d.lookup("spring.profiles", "spring.config.activate.onprofile")
}

func splitList(text, separators string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// holds evaluates a condition such as "dev, test" or "prod & !eu".
func holds(condition string, active []string) bool {
	fails := func(term string) bool {
		name, negated := strings.CutPrefix(term, "!")
		return slices.Contains(active, name) == negated
	}
	return condition == "" || slices.ContainsFunc(splitList(condition, ",|"), func(terms string) bool {
		return !slices.ContainsFunc(splitList(terms, "&"), fails)
	})
}

// activeProfiles returns the chosen profiles, and those that they bring with them.
func (im *importer) activeProfiles(common document) []string {
	f := im.filler(common)
	listed := func(key string) []string {
		text, _ := f.fill(common.lookup(fold("spring.profiles." + key)).text) // if it cannot be filled, it lists none
		return splitList(text, ",")
	}
	pending := im.opts.Profiles
	for _, fallback := range [][]string{listed("active"), listed("default"), {"default"}} {
		if len(pending) == 0 {
			pending = fallback
		}
	}
	var profiles []string
	for pending = slices.Concat(pending, listed("include")); len(pending) > 0; pending = pending[1:] {
		if slices.Contains(profiles, pending[0]) {
			continue
		}
		if profiles = append(profiles, pending[0]); len(profiles) > maxProfiles {
			im.fail("spring.profiles", "more than %d are active", maxProfiles)
			break
		}
		pending = append(pending, listed("group."+pending[0])...)
	}
	return profiles
}

// activeDocuments returns the documents that apply, one after another.
func (im *importer) activeDocuments() document {
	var common document
	conditions := map[string]value{} // of the documents with rules
	for _, d := range im.documents {
		if c := d.condition(); c.text == "" {
			common = append(common, d...)
		} else if slices.ContainsFunc(d, im.wants) {
			conditions[c.text] = c
		}
	}
	profiles := im.activeProfiles(common)
	names := slices.Sorted(maps.Keys(conditions))
	applies := func(condition string) bool { return holds(condition, profiles) }
	if len(names) > 0 && !slices.ContainsFunc(common, im.wants) && !slices.ContainsFunc(names, applies) {
		file := conditions[names[0]].file
		if len(names) > 1 || len(im.opts.Profiles) > 0 {
			im.fail(file, "has rules only for the profiles %q; choose one with --profile", names)
			return nil
		}
		im.warn(file, "these are the rules of the profile %s, the only one that has any", names[0])
		applies = func(condition string) bool { return condition == "" || condition == names[0] }
	}
	for _, name := range names {
		if c := conditions[name]; strings.Contains(name, "(") {
			im.fail(c.place, "cannot evaluate the profile expression %.60q; write it without parentheses", name)
		} else if !applies(name) {
			im.warn(c.file, "not carried over: the rules of the profile %s; import them with --profile", name)
		}
	}
	var active document
	for _, d := range im.documents {
		if !applies(d.condition().text) {
			continue
		}
		active = append(active, d...)
		if platform := d.lookup("spring.config.activate.oncloudplatform"); platform.text != "" && slices.ContainsFunc(d, im.wants) {
			im.warn(platform.file, "the rules for the cloud platform %s are imported as if it were in use", clip(platform.text))
		}
	}
	return active
}

// activeSettings returns the settings to import, in order, with placeholders filled.
func (im *importer) activeSettings() []setting {
	all := im.activeDocuments()
	im.nameRelated(all)
	f := im.filler(all)
	var settings []setting
	for _, s := range all {
		if !im.wants(s) {
			if format := s.format(); format != "" {
				im.warn(s.file, "not carried over: the %s settings, since only %s was asked for", format, im.opts.From)
			}
			continue
		}
		text, err := f.fill(s.text)
		if err != nil {
			im.fail(s.place, "%v", err)
		}
		if text == "" && s.text != "" {
			im.warn(s.file, "%s was %s, which is empty, so it counts as not set", s.key(), clip(s.text))
		}
		if text != s.text {
			s.from, s.text = s.text, strings.TrimSpace(text)
		}
		settings = append(settings, s)
	}
	return settings
}

// A filler looks up the names in placeholders.
type filler func(name string) (string, bool)

func (im *importer) filler(d document) filler {
	values := make(map[string]string, len(d))
	for _, s := range d {
		values[fold(s.key())] = s.text
	}
	return func(name string) (string, bool) {
		if im.opts.Lookup != nil {
			// Spring finds orders.max-calls in the environment as ORDERS_MAXCALLS too.
			for _, spelling := range []string{name, strings.ToUpper(strings.NewReplacer(".", "_", "-", "").Replace(name))} {
				if text, ok := im.opts.Lookup(spelling); ok {
					return text, true
				}
			}
		}
		text, ok := values[fold(name)]
		return text, ok
	}
}

// fill replaces each ${name} and ${name:default}. A default is filled only if it
// is used, so it may hold placeholders that have no value.
func (f filler) fill(text string) (string, error) {
	const maxSteps = 64
	for range maxSteps {
		m := placeholder.FindStringSubmatchIndex(text)
		if m == nil {
			return text, nil
		}
		name, end := text[m[2]:m[3]], closingBrace(text, m[3])
		if end < 0 || len(text) > maxValue {
			return "", fmt.Errorf("the placeholder in %.40q has no end", text)
		}
		filled, ok := f(name)
		if !ok && end == m[3] {
			return "", fmt.Errorf("${%s} has no value and no default; set it in the environment", name)
		} else if !ok {
			filled = text[m[3]+1 : end]
		}
		if len(filled) > maxValue {
			return "", fmt.Errorf("the value of ${%.40s} is longer than %d bytes", name, maxValue)
		}
		text = text[:m[0]] + filled + text[end+1:]
	}
	return "", fmt.Errorf("the placeholders in %.40q go in a circle", text)
}

var placeholder = regexp.MustCompile(`\$\{([^:}]*)`)

func closingBrace(text string, from int) int {
	depth := 1
	for i := from; i < len(text); i++ {
		switch text[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

// named holds blocks by the name of their instance, command or pool.
type named map[string]*block

func (n named) names() []string { return slices.Sorted(maps.Keys(n)) }

// put files s as the given field of a name's block. With no field or no value, it
// only declares the name.
func (n named) put(im *importer, name, field string, s setting) {
	b := n[name]
	if b == nil {
		if !im.admitRule(s.file) {
			return
		}
		im.checkName(s.place, name)
		b = im.newBlock(s.file, s.place)
		n[name] = b
	}
	if field == "" || s.text == "" {
		return
	}
	if old, ok := b.values[fold(field)]; ok && old.text != s.text {
		im.warn(s.file, "%s is set twice: %s replaces %s", s.key(), clip(s.text), clip(old.text))
	}
	s.name = field
	b.set(s.value)
}

func (im *importer) loseSetting(s setting) {
	if s.text != "" {
		im.warn(s.file, "not carried over: %s = %s", clip(s.key()), clip(s.text))
	}
}
