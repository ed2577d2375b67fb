-- Optimistic concurrency, for the application's own tables.

-- It keeps the caller's rights, and the caller's search_path for the sake of the table's triggers.
CREATE FUNCTION outboxd.bump_version("table" regclass, id anycompatible, expected bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    key_column name;
    key_type text;
    bumped bigint;
BEGIN
    IF "table" IS NULL OR id IS NULL OR expected IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = pg_catalog.format('%s must not be null',
            CASE WHEN "table" IS NULL THEN 'table' WHEN id IS NULL THEN 'id' ELSE 'expected' END);
    END IF;

    -- The type goes without its length, or the cast would cut a long id down to another row's.
    SELECT a.attname, pg_catalog.format_type(coalesce(nullif(t.typbasetype, 0), t.oid), -1) INTO key_column, key_type
    FROM pg_catalog.pg_index i
    JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[0]
    JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
    WHERE i.indrelid = "table" AND i.indisprimary AND i.indnkeyatts = 1;
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = pg_catalog.format('table %s needs a primary key of one column', "table");
    END IF;
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_attribute a WHERE a.attrelid = "table" AND a.attname = 'version') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = pg_catalog.format('table %s needs a column named "version"', "table");
    END IF;

    EXECUTE pg_catalog.format(
        'UPDATE %s SET version = version + 1 WHERE %I = $1::%s AND version = $2 RETURNING version',
        "table", key_column, key_type)
    INTO bumped USING id::text, expected;
    IF bumped IS NULL THEN
        RAISE serialization_failure USING
            MESSAGE = pg_catalog.format('row %L of %s is no longer at version %s', id, "table", expected),
            HINT = 'Someone has changed or deleted it. Read it again.';
    END IF;
    RETURN bumped;
END $$;
