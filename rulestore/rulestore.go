// Package rulestore keeps a Guard's rules in a config centre, such as Nacos, Apollo
// or Consul. For etcd, use package spilletcd.
//
// Make a source with [NewSource], and set it as [spillway.Config.Source]. Either
// call [Source.Feed] from the store's callback, or set [Config.Get] so that the
// Source reads the store itself. With [Config.Put], the console's edits are written
// back.
//
// While the store is unreachable, or holds invalid rules, the last good rules stay
// in force. A process that starts meanwhile reads them from [Config.Backup].
package rulestore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
	"github.com/spillway/spillway/migrate"
	"github.com/spillway/spillway/rulefile"
)

const (
	// answerTime is how long the store has to answer. It is less than a Guard
	// gives its source, so that the error names the store.
	answerTime = 3 * time.Second
	// backupAfter is how long a start waits for the store if it has a backup.
	backupAfter = time.Second
	// backupWait is how long new rules wait for their backup to be saved.
	backupWait = time.Second
	retryAfter = time.Second
)

// Config says where the rules are, and how to reach them. Only Keys is required.
type Config struct {
	// Name names the store in messages and the console. The default is "store".
	Name string
	// Keys are the store's names for the documents. A rule file has one key.
	// Sentinel usually has one for each kind of rule.
	Keys []string
	// From, if set, says that the keys hold another library's rules, such as
	// [migrate.Sentinel]. Each change is translated as by "spillway import". The
	// console shows the result, and cannot edit it.
	From migrate.Format
	// Backup is the path of a file that keeps the last good rules. It is read at
	// startup if the store is unreachable, empty or invalid. Without it, such a start
	// fails.
	Backup string

	// Get returns what key holds: no text and no error if it does not exist.
	// Without Get, call [Source.Feed].
	Get func(ctx context.Context, key string) ([]byte, error)
	// Watch, if set, must call changed whenever key may have changed, until ctx ends.
	// That makes Get run at once. Watch may block or return. If it returns an error,
	// it is called again a second later.
	Watch func(ctx context.Context, key string, changed func()) error
	// Interval is how often Get runs without a notification, to detect lost
	// notifications and outages. The default is 10s.
	Interval time.Duration
	// Put saves an edit. Without it the rules are read-only. Old is what key held
	// when it was last read. If the store can compare and set, Put should do so,
	// and fail with [spillway.ErrConflict] if key no longer holds old.
	Put func(ctx context.Context, key string, text, old []byte) error

	// Logger gets warnings about a backup that cannot be saved, a failing Watch, and
	// what a translation leaves out. The default is [slog.Default].
	Logger *slog.Logger
}

func (c Config) validate() error {
	switch {
	case len(c.Keys) == 0 || slices.Contains(c.Keys, ""):
		return errors.New("rulestore: Config.Keys must name the key that holds the rules")
	case len(slices.Compact(slices.Sorted(slices.Values(c.Keys)))) < len(c.Keys):
		return fmt.Errorf("rulestore: Config.Keys has a key twice: %q", c.Keys)
	case len(c.Keys) > 1 && c.From == "":
		return errors.New("rulestore: a rule file has one key; several Config.Keys need Config.From")
	case c.Watch != nil && c.Get == nil:
		return errors.New("rulestore: Config.Watch needs Config.Get")
	case c.Interval < 0:
		return errors.New("rulestore: Config.Interval must not be negative")
	}
	return nil
}

// A Source is a config centre as a [spillway.Source]. It is safe for concurrent use.
type Source struct {
	rulefile.Format

	config Config
	name   string
	turn   chan struct{} // held while Get or Put runs, so that answers come in order

	mu       sync.Mutex
	values   map[string]value // by key, once the store has told
	away     error            // why the last Get failed
	text     []byte           // the rule file that values make, if any
	fault    error            // why values make no valid rules
	good     []byte           // the last valid rule file, at first the backup's
	noBackup error            // why the backup could not be read
	warned   map[string]bool  // the notes on the last translation, which are logged once
	saved    chan struct{}    // closed when the latest backup is on disk
	watchers int
	news     chan struct{} // closed and replaced when Read has something new
}

type value struct {
	text   []byte
	serial int // counts the key's updates
}

var _ spillway.Source = (*Source)(nil)

// NewSource returns a Source. It reads the backup, but does not touch the store.
// If config is invalid, [spillway.New] says so.
func NewSource(config Config) *Source {
	config.Keys = slices.Clone(config.Keys)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Interval = cmp.Or(config.Interval, 10*time.Second)
	s := &Source{
		config: config, name: cmp.Or(config.Name, "store") + ":" + strings.Join(config.Keys, ","),
		turn: make(chan struct{}, 1), values: map[string]value{}, news: make(chan struct{}),
	}
	if config.Backup != "" {
		s.good, s.noBackup = loadBackup(config.Backup)
	}
	return s
}

// Feed tells s what key now holds: no text if it was deleted. Call it for each of
// [Config.Keys] at the start, and then for each change, in order. Other keys are
// ignored. It may be called before the Guard is made.
func (s *Source) Feed(key string, text []byte) {
	if !slices.Contains(s.config.Keys, key) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.update(map[string][]byte{key: text})
}

// update takes in the store's word on some keys. The caller holds s.mu.
func (s *Source) update(texts map[string][]byte) {
	changed := false
	for key, text := range texts {
		old, known := s.values[key]
		changed = changed || !known || !bytes.Equal(text, old.text)
		s.values[key] = value{slices.Clone(text), old.serial + 1}
	}
	if changed && s.complete() {
		if s.text, s.fault = s.ruleFile(); s.fault == nil && !bytes.Equal(s.text, s.good) {
			s.good = s.text
			s.saveBackup()
		}
	}
	if changed || s.away != nil {
		s.away = nil
		s.announce()
	}
}

func (s *Source) complete() bool { return len(s.values) == len(s.config.Keys) }

func (s *Source) announce() {
	close(s.news)
	s.news = make(chan struct{})
}

// ruleFile returns the rule file that the keys make. It returns one that is
// invalid too, with the error, so that it can be fixed in the console.
func (s *Source) ruleFile() ([]byte, error) {
	if s.config.From != "" {
		return s.translate()
	}
	data := s.values[s.config.Keys[0]].text
	if len(data) == 0 {
		return nil, fmt.Errorf("%s does not exist, or is empty", s.name)
	}
	if err := ruledoc.CheckSize(s.name, data); err != nil {
		return nil, err
	}
	text, err := ruledoc.UTF8(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	_, err = s.Parse(spillway.Document{Name: s.name, Text: text})
	return text, err
}

// Read returns the rules that the store last gave. At startup it waits for the
// store: three seconds, or one if there is a backup to fall back on.
func (s *Source) Read(ctx context.Context) (spillway.Document, error) {
	if err := s.config.validate(); err != nil {
		return spillway.Document{}, err
	}
	s.awaitStore(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.document()
}

// awaitStore gives the store its time to answer, if it has not had it yet.
func (s *Source) awaitStore(ctx context.Context) {
	s.mu.Lock()
	wait := answerTime
	if s.good != nil {
		wait = backupAfter
	}
	// Without a watcher nothing keeps the values fresh.
	due := s.watchers == 0 && (s.config.Get != nil || !s.complete()) && (s.away == nil || s.good == nil)
	s.mu.Unlock()
	if !due {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if s.config.Get != nil {
		_ = s.refresh(ctx) // which keeps the error
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.complete() && ctx.Err() == nil {
		news := s.news
		s.mu.Unlock()
		select {
		case <-news:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}

// unheard says why the store's present rules are not known, if they are not.
func (s *Source) unheard() error {
	if s.away != nil {
		return s.away
	}
	for _, key := range s.config.Keys {
		if _, known := s.values[key]; !known {
			return fmt.Errorf("%s: nothing has come from the store for %s; call Source.Feed for every key, even an empty one", s.name, key)
		}
	}
	return nil
}

// document is what Read returns. The caller holds s.mu.
func (s *Source) document() (spillway.Document, error) {
	text, stale := s.text, s.unheard()
	// A Guard that is starting has no rules to keep, so it is not given invalid ones.
	if text == nil || s.fault != nil && s.watchers == 0 {
		text, stale = s.good, cmp.Or(stale, s.fault)
	}
	if text == nil {
		return spillway.Document{}, errors.Join(stale, s.noBackup)
	}
	return s.describe(text, stale), nil
}

func (s *Source) describe(text []byte, stale error) spillway.Document {
	return spillway.Document{
		Name: s.name, Version: fmt.Sprintf("%.12x", sha256.Sum256(text)), Text: slices.Clone(text),
		ReadOnly: s.readOnly() != nil, Shared: true, Stale: stale,
	}
}

func (s *Source) readOnly() error {
	if s.config.Put == nil || s.config.From != "" {
		return fmt.Errorf("%w: change them in %s", spillway.ErrReadOnly, s.name)
	}
	return nil
}
