# django-outbox-pattern's published table: id, version, destination, body, added, expires_at, retry, status, headers.
# Layout: models.py and choices.py in juntossomosmais/django-outbox-pattern.
#
# Turn off: "manage.py publish". It skipped rows past expires_at, and this sends them: to skip them too,
# add "AND expires_at >= now()" to pending.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: public.published
    order_by: added
    # 1 is scheduled, 2 succeeded and -1 failed.
    pending: status = 1
    sent: status = 2
    dead: status = -1
    # A STOMP destination such as /topic/orders.v1 becomes the topic orders.v1.
    topic_from: regexp_replace(destination, '^.*/', '')
    key: body ->> 'id'
    payload: body
    headers_from: headers
