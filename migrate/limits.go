package migrate

import (
	"strings"

	"github.com/spillway/spillway/internal/ruledoc"
)

// Aliases, templates and placeholders multiply what a file holds, so its size
// alone bounds neither time nor memory.
const (
	maxSize = ruledoc.MaxSize

	// For a whole import.
	maxRules     = 20_000 // Sentinel rules, instances, commands and the like
	maxDocuments = 1000
	maxFlattened = 16 * maxSize // bytes that YAML's nesting and aliases may come to

	maxItems    = 500_000 // lines or commas in one file; a parser takes hundreds of bytes for each
	maxFields   = 100     // of one rule
	maxProfiles = 100
	maxDepth    = 64
	maxBases    = 16   // in a chain of baseConfig
	maxValue    = 4096 // far longer than any value of a rule
	maxWrappers = 2    // a Nacos reply may be in a zip, but no deeper
)

// admitRule counts one more rule, and reports whether there is room for it.
func (im *importer) admitRule(file string) bool {
	if im.ruleCount++; im.ruleCount > maxRules {
		im.fail(file, "more than %d rules, the limit for one import", maxRules)
	}
	return im.ruleCount <= maxRules
}

// clip shortens a text that a note quotes.
func clip(text string) string {
	if len(text) <= maxValue {
		return text
	}
	return strings.ToValidUTF8(text[:maxValue], "") + "..."
}
