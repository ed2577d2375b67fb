"""1,000,000 events are written, 100 a transaction, and then the same log is read in turn by Debezium, by the
relay, and by a reader that discards what the server decodes. Each is timed from its first event to its last,
so no start-up counts. Debezium runs its outbox router in standalone Kafka Connect, warmed up with 200,000
events: poll.interval.ms 10, max.batch.size 8,192, max.queue.size 32,768, linger.ms 10, batch.size 512 KiB,
and a heap of 512 MB at most. Memory and CPU time are the sender's own, without the server's.
Polling and the cursor each read a table that has as many events.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.bench import Bench
from bench.draining import Drain, Drained, backlog, run_once
from bench.report import MB, RATE, US, Row, either
from bench.slots import PUBLICATION, Rival, create_slot, fill, from_wal, warm_debezium
from bench.tables import by_cursor
from bench.topics import new_topic
from harness import Database
from harness.wal import drop_slots

PLACE = 20


@dataclass(frozen=True)
class Race:
    debezium: Drained
    relay: Drained
    decoding: Drained
    polling: Drained
    cursor: Drained


def decode(bench: Bench, database: Database, slot: str, events: int) -> Drained:
    start = (
        f"START_REPLICATION SLOT {slot} LOGICAL 0/0 (proto_version '1', publication_names '{PUBLICATION}')"
    )
    return Drained(events / bench.run("decode", f"{database.url}?replication=database", start, events) * 1e6)


def drain(bench: Bench, database: Database, slot: str, numbers: range) -> Drained:
    with new_topic(bench) as topic, bench.relays(database) as relays:
        drained = run_once(relays, from_wal(topic, slot), len(numbers))
        return replace(drained, rate=topic.check(numbers).rate)


def drain_by_cursor(bench: Bench) -> Drained:
    numbers = range(backlog(bench).pending)
    with backlog(bench).copy(bench) as database, new_topic(bench) as topic, bench.relays(database) as relays:
        drained = run_once(relays, by_cursor(topic.name), len(numbers))
        return replace(drained, rate=topic.check(numbers).rate)


def run_race(bench: Bench, rival: Rival) -> Race:
    database = rival.database
    relay_slot, bare_slot = create_slot(database, "run_relay"), create_slot(database, "run_bare")
    numbers = rival.next_numbers(backlog(bench).pending)
    fill(database, numbers)
    database.execute("CHECKPOINT")  # Or the first reader would share the disk with the filling.
    race = Race(
        rival.drain(numbers),
        drain(bench, database, relay_slot, numbers),
        decode(bench, database, bare_slot, len(numbers)),
        Drain(backlog(bench))(bench),
        drain_by_cursor(bench),
    )
    drop_slots(database, f"{database.name}_run")
    return race


def rows(bench: Bench) -> Iterator[Row]:
    with warm_debezium(bench, poll_ms=10, producer={"linger.ms": 10, "batch.size": 512 << 10}) as rival:

        def racing(bench: Bench) -> Race:
            return run_race(bench, rival)

        (race,) = bench.measure(racing)
    relay, debezium = race.relay, race.debezium
    what = f"Draining {backlog(bench).pending:,} rows by `wal`"
    yield from either(
        Row(what, RATE, relay.rate, debezium.rate, "Debezium", at_least=3),
        Row(what, RATE, relay.rate, race.decoding.rate, "decoding alone", at_least=0.9),
    )
    yield Row("Peak resident memory, `wal`", MB, relay.peak_mb, at_most=30)
    what = f"Draining {backlog(bench).pending:,} rows by `cursor`"
    yield Row(what, RATE, race.cursor.rate, debezium.rate, "Debezium", at_least=5)
    yield Row("Peak resident memory, `cursor`", MB, race.cursor.peak_mb, at_most=30)

    for source, ours in {"`wal`": relay, "polling": race.polling, "`cursor`": race.cursor}.items():
        yield Row(
            f"Peak memory beside Debezium, {source}",
            MB,
            ours.peak_mb,
            debezium.peak_mb,
            "Debezium",
            at_most=0.1,
        )
        yield Row(
            f"Own CPU time an event, {source}", US, ours.cpu_us, debezium.cpu_us, "Debezium", at_most=0.2
        )
