# Axon Framework 4's event store, as its JPA engine lays it out. The JDBC engine has the same names without the "_".
# Layout: DomainEventEntry in AxonFramework/AxonFramework. The headers are named as in its Kafka extension.
#
# Turn off: that extension's publisher. Event processors may go on reading the table.
# Hibernate 6 draws ids 50 at a time, which a cursor refuses: set allocationSize and the sequence's INCREMENT to 1.
# Where the payload is a large object, the relay's role must be allowed to read those.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.domain_event_entry
    id: global_index
    source: cursor
    cursor:
      start: beginning
      sequence: domain_event_entry_seq
    topic: orders
    key: aggregate_identifier
    payload: payload
    event_id: event_identifier
    headers:
      axon-message-id: event_identifier
      axon-message-type: payload_type
      axon-message-revision: payload_revision
      axon-message-aggregate-id: aggregate_identifier
      axon-message-aggregate-type: type
