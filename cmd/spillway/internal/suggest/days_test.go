package suggest_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/cmd/spillway/internal/replay"
	"github.com/spillway/spillway/cmd/spillway/internal/suggest"
	"github.com/spillway/spillway/rulefile"
)

var (
	services  = flag.Int("services", 8, "how many services to generate")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first")
	dayCalls  = flag.Float64("calls", 10_000, "a day is shortened to about so many calls, or to five minutes")
	lowRate   = flag.Float64("least-rate", 1.0/60, "the lowest mean rate")
	topRate   = flag.Float64("rate", 50, "the highest mean rate, in calls a second")
)

const midnight = 1_769_817_600 // Unix seconds

// A service is what its days have in common. Times are in seconds.
type service struct {
	rate, day, swing        float64
	burstEvery, burstFactor float64
	median, sigma           float64
	pareto                  float64 // the index of a heavy tail, if any
	slowShare, slowFactor   float64 // a second mode
	failed                  float64
	slowFailures            bool
	clumpEvery, clumpLength float64
	inbound, rawPaths       bool
}

func between(r *rand.Rand, low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }

func newService(r *rand.Rand) service {
	s := service{
		rate: between(r, *lowRate, *topRate), swing: 0.9 * r.Float64(), median: between(r, 0.001, 0.5), sigma: between(r, 0.2, 1.3),
		slowFailures: r.IntN(4) == 0, inbound: r.IntN(3) == 0, rawPaths: r.IntN(3) == 0,
	}
	s.day = min(max(*dayCalls/s.rate, 300), 86_400)
	if r.IntN(2) == 0 {
		s.burstEvery, s.burstFactor = s.day/between(r, 3, 30), between(r, 2, 8)
	}
	switch r.IntN(3) {
	case 0:
		s.pareto = between(r, 1.3, 3)
	case 1:
		s.slowShare, s.slowFactor = between(r, 0.005, 0.4), between(r, 5, 100)
	}
	s.failed = []float64{0, between(r, 0.001, 0.05), 0.3 * r.Float64(), 0.3}[r.IntN(4)]
	if r.IntN(2) == 0 {
		s.clumpEvery = s.day / between(r, 5, 200)
		s.clumpLength = min(between(r, 0.2, 8)*max(1, 0.3/s.rate), s.clumpEvery/30)
	}
	return s
}

type outage struct {
	kind     string
	from, to float64
}

var outageKinds = []string{"errors", "most fail", "hangs, then fails", "hangs, then succeeds"}

// log generates the calls from one time of day to another.
func (s service) log(r *rand.Rand, from, to float64, outages ...outage) []replay.File {
	text := []byte("time,resource,duration_ms,success,inbound\n")
	level := between(r, 0.8, 1.25) // no two days are as busy
	next := func(every float64) float64 {
		if every == 0 {
			return math.Inf(1)
		}
		return every * r.ExpFloat64()
	}
	burst, clump := from+next(s.burstEvery), from+next(s.clumpEvery)
	burstEnd, clumpEnd, clumpFailed := 0.0, 0.0, 0.0
	top := s.rate * level * (1 + s.swing) * max(s.burstFactor, 1)
	for at := from; at < to; at += r.ExpFloat64() / top {
		for at > burst {
			burstEnd, burst = burst+next(s.burstEvery/50), burst+next(s.burstEvery)
		}
		for at > clump {
			clumpEnd, clumpFailed, clump = clump+next(s.clumpLength), 0.5+r.Float64(), clump+next(s.clumpEvery)
		}
		rate, failed := s.rate*level*(1-s.swing*math.Cos(2*math.Pi*at/s.day)), s.failed
		if at < burstEnd {
			rate *= s.burstFactor
		}
		if r.Float64()*top > rate {
			continue
		}
		if at < clumpEnd {
			failed = clumpFailed
		}
		took, ok := s.latency(r), r.Float64() >= failed
		if !ok && s.slowFailures {
			took = 20 * s.median
		}
		if i := slices.IndexFunc(outages, func(o outage) bool { return o.from <= at && at < o.to }); i >= 0 {
			hang := max(30, 300*s.median*max(s.slowFactor, 1)) * (1 + r.Float64()/10)
			switch outages[i].kind {
			case "errors":
				took, ok = 0.002, false
			case "most fail":
				ok = r.Float64() < 0.15
			default:
				took, ok = min(hang, 40_000/top+30), outages[i].kind == "hangs, then succeeds"
			}
		}
		text = strconv.AppendInt(text, int64((midnight+at)*1e6), 10)
		if text = append(text, ",GET /items"...); s.rawPaths {
			text = strconv.AppendInt(append(text, '/'), r.Int64N(1e6), 10)
		}
		text = strconv.AppendFloat(append(text, ','), 1000*took, 'f', 2, 64)
		text = strconv.AppendBool(append(text, ','), ok)
		text = append(strconv.AppendBool(append(text, ','), s.inbound), '\n')
	}
	return inMemory(text)
}

func (s service) latency(r *rand.Rand) float64 {
	took := s.median * math.Exp(s.sigma*r.NormFloat64())
	if s.pareto > 0 {
		took *= math.Pow(1-r.Float64(), -1/s.pareto)
	}
	if r.Float64() < s.slowShare {
		took *= s.slowFactor
	}
	return took
}

func inMemory(text []byte) []replay.File {
	return []replay.File{{Name: "log", Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(text)), nil }}}
}

func fitted(t *testing.T, files []replay.File) (*suggest.Result, spillway.Rules) {
	t.Helper()
	result, err := suggest.Log(t.Context(), files, replay.Options{})
	if err != nil {
		t.Fatal(err)
	}
	rules, err := rulefile.Parse([]byte(result.RuleFile()))
	if err != nil {
		t.Fatal(err)
	}
	return result, rules
}

// Rules from one day, with or without outages, must cost another day under 0.1% of
// its calls, and open in an outage that lasts two minutes and a hundred calls.
func TestRulesFromOneDaySuitAnother(t *testing.T) {
	t.Parallel()
	var harms []float64
	var harmed, opened, tried int
	for seed := *firstSeed; seed < *firstSeed+uint64(*services); seed++ {
		r := rand.New(rand.NewPCG(seed, 0))
		s := newService(r)
		var past []outage
		for range r.IntN(2) * (1 + r.IntN(3)) {
			from := s.day * r.Float64()
			past = append(past, outage{outageKinds[r.IntN(4)], from, from + between(r, max(5, 10/s.rate), s.day/8)})
		}
		result, rules := fitted(t, s.log(r, 0, s.day, past...))
		about := func() string { return fmt.Sprintf("%+v\noutages %v\n%s", s, past, result.RuleFile()) }

		var lost atomic.Int64
		report, err := replay.Log(t.Context(), rules, s.log(r, 0, s.day), replay.Options{OnLoss: func(string, time.Time) { lost.Add(1) }})
		if err != nil {
			t.Fatal(err)
		}
		harm := float64(lost.Load()) / float64(report.Calls)
		t.Logf("seed %d: %.3g calls a second for %.0f s, %d outages: %.4f%% lost", seed, s.rate, s.day, len(past), 100*harm)
		if harms = append(harms, harm); harm >= 0.001 {
			harmed++
			worst := report.Resources[0]
			t.Errorf("seed %d: %.3f%% of %d calls lost; %d timed out, refused %+v\n%s", seed, 100*harm, report.Calls, worst.TimedOut, worst.Refusals, about())
		}

		for _, kind := range outageKinds[:3] {
			from := s.day * r.Float64()
			o := outage{kind, from, from + max(120, 100/(s.rate*(1-s.swing*math.Cos(2*math.Pi*from/s.day))))}
			if s.rate > 100 && kind != outageKinds[seed%3] { // these are long
				continue
			}
			report, err := replay.Log(t.Context(), rules, s.log(r, from-(o.to-from), o.to, o), replay.Options{})
			if err != nil {
				t.Fatal(err)
			}
			inTime := func(open replay.Opening) bool {
				return open.Closed.IsZero() || float64(open.Closed.UnixMilli())/1000 > midnight+from
			}
			if tried++; slices.ContainsFunc(report.Resources[0].Openings, inTime) {
				opened++
			} else {
				t.Errorf("seed %d: no breaker opened in %+v\n%s", seed, o, about())
			}
		}
	}
	slices.Sort(harms)
	t.Logf("%d of %d services lost 0.1%% or more; median %.4f%%, p90 %.4f%%, worst %.4f%%; opened in %d of %d outages",
		harmed, len(harms), 100*harms[len(harms)/2], 100*harms[len(harms)*9/10], 100*harms[len(harms)-1], opened, tried)
}
