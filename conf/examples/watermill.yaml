# Watermill's PostgreSQL queue: offset, uuid, payload, metadata, acked, created_at.
# Layout: PostgreSQLQueueSchema in ThreeDotsLabs/watermill-sql. Records: DefaultMarshaler in watermill-kafka.
#
# Turn off: the subscriber that reads this queue. If it deleted on ack, write "sent: delete".
# For rows that were written through forwarder.Publisher, see watermill-forwarder.yaml.
# If no message is ever delayed, "pending: NOT acked" will do, and then "insert_only: true" holds.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.watermill_orders
    # A delayed message waits until it is due.
    pending: >-
      NOT acked AND ((metadata ->> '_watermill_delayed_until')::timestamptz > now()) IS NOT TRUE
    sent: acked = true
    topic: orders
    key: metadata ->> 'partition_key'
    event_id: uuid
    headers_from: metadata
    headers:
      _watermill_message_uuid: uuid
