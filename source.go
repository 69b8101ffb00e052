package spillway

import (
	"context"
	"errors"
	"fmt"
)

// A Document is the text of a rule file, as a [Source] holds it.
type Document struct {
	// Name says where it is kept, such as a file's path.
	Name string
	// Version changes whenever Text does. It holds only characters that an ETag may.
	Version string
	Text    []byte
	// ReadOnly reports that Write would fail with [ErrReadOnly].
	ReadOnly bool
}

// A Source keeps a rule document that can change while a Guard runs. Packages
// rulefile and spillredis have one each. It must be safe for concurrent use.
type Source interface {
	// Read returns the present document, valid or not.
	Read(ctx context.Context) (Document, error)
	// Parse returns the rules in doc, or [RuleErrors] with their lines.
	Parse(doc Document) (Rules, error)
	// Write replaces the document whole, if its version is still ifVersion, and
	// returns the new one. Otherwise it fails with [ErrConflict].
	Write(ctx context.Context, text []byte, ifVersion string) (Document, error)
	// Watch calls changed whenever Read may give another result than it last
	// did, until ctx ends.
	Watch(ctx context.Context, changed func())
}

// Errors from writing to a [Source].
var (
	ErrConflict = errors.New("the rules have changed since they were read")
	ErrReadOnly = errors.New("the rules are read-only")
)

// Source returns [Config.Source].
func (g *Guard) Source() Source { return g.config.Source }

// Edit validates text, saves it to g's source if that is still at ifVersion, and
// only then applies it. It fails with [RuleErrors], [ErrConflict], [ErrReadOnly]
// or the source's own error, and then the rules in force stay.
func (g *Guard) Edit(ctx context.Context, text []byte, ifVersion string) (Document, error) {
	source := g.config.Source
	if source == nil {
		return Document{}, fmt.Errorf("%w: they are given in Go", ErrReadOnly)
	}
	g.sourceMu.Lock()
	defer g.sourceMu.Unlock()
	rules, err := g.parse(Document{Name: g.seen.Name, Text: text})
	if err != nil {
		return Document{}, err
	}
	doc, err := source.Write(ctx, text, ifVersion)
	if err != nil {
		return Document{}, err
	}
	g.adopt(doc, rules)
	return doc, nil
}

// load applies the source's document unless it has been already.
func (g *Guard) load(ctx context.Context) error {
	g.sourceMu.Lock()
	defer g.sourceMu.Unlock()
	doc, err := g.config.Source.Read(ctx)
	if err == nil && (doc.Version != g.seen.Version || doc.Version == "") {
		var rules Rules
		if rules, err = g.parse(doc); err == nil {
			g.adopt(doc, rules)
		}
	}
	if ctx.Err() == nil {
		g.noteSource(doc, err)
	}
	return err
}

func (g *Guard) parse(doc Document) (Rules, error) {
	rules, err := g.config.Source.Parse(doc)
	if err != nil {
		return Rules{}, err
	}
	return rules, rules.Validate() // a Source of the user's may not have
}

// adopt puts a document's rules in force. The caller holds g.sourceMu.
func (g *Guard) adopt(doc Document, rules Rules) {
	doc.Text = nil
	g.seen = doc
	g.mu.Lock()
	defer g.mu.Unlock()
	g.status = RulesStatus{Source: doc.Name, ReadOnly: doc.ReadOnly}
	g.install(rules, doc.Version)
}

// noteSource shows how the last reading went, and reports each new fault, and its end, once.
func (g *Guard) noteSource(doc Document, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if doc.Name != "" {
		g.status.ReadOnly = doc.ReadOnly
	}
	switch {
	case err == nil && g.status.Error != "":
		g.status.Error = ""
		g.publish(Event{Kind: EventRulesApplied, Message: "the source is good again, and unchanged"})
	case err != nil && err.Error() != g.status.Error && !g.status.Applied.IsZero():
		g.status.Error = err.Error()
		g.publish(Event{Kind: EventRulesRejected, Message: "keeping the last good rules: " + err.Error()})
	}
}
