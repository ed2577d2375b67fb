-- An outbox table for an application that has none yet. conf/outboxd.yaml relays it.
CREATE TABLE outbox (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic      text NOT NULL,
    key        text,
    payload    jsonb,
    headers    jsonb,
    created_at timestamptz NOT NULL DEFAULT now(),
    sent_at    timestamptz
) WITH (
    -- Each row is updated once, so vacuum by the number of dead rows and not by their share of the table.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 50000
);

-- Keeps each poll as cheap with a billion sent rows as with none.
CREATE INDEX outbox_pending ON outbox (id) WHERE sent_at IS NULL;
