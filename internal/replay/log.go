package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/logread"
)

// Options say how to read and replay a log.
type Options struct {
	logread.Options
	// Inbound takes every call for inbound, whatever the log says.
	Inbound bool
	// SkipBad counts the lines that are no calls, and goes on. By default the
	// first is an error.
	SkipBad bool
	// Progress, if set, is told now and then how many calls have been replayed.
	Progress func(calls int64)
}

// Log replays a log of calls, in CSV or JSON Lines, against rules.
func Log(ctx context.Context, rules spillway.Rules, in io.Reader, opts Options) (*Report, error) {
	opts.Keys = keysOf(rules)
	reader, err := logread.NewReader(in, opts.Options)
	if err != nil {
		return nil, err
	}
	source := &source{reader: reader, skipBad: opts.SkipBad}
	run := &run{rules: rules, inbound: opts.Inbound}
	defer run.close()

	// Reading costs as much as replaying, so it gets a core of its own.
	batches := make(chan []logread.Call, 4)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		return source.send(ctx, batches)
	})
	group.Go(func() error {
		for batch := range batches {
			for i := range batch {
				if err := run.play(&batch[i]); err != nil {
					return err
				}
			}
			if opts.Progress != nil {
				opts.Progress(run.calls)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if run.calls == 0 {
		return nil, errors.Join(errors.New("the log holds no calls"), source.firstBad)
	}
	if run.late > run.calls/100 {
		return nil, fmt.Errorf("line %d: it and %d more lines are too far out of order; sort the log by time, oldest first", run.firstLate, run.late-1)
	}
	report := run.finish()
	report.Columns, report.SkippedLines = reader.Columns(), source.bad
	report.Notes = notes(run, source, report)
	return report, nil
}

// keysOf lists the names of the keys that rules count by.
func keysOf(rules spillway.Rules) (keys []string) {
	for _, r := range rules.Resources {
		for _, limit := range r.RateLimit {
			keys = append(keys, limit.Key)
		}
		for _, limit := range r.KeyConcurrency {
			keys = append(keys, limit.Key)
		}
	}
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == "" || key == "*" })
}

// A source is a log's calls in the order of their starts.
type source struct {
	reader   *logread.Reader
	skipBad  bool
	bad      int64
	firstBad error
}

func (s *source) send(ctx context.Context, batches chan<- []logread.Call) error {
	const batchSize = 2048
	var (
		held  sorter
		batch []logread.Call
	)
	for ended := false; !ended || held.len() > 0; {
		if !ended && !held.full() {
			call, err := s.next(ctx)
			if ended = errors.Is(err, io.EOF); err == nil {
				held.add(call)
			} else if !ended {
				return err
			}
			continue
		}
		if batch == nil {
			batch = make([]logread.Call, 0, batchSize)
		}
		if batch = append(batch, held.take()); len(batch) == batchSize || held.len() == 0 {
			select {
			case batches <- batch:
				batch = nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func (s *source) next(ctx context.Context) (logread.Call, error) {
	for ctx.Err() == nil {
		call, err := s.reader.Next()
		if _, bad := errors.AsType[*logread.LineError](err); !bad || !s.skipBad {
			return call, err
		}
		if s.bad++; s.bad == 1 {
			s.firstBad = err
		}
	}
	return logread.Call{}, ctx.Err()
}
