-- Where each inbox is in each partition, written in the transaction of its handler. Kafka forgets a group's offsets.

CREATE TABLE outboxd.inbox_places (
    consumer       text COLLATE "C",
    topic          text COLLATE "C",
    partition      int,
    reading        text NOT NULL,   -- names one unbroken pass over the partition; the group's offsets carry it too
    next_offset    bigint NOT NULL, -- negative for the oldest record
    -- The last record before that, by which the topic is told from a new one of its name. A negative offset for none.
    witness_offset bigint NOT NULL,
    witness_time   bigint NOT NULL,
    witness_hash   bigint NOT NULL,
    CONSTRAINT inbox_places_pkey PRIMARY KEY (consumer, topic, partition)
) WITH (fillfactor = 50);

CREATE FUNCTION outboxd.inbox_place(consumer text, topic text, partition int) RETURNS SETOF outboxd.inbox_places
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM outboxd.inbox_places p WHERE (p.consumer, p.topic, p.partition) = ($1, $2, $3)
$$;

-- These two take a JSON array of the table's rows.

CREATE FUNCTION outboxd.inbox_start(consumer text, places json) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO outboxd.inbox_places
    SELECT consumer, n.topic, n.partition, n.reading, n.next_offset, n.witness_offset, n.witness_time, n.witness_hash
    FROM json_populate_recordset(NULL::outboxd.inbox_places, places) n
    ON CONFLICT ON CONSTRAINT inbox_places_pkey DO UPDATE
    SET reading = excluded.reading, next_offset = excluded.next_offset, witness_offset = excluded.witness_offset,
        witness_time = excluded.witness_time, witness_hash = excluded.witness_hash;
END $$;

-- A daemon that has been replaced may still be in the topic as it was, so it cannot move a later reading.
CREATE FUNCTION outboxd.inbox_advance(consumer text, places json) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    UPDATE outboxd.inbox_places p
    SET next_offset = n.next_offset, witness_offset = n.witness_offset, witness_time = n.witness_time,
        witness_hash = n.witness_hash
    FROM json_populate_recordset(NULL::outboxd.inbox_places, places) n
    WHERE (p.consumer, p.topic, p.partition, p.reading) = (consumer, n.topic, n.partition, n.reading);
END $$;

SELECT outboxd.grant_to_relays('inbox_place', 'inbox_start', 'inbox_advance');
