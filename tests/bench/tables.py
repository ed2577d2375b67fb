"""The outbox table and its events. An event's number is the first in its payload. Its key is a number too."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import psycopg

from harness import Database

from .bench import Bench, progress

PAYLOAD_BYTES = 200
KEYS = 1000
PENDING = "sent_at IS NULL"
MARK = "sent_at = now()"
DELETE = "delete"

# Autovacuum would strike one side's run and spare the other's.
_TABLE = """
    CREATE TABLE outbox (
        id bigint GENERATED ALWAYS AS IDENTITY,
        topic text DEFAULT 'events',
        key text,
        payload text,
        sent_at timestamptz
    ) WITH (autovacuum_enabled = off)"""
_INDEXES = f"ALTER TABLE outbox ADD PRIMARY KEY (id); CREATE INDEX ON outbox (id) WHERE {PENDING}"


_ORDER = """json_build_object(
    'note', rpad(n || ' ', 64, 'abcdefghijklmnopqrstuvwxyz'), 'customer', n,
    'placed_at', '2025-01-02T03:04:05.678Z', 'coupon', NULL,
    'items', '[{"sku":"A-100","count":2,"price":19.90},{"sku":"B-200","count":1,"price":5.25}]'::json)"""


def insert_sql(numbers: str, keys: int = KEYS, *, has_orders: bool = False) -> str:
    """`numbers` is an SQL function of them. A lone key is 0, which is not among several."""
    key = "0" if keys == 1 else f"1 + mod(n, {keys})"
    payload = _ORDER if has_orders else f"rpad(n || ' ', {PAYLOAD_BYTES}, 'abcdefghijklmnopqrstuvwxyz')"
    return f"INSERT INTO outbox (key, payload) SELECT {key}, {payload} FROM {numbers} n"


def series(numbers: range) -> str:
    return f"generate_series({numbers.start}, {numbers.stop - 1})"


def polling(topic: str, **settings: object) -> dict[str, object]:
    """Return the relay's entry for `outboxes`, with every default left alone."""
    return {"table": "outbox", "pending": PENDING, "sent": MARK, "topic": topic, "key": "key", **settings}


def by_cursor(topic: str) -> dict[str, object]:
    """The same for a cursor. Its position goes by the outbox's name."""
    source = {"source": "cursor", "cursor": {"start": "beginning"}}
    return {"table": "outbox", "name": topic, "topic": topic, "key": "key", **source}


def assert_drained(database: Database) -> None:
    if left := database.value(f"SELECT count(*) FROM outbox WHERE {PENDING}"):
        raise RuntimeError(f"{left} rows are still pending")


@dataclass(frozen=True)
class Table:
    """Holds `sent` narrow rows that have gone, then `pending` events from 0. It is vacuumed and analysed."""

    pending: int
    keys: int = KEYS
    sent: int = 0
    has_orders: bool = False

    @contextmanager
    def copy(self, bench: Bench) -> Iterator[Database]:
        """Yield a copy of it, one at a time. Each has the same bytes, and follows a checkpoint."""
        database = _build_template(bench, self)
        # Before version 15 there is no other strategy.
        has_choice = _on_server(bench) >= 150000
        create = f"CREATE DATABASE {database.name} TEMPLATE {database.name}_template"
        _on_server(bench, f"{create} STRATEGY FILE_COPY" if has_choice else create)
        try:
            yield database
        finally:
            database.disconnect()
            _on_server(bench, f"DROP DATABASE {database.name} WITH (FORCE)")


@contextmanager
def empty_table(bench: Bench) -> Iterator[Database]:
    database = _build(bench, Table(pending=0))
    try:
        yield database
    finally:
        database.drop()


def _build(bench: Bench, table: Table) -> Database:
    database = Database(bench.postgres_url)
    database.execute(f"""
        SET maintenance_work_mem = '512MB';
        SET work_mem = '512MB';
        {_TABLE};
        INSERT INTO outbox (topic, sent_at) SELECT NULL, now() FROM {series(range(table.sent))};
        {insert_sql(series(range(table.pending)), table.keys, has_orders=table.has_orders)}""")
    database.execute(_INDEXES)
    database.execute("VACUUM ANALYZE outbox")
    return database


@cache
def _build_template(bench: Bench, table: Table) -> Database:
    progress(f"building {table}")
    database = _build(bench, table)
    database.disconnect()
    template = f"{database.name}_template"
    _on_server(bench, f"ALTER DATABASE {database.name} RENAME TO {template}")
    bench.cleanup.callback(_on_server, bench, f"DROP DATABASE {template}", f"DROP ROLE {database.role}")
    return database


def _on_server(bench: Bench, *statements: str) -> int:
    """Return the server's version."""
    with psycopg.connect(bench.postgres_url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)
        return connection.info.server_version
