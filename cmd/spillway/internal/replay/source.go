package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spillway/spillway/cmd/spillway/internal/logread"
)

// A source is a log's calls in the order of their starts.
type source struct {
	merger
	files []File

	// What has been seen so far.
	calls, late, unknown  int64
	latest                int64  // start, in Unix nanoseconds
	firstLate             string // its place
	fractions             bool   // some time was not a whole second
	hasCaller, hasInbound bool
	keys                  []string
}

// Calls calls each with every call of a log, in the order of their starts.
func Calls(ctx context.Context, files []File, opts Options, each func(*logread.Call) error) error {
	return newSource(files, opts).each(ctx, each)
}

func newSource(files []File, opts Options) *source {
	return &source{merger: merger{opts: opts}, files: files}
}

// each calls play with every call.
func (s *source) each(ctx context.Context, play func(*logread.Call) error) error {
	defer s.close()
	err := s.start(ctx, s.files)
	if err != nil {
		return err
	}
	held := sorter{hold: cmp.Or(s.opts.Hold, defaultHold)}
	var call logread.Call
	for ended := false; !ended || held.calls > 0; {
		if ended || held.full() {
			call = held.take()
			if s.observe(&call); s.calls%progressEvery == 0 && s.opts.Progress != nil {
				s.opts.Progress(s.calls)
			}
			if err := play(&call); err != nil {
				return err
			}
			continue
		}
		call, err = s.next(ctx)
		switch ended = errors.Is(err, io.EOF); {
		case ended:
			held.seal()
		case err != nil:
			return err
		default:
			held.add(call)
		}
	}
	switch {
	case s.calls == 0:
		none := errors.New("the log holds no calls")
		if len(s.files) == 1 {
			none = s.files[0].blame(none)
		}
		return errors.Join(none, s.firstBad, s.firstCut)
	case s.late > s.calls/100:
		return fmt.Errorf("%s: this and %d more lines are too far out of order; sort the log by time, oldest first, or raise --reorder", s.firstLate, s.late-1)
	}
	return nil
}

const progressEvery = 4096

// observe counts a call, and moves it to the present if it comes too late.
func (s *source) observe(call *logread.Call) {
	const second, maxKeyNames = int64(time.Second), 100
	s.fractions = s.fractions || call.Start%second != 0 && (call.Start+int64(call.Took))%second != 0
	s.hasInbound, s.hasCaller = s.hasInbound || call.Inbound, s.hasCaller || call.Caller != ""
	if s.calls++; s.calls > 1 && call.Start < s.latest {
		if s.late++; s.late == 1 {
			s.firstLate = s.files[call.File].blame(fmt.Errorf("line %d", call.Line)).Error()
		}
		call.Start = s.latest
	}
	s.latest = call.Start
	if call.Refused {
		s.unknown++
	}
	for _, key := range call.Keys {
		if !slices.Contains(s.keys, key.Name) && len(s.keys) < maxKeyNames {
			s.keys = append(s.keys, key.Name)
		}
	}
}
