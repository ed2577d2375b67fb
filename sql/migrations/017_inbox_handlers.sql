-- A new field of outboxd.message would break every handler that says `(message).*`, so the values of headers that
-- share a name come in one more member of `headers`. It is an object, which no real header is.

CREATE FUNCTION outboxd.header_values(message outboxd.message, name text) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT jsonb_array_elements_text(
    coalesce((message).headers -> 'outboxd.repeated' -> name,
             CASE WHEN (message).headers ? name THEN jsonb_build_array((message).headers -> name) END)));

SELECT outboxd.grant_functions(r.rolname, 'header_values')
FROM pg_proc p CROSS JOIN aclexplode(p.proacl) a JOIN pg_roles r ON r.oid = a.grantee
WHERE p.oid = 'outboxd.body'::regproc AND a.grantee <> p.proowner;

-- Under SERIALIZABLE, a scan of the whole table would put every inbox in conflict with every other.
ALTER FUNCTION outboxd.inbox_advance SET enable_seqscan = off;

-- Marks the offsets of this database's inboxes. The first word outlasts a dump and a restore, and the second a
-- database that is dropped and made anew, so only another database differs in both.
CREATE FUNCTION outboxd.inbox_owner() RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    installed text := (SELECT extract(epoch FROM min(m.applied_at)) FROM outboxd.migrations m);
    location text := current_database();
BEGIN
    IF has_function_privilege('pg_control_system()', 'EXECUTE') THEN
        location := location || (pg_control_system()).system_identifier;
    END IF;
    RETURN left(encode(sha256(convert_to(installed, 'UTF8')), 'hex'), 8) || ' '
        || left(encode(sha256(convert_to(location, 'UTF8')), 'hex'), 8);
END $$;

SELECT outboxd.grant_to_relays('inbox_owner');

CREATE OR REPLACE FUNCTION outboxd.grant_relay(role text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outboxd.grant_use(role);
    PERFORM outboxd.grant_functions(role,
        'run_timers', 'figures', 'saga_retry', 'saga_resolve', 'saga_topics', 'saga_may_replay', 'inbox_owner',
        'inbox_handle', 'inbox_handler', 'inbox_claim_all', 'inbox_recall', 'inbox_end_recall',
        'inbox_place', 'inbox_start', 'inbox_advance');
    EXECUTE format('GRANT SELECT, UPDATE, DELETE ON outboxd.outbox TO %I', role);
END $$;

CREATE OR REPLACE FUNCTION outboxd.grant_use(role text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outboxd.grant_functions(role,
        'emit', 'body', 'header_values', 'inbox_claim', 'inbox_respond', 'bump_version',
        'escrow_stock', 'escrow_available', 'escrow_reserve', 'escrow_commit', 'escrow_release', 'escrow_refund',
        'saga_define', 'saga_start', 'saga_reply', 'saga_on_reply', 'saga_accept', 'saga_answer', 'saga_is_stuck');
    EXECUTE format('GRANT USAGE ON SCHEMA outboxd TO %I', role);
    EXECUTE format('GRANT SELECT ON outboxd.migrations, outboxd.escrow_holds, outboxd.sagas, outboxd.saga_timeline
                    TO %I', role);
END $$;
