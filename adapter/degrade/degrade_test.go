package degrade

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"gopkg.in/yaml.v3"
	trpc "trpc.group/trpc-go/trpc-go"
	"trpc.group/trpc-go/trpc-go/codec"
	"trpc.group/trpc-go/trpc-go/errs"
	"trpc.group/trpc-go/trpc-go/log"
	"trpc.group/trpc-go/trpc-go/plugin"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spilltrpc/trpctest"
	"github.com/spillway/spillway/rulefile"
	"github.com/spillway/spillway/sysload"
)

// A container is the cgroup v2 files of one core and 1000 bytes, under a set load.
type container struct {
	mu sync.Mutex
	readings
	cpuTime time.Duration
	at      time.Time
}

type readings struct {
	cpu          float64
	memory       int // percent
	load1, load5 float64
}

func (c *container) set(r readings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	c.readings = r
}

func (c *container) advance() {
	c.cpuTime += time.Duration(c.cpu * float64(time.Since(c.at)))
	c.at = time.Now()
}

func (c *container) Open(name string) (fs.File, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance()
	return fstest.MapFS{
		"proc/self/cgroup":    {Data: []byte("0::/")},
		"proc/self/mountinfo": {Data: []byte("1 0 0:1 / /cg ro - cgroup2 cgroup2 rw")},
		"proc/loadavg":        {Data: fmt.Appendf(nil, "%v %v 0 1/9 9", c.load1, c.load5)},
		"cg/cpu.max":          {Data: []byte("100000 100000")},
		"cg/cpu.stat":         {Data: fmt.Appendf(nil, "usage_usec %d", 1+c.cpuTime.Microseconds())},
		"cg/memory.max":       {Data: []byte("1000")},
		"cg/memory.stat":      {Data: fmt.Appendf(nil, "anon %d\nfile_mapped 1", 10*c.memory)},
	}.Open(name)
}

// logs records what the plugin tells its operator.
type logs struct {
	log.Logger
	mu   sync.Mutex
	text string
}

func (l *logs) Infof(format string, args ...any) { l.add("INFO "+format, args) }
func (l *logs) Warnf(format string, args ...any) { l.add("WARN "+format, args) }

func (l *logs) add(format string, args []any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text += fmt.Sprintf(format+"\n", args...)
}

func (l *logs) want(t *testing.T, parts ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, part := range parts {
		if !strings.Contains(l.text, part) {
			t.Errorf("no %q in\n%s", part, l.text)
		}
	}
}

func forgetSetup(t *testing.T) {
	t.Cleanup(func() {
		current.Swap(nil).stop()
		UseGuard(nil)
	})
}

// simulate runs test on a virtual clock, in a container that starts with these readings.
func simulate(t *testing.T, r readings, test func(*testing.T, *container, *logs)) {
	synctest.Test(t, func(t *testing.T) {
		c, l, actual := &container{readings: r, at: time.Now()}, &logs{Logger: log.GetDefaultLogger()}, machine
		machine = &meter{reader: sysload.NewReader(c)}
		log.SetLogger(l)
		t.Cleanup(func() { machine = actual; log.SetLogger(l.Logger) })
		forgetSetup(t)
		test(t, c, l)
	})
}

func trySetup(block string) error {
	var node yaml.Node
	if err := yaml.Unmarshal([]byte("{"+block+"}"), &node); err != nil {
		return err
	}
	return new(Degrade).Setup("degrade", &plugin.YamlNodeDecoder{Node: &node})
}

func setup(t *testing.T, block string) {
	t.Helper()
	if err := trySetup(block); err != nil {
		t.Fatal(err)
	}
}

func call(rpc string, work func()) error {
	ctx, msg := codec.WithNewMessage(context.Background())
	msg.WithServerRPCName(rpc)
	_, err := Filter(ctx, nil, func(context.Context, any) (any, error) { work(); return nil, nil })
	return err
}

// wantKept checks the percentage of calls that pass. Chance moves it by half a point.
func wantKept(t *testing.T, rpc string, want int) {
	t.Helper()
	kept := 0
	for range 10_000 {
		_ = call(rpc, func() { kept++ })
	}
	if off := kept - 100*want; off < -400 || off > 400 || want == 100 && off != 0 {
		t.Errorf("kept %d of 10,000 calls to %s, want %d%%", kept, rpc, want)
	}
}

var calm = readings{cpu: 0.1, memory: 10, load1: 1, load5: 1}

func TestEachTriggerStartsAndEndsShedding(t *testing.T) {
	for name, busy := range map[string]readings{
		"cpu":    {cpu: 0.95, memory: 10},
		"memory": {memory: 70},
		"load":   {memory: 10, load1: 9, load5: 9},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, calm, func(t *testing.T, c *container, l *logs) {
				setup(t, `load5: 8, cpu_idle: 30, memory_use_p: 60, degrade_rate: 60, interval: 30, whitelist: "/a.B/Ping, /a.B/Pay"`)
				wantKept(t, "/a.B/List", 100)
				c.set(busy)
				time.Sleep(2 * time.Minute)
				wantKept(t, "/a.B/List", 60)
				wantKept(t, "/a.B/Pay", 100)
				if !GetConfig().IsActive {
					t.Error("IsActive is false")
				}
				c.set(calm)
				time.Sleep(time.Minute)
				wantKept(t, "/a.B/List", 100)
				l.want(t, "WARN degrade: shedding", "INFO degrade: stopped shedding")
			})
		})
	}
}

func TestWhatDoesNotShed(t *testing.T) {
	full := readings{cpu: 1, memory: 90, load1: 50, load5: 50}
	for block, r := range map[string]readings{
		`degrade_rate: 60`:                                  full,
		`degrade_rate: 0, memory_use_p: 60`:                 full,
		`degrade_rate: 100, memory_use_p: 60`:               full,
		`degrade_rate: 60, memory_use_p: 60, dry_run: true`: full,
		`degrade_rate: 60, memory_use_p: 5000, load5: 5000`: full,
		`degrade_rate: 60, load5: 8`:                        {memory: 10, load1: 2, load5: 50},
	} {
		simulate(t, r, func(t *testing.T, _ *container, _ *logs) {
			setup(t, block)
			time.Sleep(3 * time.Minute)
			wantKept(t, block, 100)
		})
	}
}

func TestDecisionsComeAtTheInterval(t *testing.T) {
	simulate(t, calm, func(t *testing.T, c *container, _ *logs) {
		setup(t, `memory_use_p: 60, degrade_rate: 20`)
		c.set(readings{memory: 90})
		time.Sleep(55 * time.Second)
		wantKept(t, "/a.B/List", 100)
		time.Sleep(10 * time.Second)
		wantKept(t, "/a.B/List", 20)
	})
}

func TestTheCapWaitsAndOutlivesARateOfZero(t *testing.T) {
	simulate(t, calm, func(t *testing.T, _ *container, _ *logs) {
		setup(t, `degrade_rate: 0, max_concurrent_cnt: 1, max_timeout_ms: 100, whitelist: [/a.B/Ping]`)
		go func() { _ = call("/a.B/List", func() { time.Sleep(150 * time.Millisecond) }) }()
		synctest.Wait()
		start := time.Now()
		if err := call("/a.B/Ping", func() {}); err != nil {
			t.Errorf("a whitelisted call got %v", err)
		}
		if err := call("/a.B/List", func() {}); errs.Code(err) != 22 || time.Since(start) != 100*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		if err := call("/a.B/List", func() {}); err != nil || time.Since(start) != 150*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestSetupLogsEachReadingBesideItsThreshold(t *testing.T) {
	simulate(t, readings{cpu: 0.25, memory: 70}, func(t *testing.T, _ *container, l *logs) {
		setup(t, `cpu_idle: 30, memory_use_p: 60, degrade_rate: 60, modulename: cart, dry_run: true, cpu_idel: 3`)
		l.want(t,
			"INFO degrade cart: load5 is absent",
			"INFO degrade cart: cpu_idle is 30, and idle CPU is 75.0% (/cg/cpu.stat)",
			"WARN degrade cart: memory_use_p is 60, and memory use is already past it at 70.1% (/cg/memory.stat) (dry run",
			"keeps 60% of requests", `"cpu_idel" is unknown`)
	})
}

func TestUnknownReadingsShedNothingAndSaySo(t *testing.T) {
	simulate(t, calm, func(t *testing.T, _ *container, l *logs) {
		machine = &meter{reader: sysload.NewReader(fstest.MapFS{})}
		setup(t, `load5: 0, cpu_idle: 100, memory_use_p: 0, degrade_rate: 60`)
		time.Sleep(3 * time.Minute)
		wantKept(t, "/a.B/List", 100)
		l.want(t, "WARN degrade: cpu_idle is 100, but is off")
		if _, err := GetLoadAvg(); err == nil {
			t.Error("GetLoadAvg gave a figure")
		}
	})
}

func TestGetters(t *testing.T) {
	simulate(t, readings{cpu: 1, memory: 10}, func(t *testing.T, c *container, _ *logs) {
		setup(t, `load5: 5000, cpu_idle: 30, memory_use_p : 60, degrade_rate : 60, max_concurrent_cnt : 10000, max_timeout_ms : 100, whitelist: [a, b], modulename: m`)
		want := Config{5000, 30, 60, 60, 60, "m", "a,b", false, 10000, 100}
		if got := GetConfig(); got != want {
			t.Errorf("got %+v", got)
		}
		time.Sleep(5 * time.Minute)
		c.set(readings{cpu: 0.1, memory: 40, load1: 2, load5: 3})
		time.Sleep(time.Minute)
		load, err := GetLoadAvg()
		if idle, memory := GetCPUIdle(), GetMemoryStat(); idle != 60 || int(memory) != 40 || err != nil || load.Load1 != 2 || load.Load5 != 3 {
			t.Errorf("got %v%% idle, %v%% of memory, and %v, %v", idle, memory, load, err)
		}
	})
}

func TestBadSettingsChangeNothing(t *testing.T) {
	simulate(t, calm, func(t *testing.T, _ *container, _ *logs) {
		setup(t, `max_concurrent_cnt: 7`)
		for block, want := range map[string]string{
			`degrade_rate: 160`: "degrade_rate", `degrade_rate: 0.6`: "write 60", `cpu_idle: -1`: "cpu_idle", `cpu_idle: 0.3`: "write 30",
			`interval: 0.5`: "whole", `max_concurrent_cnt: 0.5`: "whole",
			`load5: .nan`: "load5", `interval: -1`: "interval", `memory_use_p: high`: "line 1", `whitelist: {a: b}`: "line 1",
		} {
			if err := trySetup(block); err == nil || !strings.Contains(err.Error(), want) || GetConfig().MaxConcurrentCnt != 7 {
				t.Errorf("%s gave %v", block, err)
			}
		}
	})
}

func TestTheManualsConfigurationStarts(t *testing.T) {
	simulate(t, calm, func(t *testing.T, _ *container, l *logs) {
		var file trpc.Config
		if err := yaml.Unmarshal([]byte(trpctest.Sample(t, "    degrade:")), &file); err != nil {
			t.Fatal(err)
		}
		if _, err := trpc.SetupPlugins(file.Plugins); err != nil || strings.Contains(l.text, "WARN") {
			t.Errorf("got %v, and logged\n%s", err, l.text)
		}
		l.want(t, "keeps 60% of requests while shedding (dry run")
	})
}

// overFull is a program whose memory is always past its threshold.
const overFull = `
server:
  filter: [degrade]
  service: [{name: trpc.test.shop.Cart, network: tcp, protocol: trpc, transport: go-net}]
plugins:
  circuitbreaker:
    degrade:
      load5: 5000
      memory_use_p : 0
      degrade_rate : 50
      interval : 1
      whitelist: /trpc.test.Cart/Ping
`

func wantSheddingOnTheWire(t *testing.T, s trpctest.Server) {
	t.Helper()
	var passed, refused bool
	trpctest.Await(t, "a reply and a refusal", func() bool {
		reply, err := s.Call(t.Context(), trpctest.Echo, "hi")
		if want := errs.New(22, "service is degrade..."); err != nil && err.Error() != want.Error() {
			t.Fatalf("got %v, want %v", err, want)
		}
		passed, refused = passed || reply == "hi", refused || err != nil
		return passed && refused
	})
	for range 30 {
		if _, err := s.Call(t.Context(), trpctest.Ping, "hi"); err != nil {
			t.Fatalf("a whitelisted call got %v", err)
		}
	}
}

func TestARealServerGivesTheOriginalReply(t *testing.T) {
	forgetSetup(t)
	wantSheddingOnTheWire(t, trpctest.StartFrom(t, overFull, trpctest.Handlers{}))
}

func newGuard(t *testing.T, file string) (*spillway.Guard, spillway.Rules) {
	rules, err := rulefile.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	g, err := spillway.New(spillway.Config{Rules: rules, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g, rules
}

func TestAGuardKeepsItsRulesAndThePluginOutlivesAReload(t *testing.T) {
	forgetSetup(t)
	g, rules := newGuard(t, `{overload: {adaptive: false}, resources: {db: {rate_limit: {limit: 0}}}}`)
	UseGuard(g)
	s := trpctest.StartFrom(t, overFull, trpctest.Handlers{})
	if err := g.Resource("db").Do(t.Context(), func(context.Context) error { return nil }); err == nil {
		t.Error("the Guard's own rule is gone")
	}
	if err := g.Apply(rules); err != nil {
		t.Fatal(err)
	}
	wantSheddingOnTheWire(t, s)
	if total := g.Resource(trpctest.Echo).Snapshot().Total; total.Refused.Overloaded == 0 || total.Successes == 0 || !GetConfig().IsActive {
		t.Errorf("the Guard saw %+v", total)
	}
}

func TestADryRunLeavesTheGuardsOwnRulesInForce(t *testing.T) {
	simulate(t, calm, func(t *testing.T, _ *container, _ *logs) {
		g, _ := newGuard(t, `overload: {max_concurrent: 0}`)
		UseGuard(g)
		setup(t, `memory_use_p: 0, degrade_rate: 50, dry_run: true`)
		wantKept(t, "/a.B/List", 0)
	})
}
