# Marten's event store: seq_id, id, stream_id, version, data, type, timestamp, tenant_id, mt_dotnet_type.
# Layout: EventsTable in JasperFx/marten.
#
# Its projections and subscriptions may go on reading it. In its Rich append mode Marten draws ids before it begins
# the transaction that uses them, so some rows will be reported as late. In Quick mode none is.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.mt_events
    id: seq_id
    # Marten fills the ids of a failed transaction with these.
    pending: type <> 'tombstone'
    source: cursor
    cursor:
      start: beginning
    topic: orders
    key: stream_id
    payload: data
    event_id: id
    headers:
      type: type
      version: version
      tenant_id: tenant_id
