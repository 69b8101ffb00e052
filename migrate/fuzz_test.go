package migrate_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spillway/spillway/migrate"
)

// readsBack checks that whatever imports is a rule file with the same rules.
func readsBack(t *testing.T, text string) error {
	t.Helper()
	result, err := migrate.Import(migrate.Options{}, file("in", text))
	if err != nil {
		return err
	}
	out, err := result.Marshal()
	if err != nil {
		t.Fatalf("%v\nfrom %s", err, text)
	}
	if !reflect.DeepEqual(parse(t, string(out)), result.Rules) {
		t.Fatalf("the rules change on being written out:\n%s\nfrom %s", out, text)
	}
	return nil
}

func FuzzImport(f *testing.F) {
	for _, tt := range slices.Concat(sentinelTranslations, springTranslations) {
		f.Add(tt.in)
	}
	f.Fuzz(func(t *testing.T, text string) { _ = readsBack(t, text) })
}

// ruleKinds gives, for each kind of rule, the key that it lies under (none for
// Sentinel's) and values that the original accepts. "!" marks a field that is required.
var ruleKinds = [][2]string{
	{"", `!count=0|0.4|1|2.5|5000|1e9 grade=0|1 strategy=0|1|2 !refResource=b controlBehavior=0|1|2|3 warmUpPeriodSec=1|600
		maxQueueingTimeMs=1|60000 limitApp=default|other|web clusterMode=true|false regex=true`},
	{"", `!grade=0|1|2 !count=0|0.5|1 !timeWindow=1|86400 slowRatioThreshold=0|0.5|1 minRequestAmount=1|100000 statIntervalMs=1|7|7200000`},
	{"", `!paramIdx=-1|0|3 !count=0|1|2147483647 grade=0|1 controlBehavior=0|2 maxQueueingTimeMs=0|1|900 burstCount=0|7 durationInSec=1|86400`},
	{"", `!limitApp=a|a,b|b,b strategy=0|1`},
	{"", `!qps=-1|0|0.5|9 avgRt=-1|0|9 maxThread=-1|0|2147483647 highestSystemLoad=-1|0|2.5 highestCpuUsage=-1|0|0.5|1`},
	{"", `!threshold=0|0.4|7 controlBehavior=0|1 tokenCalculateStrategy=0|1 !warmUpPeriodSec=1|60 warmUpColdFactor=0|2|9
		relationStrategy=0|1 !refResource=b statIntervalInMs=0|1|1500|60000 maxQueueingTimeMs=0|9`},
	{"", `!strategy=0|1|2 !threshold=0|0.5|1 !retryTimeoutMs=1|9000 !statIntervalMs=1|1000|7200000 statSlidingWindowBucketCount=0|1|3|1000
		probeNum=0|5 minRequestAmount=0|9 maxAllowedRtMs=0|9`},
	{"", `!metricType=0|1|2|3|4 !triggerCount=0|0.5|1 strategy=-1|1`},
	{"resilience4j.circuitbreaker.instances", `slidingWindowType=TIME_BASED|COUNT_BASED slidingWindowSize=1|7|3601|100000 minimumNumberOfCalls=1|9|100000
		failureRateThreshold=1|33.3|100 slowCallRateThreshold=1|100 slowCallDurationThreshold=1ns|1d waitDurationInOpenState=1|1d
		permittedNumberOfCallsInHalfOpenState=1|5000 maxWaitDurationInHalfOpenState=0|1|1d transitionToStateAfterWaitDuration=CLOSED
		enableExponentialBackoff=true exponentialBackoffMultiplier=1|50 exponentialMaxWaitDurationInOpenState=1|2d enableRandomizedWait=true
		randomizedWaitFactor=0|0.99 automaticTransitionFromOpenToHalfOpenEnabled=true initialState=DISABLED|METRICS_ONLY|OPEN`},
	{"resilience4j.ratelimiter.instances", `limitForPeriod=1|2147483647 limitRefreshPeriod=1ns|1|30d timeoutDuration=0|1d`},
	{"resilience4j.bulkhead.instances", `maxConcurrentCalls=0|2147483647 maxWaitDuration=0|1d`},
	{"resilience4j.thread-pool-bulkhead.instances", `maxThreadPoolSize=1|500 coreThreadPoolSize=1|500 queueCapacity=0|2147483647`},
	{"resilience4j.retry.instances", `maxAttempts=1|2|500|2147483647 waitDuration=0|1|1h enableExponentialBackoff=true exponentialBackoffMultiplier=1|50
		exponentialMaxWaitDuration=1|1d enableRandomizedWait=true randomizedWaitFactor=0|0.99`},
	{"hystrix.command", `circuitBreaker.requestVolumeThreshold=0|2147483647 circuitBreaker.errorThresholdPercentage=0|50|101
		circuitBreaker.sleepWindowInMilliseconds=0|9 circuitBreaker.forceOpen=true circuitBreaker.forceClosed=true circuitBreaker.enabled=false
		metrics.rollingStats.timeInMilliseconds=100|7200000 metrics.rollingStats.numBuckets=1|100 metrics.healthSnapshot.intervalInMilliseconds=1|700
		execution.timeout.enabled=false execution.isolation.strategy=SEMAPHORE execution.isolation.semaphore.maxConcurrentRequests=0|2147483647
		execution.isolation.thread.timeoutInMilliseconds=1|2147483647 fallback.isolation.semaphore.maxConcurrentRequests=0|2147483647
		threadPoolKeyOverride=a|default requestCache.enabled=true|false`},
	{"hystrix.threadpool", `coreSize=0|9 maximumSize=1|2147483647 maxQueueSize=-1|0|2147483647 queueSizeRejectionThreshold=0|2147483647 allowMaximumSizeToDivergeFromCoreSize=true`},
	{"hystrix.collapser", `timerDelayInMilliseconds=1|90000 maxRequestsInBatch=1|2147483647`},
	{"plugins.circuitbreaker.hystrix", `timeout=0|9 maxconcurrentrequests=0|2147483647 requestvolumethreshold=0|9 sleepwindow=0|9 errorpercentthreshold=0|101`},
}

var awkwardNames = []string{"a", "default", "*", `a\*`, "a: #b", "'\"", "true", "1e3", "~", "订单", "a\u2028b\u0085c", "a\x1b\x7f\nb", "\ufffe", "<<"}

// randomRules returns a file with two rules of one kind.
func randomRules(random *rand.Rand) string {
	pick := func(list []string) string { return list[random.IntN(len(list))] }
	kind := ruleKinds[random.IntN(len(ruleKinds))]
	var list []map[string]string
	byName := map[string]map[string]string{}
	for range 2 {
		rule := map[string]string{"note": pick(awkwardNames)}
		for field := range strings.FieldsSeq(kind[1]) {
			field, required := strings.CutPrefix(field, "!")
			if name, values, _ := strings.Cut(field, "="); required || random.IntN(2) == 0 {
				rule[name] = pick(strings.Split(values, "|"))
			}
		}
		name := pick(awkwardNames)
		if kind[0] == "" {
			rule["resource"] = name
		}
		list, byName[name] = append(list, rule), rule
	}
	text, _ := json.Marshal(list)
	if kind[0] != "" {
		text, _ = json.Marshal(map[string]map[string]map[string]string{kind[0]: byName})
	}
	return strings.NewReplacer("\u0085", `\u0085`, "\x7f", `\u007f`, "\ufffe", `\ufffe`).Replace(string(text)) // YAML needs these escaped
}

func TestWhatTheOriginalAcceptsImports(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		text := randomRules(random)
		if err := readsBack(t, text); err != nil {
			t.Fatalf("%v\nfrom %s", err, text)
		}
	}
}
