-- What an operator can do for a saga. Each needs the saga's name only if several have that id.

CREATE FUNCTION outboxd.saga_lock_unfinished(saga_id text, saga text) RETURNS outboxd.saga_runs
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    names text[] := ARRAY(SELECT r.saga FROM outboxd.saga_runs r
                          WHERE r.saga_id = saga_id AND r.saga = coalesce(saga, r.saga) ORDER BY 1);
    run outboxd.saga_runs;
BEGIN
    IF cardinality(names) > 1 THEN
        PERFORM outboxd.reject('several sagas have the id %L: name one of %s', saga_id, array_to_string(names, ', '));
    END IF;
    SELECT * INTO run FROM outboxd.saga_runs r WHERE r.saga_id = saga_id AND r.saga = names[1] FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM outboxd.reject('no saga has the id %L', saga_id);
    ELSIF run.finished_at IS NOT NULL THEN
        PERFORM outboxd.reject('saga %L is already %s', saga_id, run.state);
    END IF;
    RETURN run;
END $$;

-- Sends the step's command now. That uses up none of its attempts.
CREATE FUNCTION outboxd.saga_retry(saga_id text, saga text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    run outboxd.saga_runs := outboxd.saga_lock_unfinished(saga_id, saga);
BEGIN
    PERFORM outboxd.saga_note(run, 'retried', 'an operator said so'), outboxd.saga_send(run, outboxd.saga_plan(run));
END $$;

-- Answers in the participant's stead. With `step`, it fails if the saga has moved on to another meanwhile.
CREATE FUNCTION outboxd.saga_resolve(saga_id text, ok boolean, result jsonb DEFAULT NULL, saga text DEFAULT NULL,
                                     step text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    run outboxd.saga_runs := outboxd.saga_lock_unfinished(saga_id, saga);
    awaited text := (outboxd.saga_plan(run)).steps[run.position].name;
BEGIN
    IF ok IS NULL THEN
        PERFORM outboxd.reject('ok must be true or false');
    ELSIF step <> awaited THEN
        PERFORM outboxd.reject('saga %L is at step %L, not %L', saga_id, awaited, step);
    END IF;
    PERFORM outboxd.saga_on_answer(run, ok, result, by_operator => true);
END $$;
