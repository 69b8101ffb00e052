package spillway_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
)

func (f fixture) events(kind spillway.EventKind) []spillway.Event {
	synctest.Wait()
	return slices.DeleteFunc(f.g.Snapshot().Events, func(e spillway.Event) bool { return e.Kind != kind })
}

// traffic makes rate calls a second for span, of which a share fail.
func (f fixture) traffic(rate float64, span time.Duration, failing float64) {
	random := rand.New(rand.NewPCG(uint64(time.Now().UnixNano()), 1)) // the fake clock's
	for range int(rate * span.Seconds()) {
		if random.Float64() < failing {
			_ = f.do(fail)
		} else {
			_ = f.do(succeed)
		}
		time.Sleep(time.Duration(float64(time.Second) / rate))
	}
}

func TestTroubleIsOneEventAndOneLineAtEachEnd(t *testing.T) {
	var log strings.Builder
	withConfig(t, spillway.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(f fixture) {
		f.traffic(40, time.Minute, 0)
		began := time.Now()
		f.traffic(40, 5*time.Second, 0.67)
		equal(t, "kind", f.r.Snapshot().Troubles[0].Kind, spillway.Failing)
		f.traffic(40, time.Minute, 0.01)
		events := f.events(spillway.EventTrouble)
		equal(t, "events", len(events), 2)
		if late := events[0].Time.Sub(began); late > 1100*time.Millisecond {
			t.Errorf("it was reported after %v", late)
		}
		end := events[1].Trouble
		if lasted := end.Ended.Sub(end.Since); lasted < 4*time.Second || lasted > 8*time.Second || end.Failures < 115 || end.Calls > 320 {
			t.Errorf("the end is %q", end)
		}
		equal(t, "lines", strings.Count(log.String(), "most common error: down"), 2)
		equal(t, "warnings", strings.Count(log.String(), "WARN"), 1)
		equal(t, "troubles afterwards", len(f.r.Snapshot().Troubles), 0)
	})
}

func TestTroubleEventsForEachShapeOfTraffic(t *testing.T) {
	for name, test := range map[string]struct {
		rules       string
		run         func(f fixture)
		least, most int
		says        string
	}{
		"1 % of many":    {"", func(f fixture) { f.traffic(1000, 30*time.Second, 0.01) }, 0, 0, ""},
		"3 % for hours":  {"", func(f fixture) { f.traffic(10, 2*time.Hour, 0.03) }, 0, 0, ""},
		"3 % of few":     {"", func(f fixture) { f.traffic(0.1, 72*time.Hour, 0.03) }, 0, 0, ""},
		"a stray few":    {"", func(f fixture) { f.traffic(1, 5*time.Second, 1) }, 0, 0, ""},
		"at the limit":   {"", func(f fixture) { f.traffic(5, 3*time.Hour, 0.1) }, 2, 24, "failing"},
		"all of few":     {"", func(f fixture) { f.traffic(0.05, time.Hour, 1) }, 2, 2, "failing: 10 of 10"},
		"a long outage":  {"breaker: {}", func(f fixture) { f.traffic(10, 10*time.Minute, 1) }, 2, 2, "most common error: down"},
		"over the limit": {"rate_limit: {limit: 10}", func(f fixture) { f.traffic(50, time.Minute, 0) }, 2, 2, "reason: rate_limited"},
		"a dry limit":    {"rate_limit: {limit: 10, dry_run: true}", func(f fixture) { f.traffic(50, time.Minute, 0) }, 0, 0, ""},
		"failures behind a limit": {"rate_limit: {limit: 10}", func(f fixture) {
			f.traffic(50, time.Minute, 0)
			f.traffic(50, time.Minute, 1)
		}, 4, 4, "refusing"},
		"timeouts": {"timeout: 10ms", func(f fixture) {
			for range 20 {
				_ = f.do(hang)
			}
		}, 2, 2, "timing out: 20 of 20"},
		"a burst after a long calm": {"", func(f fixture) {
			_ = f.do(fail)
			f.traffic(100, 2*time.Minute, 0)
			f.traffic(1e6, 20*time.Microsecond, 1)
		}, 2, 2, "failing: 20 of 20"},
		"flapping for an hour": {"", func(f fixture) {
			for range 60 {
				f.traffic(10, 10*time.Second, 1)
				f.traffic(10, 50*time.Second, 0)
			}
		}, 2, 8, "failing"},
	} {
		t.Run(name, func(t *testing.T) {
			withDep(t, test.rules, func(f fixture) {
				var events []spillway.Event
				f.g.Subscribe(func(e spillway.Event) {
					if e.Kind == spillway.EventTrouble {
						events = append(events, e)
					}
				})
				test.run(f)
				time.Sleep(time.Hour)
				synctest.Wait()
				if n := len(events); n < test.least || n > test.most || n%2 != 0 || n > 0 && !strings.Contains(events[0].Message, test.says) {
					t.Errorf("%d events, want %d to %d with %q: %.600v", n, test.least, test.most, test.says, fmt.Sprint(events))
				}
				equal(t, "the monitor runs when idle", f.g.Monitoring(), false)
			})
		})
	}
}

func TestHundredsInTroubleAreSummedUp(t *testing.T) {
	withDep(t, "", func(f fixture) {
		for i := range 300 {
			r := f.g.Resource(fmt.Sprint("host", i))
			for range 10 + i/299*100 {
				_ = r.Do(f.Context(), fail)
			}
		}
		time.Sleep(time.Hour)
		events := f.events(spillway.EventTrouble)
		equal(t, "events", len(events), 22)
		equal(t, "the worst comes first", events[0].Resource, "host299")
		equal(t, "summary", events[10].Message, `more resources are in trouble: 290, such as "host106", "host107", "host108"`)
	})
}
