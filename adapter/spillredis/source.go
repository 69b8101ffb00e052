package spillredis

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
	"github.com/spillway/spillway/rulefile"
)

// A source is the fleet's rules as a spillway.Source. Read answers from memory,
// so that a Guard or a console never waits for Redis to learn them.
type source struct {
	fleet   *Fleet
	file    spillway.Source // this instance's own rules; may be nil
	current atomic.Pointer[spillway.Document]
	changed signal
	flushes chan chan struct{}

	mu        sync.Mutex // held through a whole exchange with Redis
	stored    string     // the version in Redis when last read
	good      Revision   // the last valid one there, to restore
	published []string   // digests, for the same purpose
	own       []byte     // the text of this instance's own rules, or nil
	offered   bool       // own has been published, by this instance or before, or is not to be
}

func newSource(f *Fleet, guard spillway.Config) (*source, error) {
	s := &source{fleet: f, file: guard.Source, changed: newSignal(), flushes: make(chan chan struct{})}
	var err error
	switch {
	case s.file != nil:
		s.own, err = s.readFile(f.life)
	case !reflect.ValueOf(guard.Rules).IsZero():
		if err = guard.Rules.Validate(); err == nil {
			s.own, err = rulefile.Marshal(guard.Rules)
		}
	}
	s.offered = s.own == nil || !s.publishes()
	if s.own == nil {
		s.showLocal([]byte("version: 1\n"))
	} else {
		s.showLocal(s.own)
	}
	return s, err
}

func (s *source) publishes() bool { return s.fleet.config.Rules == PublishRules }

// readFile returns the instance's own rules, if they are valid.
func (s *source) readFile(ctx context.Context) ([]byte, error) {
	doc, err := s.file.Read(ctx)
	if err != nil {
		return nil, err
	}
	rules, err := s.file.Parse(doc)
	if err == nil {
		err = rules.Validate()
	}
	if err != nil {
		return nil, err
	}
	if _, err := s.Parse(doc); err != nil { // a Source with a format of its own
		return rulefile.Marshal(rules)
	}
	return doc.Text, nil
}

// showLocal puts in force rules that are not from Redis. Their number is 0.
func (s *source) showLocal(text []byte) { s.show("0-"+digest(text), text) }

func (s *source) show(version string, text []byte) {
	s.current.Store(&spillway.Document{Name: "redis:" + s.fleet.config.App, Version: version, Text: text})
	s.changed.send()
}

func (s *source) Read(context.Context) (spillway.Document, error) {
	doc := *s.current.Load()
	doc.Text = slices.Clone(doc.Text)
	return doc, nil
}

func (s *source) Parse(doc spillway.Document) (spillway.Rules, error) {
	file, err := ruledoc.Parse(doc.Name, doc.Text)
	return file.Rules, err
}

func (s *source) Write(ctx context.Context, text []byte, version string) (spillway.Document, error) {
	text, err := ruledoc.UTF8(text)
	if err != nil {
		return spillway.Document{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.sync(ctx); err != nil { // and a hung Redis is not left an edit to carry out later
		return spillway.Document{}, err
	}
	if s.current.Load().Version != version {
		return spillway.Document{}, spillway.ErrConflict
	}
	r, err := s.fleet.store.write(ctx, Revision{Origin: OriginEdit, By: s.fleet.config.ID, Text: text}, ifVersion(s.stored))
	if err != nil {
		return spillway.Document{}, err
	}
	s.adopt(r, append(s.published, digest(text)))
	return s.Read(ctx)
}

func (s *source) Watch(ctx context.Context, changed func()) {
	var wg sync.WaitGroup
	defer wg.Wait()
	if s.file != nil {
		wg.Go(func() { s.file.Watch(ctx, func() { s.reloadFile(ctx) }) })
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
			changed()
		case done := <-s.flushes:
			changed()
			close(done)
		}
	}
}

// flush returns once the Guard has the present rules. It must be watching.
func (s *source) flush() {
	done := make(chan struct{})
	s.flushes <- done
	<-done
}

func (s *source) reloadFile(ctx context.Context) {
	text, err := s.readFile(ctx)
	if err != nil {
		if ctx.Err() == nil {
			s.fleet.logger.Error("spillway: this instance's rule file is not published; the fleet's rules stay", "error", err)
		}
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(text, s.own) {
		return
	}
	s.own, s.offered = text, !s.publishes()
	if s.good.Version == "" {
		s.showLocal(text)
	}
	s.fleet.beatNow.send()
}

// goAlone puts in force what would be, had Redis taken this instance's own rules:
// a deploy does not wait for Redis, nor does taking it back.
func (s *source) goAlone() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.offered:
	case s.good.Version != "" && slices.Contains(s.published, digest(s.own)):
		s.show(s.good.Version, s.good.Text)
	default:
		s.showLocal(s.own)
	}
}

// follow catches up with Redis, if the version there is news.
func (s *source) follow(ctx context.Context, version string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offered && version == s.stored && (version == "" || version == s.current.Load().Version) {
		return nil
	}
	return s.sync(ctx)
}

// sync restores what Redis has lost, offers this instance's own rules, and then
// takes what Redis has. The caller holds s.mu.
func (s *source) sync(ctx context.Context) error {
	known := slices.Clip(s.published)
	if s.own != nil && s.offered && s.publishes() {
		known = append(known, digest(s.own))
	}
	for {
		r, published, err := s.fleet.store.read(ctx, known)
		switch {
		case err != nil:
		case s.lost(r):
			err = s.restore(ctx, r.Version)
		case !s.offered:
			err = s.offer(ctx, r)
		default:
			s.adopt(r, published)
			return nil
		}
		if err != nil && !errors.Is(err, spillway.ErrConflict) {
			return err
		}
	}
}

// lost reports whether r, found in Redis, is a step back that nobody asked for:
// nothing at all, an earlier revision from a backup or a replica, or old rules
// that an instance took for new as it started after a flush.
func (s *source) lost(r Revision) bool {
	switch {
	case s.good.Version == "":
		return false
	case r.Version == "":
		return true
	case r.Version == s.stored || r.Version == s.good.Version:
		return false
	}
	earlier := r.number() < s.good.number() && (r.Origin == OriginRestore || r.Time.Before(s.good.Time))
	return slices.Contains(s.published, digest(r.Text)) && (earlier || r.Origin == OriginDeploy)
}

func (s *source) restore(ctx context.Context, found string) error {
	r := s.good
	r.Origin, r.By = OriginRestore, s.fleet.config.ID
	_, err := s.fleet.store.write(ctx, r, ifVersion(found))
	if err == nil {
		s.fleet.logger.Warn("spillway: Redis had lost the fleet's rules, and has them back", "version", r.Version)
	}
	return err
}

// offer publishes this instance's own rules, unless they ever have been.
func (s *source) offer(ctx context.Context, found Revision) error {
	_, err := s.fleet.store.write(ctx, Revision{Origin: OriginDeploy, By: s.fleet.config.ID, Text: s.own}, ifNew)
	before := errors.Is(err, spillway.ErrConflict)
	if before && found.Version != "" && !slices.Equal(found.Text, s.own) {
		s.fleet.logger.Warn("spillway: this instance's own rules were published before, so the fleet's stand; to replace them, use: spillway rules push",
			"version", found.Version)
	}
	s.offered = err == nil || before
	return err
}

func (s *source) adopt(r Revision, published []string) {
	s.stored, s.published = r.Version, published
	if r.Version == "" {
		return
	}
	if _, err := s.Parse(spillway.Document{Text: r.Text}); err == nil {
		s.good = r
	}
	s.show(r.Version, r.Text) // if they are invalid the Guard says so, and keeps its own
}
