package console_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/console"
)

func TestAWrongLinkSaysSoAndSigningOutClearsThePage(t *testing.T) {
	g, err := spillway.New(spillway.Config{})
	check(t, err)
	call(g, "secret-db", nil)
	page := console.New(g, console.Config{Token: token, ProtectReads: true})
	b := open(t, host(t, g, page, page)+"/#token="+token)
	b.sees("#page", `secret-db`)
	eval[string](b, `() => location.hash = '#token=guess'`)
	b.sees("#toast", `token in that link is wrong`)
	b.sees("#page", `secret-db`)
	b.click("#access", "Sign out")
	b.sees("#notices", `needs a token`)
	b.sees("#page", `^$`)
}

func TestSpacesAreNoReason(t *testing.T) {
	g, b := embed(t, "shop")
	trip(g, "db")
	b.visit("resource?name=db")
	b.sees("#why", `^Open: .* most common error \(100%\): down`)
	b.click("#force_closed", "")
	b.press("  " + kb.Enter + "mended" + kb.Enter)
	b.sees("#history", `^Latest events .* Forced closed mended; until \d+ \w+ \d\d:\d\d:\d\d`)
}
