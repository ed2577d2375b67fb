# promtool test rules monitoring/alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: lag that lasts fires once for all relays, and a spike does not
    interval: 1m
    input_series:
      - {series: 'outboxd_oldest_pending_age_seconds{job="j", instance="a", outbox="orders"}', values: 0+60x10}
      - {series: 'outboxd_oldest_pending_age_seconds{job="j", instance="b", outbox="orders"}', values: 0+59x10}
      - {series: 'outboxd_oldest_pending_age_seconds{job="j", instance="a", outbox="spike"}', values: 0x4 200x3 0x2}
    alert_rule_test:
      - {eval_time: 6m, alertname: OutboxdLagging}
      - eval_time: 7m
        alertname: OutboxdLagging
        exp_alerts:
          - exp_labels: {job: j, outbox: orders, severity: critical}
            exp_annotations:
              summary: The oldest row of orders has waited 7m 0s.
              description: Run "outboxd status" to see whether a server is down or a row is held.

  - name: a key that stays held fires, and one that is retried does not
    interval: 1m
    input_series:
      - {series: 'outboxd_held_keys{job="j", instance="a", outbox="orders"}', values: 2x11 0}
      - {series: 'outboxd_held_keys{job="j", instance="a", outbox="retried"}', values: 1x4 0 1x6}
    alert_rule_test:
      - {eval_time: 9m, alertname: OutboxdKeyHeld}
      - eval_time: 10m
        alertname: OutboxdKeyHeld
        exp_alerts:
          - exp_labels: {job: j, outbox: orders, severity: warning}
            exp_annotations:
              summary: "Keys of orders are held: 2."
              description: Their later rows wait. Run "outboxd status" to see which row holds each, and why.
      - {eval_time: 12m, alertname: OutboxdKeyHeld}

  - name: a new dead letter fires for a while, even if it came before the first scrape
    interval: 1m
    input_series:
      - {series: 'outboxd_dead_letters_total{job="j", instance="a", outbox="orders"}', values: 0x20 1x70}
      - {series: 'outboxd_dead_letters_total{job="j", instance="b", outbox="orders"}', values: _x50 3x40}
    alert_rule_test:
      - {eval_time: 20m, alertname: OutboxdDeadLetters}
      - eval_time: 21m
        alertname: OutboxdDeadLetters
        exp_alerts: &dead_letters
          - exp_labels: {job: j, outbox: orders, severity: warning}
            exp_annotations:
              summary: Rows of orders were dead-lettered.
              description: Consumers have not had them. Run "outboxd dlq list", then replay or discard them.
      - {eval_time: 40m, alertname: OutboxdDeadLetters}
      - {eval_time: 52m, alertname: OutboxdDeadLetters, exp_alerts: *dead_letters}
      - {eval_time: 70m, alertname: OutboxdDeadLetters}

  - name: an outbox with only standbys fires, and one that was taken over does not
    interval: 1m
    input_series:
      - {series: 'outboxd_owner{job="j", instance="a", outbox="orders"}', values: 1x4 0x10}
      - {series: 'outboxd_owner{job="j", instance="a", outbox="taken"}', values: 1x4 stale}
      - {series: 'outboxd_owner{job="j", instance="b", outbox="taken"}', values: 0x5 1x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: OutboxdNoOwner}
      - eval_time: 8m
        alertname: OutboxdNoOwner
        exp_alerts: &no_owner
          - exp_labels: {job: j, outbox: orders, severity: critical}
            exp_annotations:
              summary: No relay owns orders.
              description: Nothing is being delivered. See whether a relay is running, and what it has logged.

  - name: an outbox whose relays are all gone fires
    interval: 1m
    input_series:
      - {series: 'outboxd_owner{job="j", instance="a", outbox="orders"}', values: 1x4 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: OutboxdNoOwner}
      - {eval_time: 2h, alertname: OutboxdNoOwner, exp_alerts: *no_owner}

  - name: a slot that keeps retaining much WAL fires
    interval: 1m
    input_series:
      - {series: 'outboxd_wal_retained_bytes{job="j", instance="a", outbox="orders"}', values: 2147483648x10}
      - {series: 'outboxd_wal_retained_bytes{job="j", instance="a", outbox="little"}', values: 1000000000x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: OutboxdWalRetained}
      - eval_time: 10m
        alertname: OutboxdWalRetained
        exp_alerts:
          - exp_labels: {job: j, outbox: orders, severity: critical}
            exp_annotations:
              summary: The slot of orders retains 2GiB of WAL.
              description: The database's disk fills until the relay moves on. Run "outboxd status".
