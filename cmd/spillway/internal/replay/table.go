package replay

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spillway/spillway/admit"
)

// The table is for reading; the JSON has everything.
const (
	shownResources = 40
	shownOpenings  = 10
)

// WriteTable writes the report for a person to read.
func (r *Report) WriteTable(out io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "%s in %v, from %s\n", count(r.Calls, "call"), r.End.Sub(r.Start).Round(time.Millisecond), r.Start.Format("2006-01-02 15:04:05 UTC"))
	for _, role := range slices.Sorted(maps.Keys(r.Columns)) {
		if column := r.Columns[role]; !strings.HasPrefix(strings.ToLower(column), role) {
			fmt.Fprintf(&b, "The %s is read from the column %q.\n", role, column)
		}
	}
	shown := r.Resources[:min(len(r.Resources), shownResources)]
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\nCALLS\tFAILED\tREFUSED\tHAD FAILED\tTIMED OUT\tDELAYED\tOPENED\t  RESOURCE\n")
	for _, res := range shown {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t  %s\n", digits(res.Calls), share(res.Failed, res.Calls), share(res.Refused, res.Calls),
			share(res.RefusedFailed, res.Refused), share(res.TimedOut, res.Calls), digits(res.Delayed), digits(res.Opened), printable(res.Name))
	}
	_ = table.Flush() // a Builder cannot fail
	if more := len(r.Resources) - len(shown); more > 0 {
		fmt.Fprintf(&b, "and %s more; --json lists all\n", digits(int64(more)))
	}
	if r.Resources[0].Refused > 0 {
		b.WriteString("HAD FAILED is how many of the refused calls had failed in the log, so refusing them lost nothing.\n")
	}
	for _, res := range shown {
		if res.Refused+res.TimedOut+res.Delayed+res.Opened > 0 {
			r.describe(&b, res)
		}
	}
	if len(r.Notes) > 0 {
		b.WriteString("\nNote: " + strings.Join(r.Notes, "\nNote: ") + "\n")
	}
	_, err := io.WriteString(out, b.String())
	return err
}

var reasonWords = map[admit.Reason]string{
	admit.ReasonOpen: "an open breaker", admit.ReasonThrottled: "the throttle", admit.ReasonRateLimited: "a rate limit",
	admit.ReasonBulkheadFull: "a concurrency limit", admit.ReasonOverloaded: "overload", admit.ReasonDenied: "a caller rule",
}

func (r *Report) describe(b *strings.Builder, res Resource) {
	fmt.Fprintf(b, "\n%s\n", printable(res.Name))
	r.timeline(b, res.Timeline)
	for _, by := range res.Refusals {
		fmt.Fprintf(b, "  %s refused by %s (%s%s), of which %s had failed\n",
			digits(by.Calls), reasonWords[by.Reason], by.Rule, dry(by.DryRun), digits(by.Failed))
	}
	if res.TimedOut > 0 {
		fmt.Fprintf(b, "  %s timed out, of which %s had failed\n", digits(res.TimedOut), digits(res.TimedOutFailed))
	}
	if res.Delayed > 0 {
		fmt.Fprintf(b, "  %s waited for admission, for up to %v\n", digits(res.Delayed), res.LongestDelay.Round(time.Microsecond))
	}
	shown := res.Openings[:min(len(res.Openings), shownOpenings)]
	for _, o := range shown {
		end := "not closed again in this log"
		if !o.Closed.IsZero() {
			end = fmt.Sprintf("closed %v later", o.Closed.Sub(o.At).Round(time.Millisecond))
		}
		if o.Reopened > 0 {
			end += ", after " + count(int64(o.Reopened), "failed trial")
		}
		fmt.Fprintf(b, "  %s %s opened%s: %s; %s\n", r.clock(o.At, ".000"), o.Rule[strings.LastIndex(o.Rule, ".")+1:], dry(o.DryRun), o.Why, end)
	}
	if more := res.Opened - int64(len(shown)); more > 0 {
		fmt.Fprintf(b, "  and it opened %s more\n", count(more, "time"))
	}
}

// timeline draws calls against the busiest point, and the rest as shares of the calls.
func (r *Report) timeline(b *strings.Builder, points []Point) {
	bars := []rune(" ▁▂▃▄▅▆▇█")
	var busiest int64
	for _, p := range points {
		busiest = max(busiest, p.Calls)
	}
	row := func(label, scale string, ratio func(Point) (part, whole int64)) {
		fmt.Fprintf(b, "  %-8s|", label)
		for _, p := range points {
			part, whole := ratio(p)
			b.WriteRune(bars[(part*int64(len(bars)-1)+max(whole-1, 0))/max(whole, 1)]) // rounded up, so that one shows
		}
		fmt.Fprintf(b, "| %s\n", scale)
	}
	row("calls", fmt.Sprintf("up to %s in %v", digits(busiest), r.Interval), func(p Point) (int64, int64) { return p.Calls, busiest })
	row("failed", "share of calls", func(p Point) (int64, int64) { return p.Failed, p.Calls })
	row("refused", "share of calls", func(p Point) (int64, int64) { return p.Refused, p.Calls })
	first, last := r.clock(r.Start, ""), r.clock(r.End, "")
	fmt.Fprintf(b, "%11s%s %*s\n", "", first, max(len(points)-len(first)-1, 0), last)
}

// clock shows the date too if the log spans more than one.
func (r *Report) clock(t time.Time, fraction string) string {
	if r.Start.Format(time.DateOnly) != r.End.Format(time.DateOnly) {
		return t.Format("Jan 2 15:04:05" + fraction)
	}
	return t.Format(time.TimeOnly + fraction)
}

func dry(dryRun bool) string {
	if dryRun {
		return ", in a dry run"
	}
	return ""
}

// printable keeps a name from a log from breaking the table or driving the terminal.
func printable(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

func digits(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", digits(n/1000), n%1000)
}

func share(part, whole int64) string {
	if part == 0 {
		return "0"
	}
	return fmt.Sprintf("%s (%.1f%%)", digits(part), 100*float64(part)/float64(whole))
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return digits(n) + " " + noun
}
