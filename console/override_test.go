package console

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway/spillway"
)

func TestSpacesAreNoReason(t *testing.T) {
	c := newConsole(t, newGuard(t, spillway.Config{}), Config{Token: token})
	want(t, postOverride(c, `{"resource": "db", "action": "force_open", "reason": " \t\u3000", "unseen": true}`), 400, "only spaces")
}

func TestOverridesActAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := guardWithRules(t, someRules)
		c := newConsole(t, g, Config{Token: token})
		wantState := func(h health, refused bool) {
			t.Helper()
			if err := call(g, "db", 1, 0, nil); errors.Is(err, spillway.ErrOpen) != refused {
				t.Fatalf("a call got %v; want refused: %v", err, refused)
			}
			if got := get[overview](t, c, "/api/overview").Rows[0].Health; got != h {
				t.Fatalf("the overview says %s; want %s", got, h)
			}
		}
		wantState(healthOK, false)
		want(t, postOverride(c, `{"resource": "db", "action": "force_open", "for": "5m", "reason": "failover"}`), 200, "until")
		wantState(healthForcedOpen, true)
		if got := get[detail](t, c, "/api/resource?name=db").Resource.Override.Reason; got != "failover" {
			t.Errorf("the reason is %q", got)
		}
		time.Sleep(5 * time.Minute)
		wantState(healthOK, false)

		_ = call(g, "db", 30, 0, errDown)
		want(t, postOverride(c, `{"resource": "db", "action": "force_closed"}`), 200, "")
		wantState(healthForcedClosed, false)
		want(t, postOverride(c, `{"resource": "db", "action": "release"}`), 200, "")
		wantState(healthOpen, true)
		time.Sleep(time.Minute)
		want(t, postOverride(c, `{"resource": "db", "action": "reset"}`), 200, "")
		wantState(healthOK, false)
	})
}

func TestBadOverrideSaysWhyAndChangesNothing(t *testing.T) {
	s := newTarget(t, Config{Token: token})
	for body, why := range map[string]string{
		``:                                     "not the JSON",
		`[]`:                                   "not the JSON",
		forceOpenDB + forceOpenDB:              "more than one",
		`{"action": "force_open"}`:             "missing",
		`{"resource": "db", "action": "open"}`: "unknown action",
		`{"resource": "db", "action": "force_open", "four": "5m"}`:                                  "four",
		`{"resource": "db", "action": "force_open", "for": "5"}`:                                    "such as",
		`{"resource": "db", "action": "force_open", "for": "-5m"}`:                                  "over 0",
		`{"resource": "db", "action": "reset", "for": "5m"}`:                                        "no expiry",
		`{"resource": "db", "action": "force_open", "reason": "` + strings.Repeat("x", 1025) + `"}`: "1025 bytes",
	} {
		want(t, postOverride(s, body), 400, why)
	}
	want(t, postOverride(s, `{"resource": "bd", "action": "force_open"}`), 404, "no resource")
	s.wantChanged(t, false)
}

func TestOverrideAheadOfTheFirstCall(t *testing.T) {
	s := newTarget(t, Config{Token: token})
	want(t, postOverride(s, `{"resource": "mail", "action": "force_open", "unseen": true}`), 200, "")
	if err := call(s.guard, "mail", 1, 0, nil); !errors.Is(err, spillway.ErrOpen) {
		t.Errorf("a call got %v; want ErrOpen", err)
	}
}

func TestOverrideWarnsOfADryRun(t *testing.T) {
	g := guardWithRules(t, someRules+"    dry_run: true\n")
	g.Resource("db")
	want(t, postOverride(newConsole(t, g, Config{Token: token}), forceOpenDB), 200, `"dry_run":true`)
}

func TestAPatternIsRefusedButANameMayHoldAStar(t *testing.T) {
	g := guardWithRules(t, someRules)
	g.Resource("a/1")
	g.Resource("GET /files/*")
	c := newConsole(t, g, Config{Token: token})
	for _, more := range []string{"", `, "unseen": true`} {
		want(t, postOverride(c, `{"resource": "a/*", "action": "force_open"`+more+`}`), 400, "is a pattern")
	}
	if err := g.Override("a/*", spillway.Override{Action: spillway.ForceOpen}); err == nil {
		t.Error("the Guard accepted a pattern")
	}
	for name, body := range map[string]string{
		"GET /files/*": `{"resource": "GET /files/*", "action": "force_open"}`,
		"GET /new/*":   `{"resource": "GET /new/\\*", "action": "force_open", "unseen": true}`,
	} {
		want(t, postOverride(c, body), 200, name)
		if err := call(g, name, 1, 0, nil); !errors.Is(err, spillway.ErrOpen) {
			t.Errorf("%s: a call got %v; want ErrOpen", name, err)
		}
	}
}

func TestEndingWhatIsNotInForceSaysSo(t *testing.T) {
	g := guardWithRules(t, someRules)
	g.Resource("db")
	c := newConsole(t, g, Config{Token: token})
	const drill = `"drill_fail", "share": 1, "for": "1m", "reason": "game day"`
	for i, step := range []struct {
		action  string
		nothing bool
	}{
		{`"end_drill"`, true}, {`"release"`, true}, {`"reset"`, false},
		{drill, false}, {`"end_drill"`, false}, {`"end_drill"`, true},
		{drill, false}, {`"release"`, false},
		{`"force_open"`, false}, {`"end_drill"`, true}, {`"release"`, false}, {`"release"`, true},
	} {
		w := postOverride(c, `{"resource": "db", "action": `+step.action+`}`)
		if want(t, w, 200, ""); strings.Contains(w.Body.String(), `"nothing_to_end":true`) != step.nothing {
			t.Errorf("step %d: %s", i, w.Body)
		}
	}
}
