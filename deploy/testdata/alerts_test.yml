rule_files: [../alerts.yml]
tests:
  - name: troubles raise their alerts, and healthy series raise none
    interval: 1m
    input_series:
      - {series: 'spillway_breaker_state{job="shop", resource="reviews", state="closed"}', values: 1 0x70}
      - {series: 'spillway_refusals_total{job="shop", resource="reviews", reason="open"}', values: 0+60x70}
      - {series: 'spillway_breaker_state{job="shop", resource="product", state="closed"}', values: 1x70}
      - {series: 'spillway_breaker_transitions_total{job="shop", resource="product", to="closed"}', values: 0+1x70}
      - {series: 'spillway_breaker_transitions_total{job="shop", resource="reviews", to="closed"}', values: 0x70}
      - {series: 'spillway_breaker_forced{job="shop", resource="reviews"}', values: 1x70}
      - {series: 'spillway_breaker_forced{job="shop", resource="product"}', values: 0x70}
      - {series: 'spillway_calls_total{job="shop", pod="a", resource="inbound"}', values: 0+540x70}
      - {series: 'spillway_refusals_total{job="shop", pod="a", resource="inbound", reason="overloaded"}', values: 0+60x70}
      - {series: 'spillway_calls_total{job="shop", pod="a", resource="upstream"}', values: 0+60x70}
      - {series: 'spillway_refusals_total{job="shop", pod="a", resource="upstream", reason="rate_limited"}', values: 0+480x70}
      - {series: 'spillway_rules_stale{job="shop"}', values: 1x70}
      - {series: 'spillway_rules_stale{job="calm"}', values: 0x70}
      - {series: 'spillway_fleet_degraded{job="shop", resource="inbound"}', values: 1x70}
      - {series: 'spillway_fleet_degraded{job="calm", resource="inbound"}', values: 0x70}
      - {series: 'spillway_resources_overflows_total{job="shop"}', values: 0+1x70}
      - {series: 'spillway_resources_overflows_total{job="calm"}', values: 5x70}
    promql_expr_test:
      - expr: sum by (alertname, job, resource) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="SpillwayBreakerOpen", job="shop", resource="reviews"}', value: 1}
          - {labels: '{alertname="SpillwayBreakerFlapping", job="shop", resource="product"}', value: 1}
          - {labels: '{alertname="SpillwayBreakerForced", job="shop", resource="reviews"}', value: 1}
          - {labels: '{alertname="SpillwayRefusingForCapacity", job="shop", resource="inbound"}', value: 1}
          - {labels: '{alertname="SpillwayRulesStale", job="shop"}', value: 1}
          - {labels: '{alertname="SpillwayFleetDegraded", job="shop"}', value: 1}
          - {labels: '{alertname="SpillwayTooManyResources", job="shop"}', value: 1}
  - name: an open breaker raises an alert only while calls come
    interval: 1m
    input_series:
      - {series: 'spillway_breaker_state{job="shop", resource="nightly", state="closed"}', values: 1 0x20}
      - {series: 'spillway_refusals_total{job="shop", resource="nightly", reason="open"}', values: 0 9x20}
      - {series: 'spillway_calls_total{job="shop", resource="nightly", outcome="failure"}', values: 0 20x20}
      - {series: 'spillway_breaker_state{job="shop", resource="rare", state="closed"}', values: 1 0x20}
      - {series: 'spillway_refusals_total{job="shop", resource="rare", reason="open"}', values: 0x21}
      - {series: 'spillway_calls_total{job="shop", resource="rare", outcome="failure"}', values: 0+1x21}
    promql_expr_test:
      - expr: group by (resource) (last_over_time(ALERTS{alertstate="firing"}[20m]))
        eval_time: 20m
        exp_samples: [{labels: '{resource="rare"}', value: 1}]
  - name: the offered rate counts refused requests, and not the upstream's
    interval: 15s
    input_series:
      - {series: 'spillway_calls_total{pod="a", resource="inbound"}', values: 0+135x20}
      - {series: 'spillway_calls_total{pod="a", resource="upstream"}', values: 0+135x20}
      - {series: 'spillway_refusals_total{pod="a", resource="inbound", reason="overloaded"}', values: 0+15x20}
    promql_expr_test:
      - expr: round(pod:spillway_offered:rate1m)
        eval_time: 4m
        exp_samples: [{labels: '{pod="a"}', value: 10}]
