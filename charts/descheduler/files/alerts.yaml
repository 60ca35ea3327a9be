# Prometheus rules. They look back over a range, so they work whether the metrics are scraped or pushed.
# They suppose a cycle at least every half hour.
groups:
  - name: descheduler
    rules:
      - alert: DeschedulerFailing
        expr: |
          max by (job) (last_over_time(descheduler_last_exit_code[1h])) > 0
          unless time() - max by (job) (max_over_time(descheduler_last_success_timestamp_seconds[1h])) < 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No descheduler cycle has succeeded for an hour. The last one exited with {{ $value }}.
      - alert: DeschedulerNotRunning
        expr: |
          time() - max by (job) (max_over_time(descheduler_last_cycle_timestamp_seconds[1d])) > 3600
          or absent_over_time(descheduler_last_cycle_timestamp_seconds[1d])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: No descheduler cycle has ended for over an hour.
      - alert: DeschedulerMovesUnattended
        expr: |
          max by (job) (last_over_time(descheduler_last_cycle_moves{outcome="underWay"}[1d])) > 0
          and time() - max by (job) (max_over_time(descheduler_last_cycle_timestamp_seconds[1d])) > 2700
        labels: {severity: warning}
        annotations:
          summary: A cycle left {{ $value }} moves under way, and no later one has judged them for 45 minutes.
      - alert: DeschedulerReplacementCrashed
        expr: |
          max by (job) (max_over_time(descheduler_last_cycle_moves{outcome="crashed", dry_run="false"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A moved pod's replacement became Ready, and then fell over. Only one cycle reports that.
      - alert: DeschedulerBreakerOpen
        expr: max by (job) (last_over_time(descheduler_breaker_open[1h])) == 1
        labels: {severity: warning}
        annotations:
          summary: Replacements failed for two workloads in a row. The registry or the cluster may be down.
      - alert: DeschedulerEvictingFarMoreThanUsual
        expr: |
          max by (job) (max_over_time(descheduler_last_cycle_evictions{dry_run="false"}[30m]))
          > 20 + 5 * max by (job) (avg_over_time(descheduler_last_cycle_evictions{dry_run="false"}[7d] offset 1h))
        labels: {severity: warning}
        annotations:
          summary: A descheduler cycle evicted {{ $value }} pods, far more than is usual this week.
