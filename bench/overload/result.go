//go:build linux

package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A result is one contender's run of one scenario.
type result struct {
	scenario
	contender string
	capacity  float64
	length    time.Duration
	replies   []reply
	stolen    float64 // the share of the server's core that a hypervisor kept
}

// A figure is a measurement, and whether it meets its bar.
type figure struct {
	text string
	met  bool
}

// main returns the replies to requests that were due between the calm spells.
func (r result) main() []reply {
	return slices.DeleteFunc(slices.Clone(r.replies), func(p reply) bool { return p.at < before || p.at >= before+r.length })
}

// goodput returns the useful replies that came in each second, as a share of capacity.
func (r result) goodput() []float64 {
	seconds := make([]float64, (before+r.length+after)/time.Second)
	for _, p := range r.replies {
		if i := int((p.at + p.took) / time.Second); p.useful() && i < len(seconds) {
			seconds[i] += 1 / r.capacity
		}
	}
	return seconds
}

func share(replies []reply, is func(reply) bool) float64 {
	var n float64
	for _, p := range replies {
		if is(p) {
			n++
		}
	}
	return n / float64(max(len(replies), 1))
}

func p99(replies []reply) time.Duration {
	var times []time.Duration
	for _, p := range replies {
		if p.useful() && !p.second {
			times = append(times, p.took)
		}
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[(len(times)*99+99)/100-1]
}

func (r result) calmFigures() []figure {
	replies := r.main()
	refused := share(replies, func(p reply) bool { return p.status == http.StatusServiceUnavailable })
	return []figure{
		{fmt.Sprintf("refused %.2f%% of %d", 100*refused, len(replies)), refused < 0.001},
		{fmt.Sprintf("late %.2f%%", 100*share(replies, func(p reply) bool { return p.status == 0 })), true},
		{fmt.Sprintf("p99 %v", p99(replies).Round(ms)), true},
	}
}

func (r result) surgeFigures() []figure {
	replies := r.main()
	seconds := r.goodput()[before/time.Second : (before+r.length)/time.Second]
	var mean float64
	for _, s := range seconds {
		mean += s / float64(len(seconds))
	}
	worst, latency := slices.Min(seconds[1:]), p99(replies)
	// Retries multiply the load, so those runs are held to the bar for ten times capacity.
	flood := r.load > 3 || r.retries > 0
	figures := []figure{
		{fmt.Sprintf("useful %3.0f%%", 100*mean), mean >= 0.9 || flood && mean >= 0.8},
		{fmt.Sprintf("worst second %3.0f%%", 100*worst), worst >= 0.8 || flood},
		{fmt.Sprintf("p99 %5v", latency.Round(ms)), latency < 100*ms+5*r.service()},
		// The p99 cannot show replies that missed the deadline.
		{fmt.Sprintf("late %4.1f%%", 100*share(replies, func(p reply) bool { return p.status == 0 })), true},
	}
	if critical := slices.DeleteFunc(replies, func(p reply) bool { return !p.critical }); len(critical) > 0 {
		served := share(critical, reply.useful)
		figures = append(figures, figure{fmt.Sprintf("critical %5.1f%%", 100*served), served >= 0.995})
	}

	// The service is back to normal after the last request that it fails.
	var recovery time.Duration
	for _, p := range r.replies {
		if !p.useful() {
			recovery = max(recovery, p.at-before-r.length)
		}
	}
	if recovery > after-after/10 {
		return append(figures, figure{fmt.Sprintf("not normal after %v", after), false})
	}
	return append(figures, figure{fmt.Sprintf("normal after %.2fs", recovery.Seconds()), recovery <= time.Second})
}

// print writes the result's line, and returns how many bars Spillway missed.
func (r result) print(verbose bool) (missed int) {
	figures := r.calmFigures()
	if r.surges() {
		figures = r.surgeFigures()
	}
	texts := make([]string, len(figures))
	for i, f := range figures {
		if texts[i] = f.text; !f.met && r.contender == ours {
			texts[i] += " MISSED"
			missed++
		}
	}
	fmt.Printf("%-18s %-11s capacity %4.0f/s  stolen %2.0f%%  %s\n", r.name, r.contender, r.capacity, 100*r.stolen, strings.Join(texts, "  "))
	if verbose {
		for i, goodput := range r.goodput() {
			due := slices.DeleteFunc(slices.Clone(r.replies), func(p reply) bool { return int(p.at/time.Second) != i })
			fmt.Printf("    %2ds  useful %3.0f%%  of %5d sent: %3.0f%% late, p99 %v\n", i, 100*goodput, len(due),
				100*share(due, func(p reply) bool { return p.status == 0 }), p99(due).Round(ms))
		}
	}
	return missed
}
