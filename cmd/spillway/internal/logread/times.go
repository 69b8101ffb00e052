package logread

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// layouts are the spellings of a time that can be read only one way. Each also
// takes a fraction of a second. A time with no zone is taken as UTC.
var layouts = func() (all []string) {
	for _, date := range []string{"2006-01-02T", "2006-1-2 ", "2006/1/2 ", "2006.1.2 ", "2.1.2006 ", "2/Jan/2006:", "2-Jan-2006 ", "2 Jan 2006 ", "Jan 2, 2006 ", "Jan 2, 2006 @ ", "Mon, 2 Jan 2006 "} {
		for _, zone := range []string{"Z07:00", "", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " -0700 MST"} {
			all = append(all, date+"15:04:05"+zone)
		}
		all = append(all, date+"3:04:05 PM")
	}
	return append(all, "20060102T150405Z0700")
}()

var (
	slashedDate = regexp.MustCompile(`^\d\d?[/-]\d\d?[/-]\d{2,4}\b`)
	rounded     = regexp.MustCompile(`^\d([.,]\d{0,8})?[eE]\+?\d+$`)
)

// times reads the times of one log.
type times struct {
	layout string        // the user's, if any
	unit   time.Duration // the user's, for numbers
	last   int           // in layouts: the one that worked last
}

// parse returns a time in Unix nanoseconds.
func (t *times) parse(c cell) (int64, error) {
	if t.layout != "" {
		at, err := time.Parse(t.layout, c.text)
		if err != nil {
			return 0, fmt.Errorf("does not match --time-format %q", t.layout)
		}
		return nanoseconds(at)
	}
	if whole, fraction, ok := splitNumber(c.text); ok {
		return epoch(whole, fraction, cmp.Or(t.unit, c.unit))
	}
	text := strings.Trim(c.text, "[]")
	for i := range layouts {
		try := (t.last + i) % len(layouts)
		if at, err := time.Parse(layouts[try], text); err == nil {
			t.last = try
			return nanoseconds(at)
		}
	}
	if rounded.MatchString(text) {
		return 0, errors.New("was rounded, as spreadsheets do; export it with all its digits")
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil { // 1.7000028001234e+09
		if whole, fraction, ok := splitNumber(strconv.FormatFloat(number, 'f', -1, 64)); ok {
			return epoch(whole, fraction, cmp.Or(t.unit, c.unit))
		}
	}
	if slashedDate.MatchString(text) {
		return 0, errors.New(`the day or the month could come first; give a Go layout, such as --time-format "1/2/2006 15:04:05" for the month first`)
	}
	return 0, errors.New("not a time such as 2026-01-31T14:05:09.250Z or a Unix time; give its Go layout with --time-format")
}

func nanoseconds(at time.Time) (int64, error) {
	switch year := at.Year(); {
	case year == 0: // a layout with no date
		return at.AddDate(1970, 0, 0).UnixNano(), nil
	case year < 1970 || year > 2200:
		return 0, errYears
	}
	return at.UnixNano(), nil
}

var errYears = errors.New("not between 1970 and 2200")

// splitNumber keeps every digit, which a float64 of Unix nanoseconds would not.
func splitNumber(text string) (whole int64, fraction float64, ok bool) {
	end := strings.IndexFunc(text, func(r rune) bool { return r < '0' || r > '9' })
	if end < 0 {
		end = len(text)
	} else if text[end] != '.' && text[end] != ',' || strings.Trim(text[end+1:], "0123456789") != "" {
		return 0, 0, false
	}
	whole, err := strconv.ParseInt(text[:end], 10, 64)
	if end < len(text) && err == nil {
		fraction, err = strconv.ParseFloat("0."+text[end+1:], 64)
	}
	return whole, fraction, err == nil
}

// epoch reads a number as Unix time. With no unit given, only one puts it in
// the years 2001 to 2200.
func epoch(whole int64, fraction float64, unit time.Duration) (int64, error) {
	const earliest, latest = 1e18, 7.25e18
	for u := time.Second; unit == 0 && u > 0; u /= 1000 {
		if ns := float64(whole) * float64(u); ns >= earliest && ns <= latest {
			unit = u
		}
	}
	switch {
	case unit == 0:
		return 0, errors.New("not a Unix time; if times count from the start of the log, give their unit with --time-format ms (or s, us, ns)")
	case float64(whole)*float64(unit) > latest:
		return 0, errYears
	}
	return whole*int64(unit) + int64(math.Round(fraction*float64(unit))), nil
}
