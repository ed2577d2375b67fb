# Watermill's default PostgreSQL schema: offset, uuid, created_at, payload, metadata, transaction_id.
# Layout: DefaultPostgreSQLSchema in ThreeDotsLabs/watermill-sql. Records: DefaultMarshaler in watermill-kafka.
#
# Its primary key starts with transaction_id, so add: CREATE INDEX ON watermill_orders ("offset");
# Other subscribers may go on reading it. For rows of forwarder.Publisher, take the values of watermill-forwarder.yaml.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.watermill_orders
    id: offset
    source: cursor
    cursor:
      start: beginning
    topic: orders
    key: metadata ->> 'partition_key'
    event_id: uuid
    headers_from: metadata
    headers:
      _watermill_message_uuid: uuid
