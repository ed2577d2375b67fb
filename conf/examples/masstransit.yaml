# MassTransit's OutboxMessage table, of its Entity Framework bus outbox.
# Layout: OutboxMessage.cs and EntityFrameworkOutboxExtensions.cs in MassTransit/MassTransit.
#
# Turn off: its delivery service, with UseBusOutbox(o => o.DisableDeliveryService()).
# That service also removed the rows of OutboxState, so run this from time to time:
#   DELETE FROM "OutboxState" s WHERE NOT EXISTS (SELECT FROM "OutboxMessage" WHERE "OutboxId" = s."OutboxId");
#
# SentTime is set as the row is written, and says nothing of delivery. Body is MassTransit's envelope.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public."OutboxMessage"
    # Rows without an OutboxId are a consumer's, which delivers them itself.
    pending: >-
      "OutboxId" IS NOT NULL AND ("EnqueueTime" IS NULL OR "EnqueueTime" <= now())
    sent: delete
    topic: orders
    key: CorrelationId
    payload: Body
    event_id: MessageId
    headers_from: Headers
    headers:
      Content-Type: ContentType
