"""The ordinary outbox table, read by a cursor whose role may only SELECT."""

import json
from typing import Any

from services import wait_until

from .broker import Broker
from .database import Database
from .outbox import Outbox
from .relay import Relay, Relays


class CursorOutbox(Outbox):
    def __init__(self, database: Database, broker: Broker, relays: Relays) -> None:
        super().__init__(database, broker)
        self.relays = relays
        self.cursor_topic = f"outboxd.cursors.{self.table}"
        self.sequence = f"{self.table}_id_seq"
        database.execute(f"""
            REVOKE UPDATE, DELETE ON {self.table} FROM {database.role};
            ALTER ROLE {database.role} SET default_transaction_read_only = on""")

    def config(self, **overrides: object) -> dict[str, Any]:
        return super().config(
            **{"source": "cursor", "pending": None, "sent": None, "dead": None, **overrides}
        )

    def insert_sql(self, payload: object, key: str = "k", number: object = "DEFAULT") -> str:
        return f"INSERT INTO {self.table} (id, key, payload) VALUES ({number}, '{key}', '{payload}')"

    def start(self, **overrides: object) -> Relay:
        """Return once it has stored a position, so that it needs no `start` for the rows that follow."""
        relay = self.relays.start(self.config(**overrides))
        relay.wait_for_log("relaying")
        return relay

    def drain(self, start: object = None, **overrides: object) -> Relay:
        return self.relays.drain(self.config(**{"cursor": start and {"start": start}, **overrides}))

    def command(self, *arguments: str, **overrides: object) -> Relay:
        """Return once it has ended."""
        command = self.relays.command(*arguments, "-c", self.relays.write_config(self.config(**overrides)))
        command.wait()
        return command

    def position(self) -> Any:
        return json.loads(self.command("cursor", "show", "--json").output)

    def expect(self, *payloads: object) -> None:
        """Wait for that many records, and insist on exactly these."""
        wait_until(lambda: len(self.delivered()) >= len(payloads), f"{len(payloads)} records")
        assert self.delivered() == [str(payload) for payload in payloads]
