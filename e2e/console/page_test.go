package console_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/console"
	"github.com/spillway/spillway/rulefile"
)

// embed serves a console under a prefix, as a Go service would, and opens it.
func embed(t *testing.T, title string) (*spillway.Guard, *tab) {
	quiet := slog.New(slog.DiscardHandler)
	rules := ruleFile(t, "version: 1\nresources:\n  \"*\":\n    breaker: {min_calls: 5, open_for: 1h}\n")
	g, err := spillway.New(spillway.Config{Source: rulefile.NewSource(rules), Logger: quiet})
	check(t, err)
	page := console.New(g, console.Config{Title: title, Token: token, Logger: quiet})
	mux := http.NewServeMux()
	mux.Handle("/admin/spillway/", page)
	return g, open(t, host(t, g, page, mux)+"/admin/spillway#token="+token)
}

// host serves h, which leads to g's page, until the test ends, and returns its URL.
func host(t *testing.T, g *spillway.Guard, page *console.Console, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(func() {
		_, _ = page.Close(), g.Close()
		server.Close()
	})
	return server.URL
}

func call(g *spillway.Guard, resource string, result error) {
	_ = g.Resource(resource).Do(context.Background(), func(context.Context) error { return result })
}

func trip(g *spillway.Guard, resource string) {
	for range 100 {
		call(g, resource, errors.New("down"))
	}
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `<img id=planted src=x onerror="throw 1"><b>{n}&amp;#?%</b>`
	g, b := embed(t, markup)
	trip(g, markup)
	asText := func(selector string) {
		t.Helper()
		b.sees(selector, regexp.QuoteMeta(markup))
		if eval[bool](b, `() => !!document.getElementById('planted')`) {
			t.Fatalf("the name became an element beside %s", selector)
		}
	}
	asText(".brand")
	asText(firstRow)
	b.click(firstRow+" a", "")
	asText("h1")
	b.click("#force_closed", "")
	asText("#dialog-title")
	b.press(markup + kb.Enter)
	asText("#why")
	b.click("#tab-events", "")
	asText("#events")
	b.click("#tab-rules", "")
	b.replace("1h", markup)
	asText(".editor-paint")
}

func TestTokenNeedNotBeASCII(t *testing.T) {
	const secret = "芝麻开门é"
	g, err := spillway.New(spillway.Config{})
	check(t, err)
	page := console.New(g, console.Config{Token: secret, ProtectReads: true})
	b := open(t, host(t, g, page, page)+"/#token="+secret)
	b.sees("#connection", `Live`)
	b.sees("#access", `Sign out`)
}

func TestButtonsWaitUntilTheViewersRightsAreKnown(t *testing.T) {
	g, err := spillway.New(spillway.Config{})
	check(t, err)
	page, answer := console.New(g, console.Config{Token: token}), make(chan struct{})
	address := host(t, g, page, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/session" {
			select {
			case <-answer:
			case <-r.Context().Done():
			}
		}
		page.ServeHTTP(w, r)
	}))
	b := open(t, address+"/#token="+token)
	b.sees("#connection", `Live`)
	b.sees("#access, #page", `^Connecting…$`)
	close(answer)
	b.sees("#access, #page", `^Sign out .*Overload`)
}

// tabTo presses Tab until the focus is on selector.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	b.sees(selector, "")
	for range 40 {
		b.press(kb.Tab)
		if eval[bool](b, `s => document.activeElement.matches(s)`, selector) {
			return
		}
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}

func TestKeyboardAloneFindsForcesAndEdits(t *testing.T) {
	g, b := embed(t, "shop")
	for _, name := range []string{"cart", "db.orders", "db.users"} {
		g.Resource(name)
	}
	b.sees("#resource-table", `cart`)
	b.press("/db.")
	b.sees("#resource-table tbody a", `^db.orders db.users$`)
	b.tabTo("tbody a")
	b.press(kb.ArrowDown + kb.Enter)
	b.sees("#force_open", `Force open`)
	b.tabTo("#force_open")
	b.press(kb.Enter + kb.Escape)
	b.sees("#dialog", `^$`)
	b.press(kb.Enter + "migration" + kb.Enter) // the focus is back on the button
	b.sees("#why", `Forced open`)
	if err := g.Resource("db.users").Do(t.Context(), func(context.Context) error { return nil }); !errors.Is(err, spillway.ErrOpen) {
		t.Errorf("a call to the forced resource returned %v", err)
	}

	b.tabTo("#tab-rules")
	b.press(kb.Enter)
	b.rules(`version`)
	b.tabTo("#rules-text")
	b.hold(kb.ModifierCtrl, kb.End)
	b.press("  cart:" + kb.Enter + "timeout: 1x") // Enter indents
	b.sees("#verdict", `^Line 6 `)
	b.press(kb.Backspace + "s") // the page has been drawn again, and has kept the focus
	b.hold(kb.ModifierCtrl, kb.Enter)
	b.sees(".diff .added", `cart: .* timeout: 1s`)
	b.tabTo("#confirm")
	b.press(kb.Enter)
	b.sees("#toast", `saved and in force`)
}

func TestLanguageAndThemeOutlastAReload(t *testing.T) {
	g, b := embed(t, "shop")
	trip(g, "reviews")
	look := func() string {
		return eval[string](b, `() => document.documentElement.lang + ' ' + getComputedStyle(document.body).color`)
	}
	b.sees(firstRow, `^Open reviews`)
	before := b.text("nav")
	b.click("#language", "")
	light := look()
	b.click("#theme", "")
	dark := look()
	b.do(chromedp.Reload())
	b.click(firstRow+" a", "reviews")
	b.sees("#why", `^\p{Han}+：.*5.*\p{Han}`)
	b.sees("nav", `^[\p{Han} ]+$`)
	if after := look(); dark == light || after != dark || after[:5] != "zh-CN" {
		t.Errorf("the page was %q, then %q, and after a reload %q", light, dark, after)
	}
	b.click("#language", "")
	b.sees("nav", before)
}

func crowd(t *testing.T, g *spillway.Guard) {
	repeat(t, time.Second, func(context.Context) {
		for i := range 2000 {
			call(g, fmt.Sprintf("tenant-%d", i), nil)
		}
	})
}

// frameCost is the CPU time that the page's thread spends in a second, scripts and layout included.
func (b *tab) frameCost() time.Duration {
	const seconds = 5
	send(b, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"})
	time.Sleep(seconds * time.Second)
	result := send(b, performance.GetMetrics, cdp.Empty{})
	i := slices.IndexFunc(result.Metrics, func(m *performance.Metric) bool { return m.Name == "TaskDuration" })
	return time.Duration(result.Metrics[i].Value * float64(time.Second) / seconds)
}

func TestThousandsOfResourcesAreSearchedSortedAndPaged(t *testing.T) {
	g, b := embed(t, "shop")
	trip(g, "tenant-1777")
	crowd(t, g)
	b.sees(".pager", `1–50 of 2,000`)
	b.sees(firstRow, `^Open tenant-1777 `)
	if rows := eval[int](b, `() => document.querySelectorAll('tr').length`); rows > 51 {
		t.Errorf("%d rows are drawn", rows)
	}
	t.Logf("a frame takes the page %v of CPU", b.frameCost())
	b.click("th button", "Resource")
	b.sees(firstRow+" a", `^tenant-0$`)
	b.click(`[aria-label="Next page"]`, "")
	b.sees(firstRow+" a", `^tenant-50$`)
	b.press("/1999")
	b.sees("#resource-table tbody a", `^tenant-1999$`)
}
