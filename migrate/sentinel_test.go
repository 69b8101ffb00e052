package migrate_test

import "testing"

var sentinelTranslations = []translation{
	{"a repeated rule counts once", `[{"resource":"a*","count":5},{"resource":"a*","count":"5","id":7,"refResource":null}]`,
		`resources: {'a\*': {rate_limit: {limit: 5, per: 1s, window: sliding, buckets: 2}}}`, nil},
	{"warm-up with a queue", `{"resource":"a","count":90,"controlBehavior":3}`,
		`resources: {a: {rate_limit: {limit: 90, per: 1s, burst: 1, max_wait: 500ms, warm_up: 10s}}}`, nil},
	{"callers", `[{"resource":"a","count":1,"limitApp":"other"},{"resource":"a","count":2,"grade":0,"limitApp":"web"}]`, `
resources:
  a:
    rate_limit: {limit: 1, per: 1s, window: sliding, buckets: 2, per_caller: true, skip_missing: true, except_callers: [web]}
    key_concurrency: {max_concurrent: 2, callers: [web]}`, []string{"WithCaller"}},
	{"concurrency", `[{"resource":"a","count":8,"grade":0},{"resource":"a","count":4,"grade":0},{"resource":"a","count":6,"grade":0}]`,
		`resources: {a: {bulkhead: {max_concurrent: 4}}}`, []string{"the lower is kept"}},
	{"related and chained", `[{"resource":"a","count":3,"strategy":1,"refResource":"b"},{"resource":"c","count":3,"strategy":2,"refResource":"entry"},
		{"resource":"d","count":2,"grade":0,"strategy":2,"refResource":"/a/*"}]`, `
resources:
  a: {rate_limit: {limit: 3, per: 1s, window: sliding, buckets: 2, related: b}}
  c: {rate_limit: {limit: 3, per: 1s, window: sliding, buckets: 2, entries: [entry]}}
  d: {key_concurrency: {max_concurrent: 2, entries: ['/a/\*']}}`, []string{"while serving entry", "while serving /a/*"}},
	{"cluster", `[{"resource":"a","count":3,"clusterMode":true,"clusterConfig":{"thresholdType":1}},{"resource":"b","count":3,"clusterMode":true}]`, `
resources:
  a: {rate_limit: {limit: 3, per: 1s, window: sliding, buckets: 2, scope: fleet}}
  b: {rate_limit: {limit: 3, per: 1s, window: sliding, buckets: 2}}`, []string{"Redis", "each instance has its own"}},
	{"regular expressions", `[{"resource":"pay\\..*","regex":true,"count":0},{"resource":"a|b","regex":true,"count":1}]`,
		`resources: {"pay.*": {rate_limit: {limit: 0, per: 1s, window: sliding, buckets: 2}}}`, []string{"for a|b: a pattern has only *"}},
	{"strict thresholds", `[{"resource":"a","grade":2,"count":5,"timeWindow":3},{"resource":"a","grade":1,"count":0,"timeWindow":3},
		{"resource":"a","count":0.4,"slowRatioThreshold":0.5,"timeWindow":3}]`, `
resources:
  a:
    breaker:
      - {window: 1s, buckets: 1, min_calls: 5, open_for: 3s, failure_count: 6}
      - {window: 1s, buckets: 1, min_calls: 5, open_for: 3s, failure_ratio: 0.000000001}
      - {window: 1s, buckets: 1, min_calls: 5, open_for: 3s, slow_call: 999999ns, slow_ratio: 0.5000000000000001}`, nil},
	{"hot parameter", `[{"resource":"a","paramIdx":-1,"count":5.9,"burstCount":2,"durationInSec":60,"paramFlowItemList":[{"object":"vip","classType":"java.lang.String","count":50}]}]`, `
resources:
  a:
    rate_limit: {key: arg-1, skip_missing: true, limit: 5, per: 1m, burst: 7, overrides: {vip: 50}, burst_overrides: {vip: 52}}`, []string{`WithKey(ctx, "arg-1", value)`}},
	{"authority", `[{"resource":"a","limitApp":"x,y"},{"resource":"a","limitApp":"y, z"},{"resource":"a","limitApp":"bot","strategy":1},{"resource":"b","limitApp":""}]`,
		`resources: {a: {callers: {allow: ["y", ""], deny: [bot]}}}`, []string{"trimmed", "for b: it lists no caller"}},
	{"the lowest system threshold wins", `[{"qps":50,"avgRt":20,"highestCpuUsage":-1},{"qps":90,"avgRt":10,"highestCpuUsage":0.8,"maxThread":-1}]`,
		`overload: {max_rate: 50, max_mean_latency: 10ms, pressure: {cpu: 0.8, keep: 0, hysteresis: 0, cpu_window: 1s}}`, []string{"every inbound call is refused"}},
	{"dashboard", `{"success":true,"code":0,"data":[{"id":3,"app":"shop","ip":"10.0.0.1","port":8719,"gmtCreate":1,"rule":{"resource":"a","grade":0,"count":2,"paramIdx":1,"paramFlowItemList":[]}}]}`,
		`resources: {a: {key_concurrency: {max_concurrent: 2, key: arg1, skip_missing: true}}}`, []string{"WithKey"}},
	{"Nacos", `{"pageItems":[{"dataId":"flow","content":"[{\"resource\":\"a\",\"grade\":0,\"count\":2}]"},{"dataId":"logback.xml","content":"<xml/>"}]}`,
		`resources: {a: {bulkhead: {max_concurrent: 2}}}`, []string{"logback.xml holds no rules"}},
	{"comments and trailing commas", "// rules\n[{\"resource\":\"http://a/*,]\", // its name\n/* by\nthreads */ \"grade\":0,\"count\":2,},]",
		`resources: {'http://a/\*,]': {bulkhead: {max_concurrent: 2}}}`, nil},
	{"nothing is dropped silently", `[{"resource":"a","grade":0,"count":2,"colour":"red"},{"nickname":"x"},{"resource":"g","count":1,"intervalSec":5,"paramItem":{"pattern":"10.","matchStrategy":1}}]`,
		`resources: {a: {bulkhead: {max_concurrent: 2}}}`, []string{"colour = red", `{"nickname":"x"}`, "gateway"}},
	{"no rules yet", `[]`, `version: 1`, []string{"empty list"}},

	{"Go flow", `[{"resource":"a","threshold":9,"controlBehavior":1,"statIntervalInMs":100},{"resource":"a","threshold":9,"statIntervalInMs":60000},
		{"resource":"a","threshold":9,"tokenCalculateStrategy":1,"warmUpPeriodSec":5,"warmUpColdFactor":4},{"resource":"m","tokenCalculateStrategy":2}]`, `
resources:
  a:
    rate_limit:
      - {limit: 9, per: 100ms, burst: 1}
      - {limit: 9, per: 1m, window: fixed}
      - {limit: 9, per: 1s, window: sliding, buckets: 2, warm_up: 5s, cold_factor: 4}`, []string{"follows memory use"}},
	{"Go breakers open at the threshold", `[{"resource":"a","strategy":2,"threshold":5,"retryTimeoutMs":300,"statIntervalMs":1000,"statSlidingWindowBucketCount":4},
		{"resource":"a","strategy":1,"threshold":0.4,"retryTimeoutMs":300,"statIntervalMs":1000,"statSlidingWindowBucketCount":3,"minRequestAmount":9},
		{"resource":"a","maxAllowedRtMs":50,"threshold":1,"retryTimeoutMs":300,"statIntervalMs":1000,"probeNum":2}]`, `
resources:
  a:
    breaker:
      - {window: 1s, buckets: 4, min_calls: 1, open_for: 300ms, failure_count: 5}
      - {window: 1s, buckets: 1, min_calls: 9, open_for: 300ms, failure_ratio: 0.4}
      - {window: 1s, buckets: 1, min_calls: 1, open_for: 300ms, slow_call: 50ms, slow_ratio: 1, probes: 2}`, []string{"probeNum"}},
	{"Go isolation and hotspot", `[{"resource":"a","metricType":0,"threshold":7},{"resource":"a","metricType":1,"paramKey":"user","threshold":2,"controlBehavior":1,"maxQueueingTimeMs":5,
		"specificItems":[{"valKind":1,"valStr":"ann","threshold":4}]}]`, `
resources:
  a:
    bulkhead: {max_concurrent: 7}
    rate_limit: {key: user, skip_missing: true, limit: 2, per: 1s, burst: 1, max_wait: 4999999ns, overrides: {ann: 4}}`, []string{`"user"`}},
	{"Go system", `[{"metricType":0,"triggerCount":8,"strategy":1},{"metricType":1,"triggerCount":1},{"metricType":2,"triggerCount":30},{"metricType":3,"triggerCount":99},
		{"metricType":4,"triggerCount":0.9,"strategy":-1},{"metricType":4,"triggerCount":0.6,"strategy":1}]`,
		`overload: {max_load: 8, max_mean_latency: 999999ns, max_concurrent: 30, max_rate: 99, pressure: {cpu: 0.9, keep: 0, hysteresis: 0, cpu_window: 1s}}`, []string{"BBR"}},
}

func TestSentinel(t *testing.T) { checkTranslations(t, sentinelTranslations) }
