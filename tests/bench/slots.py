"""Readers of the write-ahead log: the relay with `source: wal`, and Debezium."""

import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from harness import Database
from harness.wal import drop_slots
from services import running
from services.debezium import Debezium

from .bench import Bench, progress
from .draining import Drained
from .tables import empty_table, insert_sql
from .topics import Topic, new_topic
from .usage import Usage

PUBLICATION = "events"
EVENTS_A_TRANSACTION = 100

# Both compilers and the throughput collector. The heap is a quarter of what Kafka Connect's script allows.
_JVM = ("-Xms256m", "-Xmx512m", "-XX:+UseParallelGC")
_WARM_UP_EVENTS = 200_000


@contextmanager
def published_table(bench: Bench) -> Iterator[Database]:
    with empty_table(bench) as database:
        database.execute(f"""
            ALTER ROLE {database.role} REPLICATION;
            ALTER ROLE {database.role} SET wal_sender_timeout = 0;
            CREATE PUBLICATION {PUBLICATION} FOR TABLE outbox WITH (publish = 'insert')""")
        try:
            yield database
        finally:
            drop_slots(database, database.name)


def create_slot(database: Database, reader: str) -> str:
    name = f"{database.name}_{reader}"
    database.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", name)
    return name


def from_wal(topic: Topic, slot: str) -> dict[str, object]:
    """Return the relay's entry for `outboxes`, with every default left alone."""
    wal = {"slot": slot, "publication": PUBLICATION}
    return {"table": "outbox", "source": "wal", "topic": topic.name, "key": "key", "wal": wal}


def fill(database: Database, numbers: range) -> None:
    """Only the last commit waits for the disk."""
    last = numbers.stop - 1
    share = f"generate_series(low, least(low + {EVENTS_A_TRANSACTION - 1}, {last}))"
    database.execute(f"""
        DO $$ BEGIN
            FOR low IN {numbers.start}..{last} BY {EVENTS_A_TRANSACTION} LOOP
                COMMIT;
                SET LOCAL synchronous_commit = off;
                {insert_sql(share)};
            END LOOP;
            SET LOCAL synchronous_commit = on;
        END $$""")


class Rival:
    """A Debezium that stays warm. It is frozen but for its turns, so that it takes no CPU from the others."""

    def __init__(self, server: Debezium, database: Database, topic: Topic) -> None:
        self.database = database
        self.topic = topic
        self._pid = server.pid
        self._usage = Usage(server.pid)
        self._next_number = 0
        os.kill(self._pid, signal.SIGSTOP)

    def next_numbers(self, count: int) -> range:
        self._next_number += count
        return range(self._next_number - count, self._next_number)

    @contextmanager
    def awake(self) -> Iterator[None]:
        os.kill(self._pid, signal.SIGCONT)
        try:
            yield
        finally:
            os.kill(self._pid, signal.SIGSTOP)

    def drain(self, numbers: range) -> Drained:
        """The events are in the log already."""
        cpu_before = self._usage.cpu_seconds()
        with self.awake():
            self.topic.wait_for(len(numbers))
        cpu_us = (self._usage.cpu_seconds() - cpu_before) / len(numbers) * 1e6
        return Drained(self.topic.check(numbers).rate, self._usage.peak_mb(), cpu_us)


@contextmanager
def warm_debezium(bench: Bench, *, poll_ms: int, producer: Mapping[str, object]) -> Iterator[Rival]:
    progress("starting Debezium and warming it up")
    with published_table(bench) as database, new_topic(bench) as topic:
        connector = {
            "slot.name": create_slot(database, "debezium"),
            "publication.name": PUBLICATION,
            "publication.autocreate.mode": "disabled",
            "poll.interval.ms": poll_ms,
            "max.batch.size": 8192,
            "max.queue.size": 32768,
            "transforms.outbox.table.field.event.key": "key",
            "transforms.outbox.route.by.field": "topic",
            "transforms.outbox.route.topic.replacement": topic.name,
        }
        safe_producer = {"acks": "all", "enable.idempotence": "true", **producer}
        server = Debezium(
            database.url, bench.broker.address, connector=connector, producer=safe_producer, jvm_options=_JVM
        )
        with running(server):
            rival = Rival(server, database, topic)
            numbers = rival.next_numbers(bench.scaled(_WARM_UP_EVENTS))
            fill(database, numbers)
            rival.drain(numbers)
            yield rival
