"""The ways to configure the relay, and what each one promises."""

from collections.abc import Mapping
from dataclasses import dataclass

_POLL = {"pending": "state = 'new'", "sent": "state = 'sent'", "dead": "state = 'dead'"}

# Where no repeat is excused, the batch may grow as it does by default.
_EXACTLY_ONCE: dict[str, object] = {"delivery": "exactly_once", "batch_size": None}

_CURSOR = {"source": "cursor", "cursor": {"start": "beginning"}}


@dataclass(frozen=True)
class Mode:
    """A mode that settles or owns in another way, such as through a slot, brings its own SQL."""

    settings: Mapping[str, object]
    may_repeat: bool = True
    has_slot: bool = False
    # Its position is in Kafka, and takes the place of `has_passed_sql`.
    has_cursor: bool = False
    # The outbox is one tenant of a pattern, beside others that come and go.
    has_tenants: bool = False
    # The rows that the relays no longer need in the table, and that Kafka must have once they have caught up.
    spent_sql: str = "state IN ('sent', 'dead')"
    # A position that is past everything committed so far.
    position_sql: str = "SELECT max(id) FROM outbox"
    # Whether the relays have dealt with everything up to a position.
    has_passed_sql: str = "SELECT coalesce(min(id) > %s, true) FROM outbox WHERE state = 'new'"
    # The application names of the relays that own some of the outbox.
    owners_sql: str = """
        SELECT application_name FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND granted AND datname = current_database()"""


MODES = {
    "at_least_once": Mode(_POLL),
    "exactly_once": Mode({**_POLL, **_EXACTLY_ONCE}, may_repeat=False),
    "lanes": Mode({**_POLL, "lanes": 3}),
    "tenants": Mode({**_POLL, "table": None, "tables": "*.outbox", "lanes": 2}, has_tenants=True),
    "wal": Mode(
        {"source": "wal"},
        has_slot=True,
        spent_sql="true",
        position_sql="SELECT pg_current_wal_flush_lsn()::text",
        has_passed_sql="""
            SELECT bool_or(confirmed_flush_lsn >= %s::pg_lsn) FROM pg_replication_slots
            WHERE database = current_database()""",
    ),
    "cursor": Mode(_CURSOR, has_cursor=True, spent_sql="true"),
    "cursor_exactly_once": Mode(
        {**_CURSOR, **_EXACTLY_ONCE}, may_repeat=False, has_cursor=True, spent_sql="true"
    ),
}
