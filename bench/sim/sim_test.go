package sim

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var (
	kind         = flag.String("kind", "mix", "the family of scenarios: mix, shared-hang, busy-slow or slow-pool")
	seeds        = flag.Int("seeds", 200, "how many seeds to play")
	firstSeed    = flag.Int("from", 1, "the first seed")
	oneSeed      = flag.Int("seed", 0, "play only this seed, and print its timeline")
	worst        = flag.Int("worst", 3, "how many of the seeds that miss each bar to describe")
	showTimeline = flag.Bool("timeline", false, "print each named scenario second by second")
)

// leastMet is the share of seeds that must meet each bar. Those about harm allow no
// miss. The others are missed by slow pools and mild surges, which the shedder is
// late to act on, and these shares keep that from getting worse.
var leastMet = map[string]float64{
	"harm": 1, "bystander": 1, "free": 1,
	"held": 0.89, "useful": 0.85, "critical": 0.72, "p99": 0.55, "tenants": 0.7, "recovery": 0.8,
}

func TestSeeds(t *testing.T) {
	if *oneSeed != 0 {
		show(t, judge(t, generateKind(*kind, uint64(*oneSeed)), shedder, true))
		return
	}
	results := judgeSeeds(t, *firstSeed, *seeds)
	t.Log("\n" + report(results))
	for _, bar := range barNames {
		var judged, met float64
		for _, r := range results {
			if v, ok := r.verdict(bar); ok {
				if judged++; !v.missed() {
					met++
				}
			}
		}
		if met < leastMet[bar]*judged {
			t.Errorf("%v of %v seeds meet the %s bar; -seed N shows a seed's timeline", met, judged, bar)
		}
	}
}

func TestNamed(t *testing.T) {
	for _, n := range namedScenarios() {
		t.Run(n.name, func(t *testing.T) {
			t.Parallel()
			res := judge(t, n.scenario, shedder, *showTimeline)
			if v, ok := res.verdict(n.bar); !ok {
				t.Errorf("the %s bar does not apply, so this scenario tests nothing", n.bar)
			} else if v.missed() {
				t.Errorf("it misses the %s bar", n.bar)
			}
			show(t, res)
		})
	}
}

func TestSeedReproducesItsTraffic(t *testing.T) {
	traffic := func(seed uint64) (sum time.Duration) {
		for _, c := range play(t, generate(seed), unprotected, false).sent() {
			sum += c.sent + c.work
		}
		return sum
	}
	for seed := range uint64(12) {
		// What these send depends on the replies that they get.
		if slices.ContainsFunc(generate(seed).flows, func(f *flow) bool { return f.clients > 0 || f.retries > 0 }) {
			continue
		}
		if a, b := traffic(seed), traffic(seed); a != b || a == 0 {
			t.Errorf("seed %d sent %v, then %v", seed, a, b)
		}
	}
}

// The bars must tell a good shedder from none.
func TestSurgeBarsNeedAShedder(t *testing.T) {
	for _, n := range namedScenarios() {
		if !slices.Contains([]string{"pool-3x", "sql-3x", "tenant"}, n.name) {
			continue
		}
		if v, _ := judge(t, n.scenario, unprotected, false).verdict(n.bar); !v.missed() {
			t.Errorf("%s meets the %s bar with no protection: %s", n.name, n.bar, v.figure)
		}
		if res := judge(t, n.scenario, ideal, false); res.missed() {
			t.Errorf("%s misses a bar with an ideal pool: %v", n.name, res.verdicts)
		}
	}
}

func judgeSeeds(t *testing.T, first, n int) []result {
	results := make([]result, n)
	var next atomic.Int64
	t.Run("play", func(t *testing.T) {
		for range runtime.GOMAXPROCS(0) {
			t.Run("worker", func(t *testing.T) {
				t.Parallel()
				for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
					results[i] = judge(t, generateKind(*kind, uint64(first+i)), shedder, false)
				}
			})
		}
	})
	return results
}

func (r result) missed() bool { return slices.ContainsFunc(r.verdicts, verdict.missed) }

func (r result) verdict(bar string) (verdict, bool) {
	if i := slices.IndexFunc(r.verdicts, func(v verdict) bool { return v.bar == bar }); i >= 0 {
		return r.verdicts[i], true
	}
	return verdict{}, false
}

func show(t *testing.T, r result) {
	t.Helper()
	text := fmt.Sprintf("%v\n%s", r.scenario, r.timeline)
	for _, v := range r.verdicts {
		if text += fmt.Sprintf("%-9s %s", v.bar, v.figure); v.missed() {
			text += "  MISSED"
		}
		text += "\n"
	}
	t.Log(text)
	if slices.ContainsFunc(r.verdicts, func(v verdict) bool { return v.missed() && leastMet[v.bar] == 1 }) {
		t.Fail()
	}
}

// report gives the share of seeds that meet each bar, and the worst of the rest.
func report(results []result) string {
	var table, details strings.Builder
	for _, bar := range barNames {
		used := func(r result) float64 { v, _ := r.verdict(bar); return v.used }
		judged := slices.DeleteFunc(slices.Clone(results), func(r result) bool { _, ok := r.verdict(bar); return !ok })
		slices.SortStableFunc(judged, func(a, b result) int { return cmp.Compare(used(b), used(a)) })
		missed := slices.DeleteFunc(slices.Clone(judged), func(r result) bool { return used(r) <= 1 })
		fmt.Fprintf(&table, "%-9s met in %5.1f%% of %4d seeds", bar, 100-100*float64(len(missed))/float64(max(len(judged), 1)), len(judged))
		for i, r := range missed {
			if i == 0 {
				fmt.Fprintf(&table, "; missed in %d, worst first:", len(missed))
			}
			if i < 12 {
				fmt.Fprint(&table, " ", r.seed)
			}
			if v, _ := r.verdict(bar); i < *worst {
				fmt.Fprintf(&details, "%s, seed %d: %s\n    %v\n", bar, r.seed, v.figure, r.scenario)
			}
		}
		table.WriteString("\n")
	}

	var total int
	var useful, critical []float64
	for _, r := range results {
		if total += r.calls; r.surge != nil {
			useful, critical = append(useful, 100*r.useful), append(critical, 100*r.critical)
		}
	}
	longest := slices.MaxFunc(results, func(a, b result) int { return cmp.Compare(a.held, b.held) })
	fmt.Fprintf(&table, "%d calls; the longest held was for %v, in seed %d\n", total, short(longest.held), longest.seed)
	if n := len(useful); n > 0 {
		slices.Sort(useful)
		slices.Sort(critical)
		fmt.Fprintf(&table, "surges with their start, median and worst tenth: %.0f%% and %.0f%% useful, %.0f%% and %.0f%% of Critical calls\n",
			useful[n/2], useful[n/10], critical[n/2], critical[n/10])
	}
	return details.String() + table.String()
}
