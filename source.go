package spillway

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// readTimeout is how long a Source has to answer Read.
const readTimeout = 5 * time.Second

// A Document is the text of a rule file, as a [Source] holds it.
type Document struct {
	// Name says where it is kept, such as a file's path.
	Name string
	// Version changes whenever Text does. It must be valid inside an ETag.
	Version string
	Text    []byte
	// ReadOnly reports that Write would fail with [ErrReadOnly].
	ReadOnly bool
	// Shared reports that other instances follow it too, so that Write changes them all.
	Shared bool
	// Stale, if set, says why Text is the last good version and not the current one,
	// as when the store is unreachable. The Guard applies Text, and reports the error.
	Stale error
}

// A Source holds a rule document that can change while a Guard runs. Package
// rulefile has one for a file, and packages rulestore and spilletcd for a config
// centre. It must be safe for concurrent use.
type Source interface {
	// Read returns the current document, valid or not. If it takes more than five
	// seconds, [New] fails, and a running Guard tries again.
	Read(ctx context.Context) (Document, error)
	// Parse returns the rules in doc, or [RuleErrors] with their lines.
	Parse(doc Document) (Rules, error)
	// Write replaces the document whole, if its version is still ifVersion, and
	// returns the new one. Otherwise it fails with [ErrConflict].
	Write(ctx context.Context, text []byte, ifVersion string) (Document, error)
	// Watch calls changed whenever Read may return something new. It blocks until ctx
	// ends.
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
		return Document{}, fmt.Errorf("%w: they are given in Go, and only a Config.Source can be edited", ErrReadOnly)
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
	g.noteSource(doc, nil)
	return doc, nil
}

// watch follows the source until Close.
func (g *Guard) watch() {
	g.config.Source.Watch(g.life, func() {
		err := g.load(g.life) // which has reported it
		for errors.Is(err, errSilentSource) && !g.closed() {
			err = g.load(g.life) // the change is still unread
		}
	})
}

var errSilentSource = fmt.Errorf("the rule source has not answered in %v: %w", readTimeout, context.DeadlineExceeded)

// read bounds a reading of the source, even if that ignores its context. Only one
// is ever left running.
func (g *Guard) read(ctx context.Context) (Document, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, errSilentSource)
	defer cancel()
	select {
	case g.reading <- struct{}{}:
	case <-ctx.Done():
		return Document{}, context.Cause(ctx)
	}
	var doc Document
	done := make(chan error, 1)
	go func() {
		defer func() { <-g.reading }()
		var err error
		doc, err = g.config.Source.Read(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return doc, err
		}
	case <-ctx.Done():
	}
	return Document{}, context.Cause(ctx)
}

// load applies the source's document unless it has been already.
func (g *Guard) load(ctx context.Context) error {
	g.sourceMu.Lock()
	defer g.sourceMu.Unlock()
	doc, err := g.read(ctx)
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
	g.status.Source = doc.Name
	if doc.Stale == nil {
		g.status.Error = ""
	}
	g.install(rules, doc.Version)
}

// noteSource shows how the last reading went, and reports each new fault, and its end, once.
func (g *Guard) noteSource(doc Document, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if doc.Name != "" || err == nil {
		g.status.ReadOnly = doc.ReadOnly
	}
	if err == nil {
		err = doc.Stale
	}
	switch {
	case err == nil && g.status.Error != "":
		g.status.Error = ""
		g.publish(Event{Kind: EventRulesApplied, Message: "the rule source has recovered, and its rules are unchanged"})
	case err != nil && err.Error() != g.status.Error && !g.status.Applied.IsZero():
		g.status.Error = err.Error()
		g.publish(Event{Kind: EventRulesRejected, Message: "keeping the last good rules: " + err.Error()})
	}
}
