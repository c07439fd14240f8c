groups:
  - name: lpreserver
    rules:
      - alert: LifePreserverProblem
        expr: lpreserver_problem == 1
        for: 5m
        annotations:
          summary: "{{ $labels.kind }}: {{ $labels.subject }} on {{ $labels.instance }}"
          description: "Run `lpreserver check` there for the cause and the remedy."

      # A textfile stays as it is when cron no longer runs.
      - alert: LifePreserverStale
        expr: time() - lpreserver_checked_timestamp_seconds > 2 * 3600
        labels:
          severity: critical
        annotations:
          summary: "lpreserver on {{ $labels.instance }} has not run for two hours"

      - alert: LifePreserverSilent
        expr: >
          last_over_time(lpreserver_checked_timestamp_seconds[7d])
          unless lpreserver_checked_timestamp_seconds
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "lpreserver on {{ $labels.instance }} no longer reports"
