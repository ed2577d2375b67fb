"""The schema `outboxd` in a test's database, with the test in the place of the daemon and of Kafka."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from psycopg.types.json import Jsonb

from services import wait_until

from .database import Database, Row
from .relay import Relay, Relays

SQL = Path(__file__).parents[2] / "sql"
BOOKING_SERVICES = ["trips", "flight", "hotel", "payment", "email", "loyalty"]
OUTBOX = {"table": "outboxd.outbox"}


@dataclass(frozen=True)
class Event:
    id: str | None
    topic: str
    key: str | None
    payload: Any
    headers: dict[str, str] | None


class Schema:
    """Installed by the relay's role, which is no superuser, and so owned by it."""

    def __init__(self, database: Database, relays: Relays) -> None:
        self.database = database
        self.execute, self.column, self.value = database.execute, database.column, database.value
        self._relays = relays
        self._cleanup = ExitStack()
        self._threads = self._cleanup.enter_context(ThreadPoolExecutor())
        self.execute(f"GRANT CREATE ON DATABASE {database.name} TO {database.role}")
        self.execute("SET synchronous_commit = off")
        migration = self.command("migrate")
        assert migration.wait() == 0, migration.log

    def close(self) -> None:
        self._cleanup.close()

    def command(self, *arguments: str) -> Relay:
        return self._relays.command(*arguments, "-c", self._relays.write_config(OUTBOX))

    def install_booking(self) -> None:
        for service in BOOKING_SERVICES:
            self.execute((SQL / "examples" / "booking" / f"{service}.sql").read_text())

    def call(self, function: str, *arguments: object) -> Any:
        """Call a function of the schema. A dict or a list goes as JSON."""
        values = [Jsonb(a) if isinstance(a, dict | list) else a for a in arguments]
        return self.value(f"SELECT outboxd.{function}({', '.join(['%s'] * len(values))})", *values)

    def begin(self, sql: str, *parameters: object) -> psycopg.Connection[Row]:
        """Run a statement in another session, and leave its transaction open."""
        session = self.database.connect()
        self._cleanup.callback(session.close)
        session.execute(sql, parameters or None)
        return session

    def blocked(self, sql: str, *parameters: object) -> Future[Any]:
        """Start a statement in another session, and return once it waits for a lock."""

        def run() -> Any:
            with session:
                return session.execute(sql, parameters or None).fetchall()[0][0]

        session = self.database.connect()
        pid = session.info.backend_pid
        answer = self._threads.submit(run)
        wait_until(lambda: answer.done() or self.value("SELECT pg_blocking_pids(%s)", pid), "a lock wait")
        assert not answer.done(), f"without waiting, it gave {answer.result()}"
        return answer

    def run_timers(self) -> None:
        while self.call("run_timers"):
            pass

    def skip_to_deadlines(self) -> None:
        """Make every saga's running clock run out."""
        self.run_timers()
        self.execute("UPDATE outboxd.saga_runs SET due_at = now() WHERE due_at IS NOT NULL")
        self.run_timers()

    def take(self) -> list[Event]:
        """Settle the outbox as the relay does once Kafka has its rows."""
        rows = self.execute("""
            WITH sent AS (DELETE FROM outboxd.outbox RETURNING *)
            SELECT event_id::text, topic, key, payload, headers FROM sent ORDER BY id""")
        return [Event(*row) for row in rows]

    def handle(self, handler: str, *events: Event, consumer: str = "test") -> tuple[int, int]:
        """Give the events to an inbox as one batch. Returns how many were handled, and how many repeats."""
        handled, repeated = self.execute(
            """
            SELECT * FROM outboxd.inbox_handle(%s, %s, ARRAY(
                SELECT (e ->> 'id', e ->> 'topic', 0, n, convert_to(e ->> 'key', 'UTF8'),
                        convert_to((e -> 'payload')::text, 'UTF8'), e -> 'headers', 'epoch')::outboxd.message
                FROM jsonb_array_elements(%s) WITH ORDINALITY batch (e, n)))""",
            consumer,
            handler,
            Jsonb([vars(event) for event in events]),
        ).fetchall()[0]
        return handled, repeated

    def deliver_bookings(self) -> None:
        """Carry the example's commands and replies until there are no more."""
        while events := self.take():
            for event in events:
                if event.topic.endswith((".commands", ".replies")):
                    self.handle(booking_handler(event.topic), event)


def booking_handler(topic: str) -> str:
    service = topic.partition(".")[0]
    return "outboxd.saga_on_reply" if service == "outboxd" else f"{service}.on_command"


@contextmanager
def rejected(message: str) -> Iterator[None]:
    """Insist on a bad argument's SQLSTATE, and on a message that has this text."""
    try:
        yield
    except psycopg.errors.InvalidParameterValue as error:
        said = error.diag.message_primary or ""
    else:
        said = "nothing"
    assert message in said, f"expected {message!r}, but it said {said!r}"
