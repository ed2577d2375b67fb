-- Who may do what. Nothing is granted to PUBLIC, and only the schema's owner can call these.

CREATE FUNCTION outboxd.grant_functions(role text, VARIADIC names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signature regprocedure;
BEGIN
    -- GRANT would take "public" for everyone.
    IF NOT EXISTS (SELECT FROM pg_roles r WHERE r.rolname = role) THEN
        PERFORM outboxd.reject('there is no role "%s"', role);
    END IF;
    FOR signature IN
        SELECT p.oid FROM pg_proc p WHERE p.pronamespace = 'outboxd'::regnamespace AND p.proname = ANY (names)
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %I', signature, role);
    END LOOP;
END $$;

-- For an application: the documented functions and views, and no table of state.
CREATE FUNCTION outboxd.grant_use(role text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outboxd.grant_functions(role,
        'emit', 'body', 'inbox_claim', 'inbox_respond', 'bump_version',
        'escrow_stock', 'escrow_available', 'escrow_reserve', 'escrow_commit', 'escrow_release', 'escrow_refund',
        'saga_define', 'saga_start', 'saga_reply', 'saga_on_reply', 'saga_accept', 'saga_answer', 'saga_is_stuck');
    EXECUTE format('GRANT USAGE ON SCHEMA outboxd TO %I', role);
    EXECUTE format('GRANT SELECT ON outboxd.migrations, outboxd.escrow_holds, outboxd.sagas, outboxd.saga_timeline
                    TO %I', role);
END $$;

-- For a daemon and its commands, if they connect as another role than the owner. Its handlers are applications.
CREATE FUNCTION outboxd.grant_relay(role text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM outboxd.grant_use(role);
    PERFORM outboxd.grant_functions(role,
        'run_timers', 'figures', 'inbox_handle', 'inbox_handler', 'inbox_claim_all', 'saga_retry', 'saga_resolve');
    EXECUTE format('GRANT SELECT, UPDATE, DELETE ON outboxd.outbox TO %I', role);
END $$;
