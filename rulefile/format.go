package rulefile

import (
	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/explain"
	"github.com/spillway/spillway/internal/ruledoc"
)

// Format is the part of a [spillway.Source] that understands rule files. Embed it
// in a Source of your own. It supplies Parse, and the warnings and the schema that
// the console's editor shows.
type Format struct{}

// Parse validates a document's text.
func (Format) Parse(doc spillway.Document) (spillway.Rules, error) {
	file, err := ruledoc.Parse(doc.Name, doc.Text)
	return file.Rules, err
}

// Warnings lists what is valid in doc but probably not meant, as "spillway check"
// does. An invalid document has none.
func (Format) Warnings(doc spillway.Document) []spillway.RuleError {
	file, err := ruledoc.Parse(doc.Name, doc.Text)
	if err != nil {
		return nil
	}
	return explain.Warnings(file)
}

// Schema returns the JSON Schema of a rule file, for the console's editor.
func (Format) Schema() string { return schema }
