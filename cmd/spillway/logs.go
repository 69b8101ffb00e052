package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/spillway/spillway/cmd/spillway/internal/logread"
	"github.com/spillway/spillway/cmd/spillway/internal/replay"
)

// addLogFlags adds the flags that say how to read a log.
func addLogFlags(cmd *cobra.Command, opts *replay.Options) {
	flags := cmd.Flags()
	flags.StringVar(&opts.Resource, "resource", "", "give every call this resource `name`")
	flags.StringToStringVar(&opts.Columns, "column", nil, "say which column holds what, as `role=name`; role= ignores that role; may be repeated")
	flags.StringVar(&opts.TimeFormat, "time-format", "", "how times are written: a Go `layout`, or for numbers their unit (s, ms, us, ns)")
	flags.StringVar(&opts.DurationUnit, "duration-unit", "", "the `unit` of durations that have none (s, ms, us, ns)")
	flags.StringVar(&opts.Decimal, "decimal", "", "the decimal `mark`, \".\" or \",\", for numbers such as 1.234 that could be read both ways")
	flags.BoolVar(&opts.Inbound, "inbound", false, "treat every call as inbound, so that overload rules apply")
	flags.IntVar(&opts.Hold, "reorder", 200_000, "how many `lines` out of order a call may be; each line takes about 150 bytes of memory")
	flags.BoolVar(&opts.SkipBad, "skip-bad", false, "skip lines that cannot be read, and count them")
}

// withLogs calls use with the files at paths, and shows its progress on a terminal.
func withLogs[T any](cmd *cobra.Command, paths []string, opts replay.Options, use func([]replay.File, replay.Options) (T, error)) (result T, err error) {
	if opts.Hold < 1 {
		return result, errors.New("--reorder must be at least 1")
	}
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" && !cmd.Flags().Changed("reorder") && len(paths) == 1 { // collect less often while memory allows
		defer debug.SetGCPercent(debug.SetGCPercent(250))
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(175e6))
	}
	meter := &progress{shown: time.Now()}
	files, err := logFiles(cmd, paths, meter)
	if err != nil {
		return result, err
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		opts.Progress = meter.show
		defer fmt.Fprintf(os.Stderr, "\r%50s\r", "")
	}
	result, err = use(files, opts)
	if _, bad := errors.AsType[*logread.LineError](err); bad && !opts.SkipBad {
		err = fmt.Errorf("%w (--skip-bad skips such lines)", err)
	}
	return result, err
}

// logFiles lists each file once, however many of the paths lead to it.
func logFiles(cmd *cobra.Command, paths []string, meter *progress) (files []replay.File, err error) {
	var seen []os.FileInfo
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		file := replay.File{Name: "stdin", Once: true}
		if path != "-" {
			info, err := os.Stat(path)
			switch {
			case err != nil:
				return nil, err
			case info.IsDir():
				return nil, fmt.Errorf("%s is a directory; name the logs in it", path)
			case slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }):
				continue
			}
			seen, meter.size = append(seen, info), meter.size+info.Size()
			file = replay.File{Name: path, Once: !info.Mode().IsRegular()}
		}
		read := new(atomic.Int64)
		file.Open = func() (io.ReadCloser, error) {
			in, _, err := openInput(cmd, path)
			meter.read.Add(-read.Swap(0))
			return meteredFile{in, read, meter}, err
		}
		files = append(files, file)
	}
	return files, nil
}

// A progress shows on a terminal how far the reading has got.
type progress struct {
	size  int64 // 0 for a pipe
	read  atomic.Int64
	shown time.Time
}

type meteredFile struct {
	io.ReadCloser
	read  *atomic.Int64
	meter *progress
}

func (f meteredFile) Read(buf []byte) (int, error) {
	n, err := f.ReadCloser.Read(buf)
	f.read.Add(int64(n))
	f.meter.read.Add(int64(n))
	return n, err
}

func (p *progress) show(calls int64) {
	if time.Since(p.shown) < 200*time.Millisecond {
		return
	}
	p.shown = time.Now()
	text := fmt.Sprintf("%d calls", calls)
	if p.size > 0 {
		text += fmt.Sprintf(", %d%% read", min(100*p.read.Load()/p.size, 100))
	}
	fmt.Fprintf(os.Stderr, "\r%-40s", text)
}
