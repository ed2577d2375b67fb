# Spring Modulith's event_publication table, which has a row for each event and listener.
# Layout: schemas/v2/schema-postgresql.sql in spring-projects/spring-modulith. In v1, leave status out.
#
# Turn off: @Externalized for these events, and spring.modulith.events.republish-outstanding-events-on-restart.
# Modulith completes a row when its listener's future completes, so give outboxd a listener whose never does:
#   @TransactionalEventListener(id = "outboxd")
#   CompletableFuture<Void> relay(OrderPlaced event) { return new CompletableFuture<>(); }

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.event_publication
    order_by: publication_date
    pending: listener_id = 'outboxd' AND completion_date IS NULL
    sent: completion_date = now(), status = 'COMPLETED'
    # Modulith writes status too, so only completion_date can end `pending`.
    dead: completion_date = now(), status = 'FAILED'
    topic: orders
    key: serialized_event::json ->> 'orderId'
    payload: serialized_event
    headers:
      type: event_type
      # Tells spring-kafka's JSON deserializer which class to make.
      __TypeId__: event_type
