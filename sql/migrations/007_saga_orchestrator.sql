-- The orchestrator. A saga is one row, and all that happens to it happens under that row's lock: a function here
-- takes the locked row, decides, and ends in saga_store().

CREATE TABLE outboxd.saga_runs (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    saga          text COLLATE "C" NOT NULL,
    saga_id       text COLLATE "C" NOT NULL,
    definition    bigint NOT NULL, -- no foreign key, which would have every start lock the same row
    input         jsonb,
    headers       jsonb,           -- of every command: the starter's trace
    results       jsonb NOT NULL DEFAULT '{}',
    do_ids        uuid[] NOT NULL DEFAULT '{}', -- by position, for `undoes`
    state         text NOT NULL DEFAULT 'running',
    position      int,             -- of the step that is being done or undone
    -- outbox: the command has yet to reach Kafka.   reply: it has, and times out at due_at.
    -- retry: it goes again at due_at.               operator: it was dead-lettered.
    waiting_for   text,
    command_id    uuid,            -- the only command whose reply counts; null once that has been refused
    event_id      uuid,            -- of that command's latest copy
    failures      int NOT NULL DEFAULT 0, -- of this step
    due_at        timestamptz,
    last_error    text,            -- of this step
    cause         text,            -- of the compensation
    started_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    progressed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at   timestamptz,
    UNIQUE (saga_id, saga)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);

-- No finished saga is in any of these.
CREATE UNIQUE INDEX saga_runs_awaiting ON outboxd.saga_runs (command_id) WHERE command_id IS NOT NULL;
CREATE INDEX saga_runs_due ON outboxd.saga_runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX saga_runs_unfinished ON outboxd.saga_runs (id) WHERE finished_at IS NULL;

CREATE TABLE outboxd.saga_log (
    run        bigint,
    id         bigint GENERATED ALWAYS AS IDENTITY,
    at         timestamptz NOT NULL DEFAULT clock_timestamp(),
    event      text NOT NULL,
    position   int,
    action     text,
    command_id uuid,
    detail     text,
    PRIMARY KEY (run, id)
);

CREATE FUNCTION outboxd.saga_action(state text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE state WHEN 'running' THEN 'do' WHEN 'compensating' THEN 'undo' END;

CREATE FUNCTION outboxd.saga_is_stuck(progressed_at timestamptz) RETURNS boolean LANGUAGE sql STABLE
RETURN progressed_at <= statement_timestamp() - interval '5 minutes';

CREATE VIEW outboxd.sagas AS
SELECT r.saga, r.saga_id, r.state, d.steps[r.position].name AS step, r.command_id,
       coalesce(r.last_error, r.cause) AS last_error, r.started_at, r.finished_at,
       r.waiting_for, r.failures, r.due_at, r.progressed_at,
       r.finished_at IS NULL AND outboxd.saga_is_stuck(r.progressed_at) AS stuck,
       r.input, r.results, r.id AS number
FROM outboxd.saga_runs r JOIN outboxd.saga_definitions d ON d.id = r.definition;

CREATE VIEW outboxd.saga_timeline AS
SELECT r.saga, r.saga_id, l.id AS number, l.at, l.event, d.steps[l.position].name AS step, l.action, l.command_id,
       l.detail
FROM outboxd.saga_log l
JOIN outboxd.saga_runs r ON r.id = l.run
JOIN outboxd.saga_definitions d ON d.id = r.definition;

CREATE FUNCTION outboxd.saga_note(run outboxd.saga_runs, event text, detail text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO outboxd.saga_log (run, event, position, action, command_id, detail)
    VALUES (run.id, event, run.position, CASE WHEN run.position > 0 THEN outboxd.saga_action(run.state) END,
            run.command_id, detail);
END $$;

CREATE FUNCTION outboxd.saga_store(run outboxd.saga_runs) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE outboxd.saga_runs r
    SET results = run.results, do_ids = run.do_ids, state = run.state, position = run.position,
        waiting_for = run.waiting_for, command_id = run.command_id, event_id = run.event_id,
        failures = run.failures, due_at = run.due_at, last_error = run.last_error, cause = run.cause,
        progressed_at = run.progressed_at, finished_at = run.finished_at
    WHERE r.id = run.id;
END $$;

CREATE FUNCTION outboxd.saga_plan(run outboxd.saga_runs) RETURNS outboxd.saga_definitions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT d FROM outboxd.saga_definitions d WHERE d.id = run.definition);
END $$;

-- Sends the step's command: the awaited one again if there is one, and otherwise a new one.
CREATE FUNCTION outboxd.saga_send(run outboxd.saga_runs, plan outboxd.saga_definitions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step outboxd.saga_step := plan.steps[run.position];
    is_retry boolean := run.waiting_for IS NOT NULL;
BEGIN
    run.command_id := coalesce(run.command_id, gen_random_uuid());
    run.event_id := gen_random_uuid();
    run.waiting_for := 'outbox';
    run.due_at := NULL;
    IF run.state = 'running' THEN
        run.do_ids[run.position] := run.command_id;
    END IF;

    INSERT INTO outboxd.outbox (event_id, topic, key, headers, saga_run, payload)
    VALUES (run.event_id, step.topic, run.saga_id, run.headers, run.id, jsonb_build_object(
        'command_id', run.command_id, 'saga', run.saga, 'saga_id', run.saga_id, 'step', step.name,
        'action', outboxd.saga_action(run.state),
        'undoes', CASE WHEN run.state = 'compensating' THEN run.do_ids[run.position] END,
        'reply_to', plan.reply_to, 'input', run.input, 'results', run.results));
    IF is_retry THEN
        INSERT INTO outboxd.tallies (saga, what) VALUES (run.saga, 'retried');
    END IF;
    PERFORM outboxd.saga_note(run, CASE WHEN is_retry THEN 'sent again' ELSE 'sent' END), outboxd.saga_store(run);
END $$;

-- Goes to the step at `target`, or when compensating to the last one up to there that has an undo. Past either
-- end, the saga is finished.
CREATE FUNCTION outboxd.saga_go_to(run outboxd.saga_runs, plan outboxd.saga_definitions, target int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WHILE run.state = 'compensating' AND target >= 1 AND NOT plan.steps[target].compensate LOOP
        target := target - 1;
    END LOOP;
    run.waiting_for := NULL;
    run.command_id := NULL;
    run.event_id := NULL;
    run.due_at := NULL;
    run.last_error := NULL;
    run.failures := 0;
    run.progressed_at := clock_timestamp();

    IF target BETWEEN 1 AND cardinality(plan.steps) THEN
        run.position := target;
        PERFORM outboxd.saga_send(run, plan);
        RETURN;
    END IF;
    run.position := NULL;
    run.state := CASE run.state WHEN 'running' THEN 'completed' ELSE 'compensated' END;
    run.finished_at := run.progressed_at;
    INSERT INTO outboxd.tallies (saga, what, seconds)
    VALUES (run.saga, run.state, extract(epoch FROM run.finished_at - run.started_at));
    PERFORM outboxd.saga_note(run, run.state), outboxd.saga_store(run);
END $$;

CREATE FUNCTION outboxd.saga_compensate(run outboxd.saga_runs, plan outboxd.saga_definitions, target int) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    run.state := 'compensating';
    run.cause := run.last_error;
    PERFORM outboxd.saga_go_to(run, plan, target);
END $$;

-- The wait doubles with each failure. Jitter takes up to half of it off, so that sagas that failed together part.
CREATE FUNCTION outboxd.saga_back_off(run outboxd.saga_runs, step outboxd.saga_step) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seconds float8 := least(extract(epoch FROM step.backoff) * 2 ^ least(run.failures - 1, 40),
                            extract(epoch FROM step.max_backoff));
BEGIN
    run.waiting_for := 'retry';
    run.due_at := clock_timestamp() + make_interval(secs => seconds * (1 - random() / 2));
    PERFORM outboxd.saga_store(run);
END $$;

CREATE FUNCTION outboxd.saga_blame(run outboxd.saga_runs, step outboxd.saga_step, what text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE (run).state WHEN 'compensating' THEN 'the undo of ' ELSE '' END || (step).name || ' ' || what;

CREATE FUNCTION outboxd.saga_on_answer(run outboxd.saga_runs, ok boolean, result jsonb, by_operator boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan outboxd.saga_definitions := outboxd.saga_plan(run);
    step outboxd.saga_step := plan.steps[run.position];
    reason text := CASE WHEN by_operator THEN 'an operator said so' WHEN NOT ok THEN left(result ->> 'error', 500) END;
BEGIN
    PERFORM outboxd.saga_note(run, CASE WHEN ok THEN 'ok' ELSE 'refused' END, reason);
    IF ok AND run.state = 'running' THEN
        run.results := run.results || jsonb_build_object(step.name, result);
        PERFORM outboxd.saga_go_to(run, plan, run.position + 1);
        RETURN;
    ELSIF ok THEN
        PERFORM outboxd.saga_go_to(run, plan, run.position - 1);
        RETURN;
    END IF;

    run.failures := run.failures + 1;
    run.last_error := outboxd.saga_blame(run, step, 'was refused' || coalesce(': ' || reason, ''));
    IF run.state = 'running' AND step.stage <> 'after' THEN
        -- Only the participant knows that the step did not happen, and never will.
        PERFORM outboxd.saga_compensate(run, plan, CASE WHEN by_operator THEN run.position ELSE run.position - 1 END);
    ELSE
        -- The participant has stored its refusal under that id, so the next try needs another.
        run.command_id := NULL;
        run.event_id := NULL;
        PERFORM outboxd.saga_back_off(run, step);
    END IF;
END $$;

-- The command stays awaited throughout, so a late answer counts until the saga gives the step up.
CREATE FUNCTION outboxd.saga_on_silence(run outboxd.saga_runs, plan outboxd.saga_definitions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step outboxd.saga_step := plan.steps[run.position];
BEGIN
    PERFORM outboxd.saga_note(run, 'timed out');
    run.failures := run.failures + 1;
    run.last_error := outboxd.saga_blame(run, step, 'did not answer');
    IF run.state = 'compensating' OR step.stage <> 'before' THEN
        PERFORM outboxd.saga_back_off(run, step);
    ELSIF run.failures < step.attempts THEN
        PERFORM outboxd.saga_send(run, plan);
    ELSE
        PERFORM outboxd.saga_compensate(run, plan, run.position);
    END IF;
END $$;

-- False if it had been started before.
CREATE FUNCTION outboxd.saga_start(saga text, saga_id text, input jsonb DEFAULT '{}', headers jsonb DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    plan outboxd.saga_definitions := outboxd.saga_definition(saga);
    run outboxd.saga_runs;
BEGIN
    IF plan.id IS NULL THEN
        PERFORM outboxd.reject('there is no saga %L: saga_define creates one', saga);
    ELSIF NOT outboxd.is_name(saga_id) THEN
        PERFORM outboxd.reject_name('saga_id');
    END IF;
    INSERT INTO outboxd.saga_runs AS r (saga, saga_id, definition, input, headers)
    VALUES (saga, saga_id, plan.id, input, outboxd.with_trace(headers))
    ON CONFLICT DO NOTHING RETURNING r.* INTO run;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM outboxd.saga_note(run, 'started'), outboxd.saga_go_to(run, plan, 1);
    RETURN true;
END $$;

CREATE FUNCTION outboxd.saga_uuid(member text, given text) RETURNS uuid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (translate(given, '0123456789abcdefABCDEF', 'xxxxxxxxxxxxxxxxxxxxxx') = 'xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx'
        AND strpos(given, 'x') = 0) IS NOT TRUE THEN
        PERFORM outboxd.reject('%s must be a UUID', member);
    END IF;
    RETURN given::uuid;
END $$;

-- False if no saga awaits that command: the reply is a repeat, or too late.
CREATE FUNCTION outboxd.saga_reply(command_id uuid, ok boolean, result jsonb DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    run outboxd.saga_runs;
BEGIN
    IF command_id IS NULL THEN
        PERFORM outboxd.reject('command_id must be a UUID');
    ELSIF ok IS NULL THEN
        PERFORM outboxd.reject('ok must be true or false');
    END IF;
    SELECT * INTO run FROM outboxd.saga_runs r WHERE r.command_id = command_id FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM outboxd.saga_on_answer(run, ok, result, by_operator => false);
    RETURN true;
END $$;

CREATE FUNCTION outboxd.saga_reply(command_id text, ok boolean, result jsonb DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN outboxd.saga_reply(outboxd.saga_uuid('command_id', command_id), ok, result);
END $$;

CREATE FUNCTION outboxd.saga_on_reply(message outboxd.message) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reply jsonb := outboxd.body(message);
BEGIN
    IF jsonb_typeof(reply -> 'ok') IS DISTINCT FROM 'boolean' THEN
        PERFORM outboxd.reject('a reply must be a JSON object whose "ok" is true or false');
    END IF;
    PERFORM outboxd.saga_reply(outboxd.saga_uuid('a reply''s "command_id"', reply ->> 'command_id'),
                               (reply -> 'ok')::boolean, reply -> 'result');
END $$;
