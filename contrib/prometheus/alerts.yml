# Example alerts for Tidegate. Add this file to `rule_files`, and scrape the daemon under the job name `tidegate`:
#
#   scrape_configs:
#     - job_name: tidegate
#       static_configs: [{ targets: ["tidegate:9470"] }]
#
# From another container, that needs `listen: 0.0.0.0:9470` in Tidegate's config.
groups:
  - name: tidegate
    rules:
      - alert: TidegateDown
        expr: up{job="tidegate"} == 0 or absent(up{job="tidegate"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Tidegate does not answer
          description: Containers that run keep running, but no pool grows or wakes.

      - alert: TidegateNotDeciding
        expr: time() - tidegate_last_decision_timestamp_seconds > 600
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} has made no decision for 10 minutes
          description: Check /healthz, and restart Tidegate if it fails.

      - alert: TidegatePromiseMissed
        expr: tidegate_condition{condition="late"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} has messages older than its latency promise
          description: Run `tidegate explain {{ $labels.pool }}` to see what holds the count.

      - alert: TidegateSourceUnreadable
        expr: tidegate_condition{condition="source_unreadable"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} cannot read its queue
          description: It holds its count, or runs its fallback. `tidegate status` gives the error.

      - alert: TidegateTargetUnreachable
        expr: tidegate_condition{condition="target_unreachable"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} cannot see its workers
          description: Nothing is started or stopped until it can. `tidegate status` gives the error.

      - alert: TidegateStartsFailing
        expr: tidegate_condition{condition="starts_failing"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Pool {{ $labels.pool }} has workers that fail to start, or keep dying
          description: Look at the workers' logs.

      - alert: TidegateAtMax
        expr: tidegate_condition{condition="at_max"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.pool }} wants more than its max, with work waiting
          description: Raise `max` if what the workers depend on can take it.

      - alert: TidegateStuckPartition
        expr: tidegate_condition{condition="stuck_partition"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.pool }} has a partition that its consumer does not get past
          description: More workers would not help. Look for a message that the consumer cannot handle.

      - alert: TidegateWorkerWillNotStop
        expr: tidegate_condition{condition="worker_will_not_stop"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.pool }} has a worker that outlasts or ignores its stop signal
          description: It counts toward `max`. Make it handle the signal, or set `drain_timeout`.

      - alert: TidegateFrozenWithWorkWaiting
        expr: tidegate_frozen == 1 and tidegate_waiting_messages > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Pool {{ $labels.pool }} has been frozen for an hour with work waiting
          description: Run `tidegate resume {{ $labels.pool }}` if the freeze was forgotten.
