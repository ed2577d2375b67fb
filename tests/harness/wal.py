"""The ordinary outbox, read through a replication slot."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from services import wait_until

from .broker import Broker
from .database import Database
from .outbox import Outbox
from .series import tally


def allow_replication(database: Database, *tables: str) -> None:
    """Let the relay create a slot, and a publication of these tables."""
    database.execute(f"ALTER ROLE {database.role} REPLICATION")
    database.execute(f"GRANT CREATE ON DATABASE {database.name} TO {database.role}")
    for table in tables:
        database.execute(f"ALTER TABLE {table} OWNER TO {database.role}")


def drop_slots(database: Database, prefix: str = "") -> None:
    """Drop the slots whose names start so, as soon as their readers have let go."""
    mine = "FROM pg_replication_slots WHERE starts_with(slot_name, %s)"
    wait_until(lambda: not database.column(f"SELECT 1 {mine} AND active", prefix), "the slots to be free")
    database.execute(f"SELECT pg_drop_replication_slot(slot_name) {mine}", prefix)


@contextmanager
def server_setting(database: Database, name: str, value: str) -> Iterator[None]:
    """Change a setting of the whole server for a while. It must be the test's own server."""
    database.execute(f"ALTER SYSTEM SET {name} = '{value}'")
    try:
        database.execute("SELECT pg_reload_conf()")
        wait_until(lambda: database.value(f"SHOW {name}") == value, "the setting")
        yield
    finally:
        database.execute(f"ALTER SYSTEM RESET {name}")
        database.execute("SELECT pg_reload_conf()")


def invalidate_slots(database: Database) -> None:
    """Make the server give up the log that its slots retain."""

    def are_lost() -> bool:
        for statement in ["SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()", "CHECKPOINT"]:
            database.execute(statement)
        return bool(database.value("SELECT bool_and(wal_status = 'lost') FROM pg_replication_slots"))

    with server_setting(database, "max_slot_wal_keep_size", "0"):
        wait_until(are_lost, "the slots to be invalidated")


class WalOutbox(Outbox):
    """No row ever changes its state, so progress shows in the slot."""

    def __init__(self, database: Database, broker: Broker, partitions: int = 1) -> None:
        super().__init__(database, broker, partitions)
        self.slot = self.publication = f"outboxd_{self.table}"
        allow_replication(database, self.table)

    def config(self, **overrides: object) -> dict[str, Any]:
        unused = {"pending": None, "sent": None, "dead": None, "headers_from": None}
        return super().config(**{"source": "wal", **unused, **overrides})

    def slot_has(self, condition: str, *parameters: object) -> bool:
        sql = f"SELECT 1 FROM pg_replication_slots WHERE slot_name = %s AND {condition}"
        return bool(self.database.column(sql, self.slot, *parameters))

    def wait_until_streaming(self) -> None:
        reading = "active_pid IN (SELECT pid FROM pg_stat_replication WHERE state <> 'startup')"
        wait_until(lambda: self.slot_has(reading), "a relay to read the slot")

    def log_end(self) -> str:
        return str(self.database.value("SELECT pg_current_wal_flush_lsn()::text"))

    def has_confirmed(self, position: str) -> bool:
        return self.slot_has("confirmed_flush_lsn >= %s::pg_lsn", position)

    def wait_until_drained(self) -> None:
        self.wait_until_streaming()
        end = self.log_end()
        wait_until(lambda: self.has_confirmed(end), "the slot to reach the log's end")

    def assert_arrived_in_order(self, written: int, *, repeats: int = 0) -> None:
        self.wait_until_drained()
        self.assert_has_series(written, repeats=repeats)

    def assert_has_series(self, written: int, *, repeats: int = 0) -> None:
        outcome = tally(self.records(), written)
        assert (outcome.lost, outcome.phantom, outcome.reordered) == (0, 0, 0), outcome
        assert outcome.repeated <= repeats, outcome
        assert self.letters() == []
