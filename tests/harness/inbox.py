"""An inbox whose handler writes down each record, and fails on those that a test has listed."""

import json
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from kafka import KafkaProducer

from services import wait_until

from .broker import Broker
from .database import Database
from .relay import Relay, Relays
from .samples import unique

TABLES = """
    CREATE TABLE seen (
        place bigint GENERATED ALWAYS AS IDENTITY, id text, topic text, partition int, "offset" bigint,
        key bytea, payload bytea, headers jsonb, "timestamp" timestamptz);
    CREATE TABLE poison (payload bytea, sqlstate text DEFAULT 'P0001');
    GRANT INSERT ON seen TO PUBLIC"""
HANDLER = """
    CREATE FUNCTION on_record(m outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        code text := (SELECT sqlstate FROM poison WHERE payload = m.payload);
    BEGIN
        INSERT INTO seen (id, topic, partition, "offset", key, payload, headers, "timestamp") SELECT (m).*;
        IF code IS NOT NULL THEN
            RAISE 'poisoned' USING ERRCODE = code;
        END IF;
    END $$"""


class Inbox:
    def __init__(self, database: Database, broker: Broker, relays: Relays, partitions: int = 2) -> None:
        self.name = unique("inbox")
        self.topic = broker.create_topic(partitions=partitions)
        self.group = f"outboxd.{self.name}"
        self.dead_letter_topic = f"outboxd.dlq.{self.name}"
        self._database, self._broker, self._relays = database, broker, relays
        self._partitions = partitions

    def install(self) -> None:
        database = self._database
        database.execute(f"GRANT CREATE ON DATABASE {database.name} TO {database.role}")
        migration = self._relays.command(
            "migrate", "-c", self._relays.write_config({"table": "outboxd.outbox"}, postgres=database.url)
        )
        assert migration.wait() == 0, migration.log
        database.execute(f"{TABLES}; {HANDLER}")

    def config(self, **keys: object) -> dict[str, Any]:
        retry = {"attempts": 3, "initial": "10ms", "max": "200ms"}
        return {"name": self.name, "topics": [self.topic], "handler": "on_record", "retry": retry, **keys}

    def start(self, *, top_level: dict[str, Any] | None = None, **keys: object) -> Relay:
        return self.command("run", top_level=top_level, **keys)

    def drain(self, *, top_level: dict[str, Any] | None = None, **keys: object) -> Relay:
        relay = self.command("run", "--once", "--timeout", "45s", top_level=top_level, **keys)
        assert relay.wait() == 0, relay.log
        return relay

    def command(self, *arguments: str, top_level: dict[str, Any] | None = None, **keys: object) -> Relay:
        config = self._relays.write_config(outboxes=None, inboxes=[self.config(**keys)], **top_level or {})
        return self._relays.command(*arguments, "-c", config)

    def produce(self, *records: dict[str, Any]) -> None:
        """Each record is the arguments of KafkaProducer.send."""
        with closing(KafkaProducer(bootstrap_servers=self._broker.address, linger_ms=20)) as producer:
            for sent in [producer.send(**{"topic": self.topic, **record}) for record in records]:
                sent.get(30)

    def add(self, numbers: Iterable[int]) -> None:
        """A number is its record's id and payload, and chooses its partition."""
        self.produce(
            *(
                {"value": b"%d" % n, "headers": [("id", b"%d" % n)], "partition": n % self._partitions}
                for n in numbers
            )
        )

    def poison(self, number: int, sqlstate: str = "P0001") -> None:
        self._database.execute("INSERT INTO poison VALUES (%s, %s)", b"%d" % number, sqlstate)

    def cure(self) -> None:
        self._database.execute("DELETE FROM poison")

    def count(self) -> int:
        return int(self._database.value("SELECT count(*) FROM seen"))

    def wait_for(self, count: int) -> None:
        wait_until(lambda: self.count() >= count, f"{count} handled records")

    def assert_handled(self, numbers: Iterable[int]) -> None:
        """Each of them once, in order within its partition, and no other."""
        expected = sorted(numbers, key=lambda number: number % self._partitions)
        self.wait_for(len(expected))
        seen = self._database.column("SELECT payload FROM seen ORDER BY partition, place")
        assert [json.loads(payload) for payload in seen] == expected
