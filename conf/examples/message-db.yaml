# Message DB's store: global_position, position, time, stream_name, type, data, metadata, id.
# Layout: database/tables/messages.sql in message-db/message-db.
#
# Its own consumers may go on reading it. For a topic by category: topic_from: split_part(stream_name, '-', 1)

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: message_store.messages
    source: cursor
    cursor:
      start: beginning
    topic: orders
    key: stream_name
    # A NULL would be a tombstone.
    payload: coalesce(data, '{}')
    event_id: id
    headers_from: metadata
    headers:
      type: type
      position: position
