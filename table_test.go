package spillway_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway"
)

func TestAFloodOfNamesStaysCapped(t *testing.T) {
	rules := parse(t, "resources: {late: {rate_limit: {limit: 0}}, 'host.*': {bulkhead: {max_concurrent: 0}}}")
	withConfig(t, spillway.Config{Rules: rules}, func(f fixture) {
		for i := range 50_000 {
			f.g.Dynamic("/users/" + strconv.Itoa(i))
		}
		s := f.g.Snapshot()
		equal(t, "resources", len(s.Resources), 2000+2) // and dep, and the overflow
		equal(t, "overflowed", s.Overflowed, 48_000)
		equal(t, "events", len(s.Events), 1)
		equal(t, "message", s.Events[0].Message, `"/users/2000" and names like it share this resource, because Config.MaxDynamic is reached`)

		f.is(f.g.Dynamic("late").Do(f.Context(), succeed), spillway.ErrRateLimited)
		host := f.g.Dynamic("host.new")
		equal(t, "name", host.Name(), "(overflow) host.*")
		f.is(host.Do(f.Context(), succeed), spillway.ErrBulkheadFull)
		equal(t, "a name in code", f.g.Resource("mine").Name(), "mine")
	})
}

func TestNamesInCodeAndLongNamesAreCappedToo(t *testing.T) {
	withConfig(t, spillway.Config{MaxResources: 2}, func(f fixture) {
		equal(t, "second", f.g.Resource("b").Name(), "b")
		equal(t, "third", f.g.Resource("c").Name(), "(overflow)")
		equal(t, "long", f.g.Dynamic(strings.Repeat("x", 513)).Name(), "(overflow)")
	})
}

func TestEvictionDropsOnlyWhatNoDecisionNeeds(t *testing.T) {
	rules := parse(t, `
resources:
  "spent*": {rate_limit: {limit: 1, per: 1h}}
  "open*": {breaker: {min_calls: 1, failure_count: 1, open_for: 1h}}`)
	withConfig(t, spillway.Config{Rules: rules, MaxDynamic: 6}, func(f fixture) {
		kept := map[string]*spillway.Resource{}
		for _, name := range []string{"busy", "spent", "open", "forced", "recent", "pinned"} {
			kept[name] = f.g.Dynamic(name)
		}
		f.g.Resource("pinned")
		f.g.Dynamic("idle")
		p, _ := kept["busy"].Enter(f.Context())
		defer p.Finish(spillway.Success)
		f.is(kept["spent"].Do(f.Context(), succeed), nil)
		f.is(kept["open"].Do(f.Context(), fail), errDown)
		f.is(f.g.Override("forced", spillway.Override{Action: spillway.ForceOpen}), nil)
		equal(t, "a name while all are young", f.g.Dynamic("new").Name(), "(overflow)")

		time.Sleep(10 * time.Minute)
		f.is(kept["recent"].Do(f.Context(), succeed), nil)
		equal(t, "a name afterwards", f.g.Dynamic("new").Name(), "new")
		equal(t, "evicted", f.g.Snapshot().Evicted, 1)
		for name, r := range kept {
			equal(t, name, f.g.Dynamic(name) == r, true)
		}
	})
}

func TestResourceOfAnExactRuleGoesWithIt(t *testing.T) {
	for _, maxDynamic := range []int{10, 2000} {
		withConfig(t, spillway.Config{MaxDynamic: maxDynamic}, func(f fixture) {
			reload := func(name string) {
				f.is(f.g.Apply(parse(f.T, "resources: {"+name+": {timeout: 1s}}")), nil)
			}
			reload("kept")
			kept := f.g.Resource("kept")
			for i := range 100 {
				name := "route" + strconv.Itoa(i)
				reload(name)
				f.is(f.g.Dynamic(name).Do(f.Context(), succeed), nil)
			}
			if n := len(f.g.Snapshot().Resources); n > maxDynamic+3 {
				t.Fatalf("%d resources under a cap of %d", n, maxDynamic)
			}
			time.Sleep(2 * time.Minute)
			reload("kept")
			equal(t, "resources once they are idle", len(f.g.Snapshot().Resources), 2)
			f.is(kept.Do(f.Context(), hang), spillway.ErrTimeout)
		})
	}
}

// A stallingClock stops whoever makes an event, which Apply does under the Guard's lock.
type stallingClock struct {
	spillway.Clock
	stall func()
}

func (*stallingClock) Now() time.Time           { return time.Unix(0, 0) }
func (c *stallingClock) Witness(spillway.Event) { c.stall() }

func TestOverflowedNameDoesNotWaitForApply(t *testing.T) {
	clock := &stallingClock{stall: func() {}}
	g := newGuard(t, spillway.Config{MaxDynamic: 1, MaxResources: 1, Clock: clock})
	lookUp := func() string {
		return g.Dynamic("a").Name() + g.Dynamic("b").Name() + g.Resource("c").Name() + g.Resource("d").Name()
	}
	want := lookUp()
	clock.stall = func() {
		got := make(chan string, 1)
		go func() { got <- lookUp() }()
		select {
		case names := <-got:
			equal(t, "names", names, want)
		case <-time.After(20 * time.Second):
			t.Error("the lookup waits for Apply")
		}
	}
	equal(t, "Apply", g.Apply(spillway.Rules{}), nil)
}
