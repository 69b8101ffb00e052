// Package logread reads a log of calls, in CSV, JSON Lines or the text of an
// access log, as a stream.
package logread

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway/spillway/admit"
)

// maxLine is the length of the longest line, in bytes.
const maxLine = 1 << 20

var (
	otlpBatch    = regexp.MustCompile(`^\{\s*"resourceSpans"`)
	indentedJSON = regexp.MustCompile(`^\{\s*\n\s*"`)
)

// ErrEmpty is the error for a log with no text.
var ErrEmpty = errors.New("the log is empty")

// A Call is one line of a log.
type Call struct {
	Line     int
	Start    int64 // Unix nanoseconds
	Took     time.Duration
	Resource string
	Caller   string
	Keys     []Key
	File     int32 // which of several files it is from; the Reader leaves it 0
	Weight   int32 // 0 if not given
	Outcome  admit.Outcome
	Priority admit.Priority
	Inbound  bool
	// Path says that Resource is a request's own path, and not a name given to it.
	Path bool
	// Refused marks a call that never ran, so has no duration and no outcome.
	Refused bool
}

// A Key is the value that a call has for one of its keys.
type Key struct{ Name, Value string }

// Options say what a log's own column names do not.
type Options struct {
	// Columns maps a role, such as "time" or "key.user", to a column's name. A
	// role that it maps to "" is not read.
	Columns map[string]string
	// Keys names the keys that rules count by. A column of that name holds one.
	Keys []string
	// Resource is the resource of every call, whatever the log says.
	Resource string
	// WithMethod puts a request's method before its path, as in "GET /items".
	WithMethod bool
	// TimeFormat is a Go layout, or the unit of times that are numbers.
	TimeFormat string
	// DurationUnit is the unit of durations that are bare numbers.
	DurationUnit string
	// Decimal is the decimal mark, "." or ",", for numbers such as 1,234.
	Decimal string
}

// A LineError is a line that is no call. Reading can go on after it.
type LineError struct {
	Line int
	Err  error
	// Cut says that the line looks cut short, as by a crash or a full disk.
	Cut bool
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// A Reader reads the calls of one log, in the order of its lines.
type Reader struct {
	rows    rows
	columns *columns
	values  *values
	passed  int64
}

// rows is a file format.
type rows interface {
	// next fills r with the cells of the next line that is not blank.
	next(r *row) error
}

// NewReader reads as far as it must to find the log's format and columns.
func NewReader(in io.Reader, opts Options) (*Reader, error) {
	columns, err := newColumns(opts)
	if err != nil {
		return nil, err
	}
	values, err := newValues(opts)
	if err != nil {
		return nil, err
	}
	if in, err = unpacked(in); err != nil {
		return nil, err
	}
	text := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxLine)
	head, err := text.Peek(64 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	r := &Reader{columns: columns, values: values}
	head = bytes.TrimSpace(head)
	columns.format = formatOf(string(head))
	values.format = columns.format
	switch {
	case len(head) == 0:
		return nil, ErrEmpty
	case bytes.IndexByte(head[:min(len(head), 256)], 0) >= 0:
		return nil, errors.New("not CSV or JSON Lines text; unpack it, or export it as CSV in UTF-8")
	case bytes.ContainsRune(head, '\r') && !bytes.ContainsRune(head, '\n'):
		return nil, errors.New("lines end in CR alone; save the log with LF or CRLF")
	case columns.format.line != nil:
		if r.rows, err = newTextRows(text, columns); err != nil {
			return nil, err
		}
	case textStart.Match(head):
		return nil, errors.New("this access log has no durations; for nginx add $request_time to the end of its log_format, or else write the log as CSV or JSON Lines")
	case otlpBatch.Match(head):
		return nil, errors.New("these are batches of OpenTelemetry spans, but each line must hold one span; jq -c '.resourceSpans[].scopeSpans[].spans[]' converts them")
	case indentedJSON.Match(head):
		return nil, errors.New("this is indented JSON, but each line must hold one object; jq -c . converts it")
	case head[0] == '{':
		r.rows = &jsonRows{text: text, columns: columns}
	case head[0] == '[' && bytes.HasPrefix(bytes.TrimSpace(head[1:]), []byte("{")):
		return nil, errors.New("this is a JSON array, but each line must hold one object; jq -c '.[]' converts it")
	default:
		r.rows, err = newCSVRows(text, columns)
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// unpacked undoes gzip, with which rotated logs are packed.
func unpacked(in io.Reader) (io.Reader, error) {
	raw := bufio.NewReaderSize(in, 64<<10)
	if magic, err := raw.Peek(2); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if string(magic) != "\x1f\x8b" {
		return raw, nil
	}
	text, err := gzip.NewReader(raw)
	if err != nil {
		return nil, fmt.Errorf("not a whole gzip file: %w", err)
	}
	return gzipReader{text}, nil
}

// A gzipReader says what ended early.
type gzipReader struct{ *gzip.Reader }

func (r gzipReader) Read(buf []byte) (int, error) {
	n, err := r.Reader.Read(buf)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the gzip file is cut short")
	}
	return n, err
}

// Next returns the next call, or io.EOF, or a *LineError, or an error that ends
// the reading.
func (r *Reader) Next() (Call, error) {
	line := &r.values.row
	for {
		clear(line.cells[:])
		line.keys, line.short = line.keys[:0], false
		if err := r.rows.next(line); err != nil {
			return Call{}, err
		}
		if isCall := r.columns.format.isCall; isCall == nil || isCall(line) {
			break
		}
		r.passed++
	}
	if roleName := r.columns.missing(line.has); roleName != "" && (roleName != "duration" || !line.refused()) {
		return Call{}, &LineError{Line: line.number, Err: missingError(roleName)}
	}
	call, err := r.values.call()
	if err != nil {
		return Call{}, &LineError{line.number, err, line.short}
	}
	return call, nil
}

// Format names the program whose log this is, if it is a known one, and says how
// many of its lines so far were about something else than a call.
func (r *Reader) Format() (name string, passed int64) { return r.columns.format.name, r.passed }

// Columns returns the name of the column that each role was first read from.
func (r *Reader) Columns() map[string]string { return r.values.used() }

// GuessedDecimal reports whether a number such as 1.234 was taken for a fraction,
// and no other has shown that to be right.
func (r *Reader) GuessedDecimal() bool {
	return r.values.numbers.guessed && r.values.numbers.decimal == ""
}
