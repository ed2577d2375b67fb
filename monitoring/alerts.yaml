# Prometheus alert rules. The relays that serve one outbox are taken to share a job.
groups:
  - name: outboxd
    rules:
      - alert: OutboxdLagging
        expr: max by (job, outbox) (outboxd_oldest_pending_age_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The oldest row of {{ $labels.outbox }} has waited {{ $value | humanizeDuration }}."
          description: Run "outboxd status" to see whether a server is down or a row is held.

      - alert: OutboxdStalled
        expr: max by (job, outbox) (outboxd_state{state="stalled"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.outbox }} has rows to send, and none moves."
          description: Run "outboxd status" to see what they wait for.

      - alert: OutboxdKeyHeld
        expr: sum by (job, outbox) (outboxd_held_keys) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.outbox }} are held: {{ $value }}."
          description: Their later rows wait. Run "outboxd status" to see which row holds each, and why.

      - alert: OutboxdDeadLetters
        # The second half is for letters that a new relay wrote before its first scrape.
        expr: >-
          sum by (job, outbox) (
            increase(outboxd_dead_letters_total[15m]) > 0
            or (outboxd_dead_letters_total > 0 unless last_over_time(outboxd_dead_letters_total[1d] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: "Rows of {{ $labels.outbox }} were dead-lettered."
          description: Consumers have not had them. Run "outboxd dlq list", then replay or discard them.

      - alert: OutboxdNoOwner
        # Looking back also finds an outbox whose relays are all gone, and report nothing.
        expr: >-
          group by (job, outbox) (last_over_time(outboxd_owner[1d]))
          unless on (job, outbox) max_over_time(outboxd_owner[2m]) > 0
          unless on (job, outbox) outboxd_state{state="paused"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No relay owns {{ $labels.outbox }}."
          description: Nothing is being delivered. See whether a relay is running, and what it has logged.

      - alert: OutboxdWalRetained
        expr: max by (job, outbox) (outboxd_wal_retained_bytes) > 1024 ^ 3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The slot of {{ $labels.outbox }} retains {{ $value | humanize1024 }}B of WAL."
          description: The database's disk fills until the relay moves on. Run "outboxd status".

  # Every relay that serves a database reports the same figures for it.
  - name: outboxd-patterns
    rules:
      - alert: OutboxdHoldsStranded
        expr: max by (job, server, database) (outboxd_escrow_holds_overdue) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Holds in {{ $labels.database }} are past their time: {{ $value }}."
          description: The timers pass over what is locked. Look for an old transaction on outboxd.escrow_holds.

      - alert: OutboxdUndoFailing
        expr: max by (job, server, database, saga) (outboxd_saga_failing_undos) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Sagas of {{ $labels.saga }} cannot undo a step: {{ $value }}."
          description: The undo is retried for ever. Run "outboxd saga list --unfinished", then "saga show".

      - alert: OutboxdSagaStuck
        expr: max by (job, server, database, saga) (outboxd_sagas_stuck) > 0
        labels: {severity: warning}
        annotations:
          summary: "Sagas of {{ $labels.saga }} have made no progress for five minutes: {{ $value }}."
          description: Run "outboxd saga list --stuck", then "saga show", "saga retry" or "saga resolve".

      - alert: OutboxdTimersStopped
        expr: max by (job, server, database) (outboxd_timers_running) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No relay runs the timers of {{ $labels.database }}."
          description: No step times out and no delayed event goes. The log and /status say why.

      - alert: OutboxdInboxUnread
        # Looking back also finds an inbox whose daemons are all gone, and report nothing.
        expr: >-
          group by (job, inbox) (last_over_time(outboxd_inbox_state[1d]))
          unless on (job, inbox) max_over_time(outboxd_inbox_state{state=~"relaying|stalled|paused"}[2m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No daemon reads {{ $labels.inbox }}."
          description: Run "outboxd status" to see whether its handler, a topic or a server is missing.

      - alert: OutboxdInboxStalled
        expr: max by (job, inbox) (outboxd_inbox_state{state="stalled"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.inbox }} has records to handle, and none moves."
          description: Run "outboxd status" to see what they wait for.

      - alert: OutboxdInboxHeld
        expr: sum by (job, inbox) (outboxd_inbox_held_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Partitions of {{ $labels.inbox }} are held: {{ $value }}."
          description: Their later records wait. Run "outboxd status" to see which record holds each, and why.

      - alert: OutboxdInboxDeadLetters
        expr: >-
          sum by (job, inbox) (
            increase(outboxd_inbox_dead_letters_total[15m]) > 0
            or (outboxd_inbox_dead_letters_total > 0
                unless last_over_time(outboxd_inbox_dead_letters_total[1d] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: "Records of {{ $labels.inbox }} were dead-lettered."
          description: They have had no effect. Run "outboxd dlq list", then replay or discard them.
