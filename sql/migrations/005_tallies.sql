-- Running totals for the metrics. A shared counter would have all writers take turns, so each only adds a row,
-- and the timers fold those rows into the totals.

CREATE TABLE outboxd.tallies (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    saga    text COLLATE "C" NOT NULL,
    what    text COLLATE "C" NOT NULL, -- completed, compensated or retried
    seconds float8 NOT NULL DEFAULT 0
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

CREATE TABLE outboxd.totals (
    saga    text COLLATE "C",
    what    text COLLATE "C",
    bucket  float8,
    count   bigint NOT NULL,
    seconds float8 NOT NULL,
    PRIMARY KEY (saga, what, bucket)
) WITH (fillfactor = 50);

-- The upper bounds of the histograms' buckets, in seconds.
CREATE FUNCTION outboxd.buckets() RETURNS float8[] LANGUAGE sql IMMUTABLE
RETURN '{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400, Infinity}'::float8[];

CREATE FUNCTION outboxd.bucket_of(seconds float8) RETURNS float8 LANGUAGE sql IMMUTABLE
RETURN (outboxd.buckets())[width_bucket(seconds, outboxd.buckets()) + 1];

CREATE FUNCTION outboxd.fold_tallies(batch int) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    folded int;
BEGIN
    -- One relay at a time, so that none waits for a total.
    IF NOT pg_try_advisory_xact_lock('outboxd.totals'::regclass::int, 0) THEN
        RETURN 0;
    END IF;
    WITH taken AS (
        DELETE FROM outboxd.tallies t
        WHERE t.ctid = ANY (ARRAY(SELECT d.ctid FROM outboxd.tallies d ORDER BY d.id LIMIT batch))
        RETURNING t.*
    ), added AS (
        INSERT INTO outboxd.totals AS total
        SELECT t.saga, t.what, outboxd.bucket_of(t.seconds), count(*), sum(t.seconds) FROM taken t GROUP BY 1, 2, 3
        ON CONFLICT (saga, what, bucket)
        DO UPDATE SET count = total.count + excluded.count, seconds = total.seconds + excluded.seconds)
    SELECT count(*) INTO folded FROM taken;
    RETURN folded;
END $$;
