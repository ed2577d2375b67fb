-- What the daemon calls: the timers, and the figures for /metrics.
--
-- Both are held to the indexes. The statistics of tables that fill and drain are always stale, and a bitmap scan
-- would visit the same dead entries each time, where a plain one marks them.

-- Does up to `batch` of each kind of work that is due, and says how much that was: call it again until it gives 0.
-- It passes over whatever is locked, so it never waits and cannot deadlock, and with nothing due it writes nothing.
-- Give it a READ COMMITTED transaction of its own.
CREATE FUNCTION outboxd.run_timers(batch int DEFAULT 1000) RETURNS int
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    done int := 0;
BEGIN
    IF (batch > 0) IS NOT TRUE THEN
        PERFORM outboxd.reject('batch must be positive, not %s', coalesce(batch::text, 'null'));
    END IF;
    done := done + outboxd.inbox_expire(batch, moment);
    done := done + outboxd.release_scheduled(batch, moment);
    done := done + outboxd.fold_tallies(batch);
    -- Last come those whose locks an application may wait for.
    done := done + outboxd.saga_read_receipts(batch);
    done := done + outboxd.saga_wake(batch, moment);
    done := done + outboxd.escrow_expire(batch, moment);
    RETURN done;
END $$;

-- A row for each Prometheus sample, in the order of exposition: its name is `family` and `suffix`, and its labels are
-- those of `saga`, `outcome` and `le` that are not null. The figures are the database's, and the same from any relay.
-- It reads the unfinished sagas, the open holds and the totals, and no history.
CREATE FUNCTION outboxd.figures()
RETURNS TABLE (family text, type text, help text, suffix text, saga text, outcome text, le text, value float8)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET extra_float_digits = 1 AS $$
WITH families (name, type, help) AS (VALUES
    ('saga_running_age_seconds', 'histogram', 'The age of the sagas that are running or compensating.'),
    ('saga_completion_seconds', 'histogram', 'The time from the start of a saga to its completion.'),
    ('sagas_finished_total', 'counter', 'Sagas that have finished, by outcome.'),
    ('saga_step_retries_total', 'counter', 'Commands that were sent again after silence or a refusal.'),
    ('saga_failing_undos', 'gauge', 'Sagas whose current undo was refused, unanswered or dead-lettered.'),
    ('sagas_stuck', 'gauge', 'Sagas that have made no progress for five minutes.'),
    ('escrow_holds_outstanding', 'gauge', 'Holds that are neither committed nor given back.'),
    ('escrow_holds_overdue', 'gauge', 'Outstanding holds that are past their time.')
), names AS (
    SELECT DISTINCT d.saga FROM outboxd.saga_definitions d
), unfinished AS (
    SELECT r.saga, outboxd.bucket_of(age.seconds) AS bucket, count(*), sum(age.seconds) AS seconds,
           count(*) FILTER (WHERE r.state = 'compensating' AND r.last_error IS NOT NULL) AS failing,
           count(*) FILTER (WHERE outboxd.saga_is_stuck(r.progressed_at)) AS stuck
    FROM outboxd.saga_runs r,
         LATERAL (SELECT greatest(date_part('epoch', statement_timestamp() - r.started_at), 0)) age (seconds)
    WHERE r.finished_at IS NULL GROUP BY 1, 2
), counted AS (
    SELECT t.saga, t.what, t.bucket, t.count, t.seconds FROM outboxd.totals t
    UNION ALL
    SELECT t.saga, t.what, outboxd.bucket_of(t.seconds), count(*), sum(t.seconds)
    FROM outboxd.tallies t WHERE t.id > 0 GROUP BY 1, 2, 3
    UNION ALL
    SELECT u.saga, 'unfinished', u.bucket, u.count, u.seconds FROM unfinished u
), histograms (name, what) AS (
    VALUES ('saga_running_age_seconds', 'unfinished'), ('saga_completion_seconds', 'completed')
), counters (name, what, outcome) AS (
    VALUES ('sagas_finished_total', 'completed', 'completed'), ('sagas_finished_total', 'compensated', 'compensated'),
           ('saga_step_retries_total', 'retried', NULL)
), holds AS (
    SELECT count(*) AS outstanding, count(*) FILTER (WHERE h.expires_at <= statement_timestamp()) AS overdue
    FROM outboxd.escrow_ledger h WHERE h.state = 'held'
), samples (name, suffix, saga, outcome, bound, value) AS (
    SELECT h.name, '_bucket', n.saga, NULL, b.bound, sum(c.count) FILTER (WHERE c.bucket <= b.bound)::float8
    FROM histograms h CROSS JOIN names n CROSS JOIN unnest(outboxd.buckets()) b (bound)
    LEFT JOIN counted c ON (c.saga, c.what) = (n.saga, h.what) GROUP BY 1, 3, 5
    UNION ALL
    SELECT h.name, s.suffix, n.saga, NULL, NULL, sum(CASE s.suffix WHEN '_sum' THEN c.seconds ELSE c.count END)
    FROM histograms h CROSS JOIN names n CROSS JOIN (VALUES ('_sum'), ('_count')) s (suffix)
    LEFT JOIN counted c ON (c.saga, c.what) = (n.saga, h.what) GROUP BY 1, 2, 3
    UNION ALL
    SELECT k.name, '', n.saga, k.outcome, NULL, sum(c.count)
    FROM counters k CROSS JOIN names n LEFT JOIN counted c ON (c.saga, c.what) = (n.saga, k.what) GROUP BY 1, 3, 4
    UNION ALL
    SELECT 'saga_failing_undos', '', n.saga, NULL, NULL, sum(u.failing)
    FROM names n LEFT JOIN unfinished u ON u.saga = n.saga GROUP BY 3
    UNION ALL
    SELECT 'sagas_stuck', '', n.saga, NULL, NULL, sum(u.stuck)
    FROM names n LEFT JOIN unfinished u ON u.saga = n.saga GROUP BY 3
    UNION ALL
    SELECT 'escrow_holds_outstanding', '', NULL, NULL, NULL, h.outstanding FROM holds h
    UNION ALL
    SELECT 'escrow_holds_overdue', '', NULL, NULL, NULL, h.overdue FROM holds h
)
SELECT 'outboxd_' || f.name, f.type, f.help, s.suffix, s.saga, s.outcome,
       replace(s.bound::text, 'Infinity', '+Inf'), coalesce(s.value, 0)
FROM samples s JOIN families f ON f.name = s.name
ORDER BY f.name, s.saga, s.outcome, s.bound, s.suffix
$$;
