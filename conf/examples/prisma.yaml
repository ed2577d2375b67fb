# A table made by Prisma, which has no outbox of its own. It quotes camelCase names, and makes native enums:
#
#   model OutboxEvent {
#     id          String       @id @default(uuid())
#     aggregateId String
#     payload     Json
#     status      OutboxStatus @default(PENDING)
#     createdAt   DateTime     @default(now())
#     processedAt DateTime?
#   }
#
# Turn off: the application's own worker for this table.
# createdAt has milliseconds only. For an exact order, add "seq BigInt @default(autoincrement())" and order by it.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public."OutboxEvent"
    order_by: createdAt
    pending: status = 'PENDING'
    sent: status = 'PROCESSED', "processedAt" = now()
    topic: orders
    key: aggregateId
    payload: payload
