# Watermill's PostgreSQL queue: offset, uuid, payload, metadata, acked, created_at.
# Layout: PostgreSQLQueueSchema in ThreeDotsLabs/watermill-sql. Records: DefaultMarshaler in watermill-kafka.
#
# Turn off: the subscriber that reads this queue. If it deleted on ack, write "sent: delete".
# For rows that were written through forwarder.Publisher, see watermill-forwarder.yaml.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.watermill_orders
    pending: NOT acked
    sent: acked = true
    # Watermill never sets acked back, and draws each offset as it inserts the row.
    insert_only: true
    topic: orders
    key: metadata ->> 'partition_key'
    event_id: uuid
    headers_from: metadata
    headers:
      _watermill_message_uuid: uuid
