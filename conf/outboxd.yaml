# An example for this table. docs/configuration.md describes every key.
#
#   CREATE TABLE outbox (
#       id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
#       topic      text NOT NULL,
#       key        text,
#       payload    jsonb,
#       headers    jsonb,
#       created_at timestamptz NOT NULL DEFAULT now(),
#       sent_at    timestamptz
#   );

# A libpq connection string, or a map of its keywords, such as password: ${file:/etc/outboxd/password}
postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}

kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}
  # Passed to librdkafka.
  properties:
    compression.type: lz4
    # security.protocol: sasl_ssl
    # sasl.mechanism: PLAIN
    # sasl.username: outboxd
    # sasl.password: ${file:/etc/outboxd/kafka-password}

log:
  level: info
  format: text

outboxes:
  - table: outbox

    # Which rows to send, and what happens to one once Kafka has it: a SET list, or delete.
    pending: sent_at IS NULL
    sent: sent_at = now()
    # Keeps polls quick during a dump or a long report. Remove it if an UPDATE can make a row pending,
    # or if ids are drawn before the transaction that inserts them: such rows would lose their order.
    insert_only: true

    # The record. Each value is a column, an SQL expression over the row, or {text: a constant}.
    topic_from: topic # or one topic for every row, as in topic: orders
    key: key # rows with the same topic and key keep their order
    payload: payload
    # timestamp: created_at # retention then counts from that time, so an old backlog may expire unread
    headers_from: headers
    headers:
      content-type: {text: application/json}

    # The rest are the defaults.
    poll_interval: 20ms
    batch_bytes: 8MiB

    # A bad row is tried this often, and then goes to the dead-letter topic.
    retry:
      attempts: 5
    dead_letter:
      topic: outboxd.dlq.outbox
