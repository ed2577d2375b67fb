# The outbox table of the npm package pg-transactional-outbox. Its inbox table has the same columns.
# Layout: setup/database-setup.js in that package.
#
# Turn off: the outbox's listener. Let its locks run out before outboxd starts, and drop its replication slot
# if it has one. A message that is stored with lockedUntil waits until then, and later ones pass it.
# The listener also ran the library's cleanup: add "cleanup: {column: processed_at, after: 7d}" for that.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.outbox
    order_by: created_at
    pending: processed_at IS NULL AND abandoned_at IS NULL AND locked_until <= now()
    sent: processed_at = now()
    dead: abandoned_at = now()
    topic: orders
    key: coalesce(segment, aggregate_id)
    payload: payload
    headers_from: metadata
    headers:
      type: message_type
      aggregate_type: aggregate_type
      aggregate_id: aggregate_id
