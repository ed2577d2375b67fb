-- Wakes a relay that has `listen: outbox` as soon as a row commits. Polling remains as the safety net.
-- NOTIFY has the writers' commits take turns, so measure before adding this to a busy database.
CREATE FUNCTION outbox_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_notify(TG_ARGV[0], '');
    RETURN NULL;
END $$;

CREATE TRIGGER outbox_notify AFTER INSERT ON outbox
    FOR EACH STATEMENT EXECUTE FUNCTION outbox_notify('outbox');
