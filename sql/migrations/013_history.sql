-- Finished sagas, settled holds and answered commands are what makes a repeat harmless, so only the schema's owner
-- can say when they may go. They slow nothing down meanwhile.

-- Says how many it deleted. It reads the tables whole.
CREATE FUNCTION outboxd.forget(older_than interval, OUT sagas bigint, OUT holds bigint, OUT commands bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cutoff timestamptz := clock_timestamp() - older_than;
BEGIN
    IF (older_than > '0') IS NOT TRUE THEN
        PERFORM outboxd.reject('older_than must be positive, not %L', older_than::text);
    END IF;
    WITH runs AS (DELETE FROM outboxd.saga_runs r WHERE r.finished_at < cutoff RETURNING r.id),
         logs AS (DELETE FROM outboxd.saga_log l USING runs r WHERE l.run = r.id)
    SELECT count(*) INTO sagas FROM runs;
    DELETE FROM outboxd.saga_commands c WHERE c.accepted_at < cutoff AND c.ok IS NOT NULL;
    GET DIAGNOSTICS commands = ROW_COUNT;
    DELETE FROM outboxd.escrow_ledger h WHERE h.settled_at < cutoff;
    GET DIAGNOSTICS holds = ROW_COUNT;
END $$;
