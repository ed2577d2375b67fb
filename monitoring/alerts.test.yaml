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

  - name: a stall that lasts fires, and a stalled inbox still counts as read
    interval: 30s
    input_series:
      - {series: 'outboxd_state{job="j", instance="a", outbox="orders", state="stalled"}', values: 0 1x10}
      - {series: 'outboxd_state{job="j", instance="b", outbox="orders", state="stalled"}', values: 0x11}
      - {series: 'outboxd_state{job="j", instance="a", outbox="brief", state="stalled"}', values: 0x9 1 0}
      - {series: 'outboxd_inbox_state{job="j", instance="a", inbox="mail", state="stalled"}', values: 0 1x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: OutboxdStalled}
      - eval_time: 5m
        alertname: OutboxdStalled
        exp_alerts:
          - exp_labels: {job: j, outbox: orders, severity: critical}
            exp_annotations:
              summary: orders has rows to send, and none moves.
              description: Run "outboxd status" to see what they wait for.
      - eval_time: 5m
        alertname: OutboxdInboxStalled
        exp_alerts:
          - exp_labels: {job: j, inbox: mail, severity: critical}
            exp_annotations:
              summary: mail has records to handle, and none moves.
              description: Run "outboxd status" to see what they wait for.
      - {eval_time: 5m, alertname: OutboxdInboxUnread}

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

  - name: an outbox with only standbys fires, and one that was taken over or paused does not
    interval: 1m
    input_series:
      - {series: 'outboxd_owner{job="j", instance="a", outbox="orders"}', values: 1x4 0x10}
      - {series: 'outboxd_owner{job="j", instance="a", outbox="taken"}', values: 1x4 stale}
      - {series: 'outboxd_owner{job="j", instance="b", outbox="taken"}', values: 0x5 1x10}
      - {series: 'outboxd_owner{job="j", instance="a", outbox="paused"}', values: 1x4 0x10}
      - {series: 'outboxd_state{job="j", instance="a", outbox="paused", state="paused"}', values: 0x4 1x10}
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

  - name: holds that stay overdue fire once for all relays, and one that is about to expire does not
    interval: 1m
    input_series:
      - series: 'outboxd_escrow_holds_overdue{job="j", instance="a", server="s:5432", database="shop"}'
        values: 3x7 0
      - series: 'outboxd_escrow_holds_overdue{job="j", instance="b", server="s:5432", database="shop"}'
        values: 3x7 0
      - series: 'outboxd_escrow_holds_overdue{job="j", instance="a", server="s:5432", database="busy"}'
        values: 1 1 0 1 1 1 0 1 1
    alert_rule_test:
      - {eval_time: 4m, alertname: OutboxdHoldsStranded}
      - eval_time: 5m
        alertname: OutboxdHoldsStranded
        exp_alerts:
          - exp_labels: {job: j, server: "s:5432", database: shop, severity: warning}
            exp_annotations:
              summary: "Holds in shop are past their time: 3."
              description: The timers pass over what is locked. Look for an old transaction on outboxd.escrow_holds.
      - {eval_time: 8m, alertname: OutboxdHoldsStranded}

  - name: an undo that goes on failing fires
    interval: 1m
    input_series:
      - series: 'outboxd_saga_failing_undos{job="j", instance="a", server="s:5432", database="shop", saga="booking"}'
        values: 0 1 0 2 2 0
      - series: 'outboxd_saga_failing_undos{job="j", instance="b", server="s:5432", database="shop", saga="booking"}'
        values: 0 1 0 2 2 0
    alert_rule_test:
      - {eval_time: 1m, alertname: OutboxdUndoFailing}
      - eval_time: 4m
        alertname: OutboxdUndoFailing
        exp_alerts:
          - exp_labels: {job: j, server: "s:5432", database: shop, saga: booking, severity: critical}
            exp_annotations:
              summary: "Sagas of booking cannot undo a step: 2."
              description: The undo is retried for ever. Run "outboxd saga list --unfinished", then "saga show".
      - {eval_time: 5m, alertname: OutboxdUndoFailing}

  - name: a stuck saga fires at once
    interval: 1m
    input_series:
      - series: 'outboxd_sagas_stuck{job="j", instance="a", server="s:5432", database="shop", saga="booking"}'
        values: 0 1 0
      - series: 'outboxd_sagas_stuck{job="j", instance="b", server="s:5432", database="shop", saga="booking"}'
        values: 0 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: OutboxdSagaStuck}
      - eval_time: 1m
        alertname: OutboxdSagaStuck
        exp_alerts:
          - exp_labels: {job: j, server: "s:5432", database: shop, saga: booking, severity: warning}
            exp_annotations:
              summary: "Sagas of booking have made no progress for five minutes: 1."
              description: Run "outboxd saga list --stuck", then "saga show", "saga retry" or "saga resolve".
      - {eval_time: 2m, alertname: OutboxdSagaStuck}

  - name: timers fire only when no relay runs them
    interval: 1m
    input_series:
      - series: 'outboxd_timers_running{job="j", instance="a", server="s:5432", database="shop"}'
        values: 0x14
      - series: 'outboxd_timers_running{job="j", instance="b", server="s:5432", database="shop"}'
        values: 1x5 0x6 1
    alert_rule_test:
      - {eval_time: 10m, alertname: OutboxdTimersStopped}
      - eval_time: 11m
        alertname: OutboxdTimersStopped
        exp_alerts:
          - exp_labels: {job: j, server: "s:5432", database: shop, severity: critical}
            exp_annotations:
              summary: "No relay runs the timers of shop."
              description: No step times out and no delayed event goes. The log and /status say why.
      - {eval_time: 13m, alertname: OutboxdTimersStopped}

  - name: an inbox fires when its last daemon has gone
    interval: 1m
    input_series:
      - series: 'outboxd_inbox_state{job="j", instance="a", inbox="payments", state="relaying"}'
        values: 1x4 _x10 1
      - series: 'outboxd_inbox_state{job="j", instance="a", inbox="payments", state="starting"}'
        values: 0x4 _x10 0
    alert_rule_test:
      - {eval_time: 6m, alertname: OutboxdInboxUnread}
      - eval_time: 9m
        alertname: OutboxdInboxUnread
        exp_alerts:
          - exp_labels: {job: j, inbox: payments, severity: critical}
            exp_annotations:
              summary: "No daemon reads payments."
              description: Run "outboxd status" to see whether its handler, a topic or a server is missing.
      - {eval_time: 15m, alertname: OutboxdInboxUnread}

  - name: a partition that stays held fires
    interval: 1m
    input_series:
      - series: 'outboxd_inbox_held_partitions{job="j", instance="a", inbox="payments"}'
        values: 1x11 0
      - series: 'outboxd_inbox_held_partitions{job="j", instance="b", inbox="payments"}'
        values: 1x11 0
    alert_rule_test:
      - {eval_time: 9m, alertname: OutboxdInboxHeld}
      - eval_time: 10m
        alertname: OutboxdInboxHeld
        exp_alerts:
          - exp_labels: {job: j, inbox: payments, severity: warning}
            exp_annotations:
              summary: "Partitions of payments are held: 2."
              description: Their later records wait. Run "outboxd status" to see which record holds each, and why.
      - {eval_time: 12m, alertname: OutboxdInboxHeld}

  - name: an inbox's new dead letter fires for a while
    interval: 1m
    input_series:
      - series: 'outboxd_inbox_dead_letters_total{job="j", instance="a", inbox="payments"}'
        values: 0x20 1x30
    alert_rule_test:
      - {eval_time: 20m, alertname: OutboxdInboxDeadLetters}
      - eval_time: 22m
        alertname: OutboxdInboxDeadLetters
        exp_alerts:
          - exp_labels: {job: j, inbox: payments, severity: warning}
            exp_annotations:
              summary: "Records of payments were dead-lettered."
              description: They have had no effect. Run "outboxd dlq list", then replay or discard them.
      - {eval_time: 40m, alertname: OutboxdInboxDeadLetters}
