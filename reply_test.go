package spillway_test

import (
	"strings"
	"testing"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/rulefile"
)

func TestBadRepliesAreRejectedWithTheirPlace(t *testing.T) {
	for reply, want := range map[string]string{
		`{status: 101}`:                                "reply.status: must be from 200",
		`{status: 204, body: x}`:                       "reply.body: a reply with status 204",
		`{headers: {"a b": x}}`:                        "not a valid header name",
		`{headers: {A: "x\r\nB: y"}}`:                  "reply.headers.A: must be one line",
		`{headers: {A: x, a: y}}`:                      "the same header as A",
		`{headers: {content-length: 3}}`:               "set by the server",
		`{headers: {Cache-Control: max-age=60}}`:       "must be no-store",
		`{body: ` + strings.Repeat("x", 1<<20+1) + `}`: "MiB",
	} {
		_, err := rulefile.Parse([]byte("resources:\n  /top:\n    reply: " + reply))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %.200v, want %q", reply, err, want)
		}
	}
}

func TestAReplySurvivesBeingSaved(t *testing.T) {
	const body = " <p>\n\t暂无 \"x\": 1 # no\r\n\n"
	text, err := rulefile.Marshal(spillway.Rules{Resources: map[string]spillway.ResourceRules{"/top": {Reply: &spillway.ReplyRules{Body: body}}}})
	if err != nil {
		t.Fatal(err)
	}
	rules, err := rulefile.Parse(text)
	if err != nil || rules.Resources["/top"].Reply.Body != body {
		t.Errorf("%s\nreads as %+v, %v", text, rules.Resources["/top"].Reply, err)
	}
}
