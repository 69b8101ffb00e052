package spillredis

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
	"github.com/spillway/spillway/rulefile"
)

const (
	// regroupTime is how long the instances take to report once Redis is back, or
	// has lost its keys. Until then the wrong file may lead.
	regroupTime = 5 * beatEvery / 2
	// keptFiles bounds the revisions that an instance remembers of its earlier files.
	keptFiles = 8
)

// A source is the rules that an instance is to run, as a spillway.Source: its own
// file or the edit of it or, for a follower, those of the leading file. Read
// answers from memory, so that a Guard or a console never waits for Redis.
type source struct {
	rulefile.Format

	fleet   *Fleet
	own     *ownRules
	current atomic.Pointer[spillway.Document]
	changed signal
	flushes chan chan struct{}

	mu        sync.Mutex          // held through a whole exchange with Redis
	deployed  *ruleFile           // own, as of the last heartbeat
	file      string              // whose revision is in force
	revisions map[string]Revision // by file, to put back if Redis loses them
	inStep    bool                // the last exchange succeeded
	stayUntil time.Time           // a follower keeps to file until then
}

func newSource(f *Fleet, guard spillway.Config) (*source, error) {
	own, err := newOwnRules(f.life, guard)
	if err != nil {
		return nil, err
	}
	s := &source{fleet: f, own: own, changed: newSignal(), flushes: make(chan chan struct{}), file: noFile, revisions: map[string]Revision{}}
	s.deploy()
	s.show()
	return s, nil
}

// shared reports whether the instance's own rules are in a config centre.
func (s *source) shared() bool { return isShared(s.own.latest.Load().name) }

func (s *source) follows() bool {
	return s.fleet.config.Rules == FollowRules && !s.shared() || s.fleet.config.Observer || !s.own.given
}

// deploy takes up the instance's latest file, and returns its name in the fleet.
// Redis may have an edit of it, so it is for the heartbeat to show.
func (s *source) deploy() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.deployed
	s.deployed = s.own.latest.Load()
	if s.follows() {
		return noFile
	}
	if s.deployed != before {
		s.file, s.inStep = s.deployed.name, false
		maps.DeleteFunc(s.revisions, func(file string, r Revision) bool {
			// An edit that has become the file is over, as in prune.
			return file != s.file && (r.digest() == s.file || len(s.revisions) > keptFiles)
		})
	}
	return s.file
}

// show puts in force the last known revision of s.file, or else the instance's own rules.
func (s *source) show() {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, known := s.revisions[s.file]
	if !known {
		r = Revision{Version: localVersion(s.deployed.text), Text: s.deployed.text}
	}
	version, shared := strings.CutPrefix(s.file, sharedPrefix)
	if shared = shared && known; shared {
		r.Version = version // as the instances that read the config centre show it
	}
	before := s.current.Swap(&spillway.Document{Name: "redis:" + s.fleet.config.App, Version: r.Version, Text: r.Text, Shared: true, ReadOnly: shared})
	if before == nil || before.Version != r.Version {
		s.changed.send()
	}
}

// localVersion is that of rules that Redis has not numbered.
func localVersion(text []byte) string { return "0-" + digest(text) }

func (s *source) Read(context.Context) (spillway.Document, error) {
	doc := *s.current.Load()
	doc.Text, doc.Stale = slices.Clone(doc.Text), s.own.err()
	return doc, nil
}

func (s *source) Write(ctx context.Context, text []byte, version string) (spillway.Document, error) {
	text, err := ruledoc.UTF8(text)
	if err == nil {
		err = s.edit(ctx, text, version)
	}
	s.show()
	if err != nil {
		return spillway.Document{}, err
	}
	return s.Read(ctx)
}

func (s *source) edit(ctx context.Context, text []byte, version string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.sync(ctx); err != nil { // and a hung Redis is not left an edit to carry out later
		return err
	}
	if isShared(s.file) {
		return errShared
	}
	before, known := s.revisions[s.file]
	if !known {
		before.Text = s.deployed.text
	}
	if version == localVersion(before.Text) {
		version = before.Version
	}
	r, err := s.fleet.store.edit(ctx, s.file, version, text, s.fleet.config.ID)
	if err == nil && r.Time.After(before.Time) { // else it is the repeat of an earlier edit
		s.revisions[s.file] = r
	}
	return err
}

func (s *source) Watch(ctx context.Context, changed func()) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		s.own.watch(ctx, func() {
			s.changed.send() // for its error
			s.fleet.beatNow.send()
		})
	})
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

// follow catches up with Redis, if a heartbeat has news. Nil news means that it failed.
func (s *source) follow(ctx context.Context, news map[string]string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if news == nil || news["joined"] == "1" {
		s.inStep = false
		s.stay()
	}
	same := news["rules"] == s.revisions[s.file].Version && (!s.follows() || news["leader"] == s.file || news["rules"] == "")
	if news == nil || s.inStep && same && news["settled"] == "1" {
		return nil
	}
	return s.sync(ctx)
}

// stay keeps a follower on its file while the fleet regroups.
func (s *source) stay() {
	if len(s.revisions) > 0 {
		s.stayUntil = time.Now().Add(regroupTime)
	}
}

// sync gives Redis what it lacks, and takes the revision to run. The caller holds s.mu.
func (s *source) sync(ctx context.Context) error {
	known, ok := s.revisions[s.file]
	if !ok && !s.follows() {
		known = Revision{By: s.fleet.config.ID, Text: s.deployed.text}
	}
	known.file = s.file
	q := syncRequest{known: known, stay: time.Now().Before(s.stayUntil)}
	if !s.follows() {
		q.ownSince = s.deployed.since
	}
	r, restored, err := s.fleet.store.sync(ctx, q)
	if s.inStep = err == nil; err != nil {
		return err
	}
	if restored {
		s.stay()
		s.fleet.logger.Warn("spillway: Redis had lost this instance's rules, which have been restored", "version", known.Version)
	}
	if s.follows() {
		clear(s.revisions)
		s.file = noFile
	}
	if r.Version != "" {
		s.file, s.revisions[r.file] = r.file, r // if they are invalid the Guard says so, and keeps its own
	}
	return nil
}
