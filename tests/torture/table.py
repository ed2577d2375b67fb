"""The outbox table, and what the application does to single rows. It keeps account of all that committed."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from psycopg import Connection

from harness import Database, incompressible

from .checker import Event

# The relay never deletes a row, so `outbox` and `history` together are the record of what committed.
_SCHEMA = """
    CREATE TABLE outbox (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        topic text DEFAULT '{topic}',
        key text,
        version bigint NOT NULL,
        payload text NOT NULL,
        partition int,
        divisor int NOT NULL DEFAULT 1,
        state text NOT NULL DEFAULT 'new',
        is_bad boolean NOT NULL DEFAULT false,
        is_guarded boolean NOT NULL DEFAULT false,
        touches int NOT NULL DEFAULT 0
    );
    CREATE INDEX ON outbox (id) WHERE state = 'new';
    CREATE TABLE history (LIKE outbox);

    CREATE MATERIALIZED VIEW totals AS SELECT 100 AS total;

    CREATE TABLE guard (raises boolean);
    CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF EXISTS (SELECT FROM guard WHERE raises) THEN
            RAISE 'row % may not be settled yet', OLD.id;
        END IF;
        RETURN CASE WHEN EXISTS (SELECT FROM guard) THEN OLD ELSE NEW END;
    END $$;
    CREATE TRIGGER guard BEFORE UPDATE ON outbox FOR EACH ROW
    WHEN (NEW.is_guarded AND NEW.state <> 'new') EXECUTE FUNCTION guard()"""

# Fails for a row whose divisor is 0, and for every row while the view is unpopulated.
FALLIBLE_VALUE = "(SELECT total FROM totals) / divisor"

_ADD = """
    INSERT INTO outbox (topic, key, version, payload, partition, divisor, state, is_bad, is_guarded)
    SELECT * FROM unnest(%s::text[], %s::text[], %s::int8[], %s::text[], %s::int[], %s::int[], %s::text[],
                         %s::bool[], %s::bool[])
    RETURNING id"""
_REWRITE = """
    WITH old AS (SELECT * FROM outbox WHERE {which}), kept AS (INSERT INTO history TABLE old)
    UPDATE outbox SET {change} WHERE id IN (SELECT id FROM old)"""
_FIRST_PENDING = "state = 'new' AND {} ORDER BY id LIMIT 10 FOR UPDATE SKIP LOCKED"


class Row(NamedTuple):
    """Its payload is made up, and padded with `size` bytes."""

    topic: str | None
    key: str | None
    size: int = 0
    partition: int | None = None
    divisor: int = 1
    state: str = "new"
    is_bad: bool = False
    # It cannot be settled while the table `guard` has a row.
    is_guarded: bool = False


class Table:
    def __init__(self, database: Database, default_topic: str) -> None:
        self._database = database
        self._numbers = itertools.count(1)
        database.execute(_SCHEMA.format(topic=default_topic))

    def new_key(self, purpose: str) -> str:
        """Return a key that nobody else writes. Payloads start with it, so a finding shows its purpose."""
        return f"{purpose}-{next(self._numbers)}"

    def add(self, *rows: Row) -> list[int]:
        """Insert them with one statement, and return their ids."""
        values = []
        for topic, key, size, *rest in rows:
            version = next(self._numbers)
            values.append((topic, key, version, f"{key} {version} {incompressible(size)}", *rest))
        return self._database.column(_ADD, *map(list, zip(*values, strict=True)))

    def draw_id(self, writer: Connection[Any]) -> int:
        [(row_id,)] = writer.execute("SELECT nextval('outbox_id_seq')")
        return int(row_id)

    def add_with_id(self, writer: Connection[Any], row_id: int, key: str) -> None:
        version = next(self._numbers)
        writer.execute(
            "INSERT INTO outbox (id, key, version, payload) OVERRIDING SYSTEM VALUE VALUES (%s, %s, %s, %s)",
            [row_id, key, version, f"{key} {version} "],
        )

    def payload(self, row_id: int) -> bytes:
        return bytes(self._database.value("SELECT payload::bytea FROM outbox WHERE id = %s", row_id))

    def touch_some(self) -> None:
        """Update the first pending rows, and leave their records as they are."""
        first = f"SELECT id FROM outbox WHERE {_FIRST_PENDING.format('true')}"
        self._database.execute(f"UPDATE outbox SET touches = touches + 1 WHERE id = ANY(ARRAY({first}))")

    def revise_some(self) -> None:
        self._rewrite(_FIRST_PENDING.format("NOT is_bad"), "payload = payload || '+'")

    def mend(self, ids: Sequence[int]) -> None:
        """Make good those that are bad, unless they are dead already."""
        change = "payload = left(payload, 50) || ' mended', divisor = 1, is_bad = false"
        self._rewrite("id = ANY(%s) AND is_bad AND state = 'new' FOR UPDATE", change, ids)

    def make_pending(self, row_id: int, *, as_new_event: bool) -> None:
        """It is a draft, or has been sent, and is the last row of its key."""
        change = f", version = {next(self._numbers)}, payload = payload || ' again'" if as_new_event else ""
        self._rewrite("id = %s FOR UPDATE", f"state = 'new'{change}", row_id)

    def clear_away(self, condition: str) -> None:
        self._database.execute(f"""
            WITH gone AS (DELETE FROM outbox WHERE {condition} RETURNING *)
            INSERT INTO history TABLE gone""")

    def committed(self, owed: str) -> Iterator[Event]:
        """`owed` is the condition for a row that Kafka must have."""
        rows = self._database.execute(f"""
            SELECT topic, key::bytea, version, payload::bytea, partition, is_bad, {owed}
            FROM (TABLE outbox UNION ALL TABLE history) every WHERE state <> 'draft'""")
        return map(Event._make, rows)

    def _rewrite(self, which: str, change: str, *parameters: object) -> None:
        self._database.execute(_REWRITE.format(which=which, change=change), *parameters)
