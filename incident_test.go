package spillway_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
)

func withRecords(t *testing.T, rules string, test func(f fixture)) {
	t.Helper()
	withConfig(t, spillway.Config{Rules: parse(t, rules), IncidentDir: filepath.Join(t.TempDir(), "incidents")}, test)
}

// incidents returns the records, newest first.
func (f fixture) incidents() (records []*spillway.Incident) {
	f.Helper()
	synctest.Wait()
	list, err := spillway.ListIncidents(f.g.IncidentDir())
	f.is(err, nil)
	for _, summary := range list {
		record, err := spillway.ReadIncident(f.g.IncidentDir(), summary.ID)
		f.is(err, nil)
		records = append(records, record)
	}
	return records
}

func sumHistory(points []spillway.Point) (successes, failures uint64) {
	for _, p := range points {
		successes, failures = successes+p.Successes, failures+p.Failures
	}
	return successes, failures
}

func TestRecordIsWrittenAtTheOnsetAndRenewed(t *testing.T) {
	const rules = `{version: 1, overload: {exempt: [health]}, pools: {p: {max_concurrent: 5}},
		resources: {dep: {timeout: 1.5s, pool: p}, "GET /\"a\": *": {breaker: [{min_calls: 7}, {window: 1m}], rate_limit: []}}}`
	withRecords(t, rules, func(f fixture) {
		f.traffic(10, 4*time.Minute, 0)
		equal(t, "records of a healthy service", len(f.incidents()), 0)
		hung, _ := f.g.Resource("database").Enter(f.Context())
		defer hung.Finish(spillway.Ignored)
		for i := range 20 {
			_ = f.r.Do(spillway.WithKey(f.Context(), "tenant", []string{"acme", "acme", "acme", "zeta"}[i%4]), fail)
		}
		time.Sleep(time.Second)

		record := f.incidents()[0]
		successes, failures := sumHistory(record.History["dep"])
		equal(t, "history", [2]uint64{successes, failures}, [2]uint64{2400, 20})
		equal(t, "trouble", record.Summary.Troubles[0].String(), "failing: 20 of 20 calls failed; most common error: down")
		equal(t, "end", record.Summary.End, "")
		equal(t, "heaviest key", record.Onset.Keys["dep"][0], spillway.KeyShare{Key: "tenant=acme", Share: 0.75})
		equal(t, "a busy bystander", record.Onset.Snapshot.Resources[0].Name, "database")
		equal(t, "profile has this test", strings.Contains(record.Onset.Goroutines, "TestRecordIsWritten"), true)
		equal(t, "rules", reflect.DeepEqual(parse(t, record.Onset.Rules), f.g.Rules()), true)
		equal(t, "event", record.Events[0].Kind, spillway.EventTrouble)
		if info, _ := os.Stat(filepath.Join(f.g.IncidentDir(), record.Summary.ID+".json")); runtime.GOOS != "windows" {
			dir, _ := os.Stat(f.g.IncidentDir())
			equal(t, "modes", [2]fs.FileMode{dir.Mode().Perm(), info.Mode().Perm()}, [2]fs.FileMode{0o700, 0o600})
		}

		f.traffic(10, 20*time.Second, 1)
		if age := time.Since(f.incidents()[0].Summary.Written); age > 5*time.Second {
			t.Errorf("the record is %v old", age)
		}
		f.traffic(10, time.Minute, 0)
		records := f.incidents()
		equal(t, "records", len(records), 1)
		equal(t, "end", records[0].Summary.End, spillway.IncidentRecovered)
		equal(t, "failures", records[0].Summary.Troubles[0].Failures, 220)
		equal(t, "events that say where it is", len(f.events(spillway.EventIncident)), 1)
		equal(t, "the monitor runs", f.g.Monitoring(), false)
	})
}

func TestLongTroubleKeepsItsOnsetAndHidesNoOther(t *testing.T) {
	withRecords(t, "{}", func(f fixture) {
		f.traffic(1, 25*time.Minute, 1)
		for range 10 {
			_ = f.g.Resource("other").Do(f.Context(), fail)
		}
		f.is(f.g.Close(), nil)
		records := f.incidents()
		equal(t, "ends", [2]spillway.IncidentEnd{records[1].Summary.End, records[0].Summary.End}, [2]spillway.IncidentEnd{"continued", "stopped"})
		equal(t, "the new trouble", records[0].Summary.Troubles[0].Resource, "other")
		equal(t, "the old one", records[0].Summary.Troubles[1].Resource, "dep")
		history := records[1].History["dep"]
		_, failures := sumHistory(history)
		equal(t, "failures in the history", failures, 1500)
		equal(t, "steps", len(history), 240)
		equal(t, "an early step", history[100].Span, 5*time.Second)
	})
}

func TestRecordOfThousandsIsSmall(t *testing.T) {
	withRecords(t, "{}", func(f fixture) {
		for i := range 20_000 {
			_ = f.g.Resource(fmt.Sprint("host", i/10)).Do(f.Context(), fail)
		}
		time.Sleep(time.Second)
		record := f.incidents()[0]
		equal(t, "troubles", [2]int{len(record.Summary.Troubles), record.Summary.More}, [2]int{30, 1970})
		equal(t, "at most 40 resources", len(record.Latest.Snapshot.Resources) <= 40, true)
	})
}

func TestBadRecordsAreNamedAndHideNoOthers(t *testing.T) {
	dir := t.TempDir()
	for i, text := range []string{`{"summary": {"host": "a"}, "later": [1], "version": 1}`, `{"version": 2, "summary": 7}`, `{"version": 1, "summ`, `[]`, ``} {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("incident-20260101T000000Z-0000000%d.json", i)), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	list, err := spillway.ListIncidents(dir)
	if len(list) != 1 || list[0].Host != "a" || strings.Count(fmt.Sprint(err), "cannot be read") != 4 || !strings.Contains(err.Error(), "has version 2") {
		t.Errorf("got %+v and %v", list, err)
	}
	if _, err := spillway.ReadIncident(filepath.Join(dir, "sub"), "../"+list[0].ID); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a path as an ID gave %v", err)
	}
	if _, err := spillway.New(spillway.Config{IncidentDir: filepath.Join(dir, list[0].ID+".json")}); err == nil {
		t.Error("a file was taken for the directory")
	}
}
