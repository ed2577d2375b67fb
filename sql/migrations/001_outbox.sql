-- The outbox. The config entry `- table: outboxd.outbox` implies:
--
--     pending: dead_reason IS NULL
--     sent: delete
--     dead: dead_reason = $error
--     topic_from: topic
--     key: key
--     payload: payload
--     event_id: event_id
--     headers_from: headers
--
-- `id` and `order_by` are the primary key, as for any table. Sagas need `source: poll` with exactly this `sent`
-- and `dead`: they are how a saga learns that its command has reached Kafka, or has not.
--
-- Throughout these files:
--  * A function that an application calls runs as the schema's owner, so the application needs no right to a table.
--  * A bare name in a function is a variable. Columns go by their table's alias.
--  * Time is clock_timestamp(), read after any wait for a lock: now() stands still in a long transaction.
--    It is kept in a variable, since an index cannot be searched for the result of a volatile function.

CREATE FUNCTION outboxd.reject(message text, VARIADIC arguments text[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = format(message, VARIADIC arguments);
END $$;

-- These two have no search_path of their own, so that they are inlined into their callers, which do.
-- A name fits an index entry even beside another.
CREATE FUNCTION outboxd.is_name(name text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce(octet_length(name) BETWEEN 1 AND 1000, false);

CREATE FUNCTION outboxd.is_topic(name text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN coalesce(name COLLATE "C" ~ '^[A-Za-z0-9._-]+$' AND length(name) <= 249 AND name NOT IN ('.', '..'), false);

CREATE FUNCTION outboxd.reject_name(argument text) RETURNS void LANGUAGE sql
RETURN outboxd.reject('%s must be text of 1 to 1000 bytes', argument);

CREATE FUNCTION outboxd.reject_topic(argument text, name text) RETURNS void LANGUAGE sql
RETURN outboxd.reject('%s must be 1 to 249 of A-Z, a-z, 0-9, ".", "_" and "-", not %L', argument, name);

-- Holds only what is to go now, so a poll reads nothing that it cannot send.
CREATE TABLE outboxd.outbox (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    event_id    uuid NOT NULL DEFAULT gen_random_uuid(),
    topic       text NOT NULL,
    key         text,
    payload     jsonb,
    headers     jsonb,
    created_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    saga_run    bigint, -- set on a saga's commands
    dead_reason text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- Events wait here for their time. With `deliver_at <= now()` in `pending` instead, each poll would pass over all
-- of them, and the relay could keep no floor under the id, since an old row could come due at any moment.
CREATE TABLE outboxd.scheduled (
    deliver_at timestamptz,
    id         bigint GENERATED ALWAYS AS IDENTITY,
    event_id   uuid NOT NULL,
    topic      text NOT NULL,
    key        text,
    payload    jsonb,
    headers    jsonb,
    PRIMARY KEY (deliver_at, id)
);

-- The dead letter has all of the row, so the row can go. It is marked first so that it does not pass for sent.
CREATE FUNCTION outboxd.outbox_drop_dead() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM outboxd.outbox o WHERE o.id = NEW.id;
    RETURN NULL;
END $$;

CREATE TRIGGER drop_dead AFTER UPDATE OF dead_reason ON outboxd.outbox
    FOR EACH ROW WHEN (NEW.dead_reason IS NOT NULL) EXECUTE FUNCTION outboxd.outbox_drop_dead();

-- Adds the transaction's trace to headers that have none of their own.
CREATE FUNCTION outboxd.with_trace(headers jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parent text := nullif(current_setting('outboxd.traceparent', true), '');
    state text := nullif(current_setting('outboxd.tracestate', true), '');
BEGIN
    headers := nullif(headers, 'null');
    IF jsonb_typeof(headers) <> 'object' THEN
        PERFORM outboxd.reject('headers must be a JSON object, not a JSON %s', jsonb_typeof(headers));
    END IF;
    IF parent IS NULL OR headers ? 'traceparent' THEN
        RETURN headers;
    END IF;
    RETURN jsonb_strip_nulls(jsonb_build_object('traceparent', parent, 'tracestate', state)) || coalesce(headers, '{}');
END $$;

CREATE FUNCTION outboxd.emit(topic text, key text, payload jsonb, headers jsonb DEFAULT NULL,
                             deliver_at timestamptz DEFAULT NULL) RETURNS uuid
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event uuid := gen_random_uuid();
BEGIN
    IF NOT outboxd.is_topic(topic) THEN
        PERFORM outboxd.reject_topic('topic', topic);
    ELSIF deliver_at = 'infinity' THEN
        PERFORM outboxd.reject('deliver_at must be a time that will come, not infinity');
    END IF;
    headers := outboxd.with_trace(headers);
    IF deliver_at > clock_timestamp() THEN
        INSERT INTO outboxd.scheduled (deliver_at, event_id, topic, key, payload, headers)
        VALUES (deliver_at, event, topic, key, payload, headers);
    ELSE
        INSERT INTO outboxd.outbox (event_id, topic, key, payload, headers)
        VALUES (event, topic, key, payload, headers);
    END IF;
    RETURN event;
END $$;

CREATE FUNCTION outboxd.release_scheduled(batch int, moment timestamptz) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    released int;
BEGIN
    -- One relay at a time, so that the events of a key keep the order of their times.
    IF NOT pg_try_advisory_xact_lock('outboxd.scheduled'::regclass::int, 0) THEN
        RETURN 0;
    END IF;
    WITH due AS (
        DELETE FROM outboxd.scheduled s
        WHERE s.ctid = ANY (ARRAY(SELECT d.ctid FROM outboxd.scheduled d WHERE d.deliver_at <= moment
                                  ORDER BY d.deliver_at, d.id LIMIT batch FOR UPDATE SKIP LOCKED))
        RETURNING s.*)
    INSERT INTO outboxd.outbox (event_id, topic, key, payload, headers)
    SELECT d.event_id, d.topic, d.key, d.payload, d.headers FROM due d ORDER BY d.deliver_at, d.id;
    GET DIAGNOSTICS released = ROW_COUNT;
    RETURN released;
END $$;
