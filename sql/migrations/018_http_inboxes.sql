-- An inbox that posts its records. A call lies between two transactions, so its record is claimed only afterwards.

-- A `do` that never got an answer, and whose undo has come. It is not posted again.
ALTER TABLE outboxd.saga_commands ADD abandoned boolean NOT NULL DEFAULT false;

-- Like saga_accept, but also true for a command that was accepted and has no answer: only another call can get one.
CREATE FUNCTION outboxd.saga_accept_call(command jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given record := outboxd.saga_read_command(command);
    is_undone boolean;
BEGIN
    UPDATE outboxd.saga_commands c SET abandoned = true WHERE c.command_id = given.undoes AND c.ok IS NULL
    RETURNING c.undone INTO is_undone;
    IF FOUND THEN
        INSERT INTO outboxd.saga_commands (command_id, ok) VALUES (given.id, nullif(is_undone, false)) ON CONFLICT DO NOTHING;
    END IF;
    IF outboxd.saga_accept(command) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM outboxd.saga_commands c WHERE c.command_id = given.id AND c.ok IS NULL AND NOT c.abandoned);
END $$;

-- Whether a claim would be fresh. It leaves none.
CREATE FUNCTION outboxd.inbox_is_fresh(consumer text, m outboxd.message) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    identity text := outboxd.inbox_fit(outboxd.inbox_identity(m));
    is_fresh boolean;
BEGIN
    IF NOT EXISTS (SELECT FROM outboxd.inbox i WHERE i.consumer = consumer AND i.message_id = identity) THEN
        RETURN true;
    END IF;
    BEGIN
        is_fresh := cardinality(outboxd.inbox_claim_all(consumer, ARRAY[m], '1 second')) = 1;
        RAISE SQLSTATE 'OB000';
    EXCEPTION WHEN SQLSTATE 'OB000' THEN
        RETURN is_fresh;
    END;
END $$;

-- The same for a record and its repeats. The contents count only where they are what tells events apart.
CREATE FUNCTION outboxd.inbox_call_key(consumer text, m outboxd.message) RETURNS uuid LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(jsonb_build_array(
    consumer, outboxd.inbox_identity(m),
    substr(outboxd.inbox_sighting(m), CASE WHEN outboxd.inbox_sighting(m) LIKE '%:stored' THEN 1 ELSE 17 END))::text,
    'UTF8')), 'hex'), 32)::uuid;

CREATE FUNCTION outboxd.inbox_enter_trace(m outboxd.message) RETURNS text LANGUAGE sql
RETURN set_config('outboxd.traceparent', coalesce((m).headers ->> 'traceparent', ''), true)
    || set_config('outboxd.tracestate', coalesce((m).headers ->> 'tracestate', ''), true);

-- A row for each message: its Idempotency-Key, or its own fault, or neither if there is nothing to post.
CREATE FUNCTION outboxd.inbox_begin_calls(consumer text, messages outboxd.message[], ttl interval, is_saga boolean)
RETURNS TABLE (key text, fault text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    m outboxd.message;
BEGIN
    FOREACH m IN ARRAY messages LOOP
        key := NULL;
        fault := NULL;
        BEGIN
            IF NOT outboxd.inbox_is_fresh(consumer, m) THEN
                NULL;
            ELSIF NOT is_saga THEN
                key := outboxd.inbox_call_key(consumer, m);
            ELSE
                PERFORM outboxd.inbox_enter_trace(m);
                IF outboxd.saga_accept_call(outboxd.body(m)) THEN
                    key := outboxd.body(m) ->> 'command_id';
                ELSE
                    PERFORM outboxd.inbox_claim_all(consumer, ARRAY[m], ttl);
                END IF;
            END IF;
        EXCEPTION
            WHEN SQLSTATE 'OB001' OR SQLSTATE 'OB002' THEN fault := 'it may be a repeat of a record from before the upgrade';
            WHEN invalid_parameter_value THEN fault := SQLERRM;
            WHEN data_exception OR statement_too_complex THEN fault := 'a command must be JSON';
        END;
        RETURN NEXT;
    END LOOP;
END $$;

-- Takes an array of one message. `status` is null unless that is a saga's command.
CREATE FUNCTION outboxd.inbox_end_call(consumer text, messages outboxd.message[], ttl interval, status int, body bytea)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    command jsonb;
    result jsonb;
    is_ok boolean;
BEGIN
    PERFORM outboxd.inbox_claim_all(consumer, messages, ttl);
    IF status IS NULL THEN
        RETURN;
    END IF;
    BEGIN
        result := convert_from(body, 'UTF8')::jsonb;
    EXCEPTION WHEN data_exception OR statement_too_complex THEN
        NULL;
    END;
    IF status >= 300 AND result IS NULL THEN
        result := jsonb_build_object('error', 'status ' || status);
    END IF;
    command := outboxd.body(messages[1]);
    -- Another daemon may have had an answer first, and that one stands.
    SELECT c.ok INTO is_ok FROM outboxd.saga_commands c WHERE c.command_id = (command ->> 'command_id')::uuid;
    PERFORM outboxd.inbox_enter_trace(messages[1]), outboxd.saga_answer(command, coalesce(is_ok, status < 300), result);
END $$;

SELECT outboxd.grant_to_relays('inbox_begin_calls', 'inbox_end_call');

CREATE OR REPLACE FUNCTION outboxd.grant_relay(role text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outboxd.grant_use(role);
    PERFORM outboxd.grant_functions(role,
        'run_timers', 'figures', 'saga_retry', 'saga_resolve', 'saga_topics', 'saga_may_replay', 'inbox_owner',
        'inbox_handle', 'inbox_handler', 'inbox_claim_all', 'inbox_recall', 'inbox_end_recall',
        'inbox_place', 'inbox_start', 'inbox_advance', 'inbox_begin_calls', 'inbox_end_call');
    EXECUTE format('GRANT SELECT, UPDATE, DELETE ON outboxd.outbox TO %I', role);
END $$;
