"""A schema for each tenant, with an ordinary outbox table in it, and one topic for all."""

from collections.abc import Iterable
from typing import Any

from psycopg import sql

from services import wait_until

from .broker import Broker
from .database import Database
from .samples import unique

_TENANT = """
    CREATE SCHEMA {0};
    CREATE TABLE {0}.outbox (id bigserial PRIMARY KEY, key text, payload text, sent_at timestamptz);
    CREATE INDEX ON {0}.outbox (id) WHERE sent_at IS NULL"""


class Tenants:
    def __init__(self, database: Database, broker: Broker) -> None:
        self.database = database
        self.broker = broker
        self.name = unique("tenants")
        self.topic = broker.create_topic()

    def config(self, **overrides: object) -> dict[str, Any]:
        config = {
            "name": self.name,
            "tables": "tenant_*.outbox",
            "topic": self.topic,
            "key": "key",
            "headers": {"tenant": "$schema"},
            "pending": "sent_at IS NULL",
            "sent": "sent_at = now()",
            "retry": {"attempts": 1, "initial": "10ms", "max": "200ms"},
            **overrides,
        }
        return {name: value for name, value in config.items() if value is not None}

    def create(self, *schemas: str) -> None:
        for schema in schemas:
            self.database.execute(_TENANT.format(_quoted(schema)))

    def create_many(self, count: int) -> list[str]:
        schemas = [f"tenant_{number}" for number in range(count)]
        self.create(*schemas)
        return schemas

    def add(self, schema: str, payloads: Iterable[object] = ("1",)) -> None:
        self.database.copy(f"{_quoted(schema)}.outbox (key, payload)", (("k", each) for each in payloads))

    def delivered(self) -> dict[str, list[str]]:
        """Return each tenant's payloads."""
        payloads: dict[str, list[str]] = {}
        for record in self.broker.records(self.topic):
            tenant = (record.headers["tenant"] or b"").decode()
            payloads.setdefault(tenant, []).append((record.value or b"").decode())
        return payloads

    def expect(self, expected: dict[str, list[str]]) -> None:
        count = sum(map(len, expected.values()))
        wait_until(lambda: self.broker.count(self.topic) >= count, f"{count} records")
        assert self.delivered() == expected


def _quoted(schema: str) -> str:
    return sql.Identifier(schema).as_string()
