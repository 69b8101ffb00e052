package calllog_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/calllog"
	"github.com/spillway/spillway/internal/logread"
)

var attempt = spillway.Attempt{Resource: "db", Start: time.Unix(1769868309, 0), Duration: time.Millisecond}

func read(t *testing.T, log string) (calls []logread.Call) {
	t.Helper()
	r, err := logread.NewReader(strings.NewReader(log), logread.Options{})
	for err == nil {
		var call logread.Call
		if call, err = r.Next(); err == nil {
			calls = append(calls, call)
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return calls
}

func TestAGuardsCallsCanBeReadBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		recorder := calllog.NewRecorder(&log)
		g, err := spillway.New(spillway.Config{
			OnAttempt: recorder.Record,
			OnRefusal: recorder.RecordRefusal,
			Rules: spillway.Rules{Resources: map[string]spillway.ResourceRules{
				"shut": {Callers: &spillway.CallerRules{Allow: []string{}}},
				"dry":  {Callers: &spillway.CallerRules{Allow: []string{}, DryRun: true}},
			}},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()

		const name, took = "GET \"/a\"\n", 1234567 * time.Nanosecond
		start := time.Now().UnixNano()
		ctx := spillway.WithPriority(spillway.WithCaller(t.Context(), "web"), spillway.Low)
		permit, _ := g.Resource(name).Enter(spillway.WithKey(spillway.WithKey(ctx, "user", `"}`), "app", "7"), spillway.Inbound(), spillway.Weight(3))
		time.Sleep(took)
		permit.Finish(spillway.Failure)
		for _, name := range []string{"shut", "dry"} {
			_ = g.Resource(name).Do(t.Context(), func(context.Context) error { return nil })
		}
		if err := recorder.Close(); err != nil {
			t.Fatal(err)
		}

		want := []logread.Call{
			{
				Line: 1, Start: start, Took: took, Resource: strings.TrimSpace(name), Outcome: admit.Failure, Caller: "web", Priority: admit.Low,
				Weight: 3, Inbound: true, Keys: []logread.Key{{Name: "user", Value: `"}`}, {Name: "app", Value: "7"}},
			},
			{Line: 2, Start: start + int64(took), Resource: "shut", Refused: true},
			{Line: 3, Start: start + int64(took), Resource: "dry"},
		}
		if got := read(t, log.String()); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAStuckWriterHoldsUpNoCall(t *testing.T) {
	var log strings.Builder
	unstick := make(chan struct{})
	recorder := calllog.NewRecorder(writerFunc(func(p []byte) (int, error) {
		<-unstick
		return log.Write(p)
	}))
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 5000 {
				recorder.Record(t.Context(), attempt)
			}
		})
	}
	callers.Wait()
	close(unstick)
	if err := recorder.Close(); err != nil {
		t.Fatal(err)
	}
	recorder.Record(t.Context(), attempt)
	if written, dropped := len(read(t, log.String())), int(recorder.Dropped()); dropped < 2 || written+dropped != 20_001 {
		t.Errorf("%d written and %d dropped", written, dropped)
	}
}

func TestAWriteErrorIsReported(t *testing.T) {
	full := errors.New("disk full")
	recorder := calllog.NewRecorder(writerFunc(func([]byte) (int, error) { return 0, full }))
	for range 10 {
		recorder.Record(t.Context(), attempt)
	}
	for range 2 {
		if err := recorder.Close(); !errors.Is(err, full) || recorder.Dropped() != 10 {
			t.Errorf("got %v, with %d dropped", err, recorder.Dropped())
		}
	}
}

func TestLongKeysStayShortAndDistinct(t *testing.T) {
	var log strings.Builder
	recorder := calllog.NewRecorder(&log)
	for _, last := range []string{"a", "b"} {
		recorder.Record(spillway.WithKey(t.Context(), "token", strings.Repeat("x", 1<<20)+last), attempt)
	}
	_ = recorder.Close()
	if calls := read(t, log.String()); log.Len() > 500 || calls[0].Keys[0] == calls[1].Keys[0] {
		t.Errorf("got %.500s", &log)
	}
}

func TestCreateAppendsAfterALineThatWasCutShort(t *testing.T) {
	path := filepath.Join(t.TempDir(), "calls.jsonl")
	if err := os.WriteFile(path, []byte(`{"time":`), 0o600); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		recorder, err := calllog.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		recorder.Record(t.Context(), attempt)
		if err := recorder.Close(); err != nil {
			t.Fatal(err)
		}
	}
	text, _ := os.ReadFile(path)
	if cut, rest, _ := strings.Cut(string(text), "\n"); cut != `{"time":` || len(read(t, rest)) != 2 || strings.Count(rest, "\n") != 2 {
		t.Errorf("got %s", text)
	}
}
