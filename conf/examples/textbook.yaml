# The smallest outbox: event_type, payload, created_at. It has no id and no state, so sent rows are deleted.
#
# Turn off: whatever else reads the table and deletes from it.
# Records have no id header, so consumers cannot tell a duplicate. If the payload has an id, name it in event_id.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.outbox
    order_by: created_at
    pending: true
    sent: delete
    topic: orders
    key: payload::json ->> 'orderId'
    headers:
      type: event_type
