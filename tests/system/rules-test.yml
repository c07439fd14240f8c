rule_files: [rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - series: lpreserver_problem{instance="ill", kind="pool", subject="tank", severity="critical"}
        values: 1 1 1 1
      - series: lpreserver_checked_timestamp_seconds{instance="well"}
        values: 0+300x40
      - series: lpreserver_checked_timestamp_seconds{instance="stale"}
        values: 0+0x40
      - series: lpreserver_checked_timestamp_seconds{instance="gone"}
        values: 0 300
    promql_expr_test:
      - expr: count by (alertname, instance, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="LifePreserverProblem", instance="ill", severity="critical"}'
            value: 1
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - labels: '{alertname="LifePreserverStale", instance="stale"}'
            value: 1
          - labels: '{alertname="LifePreserverSilent", instance="gone"}'
            value: 1
