# The table of Debezium's outbox event router: id, aggregatetype, aggregateid, type, payload.
# Layout: transformations/outbox-event-router.adoc in the documentation of debezium/debezium.
#
# Turn off: the connector. Keep its slot and publication, and outboxd goes on from where it stopped.
# The connector must have used pgoutput. With no connector to replace, write only "backfill: true" under wal.
#
# The rows have no order and no state, and the Quarkus extension deletes each in the transaction that
# inserts it, so this reads the log. The router sends `type` only when asked to: add "headers: {type: type}".

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.outboxevent
    source: wal
    wal:
      slot: debezium
      publication: dbz_publication
    topic_prefix: outbox.event.
    topic_from: aggregatetype
    # As StringConverter sends them. After JsonConverter without schemas, write to_json(aggregateid)
    # and coalesce(to_json(payload::text), 'null'), or keys will change partition.
    key: aggregateid
    payload: payload
