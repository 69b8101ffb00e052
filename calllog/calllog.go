// Package calllog records a Guard's calls as a log for "spillway replay", which
// shows what other rules would have done to the same traffic.
//
// The log is JSON Lines, with one line for each attempt or refusal. It holds each
// call's caller and keys, which may be personal data.
package calllog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
)

const (
	// backlog is how many calls may wait for the writer: a second of a busy service.
	backlog = 16_384
	// maxText and maxKeys bound what one call can add to the backlog.
	maxText = 512
	maxKeys = 16
)

// A Recorder writes a call log on a goroutine of its own. A call never waits for
// it: when the writer falls behind or fails, lines are dropped and counted, and
// later ones are still tried. It is safe for concurrent use.
type Recorder struct {
	lines   chan line
	dropped atomic.Uint64
	closed  atomic.Bool
	logger  atomic.Pointer[slog.Logger]
	stop    chan struct{}
	done    chan error
	close   func() error
}

type line struct {
	Time       time.Time      `json:"time"`
	Resource   string         `json:"resource"`
	DurationMS float64        `json:"duration_ms"`
	Outcome    string         `json:"outcome"`
	Inbound    bool           `json:"inbound,omitempty"`
	Weight     int            `json:"weight,omitempty"`
	Priority   admit.Priority `json:"priority,omitempty"`
	Caller     string         `json:"caller,omitempty"`
	Keys       keys           `json:"keys,omitempty"`
}

// NewRecorder starts a Recorder that writes to w, whole lines at a time. It must
// be closed, which does not close w.
func NewRecorder(w io.Writer) *Recorder { return start(w, func() error { return nil }) }

// Create starts a Recorder that appends to the file at path. A new file can be
// read by its owner only.
func Create(path string) (*Recorder, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if endsMidLine(path) {
		if _, err := f.WriteString("\n"); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	return start(logFile{f}, f.Close), nil
}

// endsMidLine reports whether a crash cut the file's last line short.
func endsMidLine(path string) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var last [1]byte
	_, err = f.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func start(w io.Writer, closeWriter func() error) *Recorder {
	r := &Recorder{lines: make(chan line, backlog), stop: make(chan struct{}), done: make(chan error, 1)}
	r.close = sync.OnceValue(func() error {
		r.closed.Store(true)
		close(r.stop)
		return errors.Join(<-r.done, closeWriter())
	})
	go func() { r.done <- r.write(w) }()
	return r
}

// Record logs an attempt. Give it to a Guard as [spillway.Config.OnAttempt].
func (r *Recorder) Record(ctx context.Context, a spillway.Attempt) {
	l := line{
		Time:       a.Start,
		Resource:   a.Resource,
		DurationMS: float64(a.Duration) / float64(time.Millisecond),
		Outcome:    a.Outcome.String(),
		Inbound:    a.Inbound,
	}
	if a.Weight > 1 {
		l.Weight = a.Weight
	}
	r.add(ctx, l)
}

// RecordRefusal logs a refused call, without which a replay would see less
// traffic than there was. Give it to a Guard as [spillway.Config.OnRefusal].
func (r *Recorder) RecordRefusal(ctx context.Context, refusal *spillway.Rejection, dryRun bool) {
	if !dryRun { // then the call runs, and Record hears of it
		r.add(ctx, line{Time: time.Now(), Resource: refusal.Resource, Outcome: "refused", Inbound: refusal.Reason == admit.ReasonOverloaded})
	}
}

func (r *Recorder) add(ctx context.Context, l line) {
	if r.closed.Load() {
		r.dropped.Add(1)
		return
	}
	l.Resource, l.Caller, l.Priority = short(l.Resource), short(admit.CallerFrom(ctx)), admit.PriorityFrom(ctx)
	for name, value := range admit.Keys(ctx) {
		if len(l.Keys) < maxKeys {
			l.Keys = append(l.Keys, [2]string{short(name), short(value)})
		}
	}
	slices.Reverse(l.Keys)
	select {
	case r.lines <- l:
	default:
		r.dropped.Add(1)
	}
}

// short replaces long text by a digest, which still tells it from other text.
func short(text string) string {
	if len(text) <= maxText {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return "sha256:" + hex.EncodeToString(sum[:16])
}

// SetLogger says where r reports that writing has failed, and that it works again.
// The default is [slog.Default].
func (r *Recorder) SetLogger(logger *slog.Logger) { r.logger.Store(logger) }

// Dropped returns how many calls are missing from the log, because the writer
// fell behind, failed or was closed.
func (r *Recorder) Dropped() uint64 { return r.dropped.Load() }

// Close writes the lines that are waiting and returns the first error that the
// writer had. Closing twice is harmless.
func (r *Recorder) Close() error { return r.close() }

// keys is a call's keys, first set first. It is no map because a rule can ask
// for the first.
type keys [][2]string

func (k keys) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(k))
	for i, key := range k {
		name, _ := json.Marshal(key[0]) // a string cannot fail
		value, _ := json.Marshal(key[1])
		members[i] = append(append(name, ':'), value...)
	}
	return append(append([]byte{'{'}, bytes.Join(members, []byte{','})...), '}'), nil
}
