package logread

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/spillway/spillway/admit"
)

func readAll(log string, opts Options) (calls []Call, err error) {
	r, err := NewReader(strings.NewReader(log), opts)
	for err == nil {
		var call Call
		if call, err = r.Next(); err == nil {
			calls = append(calls, call)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return calls, err
}

const (
	header = "time,resource,duration_ms,outcome\n"
	line   = "2026-01-31T14:05:09.25Z,db,1234.5,failure\n"
	object = `{"time":"2026-01-31T14:05:09.25Z","resource":"db","duration_ms":1234.5,"outcome":"failure"}` + "\n"
)

var theCall = Call{
	Start:    time.Date(2026, 1, 31, 14, 5, 9, 250e6, time.UTC).UnixNano(),
	Took:     1234500 * time.Microsecond,
	Resource: "db",
	Outcome:  admit.Failure,
}

// csvWith returns the sample log with some of its text replaced.
func csvWith(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(header + line) }

func timeAs(text string) string { return csvWith("2026-01-31T14:05:09.25Z", text) }

func inUTF16(text string) string {
	text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return text
}

var spellings = []struct {
	log  string
	opts Options
}{
	{log: header + line},
	{log: "\ufeff" + csvWith("\n", "\r\n")},
	{log: inUTF16(csvWith(",", "\t"))},
	{log: "sep=;\n" + csvWith(",", ";", ".5", ",5", ".25", ",25")},
	{log: csvWith(",", " | ")},
	{log: "Calls, January\n\n" + header + ",,,\n\n# a note\n" + header + strings.TrimSpace(line)},
	{log: csvWith("\n", ",,\n")},
	{log: csvWith(header, "Timestamp, Route, Latency (ms), Result\n", "db", `"db"`, "failure", "FAILED")},
	{log: csvWith("duration_ms", "responseTimeUs", "1234.5", "1234500")},
	{log: csvWith("duration_ms", "request_time", "1234.5", "1.2345")},
	{log: csvWith("duration_ms", "duration", "1234.5", "1.2345 s")},
	{log: csvWith("duration_ms", "duration", "1234.5", "0m1.2345s")},
	{log: csvWith("duration_ms", "duration"), opts: Options{DurationUnit: "ms"}},
	{log: csvWith("1234.5", `"1,234.5"`)},
	{log: csvWith("1234.5", `"1.234,5"`)},
	{log: csvWith("1234.5", `"1,234,500"`, "_ms", "_us")},
	{log: csvWith("outcome", "status", "failure", "503 Service Unavailable")},
	{log: csvWith("outcome", "code", "failure", "DEADLINE_EXCEEDED")},
	{log: csvWith("outcome", "grpc_code", "failure", "14")},
	{log: csvWith("outcome", "http_status", "failure", "000")},
	{log: csvWith("outcome", "success", "failure", "FALSE")},
	{log: csvWith("resource", "path,resource", "db", "/raw/7,db")},
	{log: csvWith("resource,", "", "db,", ""), opts: Options{Resource: "db"}},
	{log: csvWith("resource", "resource,upstream", "db", "x,db"), opts: Options{Columns: map[string]string{"resource": "Upstream"}}},
	{log: csvWith("duration_ms", "end", "1234.5", "2026-01-31T14:05:10.4845Z")},
	{log: timeAs("2026-01-31T14:05:10.4845Z"), opts: Options{Columns: map[string]string{"end": "time"}}},
	{log: csvWith("time,", "time,start_time,", "2026", "2026-01-31T14:05:11Z,2026")},
	{log: csvWith("outcome", "outcome,priority,key.x", "failure", "failure,6,y"), opts: Options{Columns: map[string]string{"priority": "", "key.x": ""}}},
	{log: "timeStamp,elapsed,label,responseCode,success,Latency\n1769868309250,1234.5,db,Non HTTP response code,false,7", opts: Options{DurationUnit: "ms"}}, // JMeter
	{log: `{"time_local":"31/Jan/2026:14:05:10 +0000","msec":"1769868310.4845","uri":"db","status":"502","request_time":"1.2345"}`},                          // nginx
	{log: timeAs(`"Jan 31, 2026 @ 14:05:09.250"`)},                                                                                                           // Kibana
	{log: timeAs("2026-01-31 14:05:09.250")},
	{log: timeAs("2026/1/31 15:05:09.25 +0100")},
	{log: timeAs("31.01.2026 14:05:09.25")},
	{log: timeAs("[31/Jan/2026:09:05:09.25 -0500]")},
	{log: timeAs("2026-01-31 22:05:09.25 +0800 CST")},
	{log: timeAs("1/31/2026 2:05:09.25 PM"), opts: Options{TimeFormat: "1/2/2006 3:04:05 PM"}},
	{log: timeAs("1769868309.25")},
	{log: timeAs("1769868309250")},
	{log: timeAs("1769868309250000000")},
	{log: timeAs("1.76986830925e+09")},
	{log: object},
	{log: "\ufeff\r\n" + strings.ReplaceAll(object, "\n", "\r\n\r\n")},
	{log: inUTF16(object)},
	{log: `{"ts":1769868309.25,"name":"x","route":"\u0064b","latency":"1.2345s","outcome":null,"status":500,"other":{"time":1}}`},
	{
		log:  `{"at":1769868309250,"req":{"to":"db","took_ms":1234.5},"resp":{"code":502}}`,
		opts: Options{Columns: map[string]string{"resource": "req.to", "duration": "req.took_ms", "status": "resp.code"}},
	},
}

func TestEverySpellingGivesTheSameCall(t *testing.T) {
	for _, c := range spellings {
		calls, err := readAll(c.log, c.opts)
		if err != nil || len(calls) != 1 {
			t.Errorf("%q: %d calls, %v", c.log, len(calls), err)
			continue
		}
		if calls[0].Line, calls[0].Path = 0, false; !reflect.DeepEqual(calls[0], theCall) {
			t.Errorf("%q:\ngot  %+v\nwant %+v", c.log, calls[0], theCall)
		}
	}
}

func TestOptionalColumns(t *testing.T) {
	want := theCall
	want.Caller, want.Priority, want.Weight, want.Inbound = "web", admit.Low, 3, true
	want.Keys = []Key{{"user", "ann"}, {"tenant", "7"}}
	for _, log := range []string{
		csvWith("outcome", "outcome,caller,priority,weight,inbound,User,key.tenant,key.none,note", "failure", "failure,web,LOW,3,yes,ann,7,,hi"),
		"\n" + strings.Replace(object, "}", `,"caller":"web","priority":"low","weight":3,"inbound":true,"keys":{"user":"ann","tenant":7}}`, 1),
	} {
		want.Line = 2
		if calls, err := readAll(log, Options{Keys: []string{"user"}}); err != nil || !reflect.DeepEqual(calls, []Call{want}) {
			t.Errorf("%q:\ngot  %+v, %v\nwant %+v", log, calls, err, want)
		}
	}
}

func TestStatuses(t *testing.T) {
	for status, want := range map[string]admit.Outcome{
		"200": admit.Success, "404": admit.Success, "429": admit.Success, "499": admit.Ignored, "500": admit.Failure, "504.0": admit.Failure,
		"OK": admit.Success, "NotFound": admit.Success, "Canceled": admit.Ignored, "Unavailable": admit.Failure,
	} {
		if calls, err := readAll(csvWith("outcome", "status", "failure", status), Options{}); err != nil || calls[0].Outcome != want {
			t.Errorf("%s: got %v, %v; want %v", status, calls, err, want)
		}
	}
}

var refusals = []struct {
	log, want string
	opts      Options
}{
	{log: " \n", want: "the log is empty"},
	{log: "PK\x03\x04\x00", want: "unpack it"},
	{log: "[\n" + object + "]", want: "a JSON array"},
	{log: csvWith("\n", "\r"), want: "CR alone"},
	{log: `192.0.2.1 - - [04/Mar/2026:14:00:00 +0000] "GET /a HTTP/1.1" 200 12 "-" "demo"`, want: "add $request_time"},
	{log: `192.0.2.1 - - [04/Mar/2026:14:00:00 +0000] "GET /a HTTP/1.1" 200 12 "-" "demo" 5120`, want: "no duration"},
	{log: "Mar  4 14:00:00 host sshd[1]: started\n", want: "must start with a CSV header, a JSON object, or"},
	{log: `{"resourceSpans":[{"scopeSpans":[]}]}`, want: "jq -c '.resourceSpans[].scopeSpans[].spans[]'"},
	{log: "{\n\t\"Name\": \"db\"\n}", want: "jq -c ."},
	{log: strings.Replace(object, "1234.5", "null", 1), want: "line 1: the duration is empty"},
	{log: strings.ReplaceAll(object+object, "\n", "\r"), want: "CR alone"},
	{log: line, want: "no column for the time"},
	{log: "A title\n" + csvWith("duration_ms", "spent"), want: `line 2: no column for the duration; name it with --column duration=NAME (the columns are "time, resource, spent, outcome")`},
	{log: csvWith("outcome", "outcome,Duration (s)"), want: `columns "duration_ms" and "Duration (s)" have the same role`},
	{log: header + line, opts: Options{Columns: map[string]string{"caller": "who"}}, want: "that --column names for caller"},
	{log: object, opts: Options{Columns: map[string]string{"when": "time"}}, want: `unknown role "when"`},
	{log: object, opts: Options{DurationUnit: "days"}, want: "--duration-unit must be"},
	{log: csvWith("duration_ms", "duration"), want: `line 2: duration "1234.5": has no unit`},
	{log: csvWith("1234.5", `"1,234"`), want: "--decimal"},
	{log: header + strings.Replace(line, "1234.5", "1.234", 1) + strings.Replace(line, "1234.5", `"12,5"`, 1), want: "line 3: duration_ms \"12,5\": the separator"},
	{log: csvWith("1234.5", "12,5"), want: "line 2: 5 cells, but the header has 4"},
	{log: csvWith("1234.5", "-1"), want: "from 0 to a year"},
	{log: csvWith("1234.5", "NaN"), want: "not a duration"},
	{log: csvWith("1234.5", ""), want: "the duration is empty"},
	{log: csvWith(",failure", ""), want: "the outcome or status is empty"},
	{log: csvWith("failure", "meh"), want: `outcome "meh": not success`},
	{log: csvWith("outcome", "status", "failure", "0"), want: "--column grpc_status=status or http_status=status"},
	{log: csvWith("db", "caf\xe9"), want: "save the log as UTF-8"},
	{log: timeAs("01/02/2026 14:05:09"), want: "the day or the month could come first"},
	{log: timeAs("1.76987E+12"), want: "was rounded"},
	{log: timeAs("46053.58"), want: "not a Unix time"},
	{log: timeAs("2026-01-31 14:05:09 EST"), want: "not a time"},
	{log: timeAs("0001-01-01T00:00:00Z"), want: "not between 1970 and 2200"},
	{log: header + line + "\"" + line, want: "line 3: extraneous or missing"},
	{log: header + "\"" + line + line + line, want: "line 2: a quote is not closed, so the cell runs on to line 4"},
	{log: csvWith("outcome", "outcome,priority", "failure", "failure,6"), want: "leave it out with --column priority="},
	{log: object + "\n" + object[:40], want: "line 3: not a whole JSON object"},
	{log: object + `{"time":1769868309,"resource":"db","duration_ms":1}`, want: "line 2: no column for the outcome"},
}

func TestDoubtIsAnErrorThatNamesTheCause(t *testing.T) {
	for _, c := range refusals {
		if _, err := readAll(c.log, c.opts); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.200q:\ngot  %v\nwant %s", c.log, err, c.want)
		}
	}
}

func TestDecimalMarkSettlesTheDoubt(t *testing.T) {
	for mark, want := range map[string]time.Duration{".": 1234 * time.Millisecond, ",": 1234 * time.Microsecond} {
		if calls, err := readAll(csvWith("1234.5", `"1,234"`), Options{Decimal: mark}); err != nil || calls[0].Took != want {
			t.Errorf("%s: got %v, %v; want %v", mark, calls, err, want)
		}
	}
}

func TestAnEndlessLineEndsTheReading(t *testing.T) {
	long := strings.Repeat("x", 2*maxLine)
	for _, log := range []string{header + long, header + `"` + strings.Repeat(line, 2*maxLine/len(line)), object + long} {
		_, err := readAll(log, Options{})
		if _, skippable := errors.AsType[*LineError](err); skippable || err == nil || !strings.HasPrefix(err.Error(), "line 2:") || !strings.Contains(err.Error(), "1 MiB") {
			t.Errorf("got %v", err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range spellings {
		f.Add(c.log)
	}
	for _, c := range refusals {
		f.Add(c.log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		calls, _ := readAll(log, Options{Keys: []string{"user"}})
		for _, call := range calls {
			if call.Took < 0 || call.Resource == "" || call.Line < 1 || call.Outcome > admit.Ignored || call.Start+int64(call.Took) < 0 {
				t.Fatalf("got %+v", call)
			}
		}
	})
}
