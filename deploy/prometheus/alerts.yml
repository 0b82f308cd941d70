# Scrape all the workers of one deployment under one `job`. Each alert has an entry in docs/runbook.md.
groups:
  - name: linkstream-pipeline
    rules:
      - alert: LinkstreamWorkersDown
        expr: |
          group by (job) (last_over_time(linkstream_ready{role="stream"}[1d]))
          unless group by (job) (linkstream_ready{role="stream"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No stream worker answers
          runbook: docs/runbook.md#linkstreamworkersdown

      - alert: LinkstreamWorkerUnhealthy
        expr: linkstream_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A task is stuck, or Kafka does not answer
          runbook: docs/runbook.md#linkstreamworkerunhealthy

      - alert: LinkstreamRestoreSlow
        expr: linkstream_ready == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A worker is still restoring its state
          runbook: docs/runbook.md#linkstreamrestoreslow

      - alert: LinkstreamTasksRestarting
        expr: sum by (job, stage) (rate(linkstream_task_restarts_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Tasks keep going back to their last commit
          runbook: docs/runbook.md#linkstreamtasksrestarting

      - alert: LinkstreamShardStalled
        expr: max by (job, shard) (linkstream_held_events > 0 and changes(linkstream_event_time_seconds[2m]) == 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A shard holds events and releases none
          runbook: docs/runbook.md#linkstreamshardstalled

      - alert: LinkstreamFallingBehind
        expr: |
          sum by (job, topic) (linkstream_consumer_lag_records) > 10000
          and sum by (job, topic) (delta(linkstream_consumer_lag_records[10m])) >= 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A topic's backlog is large and does not shrink
          runbook: docs/runbook.md#linkstreamfallingbehind

      - alert: LinkstreamRefresherDown
        expr: min by (job) (linkstream_refresh_silence_seconds) > 15
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No refresher reports, so node records grow stale
          runbook: docs/runbook.md#linkstreamrefresherdown

      - alert: LinkstreamRefreshBehind
        expr: max by (job) (linkstream_refresh_age_seconds) > 2 * max by (job) (linkstream_refresh_interval_seconds)
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Node records are more than two refreshes old
          runbook: docs/runbook.md#linkstreamrefreshbehind

      - alert: LinkstreamDeadLetters
        expr: |
          sum by (job) (increase(linkstream_dead_letters_total[5m])) >= 10
          > 0.01 * sum by (job) (increase(linkstream_events_total{stage="route"}[5m]))
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of the input becomes dead letters
          runbook: docs/runbook.md#linkstreamdeadletters

      - alert: LinkstreamLateEvents
        expr: |
          sum by (job) (increase(linkstream_events_total{outcome="late"}[15m])) >= 100
          > 0.05 * sum by (job) (increase(linkstream_events_total{stage="update"}[15m]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of events are late
          runbook: docs/runbook.md#linkstreamlateevents

  - name: linkstream-model
    interval: 2m
    rules:
      - record: band:linkstream_band_events:increase
        expr: sum by (job, relation, feature, band) (increase(linkstream_band_events_total[1d]))
        labels: { period: day }

      - record: band:linkstream_band_events:increase
        expr: sum by (job, relation, feature, band) (increase(linkstream_band_events_total[7d]))
        labels: { period: week }

      # Both shares have a floor, as an empty band would make the index infinite.
      - record: band:linkstream_band_events:ratio
        expr: |
          clamp_min(
            band:linkstream_band_events:increase
            / ignoring (band) group_left () (sum without (band) (band:linkstream_band_events:increase) >= 500),
            0.001
          )

      - record: band:linkstream_band_training_ratio:max
        expr: clamp_min(max by (job, relation, feature, band) (linkstream_band_training_ratio), 0.001)

      # The population stability index.
      - record: feature:linkstream_drift:psi
        expr: |
          sum without (band) (
            (band:linkstream_band_events:ratio - ignoring (period) group_left band:linkstream_band_training_ratio:max)
            * ln(band:linkstream_band_events:ratio / ignoring (period) group_left band:linkstream_band_training_ratio:max)
          )

      # Paydays alone take a day's index past the usual 0.25.
      - alert: LinkstreamDrift
        expr: |
          max without (period) (
            feature:linkstream_drift:psi{period="week"} > 0.25 or feature:linkstream_drift:psi{period="day"} > 1.5
          )
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A feature's distribution is not the one seen in training
          runbook: docs/runbook.md#linkstreamdrift

      - alert: LinkstreamMiscalibrated
        expr: |
          abs(
            sum by (job, relation) (increase(linkstream_realised_repeats_total[7d]))
            - sum by (job, relation) (increase(linkstream_predicted_repeats_total[7d]))
          ) / sum by (job, relation) (increase(linkstream_matured_events_total[7d])) > 0.1
          and sum by (job, relation) (increase(linkstream_matured_samples_total[7d])) >= 400
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: Pairs repeat at another rate than the model predicted
          runbook: docs/runbook.md#linkstreammiscalibrated
