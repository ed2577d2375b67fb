-- The inbox: which messages each consumer has seen, and what it answered.

CREATE TYPE outboxd.message AS (
    id          text,
    topic       text,
    partition   int,
    "offset"    bigint,
    key         bytea,
    payload     bytea,
    headers     jsonb,
    "timestamp" timestamptz
);

CREATE FUNCTION outboxd.body(message outboxd.message) RETURNS jsonb LANGUAGE sql STABLE
RETURN convert_from((message).payload, 'UTF8')::jsonb;

CREATE TABLE outboxd.inbox (
    consumer   text COLLATE "C",
    message_id text COLLATE "C",
    expires_at timestamptz NOT NULL,
    response   jsonb,
    CONSTRAINT inbox_pkey PRIMARY KEY (consumer, message_id)
);

CREATE INDEX inbox_expiry ON outboxd.inbox (expires_at);

-- Senders choose the ids, so one that is too long for an index is stored as its hash.
CREATE FUNCTION outboxd.inbox_fit(message_id text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN octet_length(message_id) <= 1000 THEN message_id
            ELSE 'sha256:' || encode(sha256(convert_to(message_id, 'UTF8')), 'hex') END;

CREATE FUNCTION outboxd.inbox_claim(consumer text, message_id text, ttl interval DEFAULT '48 hours',
                                    OUT fresh boolean, OUT response jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    expired boolean;
BEGIN
    IF NOT outboxd.is_name(consumer) THEN
        PERFORM outboxd.reject_name('consumer');
    ELSIF coalesce(message_id, '') = '' THEN
        PERFORM outboxd.reject('message_id must not be null or empty');
    ELSIF (ttl > '0') IS NOT TRUE THEN
        PERFORM outboxd.reject('ttl must be positive, not %L', ttl::text);
    END IF;
    message_id := outboxd.inbox_fit(message_id);

    LOOP
        -- This waits for a concurrent claim to commit or roll back.
        INSERT INTO outboxd.inbox (consumer, message_id, expires_at)
        VALUES (consumer, message_id, clock_timestamp() + ttl) ON CONFLICT DO NOTHING;
        fresh := FOUND;
        EXIT WHEN fresh;

        SELECT i.response, i.expires_at <= clock_timestamp() INTO response, expired
        FROM outboxd.inbox i WHERE i.consumer = consumer AND i.message_id = message_id;
        EXIT WHEN NOT expired;

        response := NULL;
        DELETE FROM outboxd.inbox i
        WHERE i.consumer = consumer AND i.message_id = message_id AND i.expires_at <= clock_timestamp();
    END LOOP;
END $$;

CREATE FUNCTION outboxd.inbox_respond(consumer text, message_id text, response jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
BEGIN
    UPDATE outboxd.inbox i SET response = response
    WHERE i.consumer = consumer AND i.message_id = outboxd.inbox_fit(message_id);
    IF NOT FOUND THEN
        PERFORM outboxd.reject('consumer %L has not claimed message_id %L', consumer, message_id);
    END IF;
END $$;

-- What a record shares with its repeats. A CloudEvent's id is unique only within its source. A topic that is made
-- anew uses its offsets again, so only the timestamp tells a record from the one that had its place.
CREATE FUNCTION outboxd.inbox_identity(m outboxd.message) RETURNS text LANGUAGE sql STABLE
RETURN (m).topic || CASE
    WHEN coalesce((m).id, '') = '' THEN ' at ' || (m).partition::text || ':' || (m)."offset"::text
        || coalesce(' of ' || extract(epoch FROM (m)."timestamp")::text, '')
    WHEN (m).id = (m).headers ->> 'ce_id' AND (m).headers ? 'ce_source'
        THEN ' from ' || ((m).headers -> 'ce_source')::text || ' ' || (m).id
    ELSE ' id ' || (m).id END;

-- Claims all the messages in one statement, and gives the fresh ones in their order.
CREATE FUNCTION outboxd.inbox_claim_all(consumer text, messages outboxd.message[], ttl interval)
RETURNS outboxd.message[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    identities text[] COLLATE "C";
    claimed text[];
    is_claimed jsonb;
BEGIN
    IF NOT outboxd.is_name(consumer) THEN
        PERFORM outboxd.reject_name('consumer');
    ELSIF (ttl > '0') IS NOT TRUE THEN
        PERFORM outboxd.reject('ttl must be positive, not %L', ttl::text);
    END IF;
    identities := ARRAY(SELECT outboxd.inbox_fit(n.identity)
                        FROM (SELECT outboxd.inbox_identity(m) FROM unnest(messages) m OFFSET 0) n (identity));
    IF array_position(identities, NULL) IS NOT NULL THEN
        PERFORM outboxd.reject('each message needs a topic, and an id or else a partition and an offset');
    END IF;

    -- In sorted order, so that two batches that overlap cannot deadlock.
    WITH inserted AS (
        INSERT INTO outboxd.inbox AS i (consumer, message_id, expires_at)
        SELECT consumer, n.identity, moment + ttl FROM unnest(identities) n (identity)
        GROUP BY n.identity ORDER BY n.identity
        ON CONFLICT ON CONSTRAINT inbox_pkey
        DO UPDATE SET expires_at = excluded.expires_at, response = NULL WHERE i.expires_at <= moment
        RETURNING i.message_id)
    SELECT ARRAY(SELECT i.message_id FROM inserted i) INTO claimed;
    IF cardinality(claimed) = cardinality(messages) THEN
        RETURN messages;
    END IF;

    -- An object's keys are searched by halves, whereas a join of two arrays may be planned as a nested loop.
    is_claimed := jsonb_object(claimed, claimed);
    RETURN ARRAY(
        SELECT f.message
        FROM (SELECT DISTINCT ON (a.identity) a.message, a.place
              FROM (SELECT unnest(messages), unnest(identities), generate_series(1, cardinality(messages)))
                   a (message, identity, place)
              WHERE is_claimed ? a.identity ORDER BY a.identity, a.place) f
        ORDER BY f.place);
END $$;

-- The next two keep the caller's rights and search_path, because the handler is found and run with those.

CREATE FUNCTION outboxd.inbox_handler(handler text) RETURNS regproc LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_as pg_catalog.oid := pg_catalog.to_regprocedure(pg_catalog.concat(handler, '(outboxd.message)'));
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_proc p WHERE p.oid = found_as AND p.prokind = 'f' AND NOT p.proretset) THEN
        RAISE undefined_function USING
            MESSAGE = pg_catalog.format('there is no handler %s(outboxd.message)', handler),
            HINT = 'A handler is a function that takes one outboxd.message, and returns void or one value.';
    ELSIF NOT pg_catalog.has_function_privilege(found_as, 'EXECUTE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = pg_catalog.format('permission denied for handler %s', handler),
            HINT = pg_catalog.format('GRANT EXECUTE ON FUNCTION %s TO %I', found_as::regprocedure, current_user);
    END IF;
    RETURN found_as;
END $$;

-- Claims the messages, and calls the handler for each fresh one, in order and within that message's trace.
-- Any error undoes the whole batch. A message's `id` is null if its record has none.
CREATE FUNCTION outboxd.inbox_handle(consumer text, handler text, messages outboxd.message[],
                                     ttl interval DEFAULT '48 hours', OUT handled int, OUT repeated int)
LANGUAGE plpgsql AS $$
DECLARE
    callee regproc := outboxd.inbox_handler(handler);
    fresh outboxd.message[] := outboxd.inbox_claim_all(consumer, messages, ttl);
BEGIN
    -- One statement, so that it is planned once a batch. The CASE sets the trace before the call.
    EXECUTE pg_catalog.format($calls$
        SELECT pg_catalog.count(CASE
            WHEN pg_catalog.set_config('outboxd.traceparent', coalesce(m.headers ->> 'traceparent', ''), true)
              || pg_catalog.set_config('outboxd.tracestate', coalesce(m.headers ->> 'tracestate', ''), true) IS NOT NULL
            THEN %s(m) END)
        FROM pg_catalog.unnest($1) m $calls$, callee) USING fresh;
    PERFORM pg_catalog.set_config('outboxd.traceparent', '', true);
    PERFORM pg_catalog.set_config('outboxd.tracestate', '', true);
    handled := pg_catalog.cardinality(fresh);
    repeated := coalesce(pg_catalog.cardinality(messages), 0) - handled;
END $$;

CREATE FUNCTION outboxd.inbox_expire(batch int, moment timestamptz) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    expired int;
BEGIN
    DELETE FROM outboxd.inbox i
    WHERE i.ctid = ANY (ARRAY(SELECT d.ctid FROM outboxd.inbox d WHERE d.expires_at <= moment
                              ORDER BY d.expires_at LIMIT batch FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS expired = ROW_COUNT;
    RETURN expired;
END $$;
