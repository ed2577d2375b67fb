-- inbox_claim and saga_define each gain an argument. What they did before goes on under another name.

ALTER FUNCTION outboxd.inbox_claim RENAME TO inbox_claim_id;
ALTER TABLE outboxd.inbox ADD fingerprint bytea;

CREATE FUNCTION outboxd.inbox_claim(consumer text, message_id text, ttl interval DEFAULT '48 hours',
                                    fingerprint text DEFAULT NULL, OUT fresh boolean, OUT response jsonb)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    digest bytea := sha256(convert_to(fingerprint, 'UTF8'));
BEGIN
    SELECT * INTO fresh, response FROM outboxd.inbox_claim_id(consumer, message_id, ttl);
    IF digest IS NULL THEN
        RETURN;
    END IF;
    message_id := outboxd.inbox_fit(message_id);
    IF fresh THEN
        UPDATE outboxd.inbox i SET fingerprint = digest WHERE i.consumer = consumer AND i.message_id = message_id;
    ELSIF (SELECT i.fingerprint <> digest FROM outboxd.inbox i WHERE i.consumer = consumer AND i.message_id = message_id) THEN
        RAISE 'this message_id was claimed for another request' USING ERRCODE = 'OB003';
    END IF;
END $$;

ALTER FUNCTION outboxd.saga_define RENAME TO saga_define_steps;
ALTER TABLE outboxd.saga_definitions ADD announce_to text;

CREATE FUNCTION outboxd.saga_define(saga text, steps jsonb, reply_to text DEFAULT 'outboxd.saga.replies',
                                    announce_to text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    earlier outboxd.saga_definitions := outboxd.saga_definition(saga);
    latest outboxd.saga_definitions;
BEGIN
    IF announce_to IS NOT NULL AND NOT outboxd.is_topic(announce_to) THEN
        PERFORM outboxd.reject_topic('announce_to', announce_to);
    END IF;
    PERFORM outboxd.saga_define_steps(saga, steps, reply_to);
    latest := outboxd.saga_definition(saga);
    IF latest.announce_to IS NOT DISTINCT FROM announce_to THEN
        RETURN;
    ELSIF latest.id = earlier.id THEN
        INSERT INTO outboxd.saga_definitions (saga, steps, reply_to, announce_to)
        VALUES (saga, latest.steps, reply_to, announce_to);
    ELSE
        UPDATE outboxd.saga_definitions d SET announce_to = announce_to WHERE d.id = latest.id;
    END IF;
END $$;

SELECT outboxd.grant_functions(r.rolname, regexp_replace(p.proname, '_[a-z]+$', ''))
FROM pg_proc p CROSS JOIN aclexplode(p.proacl) a JOIN pg_roles r ON r.oid = a.grantee
WHERE p.oid IN ('outboxd.inbox_claim_id'::regproc, 'outboxd.saga_define_steps'::regproc) AND a.grantee <> p.proowner;

CREATE FUNCTION outboxd.saga_announce() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outboxd.emit(d.announce_to, NEW.saga_id,
                         jsonb_build_object('saga', NEW.saga, 'saga_id', NEW.saga_id, 'state', NEW.state,
                                            'error', NEW.cause, 'input', NEW.input, 'results', NEW.results),
                         NEW.headers)
    FROM outboxd.saga_definitions d WHERE d.id = NEW.definition AND d.announce_to IS NOT NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER announce AFTER UPDATE OF finished_at ON outboxd.saga_runs
    FOR EACH ROW WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL) EXECUTE FUNCTION outboxd.saga_announce();

-- Those of the definitions that are the latest, or in use. `step` is null for the replies.
CREATE OR REPLACE FUNCTION outboxd.saga_topics() RETURNS TABLE (saga text, step text, topic text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT d.saga, t.name, t.topic
    FROM outboxd.saga_definitions d,
         LATERAL (SELECT s.name, s.topic FROM unnest(d.steps) s
                  UNION ALL VALUES (NULL, d.reply_to), ('(announcement)', d.announce_to)) t
    WHERE t.topic IS NOT NULL
      AND d.id IN (SELECT max(l.id) FROM outboxd.saga_definitions l GROUP BY l.saga
                   UNION SELECT r.definition FROM outboxd.saga_runs r WHERE r.finished_at IS NULL)
    ORDER BY 1, 2, 3
$$;
