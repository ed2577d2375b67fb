-- A saga's participant, which may be in another database than the orchestrator.

-- Not in the inbox, whose window would end: an undo may come any time after its `do`.
CREATE TABLE outboxd.saga_commands (
    command_id  uuid CONSTRAINT saga_commands_pkey PRIMARY KEY,
    ok          boolean, -- null until it is answered
    result      jsonb,
    undone      boolean NOT NULL DEFAULT false,
    accepted_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- `undoes` is null for a `do`.
CREATE FUNCTION outboxd.saga_read_command(command jsonb, OUT id uuid, OUT undoes uuid)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    id := outboxd.saga_uuid('a command''s "command_id"', command ->> 'command_id');
    IF command ->> 'action' = 'undo' THEN
        undoes := outboxd.saga_uuid('an undo''s "undoes"', command ->> 'undoes');
    ELSIF command ->> 'action' IS DISTINCT FROM 'do' THEN
        PERFORM outboxd.reject('a command''s "action" must be "do" or "undo"');
    END IF;
    IF NOT outboxd.is_topic(command ->> 'reply_to') THEN
        PERFORM outboxd.reject('a command''s "reply_to" must be the name of a topic');
    END IF;
END $$;

CREATE FUNCTION outboxd.saga_emit_answer(command jsonb, ok boolean, result jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outboxd.emit(command ->> 'reply_to', command ->> 'saga_id',
                         jsonb_build_object('command_id', command -> 'command_id', 'ok', ok, 'result', result));
END $$;

CREATE FUNCTION outboxd.saga_answer(command jsonb, ok boolean, result jsonb DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    given record := outboxd.saga_read_command(command);
    stored outboxd.saga_commands;
BEGIN
    IF ok IS NULL THEN
        PERFORM outboxd.reject('ok must be true or false');
    END IF;
    -- The `do` before its undo, as in saga_accept.
    IF given.undoes IS NOT NULL AND ok THEN
        UPDATE outboxd.saga_commands c SET undone = true WHERE c.command_id = given.undoes;
    END IF;
    INSERT INTO outboxd.saga_commands AS c (command_id, ok, result) VALUES (given.id, ok, result)
    ON CONFLICT ON CONSTRAINT saga_commands_pkey DO UPDATE SET ok = ok, result = result WHERE c.ok IS NULL;
    IF NOT FOUND THEN
        -- The orchestrator may have acted on the first answer, so that one stands.
        SELECT * INTO stored FROM outboxd.saga_commands c WHERE c.command_id = given.id;
        IF stored.ok <> ok THEN
            PERFORM outboxd.reject('command %s has already been answered with ok = %s',
                                   given.id::text, stored.ok::text);
        END IF;
        result := stored.result;
    END IF;
    PERFORM outboxd.saga_emit_answer(command, ok, result);
END $$;

CREATE FUNCTION outboxd.saga_accept(command jsonb) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    given record := outboxd.saga_read_command(command);
    original outboxd.saga_commands;
    stored outboxd.saga_commands;
BEGIN
    IF given.undoes IS NOT NULL THEN
        -- This waits for a `do` that is at work, and leaves a refusal for one that has yet to come.
        INSERT INTO outboxd.saga_commands (command_id, ok, result)
        VALUES (given.undoes, false, '{"error": "its undo came first"}') ON CONFLICT DO NOTHING;
        SELECT * INTO original FROM outboxd.saga_commands c WHERE c.command_id = given.undoes FOR UPDATE;
    END IF;

    INSERT INTO outboxd.saga_commands (command_id) VALUES (given.id) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        SELECT * INTO stored FROM outboxd.saga_commands c WHERE c.command_id = given.id;
        IF stored.ok IS NOT NULL THEN
            PERFORM outboxd.saga_emit_answer(command, stored.ok, stored.result);
        END IF;
        RETURN false;
    END IF;

    IF NOT original.ok OR original.undone THEN
        PERFORM outboxd.saga_answer(command, true);
        RETURN false;
    END IF;
    RETURN true;
END $$;
