//go:build linux

// Command overload measures how much useful work a server does when it is sent
// more than it can serve, with Spillway's defaults and with other libraries'.
//
// The server has one core and an open-loop generator another. Latency runs from
// the time at which a request was due to be sent. Capacity is measured first, on
// the same handler with no protection. The command exits with status 1 if
// Spillway misses a bar. It needs root, to give each server a cgroup.
//
// For a quick look at one scenario:
//
//	go run ./overload -contenders spillway -tries 1 -for 4s -run surge/https -v
//
//go:debug cryptocustomrand=1
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zeromicro/go-zero/core/logx"
)

type options struct {
	run        *regexp.Regexp
	contenders []string
	length     time.Duration
	tries      int
	chart      string
	cgroup     bool
	verbose    bool
}

func main() {
	logx.Disable() // go-zero would log every refusal, at its own cost
	log.SetFlags(0)
	log.SetPrefix("overload: ")
	if err := dispatch(); err != nil {
		log.Fatal(err)
	}
}

// dispatch plays the part that this process was started for.
func dispatch() error {
	switch os.Getenv(roleVariable) {
	case "":
		return becomeGenerator()
	case "enter":
		return becomeServer()
	case "server":
		return serve(os.Args[1])
	}
	var o options
	run := flag.String("run", "^(surge|flood|fair|caller|memory|closed|calm)/", "regular expression for the scenarios to run; ^other/ has more")
	contenders := flag.String("contenders", "", "whom to measure, of "+strings.Join(contenderNames, ",")+"; by default all, but spillway alone in caller/, calm/ and other/")
	flag.DurationVar(&o.length, "for", 10*time.Second, "how long each surge or closed loop lasts; a calm run lasts half as long")
	flag.IntVar(&o.tries, "tries", 3, "the most times to make a run while a hypervisor steals over 3% of the server's core")
	flag.StringVar(&o.chart, "chart", "", "write the goodput chart to this SVG `file`")
	flag.BoolVar(&o.cgroup, "cgroup", true, "give the server a cgroup; without, quotas are skipped and peers see an idle machine")
	flag.BoolVar(&o.verbose, "v", false, "print each second's figures, and the shedder's log")
	flag.Parse()
	var err error
	if o.run, err = regexp.Compile(*run); err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	o.contenders = strings.FieldsFunc(*contenders, func(r rune) bool { return r == ',' })
	if i := slices.IndexFunc(o.contenders, func(c string) bool { return !slices.Contains(contenderNames, c) }); i >= 0 {
		return fmt.Errorf("-contenders: no %q among %v", o.contenders[i], contenderNames)
	}
	if o.length < 2*time.Second {
		return errors.New("-for must be at least 2s")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return o.measure(ctx)
}

func (o options) measure(ctx context.Context) error {
	var results []result
	var missed int
	capacities := map[string]float64{}
	for _, s := range scenarios {
		if !o.run.MatchString(s.name) {
			continue
		}
		if s.Quota > 0 && !o.cgroup {
			fmt.Printf("%-22s skipped: it needs a cgroup\n", s.name)
			continue
		}
		key := fmt.Sprint(s.workload)
		if capacities[key] == 0 {
			var err error
			if capacities[key], err = o.capacity(ctx, s.workload); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		for _, contender := range o.contendersFor(s) {
			r, err := o.play(ctx, s, contender, capacities[key])
			for try := 1; try < o.tries && err == nil && r.stolen > maxStolen; try++ {
				fmt.Print("    again: ")
				r.print(o.verbose)
				r, err = o.play(ctx, s, contender, capacities[key])
			}
			if err != nil {
				return fmt.Errorf("%s, %s: %w", s.name, contender, err)
			}
			missed += r.print(o.verbose)
			results = append(results, r)
		}
	}
	if len(results) == 0 {
		return errors.New("-run leaves nothing to run")
	}
	if o.chart != "" {
		if err := os.WriteFile(o.chart, chart(results), 0o644); err != nil {
			return err
		}
	}
	if missed > 0 {
		return fmt.Errorf("%d bars missed", missed)
	}
	return nil
}

func (o options) contendersFor(s scenario) []string {
	switch {
	case len(o.contenders) > 0:
		return o.contenders
	case s.compared():
		return contenderNames
	}
	return []string{ours}
}

// capacity returns the best of its tries, since being disturbed only lowers it.
func (o options) capacity(ctx context.Context, w workload) (best float64, err error) {
	if w.MemoryMiB > 0 { // what fits
		return float64(w.MemoryMiB/w.Main[0].HoldMiB) / w.service().Seconds(), nil
	}
	w.Jobs = 0 // what a background job takes is part of what is lost
	err = withServer(ctx, setup{w, unprotected, false}, o.cgroup, func(address string, _ int) error {
		for range max(o.tries, 1) {
			lost, err := stolenDuring(func() error {
				rate, err := saturate(ctx, address, w)
				best = max(best, rate)
				return err
			})
			if err != nil || lost <= maxStolen {
				return err
			}
		}
		return nil
	})
	return best, err
}

func (o options) play(ctx context.Context, s scenario, contender string, capacity float64) (result, error) {
	r := result{scenario: s, contender: contender, capacity: capacity, length: o.length}
	if !s.surges() && s.clients == 0 {
		r.length /= 2
	}
	requests := s.schedule(capacity, r.length)
	err := withServer(ctx, setup{s.workload, contender, o.verbose}, o.cgroup, func(address string, pid int) (err error) {
		used := cpuTime()
		r.stolen, err = stolenDuring(func() (err error) {
			r.replies, err = generate(address, s, func(g *generator) {
				g.closedLoop(ctx, before, before+r.length)
				g.openLoop(ctx, requests)
			})
			return errors.Join(err, ctx.Err())
		})
		if r.busy = float64(cpuTime()-used) / float64(r.length); err == nil {
			r.peakMiB, err = peakMemory(pid)
		}
		return err
	})
	return r, err
}
