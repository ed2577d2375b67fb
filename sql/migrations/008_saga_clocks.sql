-- A step's clock, which starts when its command has reached Kafka.
--
-- The relay deletes a row while Kafka is still taking it, and commits once Kafka has. A trigger that updated the
-- saga would start the clock early, keep the saga locked against its reply, and could deadlock with a batch of
-- replies. So the trigger only leaves a receipt, which the timers see once the relay has committed.

CREATE TABLE outboxd.saga_receipts (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run         bigint NOT NULL,
    event_id    uuid NOT NULL,
    dead_reason text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

CREATE FUNCTION outboxd.saga_leave_receipt() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO outboxd.saga_receipts (run, event_id, dead_reason) VALUES (OLD.saga_run, OLD.event_id, OLD.dead_reason);
    RETURN NULL;
END $$;

CREATE TRIGGER leave_receipt AFTER DELETE ON outboxd.outbox
    FOR EACH ROW WHEN (OLD.saga_run IS NOT NULL) EXECUTE FUNCTION outboxd.saga_leave_receipt();

CREATE FUNCTION outboxd.saga_on_receipt(run outboxd.saga_runs, dead_reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    step outboxd.saga_step := (outboxd.saga_plan(run)).steps[run.position];
BEGIN
    IF dead_reason IS NULL THEN
        run.waiting_for := 'reply';
        run.due_at := clock_timestamp() + step.timeout;
    ELSE
        -- Sending it again would only add dead letters. A replay's answer counts, and so does `saga retry`.
        run.waiting_for := 'operator';
        run.last_error := outboxd.saga_blame(run, step, 'was dead-lettered: ' || dead_reason);
        PERFORM outboxd.saga_note(run, 'dead-lettered', dead_reason);
    END IF;
    PERFORM outboxd.saga_store(run);
END $$;

CREATE FUNCTION outboxd.saga_read_receipts(batch int) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    receipt record;
    run outboxd.saga_runs;
    done tid[] := '{}';
BEGIN
    -- Most sagas have had their reply by now, and are not even locked.
    FOR receipt IN
        SELECT c.ctid, c.*, c.event_id = (SELECT r.event_id FROM outboxd.saga_runs r WHERE r.id = c.run) AS is_awaited
        FROM outboxd.saga_receipts c ORDER BY c.id LIMIT batch FOR UPDATE SKIP LOCKED
    LOOP
        IF receipt.is_awaited THEN
            SELECT * INTO run FROM outboxd.saga_runs r
            WHERE r.id = receipt.run AND r.event_id = receipt.event_id FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
            PERFORM outboxd.saga_on_receipt(run, receipt.dead_reason);
        END IF;
        done := done || receipt.ctid;
    END LOOP;
    DELETE FROM outboxd.saga_receipts c WHERE c.ctid = ANY (done);
    RETURN cardinality(done);
END $$;

CREATE FUNCTION outboxd.saga_wake(batch int, moment timestamptz) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run outboxd.saga_runs;
    woken int := 0;
BEGIN
    FOR run IN
        SELECT * FROM outboxd.saga_runs r WHERE r.due_at <= moment ORDER BY r.due_at LIMIT batch FOR UPDATE SKIP LOCKED
    LOOP
        IF run.waiting_for = 'reply' THEN
            PERFORM outboxd.saga_on_silence(run, outboxd.saga_plan(run));
        ELSE
            PERFORM outboxd.saga_send(run, outboxd.saga_plan(run));
        END IF;
        woken := woken + 1;
    END LOOP;
    RETURN woken;
END $$;
