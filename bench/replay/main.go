//go:build unix

// Replay measures the time and memory that "spillway replay" takes for a log of
// ten million calls, as CSV and as JSON Lines. It exits with 1 if either takes
// over 30 s or 200 MB. It needs 2 GB in the temporary directory.
//
//	go -C bench run ./replay
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	maxTime = 30 * time.Second
	maxMB   = 200

	resources = 50
	users     = 20_000
	perSecond = 10_000
)

// rules puts every call through each kind of rule, and makes some of them wait.
const rules = `
resources:
  "*":
    timeout: 250ms
    breaker: {window: 10s, open_for: 5s, probes: 3}
    rate_limit:
      - {limit: 220, burst: 20, max_wait: 100ms}
      - {limit: 5, key: user}
    bulkhead: {max_concurrent: 12, max_wait: 50ms}
`

// formats holds a header and the layout of a line.
var formats = map[string][2]string{
	"csv":   {"time,resource,duration_ms,status,user\n", "%s,service-%d,%.3f,%d,user-%d\n"},
	"jsonl": {"", `{"time":"%s","resource":"service-%d","duration_ms":%.3f,"status":%d,"keys":{"user":"user-%d"}}` + "\n"},
}

func main() {
	calls := flag.Int("calls", 10_000_000, "how many calls the log holds")
	only := flag.String("formats", "csv,jsonl", "the formats to measure")
	binary := flag.String("spillway", "", "the `program` to measure; by default it is built from ../cmd/spillway")
	dir := flag.String("dir", "", "keep the logs in this `directory`, and use those that are there")
	flag.Parse()
	if err := run(*binary, *dir, strings.Split(*only, ","), *calls); err != nil {
		log.Fatal(err)
	}
}

func run(binary, dir string, names []string, calls int) (err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "spillway-replay"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if binary == "" {
		binary = filepath.Join(dir, "spillway")
		if out, err := exec.Command("go", "-C", "..", "build", "-o", binary, "./cmd/spillway").CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
	}
	rulesPath := filepath.Join(dir, "rules.yaml")
	if err := os.WriteFile(rulesPath, []byte(rules), 0o600); err != nil {
		return err
	}
	var misses []error
	for _, name := range names {
		format, ok := formats[name]
		if !ok {
			return fmt.Errorf("unknown format %q", name)
		}
		logPath := filepath.Join(dir, fmt.Sprintf("%d.%s", calls, name))
		if _, err := os.Stat(logPath); err != nil {
			if err := writeLog(logPath, format, calls); err != nil {
				return err
			}
		}
		misses = append(misses, measure(name, calls, exec.Command(binary, "replay", "--json", "--rules", rulesPath, logPath)))
	}
	return errors.Join(misses...)
}

// writeLog writes calls in about the order that they end, as a service would.
// Each resource fails for 20 s in every 5 minutes.
func writeLog(path string, format [2]string, calls int) error {
	type call struct{ start, took time.Duration }
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(f, 1<<20)
	fmt.Fprint(out, format[0])
	random, epoch := rand.New(rand.NewPCG(1, 2)), time.Date(2026, 1, 31, 14, 0, 0, 0, time.UTC)
	var now time.Duration
	for ; calls > 0; calls -= perSecond {
		batch := make([]call, min(calls, perSecond))
		for i := range batch {
			now += time.Duration(random.ExpFloat64() * float64(time.Second) / perSecond)
			batch[i] = call{now, time.Duration(random.ExpFloat64() * float64(40*time.Millisecond))}
		}
		slices.SortFunc(batch, func(a, b call) int { return cmp.Compare(a.start+a.took, b.start+b.took) })
		for _, c := range batch {
			resource, status := random.IntN(resources), 200
			if (int(c.start.Seconds())+6*resource)%300 < 20 || random.IntN(100) == 0 {
				status = 503
			}
			fmt.Fprintf(out, format[1], epoch.Add(c.start).Format(time.RFC3339Nano), resource, 1000*c.took.Seconds(), status, random.IntN(users))
		}
	}
	return errors.Join(out.Flush(), f.Close())
}

func measure(name string, calls int, cmd *exec.Cmd) error {
	cmd.Stderr = os.Stderr
	start := time.Now()
	out, err := cmd.Output()
	took := time.Since(start)
	if err != nil {
		return err
	}
	var report struct {
		Resources []struct{ Calls, Refused, Delayed, Opened int }
	}
	if err := json.Unmarshal(out, &report); err != nil {
		return err
	}
	var replayed, refused, delayed, opened int
	for _, r := range report.Resources {
		replayed, refused, delayed, opened = replayed+r.Calls, refused+r.Refused, delayed+r.Delayed, opened+r.Opened
	}
	peakMB := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1e6
	if runtime.GOOS != "darwin" { // which alone counts in bytes
		peakMB *= 1024
	}
	fmt.Printf("%-5s  %d calls in %.1f s, peak %.0f MB  (%d refused, %d waited, %d openings)\n", name, replayed, took.Seconds(), peakMB, refused, delayed, opened)
	switch {
	case replayed != calls:
		return fmt.Errorf("%s: %d of %d calls were replayed", name, replayed, calls)
	case took > maxTime || peakMB > maxMB:
		return fmt.Errorf("%s: over the bar of %v and %d MB", name, maxTime, maxMB)
	}
	return nil
}
