package logread

import (
	"bufio"
	"fmt"
	"strings"
)

// textRows reads an access log whose lines a format parses.
type textRows struct {
	text    *bufio.Reader
	format  *format
	columns []*column // by group; nil where one is not used
	number  int
}

func newTextRows(text *bufio.Reader, known *columns) (*textRows, error) {
	names := known.format.line.SubexpNames()
	if roleName := known.absent(names); roleName != "" {
		return nil, fmt.Errorf("the log does not have the column that --column names for %s (the columns are %s)", roleName, strings.Join(strings.Fields(strings.Join(names, " ")), ", "))
	}
	t := &textRows{text: text, format: known.format}
	for _, name := range names {
		t.columns = append(t.columns, known.named(name))
	}
	return t, nil
}

func (t *textRows) next(r *row) error {
	for {
		t.number++
		raw, err := readLine(t.text, t.number)
		if err != nil {
			return err
		}
		line := strings.TrimSpace(strings.TrimPrefix(raw, "\ufeff"))
		if line == "" {
			continue
		}
		r.number, r.short = t.number, !strings.HasSuffix(raw, "\n")
		cells := t.format.line.FindStringSubmatch(line)
		if cells == nil {
			return &LineError{t.number, fmt.Errorf("not a whole line of %s's access log", t.format.name), r.short || textStart.MatchString(line)}
		}
		for i, col := range t.columns {
			if col != nil {
				r.set(col, strings.Trim(cells[i], `"`))
			}
		}
		return nil
	}
}
