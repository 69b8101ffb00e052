package spillredis_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillredis"
	"github.com/spillway/spillway/internal/testenv"
)

func services(t *testing.T, client redis.UniversalClient, rules string, apps ...string) (fleet []instance) {
	t.Helper()
	for _, app := range apps {
		config := patient
		config.App = app
		fleet = append(fleet, join(t, client, config, rules))
	}
	return fleet
}

// load keeps so many callers at work on i until stop is called.
func load(ctx context.Context, i instance, callers int, work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	for range callers {
		wg.Go(func() {
			for ctx.Err() == nil {
				if i.Guard().Resource("api").Do(ctx, work) != nil {
					time.Sleep(5 * time.Millisecond)
				}
			}
		})
	}
	return func() { cancel(); wg.Wait() }
}

func TestScopeSaysWhoSharesAQuota(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	for scope, want := range map[string]int{"local": 60, "fleet": 40, "global": 20} {
		rules := "{quotas: {q: {limit: 20, per: 24h, window: strict, scope: " + scope + "}}, resources: {api: {quota: q}}}"
		admitted := 0
		for _, i := range services(t, client, rules, scope+"-api", scope+"-api", scope+"-worker") {
			admitted += i.drain(background)
		}
		if admitted != want {
			t.Errorf("scope %s admitted %d, want %d", scope, admitted, want)
		}
	}
}

func TestServicesDivideAGlobalQuotaWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	fleet := services(t, server.Client(t), "{quotas: {q: {limit: 30, per: 24h, scope: global}}, resources: {api: {quota: q}}}", "api", "api", "worker")
	services(t, server.Client(t), limitOf(1), "bystander")
	for _, i := range fleet {
		eventually(t, "all three are counted", func() bool { return i.status().Instances == 3 })
	}
	server.Kill()
	for _, i := range fleet {
		eventually(t, "Redis is away", func() bool { return i.status().Degraded })
		if got := i.drain(background); got != 10 {
			t.Errorf("admitted %d, want 10", got)
		}
	}
}

func TestAWorkerKeepsNoCheckoutOfAnotherServiceOut(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	// Four buckets leave a margin of 250 ms, for a loaded machine.
	for n, limit := range []string{"window: strict, buckets: 4, max_wait: 3s", "burst: 1, max_wait: 1s"} {
		rules := fmt.Sprintf("{quotas: {q%d: {limit: 50, %s, scope: global}}, resources: {api: {quota: q%[1]d}}}", n, limit)
		fleet := services(t, client, rules, fmt.Sprint("api", n), fmt.Sprint("worker", n))
		var arrivals testenv.Arrivals
		work := func(context.Context) error { arrivals.Add(); return nil }
		stop := load(spillway.WithWait(spillway.WithPriority(background, spillway.Background)), fleet[1], 64, work)
		eventually(t, "the worker has used the quota up", func() bool { return arrivals.Len() >= 50 })
		var wg sync.WaitGroup
		for range 40 {
			time.Sleep(50 * time.Millisecond)
			wg.Go(func() {
				if err := fleet[0].Guard().Resource("api").Do(spillway.WithPriority(background, spillway.Critical), work); err != nil {
					t.Errorf("%s: a checkout got %v", limit, err)
				}
			})
		}
		wg.Wait()
		eventually(t, "the worker goes on", func() bool { return arrivals.Len() >= 150 })
		stop()
		if most := arrivals.Most(time.Second); n == 0 && most > 50 {
			t.Errorf("%d calls in one second", most)
		}
	}
}

// A provider counts the calls that it has in flight.
type provider struct {
	mu            sync.Mutex
	running, most int
}

func (p *provider) add(n int) (running, most int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running += n
	p.most = max(p.most, p.running)
	return p.running, p.most
}

func (p *provider) serve(d time.Duration, served *atomic.Int64) func(context.Context) error {
	return func(context.Context) error {
		p.add(1)
		time.Sleep(d)
		p.add(-1)
		served.Add(1)
		return nil
	}
}

func poolOf(keys string) string {
	return "{pools: {p: {" + keys + "}}, resources: {api: {pool: p}}}"
}

func TestSharedSlotsAreNeverExceededAndStarveNobody(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		rules string
		apps  []string
		limit int
	}{
		{poolOf("max_concurrent: 10, scope: fleet"), []string{"a", "a", "a"}, 10},
		{poolOf("max_concurrent: 10, max_wait: 1s, scope: global"), []string{"a", "b", "c"}, 10},
		{"resources: {api: {bulkhead: {max_concurrent: 1, max_wait: 5s, scope: fleet}}}", []string{"a", "a", "a"}, 1},
	} {
		var p provider
		var served [3]atomic.Int64
		var stops []func()
		for n, i := range services(t, testenv.NewRedis(t).Client(t), tc.rules, tc.apps...) {
			stops = append(stops, load(background, i, []int{30, 10, 2}[n], p.serve(10*time.Millisecond, &served[n])))
		}
		eventually(t, "all are served, and every slot is used", func() bool {
			_, most := p.add(0)
			return min(served[0].Load(), served[1].Load(), served[2].Load()) >= 20 && most >= tc.limit
		})
		for _, stop := range stops {
			stop()
		}
		if _, most := p.add(0); most != tc.limit {
			t.Errorf("%s: %d calls at once", tc.rules, most)
		}
	}
}

// hold takes slots until one is refused.
func (i instance) hold(t *testing.T, options ...spillway.Option) (permits []spillway.Permit) {
	for len(permits) < 100 {
		p, err := i.Guard().Resource("api").Enter(background, options...)
		if err != nil {
			break
		}
		t.Cleanup(func() { p.Finish(spillway.Success) })
		permits = append(permits, p)
	}
	return permits
}

func (i instance) eventuallyHolds(t *testing.T, want int, options ...spillway.Option) {
	t.Helper()
	held := 0
	eventually(t, fmt.Sprint(want, " calls hold slots"), func() bool {
		held += len(i.hold(t, options...))
		return held >= want
	})
	if held != want {
		t.Fatalf("%d calls hold slots, want %d", held, want)
	}
}

func TestSlotsFollowDemandAndTheRule(t *testing.T) {
	t.Parallel()
	fleet := services(t, testenv.NewRedis(t).Client(t), poolOf("max_concurrent: 10, scope: fleet"), "a", "a")
	permits := fleet[0].hold(t)
	if others := fleet[1].hold(t); len(permits) != 10 || len(others) != 0 {
		t.Fatalf("the instances hold %d and %d", len(permits), len(others))
	}
	for _, p := range permits {
		p.Finish(spillway.Success)
	}
	fleet[1].eventuallyHolds(t, 1, spillway.Weight(7))
	fleet[0].eventuallyHolds(t, 3)

	must(t, fleet[0].edit(poolOf("max_concurrent: 12, scope: fleet")))
	fleet[0].eventuallyHolds(t, 2)
	must(t, fleet[0].edit(poolOf("max_concurrent: 12")))
	fleet[0].eventuallyHolds(t, 7)
	must(t, fleet[0].edit(poolOf("max_concurrent: 12, scope: fleet, dry_run: true")))
	fleet[0].eventuallyHolds(t, 100)
}

func TestALeaseLastsAsLongAsItsInstance(t *testing.T) {
	t.Parallel()
	server, rules := testenv.NewRedis(t), poolOf("max_concurrent: 4, scope: fleet")
	line := server.Client(t)
	doomed, other := services(t, line, rules, "a")[0], services(t, server.Client(t), rules, "a")[0]
	doomed.eventuallyHolds(t, 4)
	time.Sleep(4 * time.Second) // longer than a lease that is not renewed
	if held := other.hold(t); len(held) > 0 {
		t.Fatalf("took %d slots from a live instance", len(held))
	}
	must(t, line.Close())
	other.eventuallyHolds(t, 4)
}

func TestSlotsFallBackToAShare(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	fleet := services(t, server.Client(t), poolOf("max_concurrent: 10, scope: fleet"), "a", "a")
	pool := func(i instance) (int, bool) {
		status := i.Guard().Snapshot().Pools["p"]
		return status.Instances, status.Degraded
	}
	eventually(t, "both are counted", func() bool { n, _ := pool(fleet[0]); return n == 2 })
	server.Kill()
	held := fleet[0].hold(t)
	if _, degraded := pool(fleet[0]); len(held) != 5 || !degraded {
		t.Fatalf("holds %d slots, and degraded is %v", len(held), degraded)
	}
	must(t, server.Start())
	fleet[0].eventuallyHolds(t, 5)
}

func TestADryRunCountsWhatTheFleetHasNoSlotFor(t *testing.T) {
	t.Parallel()
	client := testenv.NewRedis(t).Client(t)
	config := patient
	config.Rules = spillredis.LocalRules
	join(t, client, config, poolOf("max_concurrent: 4, scope: fleet")).eventuallyHolds(t, 4)
	dry := join(t, client, config, poolOf("max_concurrent: 4, scope: fleet, dry_run: true"))
	for range 3 {
		must(t, dry.call(background))
	}
	eventually(t, "all three are counted", func() bool {
		return dry.Guard().Resource("api").Snapshot().Total.WouldRefuse.BulkheadFull == 3
	})
}
