# Eventuate Tram's message table: id, destination, headers, payload, published, creation_time.
# Layout: postgres/2.initialize-database.sql in eventuate-foundation/eventuate-common.
# Records: MessageWithDestinationPublishingStrategy in Eventuate's CDC service.
#
# Turn off: the Eventuate CDC service. If it read the log, it left published at 0 in the rows that it sent:
# set those to 1 first, and drop its slot.
#
# This is for ids that the application makes. The variant with a dbid column leaves them to the CDC service.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: eventuate.message
    # Tram's ids start with the time, in hexadecimal.
    order_by: id
    pending: published = 0
    sent: published = 1
    topic_from: replace(destination, '$', '_DLR_')
    key: coalesce(headers::json ->> 'PARTITION_ID', id)
    # Tram's consumers expect the headers inside the value.
    payload: json_build_object('payload', payload::text, 'headers', headers::json)
