# CAP's published table: Id, Version, Name, Content, Retries, Added, ExpiresAt, StatusName.
# Layout: DotNetCore.CAP.PostgreSql in dotnetcore/CAP. Records: ITransport.Kafka.cs there.
#
# Turn off: CAP's own sending, which has no switch. Wrap its IDispatcher so that EnqueueToPublish does
# nothing, and set FailedRetryCount to 0, or its retry processor sends rows that have waited a few minutes.
# That setting ends the retries of CAP's subscribers too. Delayed messages stay CAP's to send.

postgres: ${OUTBOXD_POSTGRES:-postgresql://outboxd@localhost/shop}
kafka:
  brokers: ${OUTBOXD_KAFKA:-localhost:9092}

outboxes:
  - table: cap.published
    pending: >-
      "StatusName" = 'Scheduled'
    # CAP's collector deletes a row once it has expired.
    sent: >-
      "StatusName" = 'Succeeded', "ExpiresAt" = now() + interval '1 day'
    dead: >-
      "StatusName" = 'Failed', "ExpiresAt" = now() + interval '15 days'
    topic_from: Name
    key: coalesce(nullif("Content"::json -> 'Headers' ->> 'cap-kafka-key', ''), "Id"::text)
    payload: nullif(("Content"::json -> 'Value')::text, 'null')
    headers_from: >-
      "Content"::json -> 'Headers'
