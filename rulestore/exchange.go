package rulestore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
)

var errNoAnswer = errors.New("the store has not answered")

// exchange runs ask in its turn and, if that succeeds, keep. It returns when ctx
// ends even if ask does not, since many clients take no context. Only one is ever
// left running. The time that keep takes, to parse and to save, is not held against
// the store.
func (s *Source) exchange(ctx context.Context, ask func() error, keep func()) error {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return errNoAnswer
	}
	answered, kept := make(chan error, 1), make(chan struct{})
	go func() {
		defer func() { <-s.turn }()
		defer close(kept)
		err := ask()
		if answered <- err; err == nil {
			keep()
		}
	}()
	select {
	case err := <-answered:
		if err == nil || ctx.Err() == nil {
			<-kept
			return err
		}
	case <-ctx.Done():
	}
	return errNoAnswer
}

// refresh reads every key, and takes all the answers or none.
func (s *Source) refresh(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	before := s.snapshot()
	var asked map[string]value
	texts := map[string][]byte{}
	err := s.exchange(limited, func() error {
		asked = s.snapshot()
		for _, key := range s.config.Keys {
			text, err := s.config.Get(limited, key)
			if err != nil {
				return err
			}
			texts[key] = text
		}
		return nil
	}, func() { s.updateSince(asked, texts) })
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", s.name, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	unheard := maps.EqualFunc(before, s.values, func(a, b value) bool { return a.serial == b.serial })
	if unheard && !errors.Is(ctx.Err(), context.Canceled) {
		s.away = err
		s.announce()
	}
	return err
}

func (s *Source) snapshot() map[string]value {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.values)
}

// updateSince takes in an answer, but for the keys that were fed while it was on its way.
func (s *Source) updateSince(before map[string]value, texts map[string][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(texts, func(key string, _ []byte) bool { return s.values[key].serial != before[key].serial })
	s.update(texts)
}

// Write saves text through [Config.Put], if the rules are still at ifVersion.
// Sending an edit again, as after a lost reply, succeeds and changes nothing.
func (s *Source) Write(ctx context.Context, text []byte, ifVersion string) (spillway.Document, error) {
	text, err := ruledoc.UTF8(text) // a copy
	err = cmp.Or(s.config.validate(), s.readOnly(), err)
	if err == nil && s.config.Get != nil {
		err = s.refresh(ctx) // and a hung store is not left an edit to carry out later
	}
	if err == nil {
		err = s.put(ctx, text, ifVersion)
	}
	if err != nil {
		return spillway.Document{}, err
	}
	// Not the latest document: the caller puts text in force under this version.
	return s.describe(text, nil), nil
}

func (s *Source) put(ctx context.Context, text []byte, ifVersion string) error {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	key := s.config.Keys[0]
	var before map[string]value
	err := s.exchange(ctx, func() error {
		s.mu.Lock()
		doc, _ := s.document() // with none, the version is empty
		before = maps.Clone(s.values)
		err := s.unheard()
		s.mu.Unlock()
		switch {
		case err != nil:
			return err
		case bytes.Equal(text, before[key].text):
			return nil
		case doc.Version != ifVersion:
			return spillway.ErrConflict
		}
		if err := s.config.Put(ctx, key, text, before[key].text); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		return nil
	}, func() { s.updateSince(before, map[string][]byte{key: text}) })
	if errors.Is(err, errNoAnswer) {
		return fmt.Errorf("%s: %w, and the edit may yet take effect", s.name, err)
	}
	if err != nil && s.config.Get != nil && s.refresh(ctx) == nil {
		// What the store holds says more than a client's error.
		s.mu.Lock()
		defer s.mu.Unlock()
		if bytes.Equal(text, s.values[key].text) {
			return nil // only the reply was lost
		}
		if doc, _ := s.document(); doc.Version != ifVersion {
			return spillway.ErrConflict
		}
	}
	return err
}

// Watch calls changed whenever Read has something new, until ctx ends.
func (s *Source) Watch(ctx context.Context, changed func()) {
	if s.config.validate() != nil {
		return
	}
	s.addWatchers(1)
	defer s.addWatchers(-1)
	var wg sync.WaitGroup
	defer wg.Wait()
	if s.config.Get != nil {
		wg.Go(func() { s.poll(ctx) })
	}
	for ctx.Err() == nil {
		s.mu.Lock()
		news := s.news
		s.mu.Unlock()
		changed()
		select {
		case <-news:
		case <-ctx.Done():
		}
	}
}

func (s *Source) addWatchers(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers += n
}

// poll reads the store after each notification, and at intervals.
func (s *Source) poll(ctx context.Context) {
	due := make(chan struct{}, 1)
	notify := func() {
		select {
		case due <- struct{}{}:
		default:
		}
	}
	if s.config.Watch != nil {
		for _, key := range s.config.Keys {
			go s.subscribe(ctx, key, notify) // not waited for: it may ignore ctx
		}
	}
	for ctx.Err() == nil {
		wait := s.config.Interval
		if s.refresh(ctx) != nil {
			wait = min(wait, retryAfter)
		}
		select {
		case <-due:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

func (s *Source) subscribe(ctx context.Context, key string, notify func()) {
	var warned time.Time
	for {
		err := s.config.Watch(ctx, key, notify)
		notify() // for what changed while nothing listened
		if err == nil || ctx.Err() != nil {
			return
		}
		if time.Since(warned) > time.Minute {
			warned = time.Now()
			s.config.Logger.Warn("spillway: cannot watch the rules; trying again", "source", s.name, "key", key, "error", err)
		}
		select {
		case <-time.After(retryAfter):
		case <-ctx.Done():
			return
		}
	}
}
