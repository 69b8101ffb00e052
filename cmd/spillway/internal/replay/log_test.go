package replay_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/cmd/spillway/internal/replay"
)

var start = time.Date(2026, 1, 31, 14, 0, 0, 0, time.UTC)

type call struct {
	at, took time.Duration
	resource string
	failed   bool
	user     string
}

func csv(calls []call) string {
	var b strings.Builder
	b.WriteString("time,resource,duration_ns,success,user\n")
	for _, c := range calls {
		fmt.Fprintf(&b, "%d,%s,%d,%t,%s\n", start.Add(c.at).UnixNano(), c.resource, c.took, !c.failed, c.user)
	}
	return b.String()
}

// outage is ten calls a second for a minute. Those from 10 s to 22 s fail.
func outage() (calls []call) {
	for at := time.Duration(0); at < time.Minute; at += 100 * time.Millisecond {
		calls = append(calls, call{at: at, took: 10 * time.Millisecond, resource: "db", failed: at >= 10*time.Second && at < 22*time.Second})
	}
	return calls
}

func run(t *testing.T, rules, log string, opts replay.Options) *replay.Report {
	t.Helper()
	report, err := replay.Log(t.Context(), parse(t, rules), piped(strings.NewReader(log)), opts)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestAnOutage(t *testing.T) {
	// The fifth failure ends at 10.41 s. Probes at 15.5 s and 20.6 s fail, and the one at
	// 25.7 s passes: 3 × 50 calls are refused, of which the last 37 would have worked.
	for _, dryRun := range []bool{false, true} {
		rules := fmt.Sprintf("resources: {db: {breaker: {consecutive_failures: 5, dry_run: %t}}}", dryRun)
		db := run(t, rules, csv(outage()), replay.Options{}).Resources[0]
		var sum replay.Point
		for _, p := range db.Timeline {
			sum = replay.Point{Calls: sum.Calls + p.Calls, Failed: sum.Failed + p.Failed, Refused: sum.Refused + p.Refused}
		}
		if want := (replay.Point{Calls: 600, Failed: 120, Refused: 150}); sum != want || db.Timeline[4].Failed != 0 || db.Timeline[11].Refused != 10 {
			t.Errorf("the timeline is %v, adding up to %v", db.Timeline, sum)
		}
		db.Timeline = nil
		want := replay.Resource{
			Name: "db", Calls: 600, Failed: 120, Refused: 150, RefusedFailed: 113, Opened: 1,
			Refusals: []replay.Refusal{{Reason: admit.ReasonOpen, Rule: "resources.db.breaker", DryRun: dryRun, Calls: 150, Failed: 113}},
			Openings: []replay.Opening{{
				Rule: "resources.db.breaker", DryRun: dryRun, Why: "too many failures in a row", Reopened: 2,
				At: start.Add(10410 * time.Millisecond), Closed: start.Add(25710 * time.Millisecond),
			}},
		}
		if !reflect.DeepEqual(db, want) {
			t.Errorf("got  %+v\nwant %+v", db, want)
		}
	}
}

func TestTable(t *testing.T) {
	var got strings.Builder
	calls := append(outage(), call{took: time.Second, resource: "\x1b[2J"})
	report := run(t, `resources: {db: {breaker: {consecutive_failures: 5}}, cache: {timeout: 1s}}`, csv(calls), replay.Options{})
	if err := report.WriteTable(&got); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"601 calls in 59.9s, from 2026-01-31 14:00:00 UTC",
		"600  120 (20.0%)  150 (25.0%)  113 (75.3%)",
		`"\x1b[2J"`,
		"  failed  |          ████████████    ",
		"150 refused by an open breaker (resources.db.breaker), of which 113 had failed",
		"14:00:10.410 breaker opened: too many failures in a row; closed 15.3s later, after 2 failed trials",
		`No call matched the rules for "cache".`,
	} {
		if !strings.Contains(got.String(), want) {
			t.Errorf("no %q in\n%s", want, &got)
		}
	}
}

const busyRules = `
pools: {shared: {max_concurrent: 6, max_wait: 20ms}}
resources:
  "*": {timeout: 70ms, deadline: 100ms, pool: shared}
  a: {breaker: {window_calls: 20, open_for: 200ms, probes: 2}, bulkhead: {max_concurrent: 3, max_wait: 40ms}}
  b: {rate_limit: [{limit: 80, burst: 2, max_wait: 50ms}, {limit: 30, key: user}]}
`

// busy is random traffic in which no two things happen in the same nanosecond.
func busy(seed uint64, n int) (calls []call) {
	random := rand.New(rand.NewPCG(seed, 0))
	var at time.Duration
	for range n {
		at += time.Duration(random.ExpFloat64() * float64(4*time.Millisecond))
		calls = append(calls, call{
			at: at, took: time.Duration(random.ExpFloat64() * float64(30*time.Millisecond)),
			resource: []string{"a", "b"}[random.IntN(2)], failed: random.IntN(3) == 0, user: fmt.Sprint(random.IntN(3)),
		})
	}
	return calls
}

// The same calls run on goroutines of their own, through a Guard with no Clock.
func TestAReplayAgreesWithALiveGuard(t *testing.T) {
	for seed := range uint64(2) {
		calls := busy(seed, 2000)
		type counts struct{ refused, timedOut atomic.Int64 }
		live := map[string]*counts{"a": {}, "b": {}}
		opened := map[string]uint64{}
		synctest.Test(t, func(t *testing.T) {
			g, err := spillway.New(spillway.Config{Rules: parse(t, busyRules), Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				t.Fatal(err)
			}
			defer g.Close()
			var callers sync.WaitGroup
			for _, c := range calls {
				callers.Go(func() {
					time.Sleep(c.at)
					switch err := g.Resource(c.resource).Do(spillway.WithKey(t.Context(), "user", c.user), c.work); {
					case errors.Is(err, spillway.ErrRejected):
						live[c.resource].refused.Add(1)
					case errors.Is(err, spillway.ErrTimeout):
						live[c.resource].timedOut.Add(1)
					}
				})
			}
			callers.Wait()
			opened["a"] = g.Resource("a").Snapshot().Transitions.Open
		})
		for _, got := range run(t, busyRules, csv(calls), replay.Options{}).Resources {
			want := live[got.Name]
			if got.Refused != want.refused.Load() || got.TimedOut != want.timedOut.Load() || got.Refused*got.TimedOut*got.Delayed == 0 {
				t.Errorf("seed %d, %s: refused %d, timed out %d, delayed %d; live: %d, %d", seed, got.Name, got.Refused, got.TimedOut, got.Delayed, want.refused.Load(), want.timedOut.Load())
			}
			var opens uint64
			for _, o := range got.Openings {
				opens += 1 + uint64(o.Reopened)
			}
			if opens != opened[got.Name] {
				t.Errorf("seed %d, %s: opened %d times; live: %d", seed, got.Name, opens, opened[got.Name])
			}
		}
	}
}

func (c call) work(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(c.took):
	}
	if c.failed {
		return errors.New("failed")
	}
	return nil
}

func TestTheOrderOfLinesDoesNotMatter(t *testing.T) {
	calls := busy(7, 2000)
	want := run(t, busyRules, csv(calls), replay.Options{})
	slices.SortFunc(calls, func(a, b call) int { return cmp.Compare(a.at+a.took, b.at+b.took) })
	byEnd := run(t, busyRules, csv(calls), replay.Options{})
	slices.Reverse(calls)
	if newestFirst := run(t, busyRules, csv(calls), replay.Options{}); !reflect.DeepEqual(byEnd, want) || !reflect.DeepEqual(newestFirst, want) {
		t.Errorf("in order: %+v\nby end: %+v\nnewest first: %+v", want, byEnd, newestFirst)
	}
}

func TestLinesTooFarOutOfOrder(t *testing.T) {
	log := func(seconds []int) io.Reader {
		text := []byte("time,resource,duration,outcome\n")
		for _, s := range seconds {
			text = append(strconv.AppendInt(text, start.Unix()+int64(s), 10), ",db,0,ok\n"...)
		}
		return bytes.NewReader(text)
	}
	opts := replay.Options{Hold: 500}
	seconds := make([]int, 9000)
	for i := range seconds {
		seconds[i] = i
	}
	report, err := replay.Log(t.Context(), spillway.Rules{}, piped(log(append(seconds, 0))), opts)
	if err != nil || report.Resources[0].Calls != 9001 || report.LateCalls != 1 || !strings.Contains(report.Notes[0], "line 9002") {
		t.Errorf("got %+v, %v", report, err)
	}
	slices.Reverse(seconds)
	if _, err := replay.Log(t.Context(), spillway.Rules{}, piped(log(seconds)), opts); err == nil || !strings.Contains(err.Error(), "sort the log") {
		t.Errorf("newest first: got %v", err)
	}
}

func TestLanesGiveTheSameReportAsOneGuard(t *testing.T) {
	calls := busy(3, 3000)
	for i := range calls {
		calls[i].resource += fmt.Sprint(i % 50)
	}
	const rules = `resources: {"*": {timeout: 70ms, breaker: {consecutive_failures: 2, open_for: 1s}}, "b*": {rate_limit: {limit: 2, max_wait: 1s}}, c: {}}`
	apart, together := run(t, rules, csv(calls), replay.Options{}), run(t, rules+"\npools: {unused: {max_concurrent: 1}}", csv(calls), replay.Options{})
	if !reflect.DeepEqual(apart, together) || len(apart.Resources) != 100 || apart.Resources[0].Refused == 0 {
		t.Errorf("apart:    %+v\ntogether: %+v", apart, together)
	}
}

func TestARelatedLimitSeesTheOtherResource(t *testing.T) {
	log := csv([]call{{resource: "write"}, {at: 1, resource: "read"}})
	if got := run(t, "resources: {read: {rate_limit: {limit: 1, related: write}}}", log, replay.Options{}).Resources[0]; got.Name != "read" || got.Refused != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestABadLineStopsTheReplayUnlessSkipped(t *testing.T) {
	log := csv(outage()[:2]) + "soon,db,1,true,\n" + csv(outage()[2:3])
	if _, err := replay.Log(t.Context(), spillway.Rules{}, piped(strings.NewReader(log)), replay.Options{}); err == nil || !strings.HasPrefix(err.Error(), `line 4: time "soon"`) {
		t.Errorf("got %v", err)
	}
	if report := run(t, "{}", log, replay.Options{SkipBad: true}); report.Calls != 3 || report.SkippedLines != 1 || !strings.Contains(report.Notes[0], "line 4") {
		t.Errorf("got %+v", report)
	}
}

func TestInboundCallsMeetTheOverloadRules(t *testing.T) {
	log := csv([]call{{took: time.Second, resource: "a"}, {at: 1, took: time.Second, resource: "a"}, {at: 2, took: time.Second, resource: "a"}})
	const rules = "overload: {max_concurrent: 1, max_wait: 1500ms}"
	if a := run(t, rules, log, replay.Options{Inbound: true}).Resources[0]; a.Refused != 1 || a.Delayed != 1 {
		t.Errorf("inbound: got %+v", a)
	}
	if report := run(t, rules, log, replay.Options{}); report.Resources[0].Refused != 0 || !strings.Contains(strings.Join(report.Notes, ""), "--inbound") {
		t.Errorf("outbound: got %+v", report)
	}
}

func TestNotesSayWhatALogCannotShow(t *testing.T) {
	log := "time,resource,duration_ms,outcome\n" + strings.Repeat("1769868309,db,1.000,success\n", 5) + "1769868309,db,,refused\n"
	notes := strings.Join(run(t, `resources: {db: {retry: {}, callers: {deny: [x]}, rate_limit: {limit: 9, key: tenant, scope: fleet}}}`, log, replay.Options{}).Notes, "\n")
	for _, want := range []string{"1 call had been refused", "whole seconds", "--decimal", `the key "tenant"`, "--column caller", "retries", "Fleet limits"} {
		if !strings.Contains(notes, want) {
			t.Errorf("no %q in\n%s", want, notes)
		}
	}
}

func TestARecordedRefusalIsInboundLikeItsResourcesCalls(t *testing.T) {
	const log = "time,resource,duration_ms,outcome,inbound\n1769868309.1,route,50,success,true\n1769868309.11,route,,refused,\n"
	if got := run(t, "overload: {max_concurrent: 1}", log, replay.Options{}).Resources[0]; got.Refused != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestRawPathsDoNotGrowTheReport(t *testing.T) {
	calls := make([]call, 6000)
	for i := range calls {
		calls[i] = call{at: time.Duration(i), resource: fmt.Sprint("/users/", i)}
	}
	report := run(t, "{}", csv(calls), replay.Options{})
	if first := report.Resources[0]; len(report.Resources) != 5002 || first.Name != "(overflow)" || first.Calls != 999 {
		t.Errorf("%d resources, first %s with %d calls", len(report.Resources), first.Name, first.Calls)
	}
}

func TestCancellingEndsTheReplay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	opts := replay.Options{Progress: func(int64) { cancel() }}
	if _, err := replay.Log(ctx, parse(t, busyRules), piped(strings.NewReader(csv(busy(1, 5000)))), opts); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzLog(f *testing.F) {
	f.Add(csv(outage()[95:105]))
	f.Add("time,resource,duration,status,user,weight,inbound\n1769868309,a,1h,500,u,2,1\n1769868309,a,0,200,u,,\n7000000000,b,60ms,200,,1,0\n")
	f.Add(`{"end":"1970-01-01T00:00:00Z","name":"a","took":"9h","ok":false}` + "\n" + `{"ts":1769868309,"name":"a","outcome":"refused"}`)
	rules := parse(f, `{overload: {max_concurrent: 2, max_wait: 1s}, resources: {"*": {timeout: 50ms, deadline: 80ms, breaker: {consecutive_failures: 2},
  rate_limit: [{limit: 100, burst: 2, max_wait: 30ms}, {limit: 3, key: user, window: sliding}], bulkhead: {max_concurrent: 1, max_wait: 1s}}}}`)
	f.Fuzz(func(t *testing.T, log string) {
		report, err := replay.Log(t.Context(), rules, piped(strings.NewReader(log)), replay.Options{SkipBad: true})
		if err != nil {
			return
		}
		var calls int64
		for _, r := range report.Resources {
			calls += r.Calls
		}
		if err := report.WriteTable(&strings.Builder{}); err != nil || calls != report.Calls {
			t.Fatalf("%d of %d calls are accounted for; %v", calls, report.Calls, err)
		}
	})
}

func TestALineThatWasCutShortIsSkippedAndNamed(t *testing.T) {
	const (
		object = `{"time":1769868309,"resource":"db","duration_ms":5,"outcome":"failure","keys":{"user":"ann"}}` + "\n"
		header = "time,resource,duration_ms,outcome\n"
		record = "1769868309,db,5,success\n"
		nginx  = `192.0.2.1 - - [04/Mar/2026:14:00:00 +0000] "GET /a HTTP/1.1" 200 12 "-" "demo" 0.005` + "\n"
	)
	logs := []string{header + record + "1769868309,d\n" + record, "\n" + nginx + nginx[:60] + "\n" + nginx}
	for n := 1; n < len(object)-1; n++ {
		logs = append(logs, object+object+object[:n], "\n"+object+object[:n]+"\n"+object, "\n"+object+object[:n]+object)
	}
	for n := 1; n < len(record)-1; n++ {
		logs = append(logs, header+record+record+record[:n])
	}
	for _, log := range logs {
		report := run(t, "{}", log, replay.Options{})
		if notes := strings.Join(report.Notes, " "); report.Calls != 2 || report.SkippedLines != 1 || !strings.Contains(notes, "cut short. The first is line ") {
			t.Errorf("%q: %d calls, and notes %q", log, report.Calls, notes)
		}
	}
	for _, log := range []string{object + "{oops}\n" + object, object + strings.Repeat(object[:30]+"\n", 20)} {
		if _, err := replay.Log(t.Context(), spillway.Rules{}, piped(strings.NewReader(log)), replay.Options{}); err == nil {
			t.Errorf("%q was replayed", log)
		}
	}
}

func TestAPathIsNamedAsTheRulesNameIt(t *testing.T) {
	const log = `{"time":1769868309,"method":"GET","path":"/items?page=2","duration_ms":5,"status":200}`
	for _, name := range []string{"GET /items", "/items"} {
		if got := run(t, `resources: {"`+name+`": {timeout: 1ms}}`, log, replay.Options{}).Resources[0]; got.Name != name || got.TimedOut != 1 {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
