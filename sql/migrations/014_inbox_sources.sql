-- Events of different tables may have the same id, so a claim lists the events that it stands for.
--
-- Each is a sighting: 16 digits that hash its key and payload, and then its header "outboxd.source", if any.
-- The list is null in an older claim. inbox_recall() fills that in, and starts it with "@" and a partition.
-- If the record is gone from Kafka, "?" stands for it.

ALTER TABLE outboxd.inbox ADD sightings text[] COLLATE "C";

CREATE FUNCTION outboxd.inbox_sighting(m outboxd.message) RETURNS text LANGUAGE sql STABLE
RETURN left(encode(sha256(int4send(coalesce(length((m).key), -1)) || coalesce((m).key, '') || coalesce((m).payload, '')),
                   'hex'), 16)
    || CASE WHEN coalesce((m).id, '') = '' THEN ':stored' -- it is known by its offset, which a new topic uses again
            WHEN (m).id = (m).headers ->> 'id' THEN coalesce(left((m).headers ->> 'outboxd.source', 100), '')
            ELSE '' END;

-- Whether two sightings of one id are of one event. A sender that names no source may be an older relay, so only the
-- contents can say whether it read the same table. ":stored" promises that a repeat has the same contents.
CREATE FUNCTION outboxd.inbox_is_same(a text, b text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN CASE WHEN length(a) = 16 AND length(b) = 16 THEN true
            WHEN length(a) <= 16 OR length(b) <= 16 THEN left(a, 16) = left(b, 16)
            WHEN a LIKE '%:stored' AND b LIKE '%:stored' THEN a = b
            ELSE replace(substr(a, 17), ':stored', '') = replace(substr(b, 17), ':stored', '') END;

-- For a message whose id is claimed already, and locked: whether it is another event, which it then adds to the claim.
CREATE FUNCTION outboxd.inbox_claim_namesake(consumer text, identity text, sighting text, expiry timestamptz)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    most CONSTANT int := 1000;
    has_source boolean := substr(sighting, 17) NOT IN ('', ':stored');
    known text[];
    is_unknown boolean;
    twin text;
BEGIN
    SELECT i.sightings INTO known FROM outboxd.inbox i WHERE i.consumer = consumer AND i.message_id = identity;
    is_unknown := known IS NULL OR '?' = ANY (known);
    IF sighting = ANY (known) OR (is_unknown AND NOT has_source) THEN
        RETURN false;
    END IF;

    SELECT k INTO twin FROM unnest(known) k WHERE outboxd.inbox_is_same(k, sighting) ORDER BY length(k) DESC LIMIT 1;
    IF twin IS NULL AND is_unknown AND current_setting('outboxd.is_replay', true) IS DISTINCT FROM 'on' THEN
        RAISE 'its id was claimed before the upgrade, for a record that Kafka no longer has: replay it, unless it is a repeat'
        USING ERRCODE = CASE WHEN known IS NULL THEN 'OB001' ELSE 'OB002' END;
    ELSIF twin IS NULL THEN
        UPDATE outboxd.inbox i
        SET sightings = coalesce(known[cardinality(known) - most + 2:], '{?}') || sighting,
            expires_at = greatest(i.expires_at, expiry)
        WHERE i.consumer = consumer AND i.message_id = identity;
        RETURN true;
    END IF;
    -- An event of no known source was of one source, and so is a repeat for no other.
    IF has_source AND length(twin) = 16 THEN
        UPDATE outboxd.inbox i SET sightings = array_remove(known, twin) || sighting
        WHERE i.consumer = consumer AND i.message_id = identity;
    END IF;
    RETURN false;
END $$;

CREATE OR REPLACE FUNCTION outboxd.inbox_claim_all(consumer text, messages outboxd.message[], ttl interval)
RETURNS outboxd.message[]
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    moment timestamptz := clock_timestamp();
    identities text[] COLLATE "C";
    sightings text[] COLLATE "C";
    claimed text[];
    is_claimed jsonb;
    fresh outboxd.message[] := '{}';
    next record;
BEGIN
    IF NOT outboxd.is_name(consumer) THEN
        PERFORM outboxd.reject_name('consumer');
    ELSIF (ttl > '0') IS NOT TRUE THEN
        PERFORM outboxd.reject('ttl must be positive, not %L', ttl::text);
    END IF;
    SELECT coalesce(array_agg(outboxd.inbox_fit(n.identity)), '{}'), array_agg(n.sighting) INTO identities, sightings
    FROM (SELECT outboxd.inbox_identity(m), outboxd.inbox_sighting(m) FROM unnest(messages) m OFFSET 0)
         n (identity, sighting);
    IF array_position(identities, NULL) IS NOT NULL THEN
        PERFORM outboxd.reject('each message needs a topic, and an id or else a partition and an offset');
    END IF;

    -- In sorted order, so that two batches that overlap cannot deadlock. It locks the claims that it leaves as they are.
    WITH inserted AS (
        INSERT INTO outboxd.inbox AS i (consumer, message_id, expires_at, sightings)
        SELECT DISTINCT ON (n.identity) consumer, n.identity, moment + ttl, ARRAY[n.sighting]
        FROM unnest(identities, sightings) WITH ORDINALITY n (identity, sighting, place) ORDER BY n.identity, n.place
        ON CONFLICT ON CONSTRAINT inbox_pkey
        DO UPDATE SET expires_at = excluded.expires_at, response = NULL, sightings = excluded.sightings
        WHERE i.expires_at <= moment
        RETURNING i.message_id)
    SELECT ARRAY(SELECT i.message_id FROM inserted i) INTO claimed;
    IF cardinality(claimed) = cardinality(messages) THEN
        RETURN messages;
    END IF;

    -- An object's keys are searched by halves, whereas a join of two arrays may be planned as a nested loop.
    is_claimed := jsonb_object(claimed, claimed);
    FOR next IN
        SELECT a.*, is_claimed ? a.identity AND a.place = min(a.place) OVER (PARTITION BY a.identity) AS has_claimed
        FROM (SELECT unnest(messages), unnest(identities), unnest(sightings), generate_series(1, cardinality(messages)))
             a (message, identity, sighting, place)
        ORDER BY a.place
    LOOP
        IF next.has_claimed OR outboxd.inbox_claim_namesake(consumer, next.identity, next.sighting, moment + ttl) THEN
            fresh := array_append(fresh, next.message);
        END IF;
    END LOOP;
    RETURN fresh;
END $$;

-- Takes records of one partition that were read before, in their order, and tells the claims that have no sightings
-- which events they were for. Of each partition's records with an id, only the first can have been handled.
CREATE FUNCTION outboxd.inbox_recall(consumer text, messages outboxd.message[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    next record;
BEGIN
    FOR next IN
        SELECT outboxd.inbox_fit(outboxd.inbox_identity(m)) COLLATE "C" AS identity,
               outboxd.inbox_sighting(m) AS sighting, '@' || m.partition AS mark
        FROM unnest(messages) m WHERE m.id <> '' ORDER BY 1, m."offset"
    LOOP
        UPDATE outboxd.inbox i SET sightings = i.sightings || ARRAY[next.mark, next.sighting]
        WHERE i.consumer = consumer AND i.message_id = next.identity
          AND (i.sightings IS NULL OR i.sightings[1] LIKE '@%' AND next.mark <> ALL (i.sightings));
    END LOOP;
END $$;

-- For messages whose claims no record in Kafka explains. Or a later recall would take these messages for the explanation.
CREATE FUNCTION outboxd.inbox_end_recall(consumer text, messages outboxd.message[]) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    UPDATE outboxd.inbox i SET sightings = '{?}'
    WHERE i.consumer = $1 AND i.sightings IS NULL
      AND i.message_id = ANY (ARRAY(SELECT outboxd.inbox_fit(outboxd.inbox_identity(m)) FROM unnest($2) m))
$$;

-- Gives functions to the roles that may already run an inbox.
CREATE FUNCTION outboxd.grant_to_relays(VARIADIC names text[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT outboxd.grant_functions(r.rolname, VARIADIC names)
    FROM pg_proc p CROSS JOIN aclexplode(p.proacl) a JOIN pg_roles r ON r.oid = a.grantee
    WHERE p.oid = 'outboxd.inbox_claim_all'::regproc AND a.grantee <> p.proowner
$$;

SELECT outboxd.grant_to_relays('inbox_recall', 'inbox_end_recall');
