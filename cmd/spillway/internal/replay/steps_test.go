package replay_test

import (
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/cmd/spillway/internal/replay"
	"github.com/spillway/spillway/rulefile"
)

func parse(t testing.TB, text string) spillway.Rules {
	t.Helper()
	rules, err := rulefile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// Each script has a step and its answer on every line.
var scripts = []struct{ name, rules, script string }{
	{"breaker", "breaker: {consecutive_failures: 1, open_for: 1s}", `
{"at_ms":0,"op":"acquire","id":1} => {"allowed":true,"wait_ms":0,"state":"closed"}
{"at_ms":10,"op":"finish","id":1,"outcome":"failure"} => {"state":"open"}
{"at_ms":1009,"op":"acquire","id":2} => {"allowed":false,"state":"open","reason":"open"}
{"at_ms":1010,"op":"finish","id":2,"outcome":"success"} => {"state":"open"}
{"at_ms":1010,"op":"acquire","id":"x","allowed":false} => {"allowed":true,"wait_ms":0,"state":"half_open"}
{"at_ms":1020,"op":"finish","id":"x","outcome":"success"} => {"state":"closed"}`},
	{"waiting does not move the clock", "rate_limit: {limit: 400, burst: 1, max_wait: 5ms}", `
{"at_ms":0,"op":"acquire"} => {"allowed":true,"wait_ms":0,"state":"closed"}
{"at_ms":0,"op":"acquire"} => {"allowed":true,"wait_ms":2,"wait_ns":2500000,"state":"closed"}
{"at_ms":0,"op":"acquire"} => {"allowed":true,"wait_ms":5,"state":"closed"}
{"at_ms":0,"op":"acquire"} => {"allowed":false,"state":"closed","reason":"rate_limited"}`},
	{"queue", "bulkhead: {max_concurrent: 1, max_wait: 100ms}", `
{"at_ms":0,"op":"acquire","id":1} => {"allowed":true,"wait_ms":0,"state":"closed"}
{"at_ms":10,"op":"acquire","id":2} => {"allowed":true,"wait_ms":40,"state":"closed"}
{"at_ms":20,"op":"acquire","id":3} => {"allowed":false,"state":"closed","reason":"bulkhead_full"}
{"at_ms":50,"op":"finish","id":1,"outcome":"success"} => {"state":"closed"}`},
	{"timeout", "timeout: 100ms, breaker: {consecutive_failures: 1}", `
{"at_ms":0,"op":"acquire","id":1} => {"allowed":true,"wait_ms":0,"state":"closed"}
{"at_ms":101,"op":"acquire","id":2} => {"allowed":false,"state":"open","reason":"open"}
{"at_ms":200,"op":"finish","id":1,"outcome":"success"} => {"state":"open"}`},
}

func split(script string) (steps, answers string) {
	for line := range strings.Lines(strings.TrimSpace(script)) {
		step, answer, _ := strings.Cut(strings.TrimSpace(line), " => ")
		steps, answers = steps+step+"\n", answers+answer+"\n"
	}
	return steps, answers
}

func TestSteps(t *testing.T) {
	for _, c := range scripts {
		t.Run(c.name, func(t *testing.T) {
			steps, want := split(c.script)
			for _, steps := range []string{steps, "\ufeff" + strings.ReplaceAll(steps, "\n", "\r\n\r\n")} {
				var got strings.Builder
				if err := replay.Steps(parse(t, "resources: {db: {"+c.rules+"}}"), "db", strings.NewReader(steps), &got); err != nil || got.String() != want {
					t.Errorf("got %v and\n%swant\n%s", err, &got, want)
				}
			}
		})
	}
}

func TestABadStepIsNamed(t *testing.T) {
	for step, want := range map[string]string{
		`{"at_ms":5,`:                                    "line 2: not a step",
		`{"at_ms":"5"}`:                                  "line 2: at_ms cannot be a JSON string",
		strings.Repeat(" ", 1<<16):                       "line 2: longer than 64 KiB",
		`{"op":"acquire"}`:                               "line 2: a step needs at_ms",
		`{"at_ms":4,"op":"acquire"}`:                     "line 2: at_ms 4 is earlier",
		`{"at_ms":5,"op":"release"}`:                     "line 2: op must be",
		`{"at_ms":5,"op":"finish","id":2}`:               "line 2: no unfinished acquire has the id 2",
		`{"at_ms":5,"op":"finish","id":1,"outcome":"x"}`: "line 2: outcome must be",
	} {
		var out strings.Builder
		err := replay.Steps(spillway.Rules{}, "db", strings.NewReader(`{"at_ms":5,"op":"acquire","id":1}`+"\n"+step), &out)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Count(out.String(), "\n") != 1 {
			t.Errorf("%s: got %v after %q, want %s", step, err, &out, want)
		}
	}
}

func TestAFinishMustNameOneCall(t *testing.T) {
	const acquire = `{"at_ms":0,"op":"acquire","id":1}` + "\n"
	err := replay.Steps(spillway.Rules{}, "db", strings.NewReader(acquire+acquire+`{"at_ms":0,"op":"finish","id":1,"outcome":"failure"}`), io.Discard)
	if err == nil || err.Error() != "line 3: two unfinished acquires have the id 1" {
		t.Errorf("got %v", err)
	}
}

func FuzzSteps(f *testing.F) {
	for _, c := range scripts {
		steps, _ := split(c.script)
		f.Add(steps)
	}
	rules := parse(f, `resources: {db: {timeout: 50ms, deadline: 80ms, breaker: {consecutive_failures: 2},
  rate_limit: {limit: 100, burst: 2, max_wait: 30ms}, bulkhead: {max_concurrent: 1, max_wait: 1s}}}`)
	f.Fuzz(func(t *testing.T, steps string) {
		var out strings.Builder
		if replay.Steps(rules, "db", strings.NewReader(steps), &out) != nil || strings.Contains(steps, "\ufeff") || !utf8.ValidString(steps) {
			return
		}
		want := 0
		for line := range strings.Lines(steps) {
			want += min(len(strings.TrimSpace(line)), 1)
		}
		if got := strings.Count(out.String(), "\n"); got != want {
			t.Fatalf("%d answers to %d steps", got, want)
		}
	})
}
