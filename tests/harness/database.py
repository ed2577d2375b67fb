"""A database of one test's own, with a role for the relay that is no superuser."""

import time
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlsplit

import psycopg

from services import wait_until

from .samples import unique

Row = tuple[Any, ...]


class Database:
    """The test acts as the superuser; `url` is the relay's, which may read, update and delete."""

    def __init__(self, server_url: str, encoding: str = "UTF8", name: str | None = None) -> None:
        self.name = self.role = name or unique("test")
        self._server_url = server_url
        self.address = urlsplit(server_url).netloc.partition("@")[2]
        self.url = self.url_at(self.address)
        self._connection: psycopg.Connection[Row] | None = None
        self._on_server(
            f"CREATE ROLE {self.role} LOGIN",
            f"CREATE DATABASE {self.name} TEMPLATE template0 ENCODING '{encoding}'",
        )
        self.execute(f"""
            ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {self.role};
            ALTER DEFAULT PRIVILEGES GRANT SELECT, UPDATE, DELETE ON TABLES TO {self.role}""")

    def url_at(self, *addresses: str) -> str:
        """Return the relay's connection string for a proxy, or for a list of hosts."""
        return f"postgresql://{self.role}@{','.join(addresses)}/{self.name}"

    def fail_over(self, server_url: str) -> None:
        """From now on, the test's own statements go to this server."""
        self.disconnect()
        self._server_url = server_url

    def drop(self) -> None:
        self.disconnect()
        self._on_server(f"DROP DATABASE {self.name} WITH (FORCE)", f"DROP ROLE {self.role}")

    def connect(self) -> psycopg.Connection[Row]:
        """Open another session, whose transaction stays open until it is committed."""
        return psycopg.connect(self._server_url, dbname=self.name, client_encoding="UTF8")

    def disconnect(self) -> None:
        """The next statement connects anew, as it must after the server has restarted."""
        if self._connection:
            self._connection.close()
        self._connection = None

    def execute(self, sql: str, *parameters: object) -> psycopg.Cursor[Row]:
        return self._session().execute(sql, parameters or None)

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.execute(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        (value,) = self.column(sql, *parameters)
        return value

    def copy(self, target: str, rows: Iterable[Sequence[object]]) -> None:
        """Insert the rows in one transaction. The target is `table (column, ...)`."""
        with self._session().cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def wait_for_polls(self, count: int = 10) -> None:
        """Wait until the relay has queried this often: its chance to do what it must not."""
        seen = set()

        def has_polled() -> bool:
            seen.add(
                self.value("SELECT max(query_start) FROM pg_stat_activity WHERE usename = %s", self.role)
            )
            return len(seen) > count

        wait_until(has_polled, f"the relay to poll {count} times", longest_pause=0.02)

    def wait_for_sessions(self, count: int) -> list[int]:
        """Return the process ids of the relays' sessions, once there are at least this many."""

        def enough() -> list[int] | None:
            pids = self.column(
                """SELECT pid FROM pg_stat_activity
                   WHERE usename = %s AND application_name NOT LIKE '%%(timers)' ORDER BY pid""",
                self.role,
            )
            return pids if len(pids) >= count else None

        return wait_until(enough, f"{count} sessions")

    def wait_for_seconds(self, seconds: float, *, longest_transaction: float) -> None:
        """Let an outage last this long, and insist that no transaction of the relay's grows too old."""
        end = time.monotonic() + seconds
        oldest = """
            SELECT coalesce(extract(epoch FROM max(clock_timestamp() - xact_start)), 0)
            FROM pg_stat_activity WHERE usename = %s"""

        def is_over() -> bool:
            assert self.value(oldest, self.role) < longest_transaction
            return time.monotonic() > end

        wait_until(is_over, "the outage to run its course", timeout=2 * seconds)

    def _session(self) -> psycopg.Connection[Row]:
        if not self._connection:
            self._connection = self.connect()
            self._connection.autocommit = True
        return self._connection

    def _on_server(self, *statements: str) -> None:
        with psycopg.connect(self._server_url, autocommit=True) as connection:
            for statement in statements:
                connection.execute(statement)
