-- Escrow: quantities that are held for a while, and then sold or given back.
--
-- A hold changes only under its resource's lock. So whoever has that lock never waits for a hold, and expiry
-- cannot deadlock with a commit or return a quantity twice.

CREATE TABLE outboxd.escrow_resources (
    resource  text COLLATE "C" CONSTRAINT escrow_resources_pkey PRIMARY KEY,
    available bigint NOT NULL CHECK (available >= 0), -- without overdue holds, until they are expired
    stocked   bigint NOT NULL -- in all; while this fits, giving a hold back cannot overflow and stop the timers
) WITH (fillfactor = 50);

-- A release that overtook its reserve leaves a row without a resource, which makes that reserve fail.
CREATE TABLE outboxd.escrow_ledger (
    hold_id    text COLLATE "C" PRIMARY KEY,
    resource   text COLLATE "C",
    quantity   bigint,
    state      text NOT NULL, -- held, committed, released, expired or refunded
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz,
    settled_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000);

CREATE INDEX escrow_held_by_resource ON outboxd.escrow_ledger (resource, expires_at) WHERE state = 'held';
CREATE INDEX escrow_held_by_expiry ON outboxd.escrow_ledger (expires_at) WHERE state = 'held';

CREATE VIEW outboxd.escrow_holds AS
SELECT h.hold_id, h.resource, h.quantity,
       CASE WHEN h.state = 'held' AND h.expires_at <= clock_timestamp() THEN 'expired' ELSE h.state END AS state,
       h.created_at, h.expires_at, h.settled_at
FROM outboxd.escrow_ledger h;

CREATE FUNCTION outboxd.escrow_stock(resource text, quantity bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT outboxd.is_name(resource) THEN
        PERFORM outboxd.reject_name('resource');
    ELSIF (quantity >= 0) IS NOT TRUE THEN
        PERFORM outboxd.reject('quantity must be zero or more, not %s', coalesce(quantity::text, 'null'));
    END IF;
    INSERT INTO outboxd.escrow_resources AS r VALUES (resource, quantity, quantity)
    ON CONFLICT ON CONSTRAINT escrow_resources_pkey
    DO UPDATE SET available = r.available + quantity, stocked = r.stocked + quantity
    WHERE r.stocked <= 9223372036854775807 - quantity;
    IF NOT FOUND THEN
        PERFORM outboxd.reject('quantity %s takes all that was stocked of %L beyond a bigint', quantity::text, resource);
    END IF;
END $$;

CREATE FUNCTION outboxd.escrow_available(resource text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    available bigint;
BEGIN
    SELECT r.available + (SELECT coalesce(sum(h.quantity), 0) FROM outboxd.escrow_ledger h
                          WHERE h.resource = resource AND h.state = 'held' AND h.expires_at <= moment)
    INTO available FROM outboxd.escrow_resources r WHERE r.resource = resource;
    IF NOT FOUND THEN
        PERFORM outboxd.reject('there is no resource %L: escrow_stock creates one', resource);
    END IF;
    RETURN available;
END $$;

-- Gives back up to `most` overdue holds, or all for null. The caller has locked the resource.
CREATE FUNCTION outboxd.escrow_expire_resource(resource text, most int, moment timestamptz,
                                               OUT holds int, OUT returned bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    WITH expired AS (
        UPDATE outboxd.escrow_ledger h SET state = 'expired', settled_at = moment
        WHERE h.ctid = ANY (ARRAY(SELECT d.ctid FROM outboxd.escrow_ledger d
                                  WHERE d.resource = resource AND d.state = 'held' AND d.expires_at <= moment
                                  ORDER BY d.expires_at LIMIT most))
        RETURNING h.quantity)
    SELECT count(*), coalesce(sum(e.quantity), 0) INTO holds, returned FROM expired e;
    IF holds > 0 THEN
        UPDATE outboxd.escrow_resources r SET available = r.available + returned WHERE r.resource = resource;
    END IF;
END $$;

CREATE FUNCTION outboxd.escrow_reserve(hold_id text, resource text, quantity bigint,
                                       ttl interval DEFAULT '15 minutes') RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    available bigint;
    moment timestamptz;
    earlier outboxd.escrow_ledger;
BEGIN
    IF NOT outboxd.is_name(hold_id) THEN
        PERFORM outboxd.reject_name('hold_id');
    ELSIF (quantity > 0) IS NOT TRUE THEN
        PERFORM outboxd.reject('quantity must be positive, not %s', coalesce(quantity::text, 'null'));
    ELSIF (ttl > '0') IS NOT TRUE THEN
        PERFORM outboxd.reject('ttl must be positive, not %L', ttl::text);
    END IF;

    SELECT r.available INTO available FROM outboxd.escrow_resources r WHERE r.resource = resource FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        PERFORM outboxd.reject('there is no resource %L: escrow_stock creates one', resource);
    END IF;
    -- The timers pass over a locked resource, so a busy one is expired by those who keep it busy.
    moment := clock_timestamp();
    available := available + (outboxd.escrow_expire_resource(resource, NULL, moment)).returned;

    IF available >= quantity THEN
        INSERT INTO outboxd.escrow_ledger (hold_id, resource, quantity, state, expires_at)
        VALUES (hold_id, resource, quantity, 'held', moment + ttl) ON CONFLICT DO NOTHING;
        IF FOUND THEN
            UPDATE outboxd.escrow_resources r SET available = r.available - quantity WHERE r.resource = resource;
            RETURN true;
        END IF;
    END IF;

    SELECT * INTO earlier FROM outboxd.escrow_ledger h WHERE h.hold_id = hold_id;
    IF earlier.resource <> resource OR earlier.quantity <> quantity THEN
        PERFORM outboxd.reject('hold_id %L is already used for %s of %L, so it cannot be for %s of %L',
                               hold_id, earlier.quantity::text, earlier.resource, quantity::text, resource);
    END IF;
    RETURN coalesce(earlier.state IN ('held', 'committed'), false);
END $$;

-- Locks the hold's resource, and gives the hold as it then is: all null if there is none.
CREATE FUNCTION outboxd.escrow_lock(hold_id text) RETURNS outboxd.escrow_ledger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    hold outboxd.escrow_ledger;
BEGIN
    IF NOT outboxd.is_name(hold_id) THEN
        PERFORM outboxd.reject_name('hold_id');
    END IF;
    SELECT * INTO hold FROM outboxd.escrow_ledger h WHERE h.hold_id = hold_id;
    IF hold.state IN ('held', 'committed') THEN
        PERFORM FROM outboxd.escrow_resources r WHERE r.resource = hold.resource FOR NO KEY UPDATE;
        -- Under REPEATABLE READ, it is this lock that fails rather than give a stale hold.
        SELECT * INTO hold FROM outboxd.escrow_ledger h WHERE h.hold_id = hold_id FOR NO KEY UPDATE;
    END IF;
    RETURN hold;
END $$;

CREATE FUNCTION outboxd.escrow_give_back(hold_id text, even_if_committed boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hold outboxd.escrow_ledger := outboxd.escrow_lock(hold_id);
BEGIN
    IF hold.state IS NULL THEN
        -- This waits for a reserve that has yet to commit, whose hold is then given back after all.
        INSERT INTO outboxd.escrow_ledger (hold_id, state, settled_at)
        VALUES (hold_id, 'released', clock_timestamp()) ON CONFLICT DO NOTHING;
        hold := outboxd.escrow_lock(hold_id);
    END IF;
    IF hold.state = 'committed' AND NOT even_if_committed THEN
        RETURN false;
    END IF;
    IF hold.state IN ('held', 'committed') THEN
        UPDATE outboxd.escrow_ledger h
        SET state = CASE WHEN h.state = 'committed' THEN 'refunded'
                         WHEN h.expires_at <= clock_timestamp() THEN 'expired' ELSE 'released' END,
            settled_at = clock_timestamp()
        WHERE h.hold_id = hold.hold_id;
        UPDATE outboxd.escrow_resources r SET available = r.available + hold.quantity WHERE r.resource = hold.resource;
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION outboxd.escrow_commit(hold_id text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    hold outboxd.escrow_ledger := outboxd.escrow_lock(hold_id);
BEGIN
    IF hold.state = 'held' AND hold.expires_at > clock_timestamp() THEN
        UPDATE outboxd.escrow_ledger h SET state = 'committed', settled_at = clock_timestamp()
        WHERE h.hold_id = hold.hold_id;
        RETURN true;
    ELSIF hold.state = 'held' THEN
        -- Recorded, so that the answer stands even if the clock is set back.
        PERFORM outboxd.escrow_give_back(hold_id, even_if_committed => false);
    END IF;
    RETURN hold.state IS NOT DISTINCT FROM 'committed';
END $$;

CREATE FUNCTION outboxd.escrow_release(hold_id text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    RETURN outboxd.escrow_give_back(hold_id, even_if_committed => false);
END $$;

CREATE FUNCTION outboxd.escrow_refund(hold_id text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
BEGIN
    PERFORM outboxd.escrow_give_back(hold_id, even_if_committed => true);
END $$;

CREATE FUNCTION outboxd.escrow_expire(batch int, moment timestamptz) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locked text;
    expired int := 0;
BEGIN
    FOR locked IN
        SELECT DISTINCT due.resource FROM (
            SELECT r.resource FROM outboxd.escrow_ledger h,
            LATERAL (SELECT r.resource FROM outboxd.escrow_resources r
                     WHERE r.resource = h.resource FOR NO KEY UPDATE SKIP LOCKED) r
            WHERE h.state = 'held' AND h.expires_at <= moment ORDER BY h.expires_at LIMIT batch) due
    LOOP
        expired := expired + (outboxd.escrow_expire_resource(locked, batch - expired, moment)).holds;
    END LOOP;
    RETURN expired;
END $$;
