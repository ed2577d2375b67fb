# Symfony Messenger's Doctrine transport: id, body, headers, queue_name, created_at, available_at, delivered_at.
# Layout: Transport/Connection.php in symfony/doctrine-messenger.
#
# Turn off: messenger:consume for this queue; other queues in the table may keep their workers.
# Give its transport "serializer: messenger.transport.symfony_serializer", or the body is serialized PHP.
#
# delivered_at is a worker's lease, not a time of delivery: a handled message is deleted.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.messenger_messages
    pending: >-
      queue_name = 'outbox' AND available_at <= now()
      AND (delivered_at IS NULL OR delivered_at < now() - interval '1 hour')
    sent: delete
    topic: orders
    key: body::json ->> 'orderId'
    payload: body
    headers_from: headers
