# For `promtool test rules`. Each case has a job `bad` that must fire and a job `good` that must not.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
group_eval_order: [linkstream-pipeline, linkstream-model]

tests:
  - name: workers
    interval: 1m
    input_series:
      - { series: 'linkstream_ready{job="gone", role="stream"}', values: 1x5 stale }
      - { series: 'linkstream_ready{job="gone", role="refresh"}', values: 1x40 }
      - { series: 'linkstream_ready{job="bad", role="stream"}', values: 0x40 }
      - { series: 'linkstream_ready{job="good", role="stream", instance="old"}', values: 1x5 stale }
      - { series: 'linkstream_ready{job="good", role="stream", instance="new"}', values: 0x20 1x20 }
      - { series: 'linkstream_healthy{job="bad", role="stream"}', values: 1x30 0x10 }
      - { series: 'linkstream_healthy{job="good", role="stream"}', values: 1x39 0 }
      - { series: 'linkstream_task_restarts_total{job="bad", stage="update"}', values: 0+1x40 }
      - { series: 'linkstream_task_restarts_total{job="good", stage="update"}', values: 0x35 50x5 }
    promql_expr_test:
      - expr: &firing group by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="LinkstreamWorkersDown", job="gone"}', value: 1 }
          - { labels: '{alertname="LinkstreamRestoreSlow", job="bad"}', value: 1 }
          - { labels: '{alertname="LinkstreamWorkerUnhealthy", job="bad"}', value: 1 }
          - { labels: '{alertname="LinkstreamTasksRestarting", job="bad"}', value: 1 }

  - name: a quiet night and a catch-up are not faults
    interval: 1m
    input_series:
      - { series: 'linkstream_held_events{job="bad", shard="0"}', values: 5x40 }
      - { series: 'linkstream_event_time_seconds{job="bad", shard="0"}', values: 100x40 }
      - { series: 'linkstream_held_events{job="good", shard="0"}', values: 5x40 }
      - { series: 'linkstream_event_time_seconds{job="good", shard="0"}', values: 100+60x40 }
      - { series: 'linkstream_held_events{job="good", shard="1"}', values: 0x40 }
      - { series: 'linkstream_event_time_seconds{job="good", shard="1"}', values: 100x40 }
      - { series: 'linkstream_consumer_lag_records{job="bad", topic="in"}', values: 0+5000x40 }
      - { series: 'linkstream_consumer_lag_records{job="good", topic="in"}', values: 900000-5000x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="LinkstreamShardStalled", job="bad"}', value: 1 }
          - { labels: '{alertname="LinkstreamFallingBehind", job="bad"}', value: 1 }

  - name: refresh
    interval: 1m
    input_series:
      - { series: 'linkstream_refresh_silence_seconds{job="bad"}', values: 0x30 60+60x10 }
      - { series: 'linkstream_refresh_silence_seconds{job="good"}', values: 0x37 60+60x3 }
      - { series: 'linkstream_refresh_interval_seconds{job="bad"}', values: 3600x40 }
      - { series: 'linkstream_refresh_interval_seconds{job="good"}', values: 3600x40 }
      - { series: 'linkstream_refresh_age_seconds{job="bad"}', values: 7000+60x40 }
      - { series: 'linkstream_refresh_age_seconds{job="good"}', values: 3000+60x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="LinkstreamRefresherDown", job="bad"}', value: 1 }
          - { labels: '{alertname="LinkstreamRefreshBehind", job="bad"}', value: 1 }

  - name: dead letters and late events count by their share, once there are enough
    interval: 1m
    input_series:
      - { series: 'linkstream_events_total{job="bad", stage="route", outcome="routed"}', values: 0+1000x40 }
      - { series: 'linkstream_events_total{job="bad", stage="update", outcome="on_time"}', values: 0+900x40 }
      - { series: 'linkstream_events_total{job="bad", stage="update", outcome="late"}', values: 0+100x40 }
      - { series: 'linkstream_dead_letters_total{job="bad", reason="malformed"}', values: 0+20x40 }
      - { series: 'linkstream_events_total{job="good", stage="route", outcome="routed"}', values: 0+1000x40 }
      - { series: 'linkstream_events_total{job="good", stage="update", outcome="on_time"}', values: 0+980x40 }
      - { series: 'linkstream_events_total{job="good", stage="update", outcome="late"}', values: 0+20x40 }
      - { series: 'linkstream_dead_letters_total{job="good", reason="malformed"}', values: 0+5x40 }
      - { series: 'linkstream_events_total{job="quiet", stage="route", outcome="routed"}', values: 0+2x40 }
      - { series: 'linkstream_dead_letters_total{job="quiet", reason="malformed"}', values: 0+1x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="LinkstreamDeadLetters", job="bad"}', value: 1 }
          - { labels: '{alertname="LinkstreamLateEvents", job="bad"}', value: 1 }

  - name: model
    interval: 4m
    input_series:
      - { series: 'linkstream_band_training_ratio{job="bad", band="0"}', values: 0.5x120 }
      - { series: 'linkstream_band_training_ratio{job="bad", band="1"}', values: 0.5x120 }
      - { series: 'linkstream_band_events_total{job="bad", band="0"}', values: 0+200x120 }
      - { series: 'linkstream_band_events_total{job="bad", band="1"}', values: 0+800x120 }
      - { series: 'linkstream_band_training_ratio{job="good", band="0"}', values: 0.5x120 }
      - { series: 'linkstream_band_training_ratio{job="good", band="1"}', values: 0.5x120 }
      - { series: 'linkstream_band_events_total{job="good", band="0"}', values: 0+450x120 }
      - { series: 'linkstream_band_events_total{job="good", band="1"}', values: 0+550x120 }
      - { series: 'linkstream_band_training_ratio{job="quiet", band="0"}', values: 0.5x120 }
      - { series: 'linkstream_band_events_total{job="quiet", band="0"}', values: 0+1x120 }
      - { series: 'linkstream_matured_samples_total{job="bad"}', values: 0+50x120 }
      - { series: 'linkstream_matured_events_total{job="bad"}', values: 0+1000x120 }
      - { series: 'linkstream_predicted_repeats_total{job="bad"}', values: 0+800x120 }
      - { series: 'linkstream_realised_repeats_total{job="bad"}', values: 0+600x120 }
      - { series: 'linkstream_matured_samples_total{job="good"}', values: 0+50x120 }
      - { series: 'linkstream_matured_events_total{job="good"}', values: 0+1000x120 }
      - { series: 'linkstream_predicted_repeats_total{job="good"}', values: 0+800x120 }
      - { series: 'linkstream_realised_repeats_total{job="good"}', values: 0+770x120 }
    promql_expr_test:
      - expr: round(1000 * feature:linkstream_drift:psi{job="bad", period="week"}) # 0.3 ln(0.8 / 0.5) - 0.3 ln(0.2 / 0.5)
        eval_time: 8h
        exp_samples: [{ labels: '{job="bad", period="week"}', value: 416 }]
      - expr: *firing
        eval_time: 8h
        exp_samples:
          - { labels: '{alertname="LinkstreamDrift", job="bad"}', value: 1 }
          - { labels: '{alertname="LinkstreamMiscalibrated", job="bad"}', value: 1 }

  - name: a day in the wrong unit fires before the week shows it, and a payday does not
    interval: 1m
    input_series:
      - { series: 'feature:linkstream_drift:psi{job="bad", period="day"}', values: 2x70 }
      - { series: 'feature:linkstream_drift:psi{job="bad", period="week"}', values: 0.1x70 }
      - { series: 'feature:linkstream_drift:psi{job="good", period="day"}', values: 0.65x70 }
      - { series: 'feature:linkstream_drift:psi{job="good", period="week"}', values: 0.08x70 }
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples: [{ labels: '{alertname="LinkstreamDrift", job="bad"}', value: 1 }]
