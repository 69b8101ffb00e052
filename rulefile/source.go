package rulefile

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
)

const (
	// interval is how often a Source looks at its file, and so how long new text
	// must stay the same before it is believed.
	interval = 250 * time.Millisecond
	// patience is how many looks Read gives a file that is being written.
	patience = 8
	// rereadEvery is how many looks may go by on the size and time alone, which a
	// change can leave as they were.
	rereadEvery = 8
	// longAgo is an age at which a file is at rest, even where its time is kept
	// to two seconds.
	longAgo = 3 * time.Second
)

// A Source is a rule file as a [spillway.Source]. It is safe for concurrent use.
//
// It checks the path four times a second. So it sees a change even if an editor
// renames the file or Kubernetes swaps a ConfigMap's links, and on a bind mount or
// a network file system.
//
// It loads new text only after the text has stopped changing. On a local file
// system under Linux, it also waits until the writer closes the file. Elsewhere, a
// writer that may stall halfway should write another file and rename it.
type Source struct {
	Format

	path     string
	settled  atomic.Pointer[string] // the last version known to be whole
	reported atomic.Pointer[string] // the state last given to a caller, until Watch has seen it
	writing  sync.Mutex
	others   writerWatch
}

var _ spillway.Source = (*Source)(nil)

// NewSource returns a Source for the file at path. It does not touch the file.
func NewSource(path string) *Source { return &Source{path: path} }

// Read returns the file's text, as UTF-8. If the file has just changed, it
// waits up to two seconds for the writing to end.
func (s *Source) Read(ctx context.Context) (spillway.Document, error) {
	seen := s.look()
	for tries := 1; !s.atRest(seen); tries++ {
		select {
		case <-ctx.Done():
			s.reported.Store(new(""))
			return spillway.Document{}, ctx.Err()
		case <-time.After(interval):
		}
		before := seen
		seen = s.look()
		// At the start there are no good rules to keep, so a writer that never
		// closes the file must not keep the service down.
		if seen.same(before) && (!seen.open || tries == patience && s.settled.Load() == nil) {
			break
		}
		if tries == patience && seen.err == nil {
			seen.err = fmt.Errorf("%s: another program is still writing it", s.path)
		}
	}
	s.reported.Store(new(seen.state()))
	if seen.err != nil {
		return spillway.Document{}, seen.err
	}
	s.settled.Store(&seen.version)
	return s.document(seen.data)
}

// Watch calls changed whenever Read may return new text or a new error, until
// ctx ends.
func (s *Source) Watch(ctx context.Context, changed func()) {
	s.others.start()
	defer s.others.stop()
	s.look() // so that the next write is seen from its start
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	var (
		last sight
		told string // the state that changed was last called for
	)
	for looks := 0; ; looks++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if reported := s.reported.Swap(nil); reported != nil && *reported != told {
			told = "" // a state that came and went between two looks
		}
		if last.state() == told && !last.open && looks%rereadEvery != 0 && last.stillThere(s.path) {
			continue
		}
		before := last
		last = s.look()
		last.data = nil
		if !last.same(before) || last.state() == told {
			continue
		}
		if last.err == nil && !last.open {
			s.settled.Store(new(last.version))
		}
		told = last.state()
		changed()
	}
}

func (s *Source) document(data []byte) (spillway.Document, error) {
	text, err := ruledoc.UTF8(data)
	if err != nil {
		return spillway.Document{}, fmt.Errorf("%s: %w", s.path, err)
	}
	_, refusal := s.writable()
	return spillway.Document{Name: s.path, Version: versionOf(data), Text: text, ReadOnly: refusal != nil}, nil
}

func versionOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

// A sight is what one look at the file found.
type sight struct {
	info    fs.FileInfo
	data    []byte
	version string
	open    bool // for writing, by anyone
	err     error
}

func (s *Source) look() (seen sight) {
	if seen.info, seen.err = os.Stat(s.path); seen.err != nil {
		return seen
	}
	if !seen.info.Mode().IsRegular() { // opening a pipe could block for ever
		return sight{err: fmt.Errorf("%s: not a regular file", s.path)}
	}
	f, err := os.Open(s.path)
	if err != nil {
		return sight{err: err}
	}
	defer f.Close()
	if seen.data, seen.err = ruledoc.ReadAll(s.path, f); seen.err != nil {
		return seen
	}
	seen.version = versionOf(seen.data)
	written := s.others.writing(s.path, seen.info)
	seen.open = !s.isSettled(seen.version) && (written || openForWriting(f))
	// Asked last, so that a write which began during the reading shows in it.
	seen.info, seen.err = f.Stat()
	return seen
}

func (s *Source) isSettled(version string) bool {
	settled := s.settled.Load()
	return settled != nil && *settled == version
}

// atRest reports whether a sight can be believed without a second look.
func (s *Source) atRest(seen sight) bool {
	return seen.err != nil || s.isSettled(seen.version) || !seen.open && time.Since(seen.info.ModTime()) > longAgo
}

// state sums a sight up, for comparing.
func (a sight) state() string {
	if a.err != nil {
		return a.err.Error()
	}
	return fmt.Sprint(a.version, a.open)
}

func (a sight) same(b sight) bool {
	return a.state() == b.state() && (a.err != nil || a.info.Size() == b.info.Size())
}

func (a sight) stillThere(path string) bool {
	info, err := os.Stat(path)
	return err == nil && a.info != nil && os.SameFile(a.info, info) && a.info.Size() == info.Size() && a.info.ModTime().Equal(info.ModTime())
}
