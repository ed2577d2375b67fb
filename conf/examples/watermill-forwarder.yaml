# Watermill's PostgreSQL queue, when it is written through forwarder.Publisher: each payload is an envelope.
# Layout: components/forwarder/envelope.go in ThreeDotsLabs/watermill.
#
# Turn off: the Forwarder. The application keeps its forwarder.Publisher.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.watermill_forwarder_topic
    # A delayed message waits until it is due.
    pending: >-
      NOT acked AND ((metadata ->> '_watermill_delayed_until')::timestamptz > now()) IS NOT TRUE
    sent: acked = true
    topic_from: payload ->> 'destination_topic'
    key: payload -> 'metadata' ->> 'partition_key'
    payload: decode(payload ->> 'payload', 'base64')
    event_id: payload ->> 'uuid'
    headers_from: payload -> 'metadata'
    headers:
      _watermill_message_uuid: payload ->> 'uuid'
