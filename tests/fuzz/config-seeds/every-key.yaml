postgres: postgresql://me:${PASSWORD}@db:5432/shop
kafka:
  brokers: a:9092, b:9092
  properties: {acks: all, linger.ms: 5, sasl.password: "${file:/password}"}
log: {level: debug, format: json}
outboxes:
  - table: app."Outbox"
    name: orders
    id: [a, b]
    order_by: seq
    pending: true
    sent: DELETE
    dead: error = $error
    topic_from: type # a comment
    topic_prefix: ${UNSET:-events.}
    key: >-
      payload #>> '{id}'
    payload: body
    event_id: uuid
    headers: {type: {text: ''}, at: created_at}
    headers_from: headers
    timestamp: created_at
    partition: shard
    poll_interval: 1.5 s
    batch_size: 10_000
    batch_bytes: 8MiB
    max_event_bytes: 1MB
    claim_timeout: 10m
    ordering: key
    pooled: false
    delivery: exactly_once
    retry: {attempts: 2, initial: 1ms, max: 1d}
    dead_letter: {topic: dead, max_per_minute: 0}
