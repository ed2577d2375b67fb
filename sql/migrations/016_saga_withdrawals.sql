-- An operator's refusal must not race with the command that it answers, nor an undo with its `do`.

ALTER TABLE outboxd.saga_commands ADD withdrawn boolean NOT NULL DEFAULT false;

CREATE OR REPLACE VIEW outboxd.sagas AS
SELECT r.saga, r.saga_id, r.state, d.steps[r.position].name AS step, r.command_id,
       coalesce(r.last_error, r.cause) AS last_error, r.started_at, r.finished_at,
       r.waiting_for, r.failures, r.due_at, r.progressed_at,
       r.finished_at IS NULL AND outboxd.saga_is_stuck(r.progressed_at) AS stuck,
       r.input, r.results, r.id AS number, d.steps[r.position].topic, d.reply_to
FROM outboxd.saga_runs r JOIN outboxd.saga_definitions d ON d.id = r.definition;

-- Those of the definitions that are the latest, or in use. `step` is null for the replies.
CREATE FUNCTION outboxd.saga_topics() RETURNS TABLE (saga text, step text, topic text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT d.saga, t.name, t.topic
    FROM outboxd.saga_definitions d,
         LATERAL (SELECT s.name, s.topic FROM unnest(d.steps) s UNION ALL SELECT NULL, d.reply_to) t
    WHERE d.id IN (SELECT max(l.id) FROM outboxd.saga_definitions l GROUP BY l.saga
                   UNION SELECT r.definition FROM outboxd.saga_runs r WHERE r.finished_at IS NULL)
    ORDER BY 1, 2, 3
$$;

-- Leaves a refusal, unless this database has accepted the command. It is never forgotten, as dead letters never expire.
CREATE FUNCTION outboxd.saga_withdraw(id uuid) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO outboxd.saga_commands (command_id, ok, result, withdrawn, accepted_at)
    VALUES (id, false, '{"error": "an operator withdrew it"}', true, 'infinity') ON CONFLICT DO NOTHING;
END;

CREATE FUNCTION outboxd.saga_is_withdrawn(id uuid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM outboxd.saga_commands c WHERE c.command_id = id AND c.withdrawn);

-- A withdrawal is the command itself with one more member, so that any participant can answer it.
CREATE OR REPLACE FUNCTION outboxd.saga_send(run outboxd.saga_runs, plan outboxd.saga_definitions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step outboxd.saga_step := plan.steps[run.position];
    is_retry boolean := run.waiting_for IS NOT NULL;
    withdrawal jsonb := '{}';
BEGIN
    run.command_id := coalesce(run.command_id, gen_random_uuid());
    run.event_id := gen_random_uuid();
    run.waiting_for := 'outbox';
    run.due_at := NULL;
    IF run.state = 'running' THEN
        run.do_ids[run.position] := run.command_id;
    END IF;
    IF is_retry THEN
        INSERT INTO outboxd.tallies (saga, what) VALUES (run.saga, 'retried');
        IF outboxd.saga_is_withdrawn(run.command_id) THEN
            withdrawal := '{"withdrawn": true}';
        END IF;
    END IF;

    INSERT INTO outboxd.outbox (event_id, topic, key, headers, saga_run, payload)
    VALUES (run.event_id, step.topic, run.saga_id, run.headers, run.id, withdrawal || jsonb_build_object(
        'command_id', run.command_id, 'saga', run.saga, 'saga_id', run.saga_id, 'step', step.name,
        'action', outboxd.saga_action(run.state),
        'undoes', CASE WHEN run.state = 'compensating' THEN run.do_ids[run.position] END,
        'reply_to', plan.reply_to, 'input', run.input, 'results', run.results));
    PERFORM outboxd.saga_note(run, CASE WHEN is_retry THEN 'sent again' ELSE 'sent' END), outboxd.saga_store(run);
END $$;

-- For a dead letter's payload: false if it is a command that must not be carried out any more.
CREATE FUNCTION outboxd.saga_may_replay(command jsonb) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    id uuid := substring(command ->> 'command_id' FROM '^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$');
    run outboxd.saga_runs;
BEGIN
    SELECT * INTO run FROM outboxd.saga_runs r WHERE r.command_id = id FOR UPDATE;
    IF outboxd.saga_is_withdrawn(id) AND NOT (FOUND AND command ? 'withdrawn') THEN
        RETURN false;
    ELSIF FOUND THEN
        PERFORM outboxd.saga_note(run, 'replayed');
    END IF;
    RETURN true;
END $$;

-- How many copies of the awaited command were sent and not dead-lettered, or were replayed.
CREATE FUNCTION outboxd.saga_live_copies(run outboxd.saga_runs) RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT count(*) FILTER (WHERE l.event IN ('sent', 'sent again', 'replayed', 'perhaps replayed'))
             - count(*) FILTER (WHERE l.event = 'dead-lettered')
        FROM outboxd.saga_log l WHERE l.run = (saga_live_copies.run).id
                                  AND l.command_id = (saga_live_copies.run).command_id);

DROP FUNCTION outboxd.saga_resolve;

-- Answers in the participant's stead. With `step`, it fails if the saga has moved on to another meanwhile.
-- False if the participant has the last word: the pivot has no undo, and may have reached it.
CREATE FUNCTION outboxd.saga_resolve(saga_id text, ok boolean, result jsonb DEFAULT NULL, saga text DEFAULT NULL,
                                     step text DEFAULT NULL, force boolean DEFAULT false,
                                     missing_topics text[] DEFAULT '{}') RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    run outboxd.saga_runs := outboxd.saga_lock_unfinished(saga_id, saga);
    plan outboxd.saga_definitions := outboxd.saga_plan(run);
    awaited outboxd.saga_step := plan.steps[run.position];
    unsent bigint := 0;
    reason text;
BEGIN
    IF ok IS NULL THEN
        PERFORM outboxd.reject('ok must be true or false');
    ELSIF step <> awaited.name THEN
        PERFORM outboxd.reject('saga %L is at step %L, not %L', saga_id, awaited.name, step);
    ELSIF NOT ok AND (run.state = 'compensating' OR awaited.stage = 'after') THEN
        -- It keeps its id, or the participant could carry out both this one and the next.
        run.event_id := NULL;
        run.failures := run.failures + 1;
        run.last_error := outboxd.saga_blame(run, awaited, 'was refused: an operator said so');
        PERFORM outboxd.saga_note(run, 'refused', 'an operator said so'), outboxd.saga_back_off(run, awaited);
        RETURN true;
    END IF;

    IF NOT ok THEN
        PERFORM outboxd.saga_withdraw(run.command_id);
    END IF;
    IF NOT ok AND NOT awaited.compensate THEN
        DELETE FROM outboxd.outbox o WHERE o.saga_run = run.id AND o.payload ->> 'command_id' = run.command_id::text;
        GET DIAGNOSTICS unsent = ROW_COUNT;
    END IF;
    IF NOT ok AND awaited.stage = 'pivot' THEN
        IF (SELECT c.ok FROM outboxd.saga_commands c WHERE c.command_id = run.command_id) THEN
            PERFORM outboxd.reject('step %L of saga %L has been carried out, and cannot be undone', awaited.name, saga_id);
        END IF;
        -- The timers may have yet to learn that it was dead-lettered.
        DELETE FROM outboxd.saga_receipts c WHERE c.event_id = run.event_id AND c.dead_reason IS NOT NULL
        RETURNING c.dead_reason INTO reason;
        IF FOUND THEN
            PERFORM outboxd.saga_note(run, 'dead-lettered', reason);
        END IF;
        -- A row that was still in the outbox may be in Kafka too, unless its topic does not exist.
        IF force IS NOT TRUE
           AND outboxd.saga_live_copies(run) > (CASE WHEN awaited.topic = ANY (missing_topics) THEN unsent ELSE 0 END) THEN
            run.last_error := outboxd.saga_blame(run, awaited, 'was withdrawn, and its participant has yet to agree');
            PERFORM outboxd.saga_note(run, 'withdrawn', 'an operator said so'), outboxd.saga_send(run, plan);
            RETURN false;
        END IF;
    END IF;
    PERFORM outboxd.saga_on_answer(run, ok, result, by_operator => true);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION outboxd.saga_accept(command jsonb) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    given record := outboxd.saga_read_command(command);
    original outboxd.saga_commands;
    stored outboxd.saga_commands;
BEGIN
    IF given.undoes IS NOT NULL THEN
        -- This waits for the transaction of a `do`, and leaves a refusal for one that has yet to come.
        INSERT INTO outboxd.saga_commands (command_id, ok, result, accepted_at)
        VALUES (given.undoes, false, '{"error": "its undo came first"}', 'infinity') ON CONFLICT DO NOTHING;
        SELECT * INTO original FROM outboxd.saga_commands c WHERE c.command_id = given.undoes FOR UPDATE;
        -- The `do` is still at work. An undo that meets silence is sent again.
        IF original.ok IS NULL AND NOT EXISTS (SELECT FROM outboxd.saga_commands c WHERE c.command_id = given.id) THEN
            RETURN false;
        END IF;
    ELSIF command @> '{"withdrawn": true}' THEN
        PERFORM outboxd.saga_withdraw(given.id);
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

-- The dead letters of commands that were refused before this migration may still be open.
SELECT outboxd.saga_withdraw(l.command_id) FROM outboxd.saga_log l
WHERE l.event = 'refused' AND l.detail = 'an operator said so' AND l.action = 'do' AND l.command_id IS NOT NULL;

-- Nor were replays recorded.
SELECT outboxd.saga_note(r, 'perhaps replayed', 'before the upgrade')
FROM outboxd.saga_runs r JOIN outboxd.saga_definitions d ON d.id = r.definition
WHERE r.state = 'running' AND d.steps[r.position].stage = 'pivot'
  AND EXISTS (SELECT FROM outboxd.saga_log l
              WHERE l.run = r.id AND l.command_id = r.command_id AND l.event = 'dead-lettered');

SELECT outboxd.grant_to_relays('saga_topics', 'saga_may_replay', 'saga_resolve');
