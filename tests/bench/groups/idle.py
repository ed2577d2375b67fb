"""A relay that has sent 1,000 events is watched for 5 s a run. WAL and transaction ids are those of the whole
server, which by itself logs some 50 bytes once after the last write: that can show in one run, and so not in
a median of three.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bench.bench import Bench
from bench.report import COUNT, PERCENT, Row
from bench.slots import create_slot, fill, from_wal, published_table
from bench.tables import polling
from bench.topics import Topic, new_topic
from bench.usage import Usage
from harness import Database

PLACE = 40
SECONDS = 5
SETTLING_SECONDS = 1
EVENTS = range(1000)


@dataclass(frozen=True)
class Spent:
    relay_percent: float
    backend_percent: float
    wal_bytes: float
    transaction_ids: float


def server_counters(database: Database) -> list[int]:
    wal = database.value("SELECT pg_current_wal_insert_lsn() - '0/0'")
    return [int(wal), int(database.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text"))]


def watch(bench: Bench, database: Database, topic: Topic, config: Mapping[str, object]) -> Spent:
    with bench.relays(database) as relays:
        relay = Usage.of(relays.start(config))
        fill(database, EVENTS)
        topic.check(EVENTS)
        time.sleep(SETTLING_SECONDS)  # The last batch is marked after Kafka has it.
        backends = [Usage(pid) for pid in database.wait_for_sessions(1)]

        def totals() -> list[float]:
            seconds = [relay.cpu_seconds(), sum(backend.cpu_seconds() for backend in backends)]
            return [*(100 * each / SECONDS for each in seconds), *server_counters(database)]

        def idling(_: Bench) -> Spent:
            before = totals()
            time.sleep(SECONDS)
            return Spent(*(end - start for start, end in zip(before, totals(), strict=True)))

        return bench.measure(idling)[0]


def rows(bench: Bench) -> Iterator[Row]:
    for source in ("polling", "`wal`"):
        with published_table(bench) as database, new_topic(bench) as topic:
            is_polling = source == "polling"
            config = polling(topic.name) if is_polling else from_wal(topic, create_slot(database, "relay"))
            spent = watch(bench, database, topic, config)
        yield Row(f"Idle, {source}: the relay's share of a core", PERCENT, spent.relay_percent, at_most=1)
        yield Row(f"Idle, {source}: its server processes' share", PERCENT, spent.backend_percent)
        yield Row(f"Idle, {source}: bytes of WAL", COUNT, spent.wal_bytes, at_most=0)
        yield Row(f"Idle, {source}: transaction ids", COUNT, spent.transaction_ids, at_most=0)
