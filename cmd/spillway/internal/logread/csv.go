package logread

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxPreamble is how many lines of titles and comments may lie above the header.
const maxPreamble = 30

type csvRows struct {
	records *csv.Reader
	text    *io.LimitedReader
	tail    *tail
	skipped int // lines up to and including the header
	header  []string
	columns []*column // nil where one is not used
}

// newCSVRows reads up to the header: the first line that, split at commas,
// semicolons, tabs or bars, names the columns that a call needs.
func newCSVRows(text *bufio.Reader, known *columns) (*csvRows, error) {
	var (
		closest      error
		closestScore = -1
	)
	for number := 1; number <= maxPreamble; number++ {
		line, err := readLine(text, number)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		for _, comma := range ",;\t|" {
			header, _ := newCSVReader(strings.NewReader(strings.TrimPrefix(line, "#")), comma).Read()
			c := &csvRows{skipped: number, header: header}
			score, err := c.findColumns(known)
			if err == nil {
				c.tail = &tail{Reader: text}
				c.text = &io.LimitedReader{R: c.tail}
				c.records = newCSVReader(c.text, comma)
				return c, nil
			}
			if score > closestScore && len(header) > 1 {
				closestScore = score
				closest = fmt.Errorf("line %d: %w (the columns are %.200q)", number, err, strings.Join(header, ", "))
			}
		}
	}
	if closest == nil {
		closest = errors.New("no header line; a log must start with a CSV header, a JSON object, or a line of an nginx, Envoy or Traefik access log")
	}
	return nil, closest
}

func newCSVReader(r io.Reader, comma rune) *csv.Reader {
	records := csv.NewReader(r)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord = comma, -1, true
	records.TrimLeadingSpace = comma != '\t' // or it would swallow empty cells
	return records
}

// findColumns takes c.header for the header. The score says how much it looks like one.
func (c *csvRows) findColumns(known *columns) (score int, err error) {
	for _, name := range c.header {
		col := known.named(name)
		if col != nil {
			score += len(c.header)
			twin := func(o *column) bool { return o != nil && o.role == col.role && o.rank == col.rank && o.key == col.key }
			if i := slices.IndexFunc(c.columns, twin); i >= 0 {
				err = fmt.Errorf("columns %q and %q have the same role; rename one, or choose with --column", c.columns[i].name, col.name)
			}
		}
		c.columns = append(c.columns, col)
	}
	score += len(c.header)
	if roleName := known.absent(c.header); roleName != "" {
		return score, fmt.Errorf("the log does not have the column that --column names for %s", roleName)
	}
	has := func(r role) bool {
		return slices.ContainsFunc(c.columns, func(col *column) bool { return col != nil && col.role == r })
	}
	if roleName := known.missing(has); roleName != "" {
		return score, missingError(roleName)
	}
	return score, err
}

func (c *csvRows) next(r *row) error {
	for {
		c.text.N = maxLine // or a quote that is never closed would take in the whole log
		record, err := c.records.Read()
		if e, ok := errors.AsType[*csv.ParseError](err); ok {
			switch first := c.skipped + e.StartLine; {
			case c.text.N == 0:
				return fmt.Errorf("line %d: a quote is not closed within 1 MiB", first)
			case e.Line > e.StartLine: // skipping it would lose the lines that it took in
				return fmt.Errorf("line %d: a quote is not closed, so the cell runs on to line %d", first, c.skipped+e.Line)
			default:
				return &LineError{first, e.Err, c.unended()}
			}
		}
		if err != nil {
			return err
		}
		line, _ := c.records.FieldPos(0)
		r.number = c.skipped + line
		if c.text.N == 0 {
			return tooLong(r.number)
		}
		filled := len(record)
		for filled > 0 && strings.TrimSpace(record[filled-1]) == "" {
			filled--
		}
		record[0] = strings.TrimPrefix(record[0], "\ufeff") // logs joined end to end
		if filled == 0 || filled == 1 && strings.HasPrefix(record[0], "#") || slices.Equal(record, c.header) {
			continue
		}
		if filled > len(c.header) {
			return &LineError{r.number, fmt.Errorf("%d cells, but the header has %d; a cell with %q in it needs quotes", filled, len(c.header), c.records.Comma), false}
		}
		r.short = c.unended()
		for i, col := range c.columns {
			switch {
			case col == nil:
			case i < len(record):
				r.set(col, record[i])
			default:
				r.set(col, "")
				r.short = true
			}
		}
		return nil
	}
}

// A tail is a reader that knows where the text read so far ends, and with what.
type tail struct {
	io.Reader
	size int64
	last byte
}

func (t *tail) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	if t.size += int64(n); n > 0 {
		t.last = p[n-1]
	}
	return n, err
}

// unended reports whether the last record ran into the end of the log.
func (c *csvRows) unended() bool {
	return c.records.InputOffset() == c.tail.size && c.tail.last != '\n'
}

// readLine returns the next line, whose number is for the error.
func readLine(text *bufio.Reader, number int) (string, error) {
	line, err := text.ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return "", tooLong(number)
	case errors.Is(err, io.EOF) && len(line) > 0:
		err = nil
	}
	return string(line), err
}

func tooLong(number int) error { return fmt.Errorf("line %d: longer than 1 MiB", number) }
