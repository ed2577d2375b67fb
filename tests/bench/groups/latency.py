"""From the acknowledgement of a commit to a consumer's reading the event, for 8 s at 1,000 events a second,
one a transaction, after a second that is not counted; `wal` and Debezium for a minute. Debezium is warmed up
with 200,000 events and a whole run, and has poll.interval.ms 1 and linger.ms 0.
"""

from collections.abc import Iterator

from bench import plot
from bench.bench import Bench
from bench.report import MS, Row
from bench.slots import create_slot, from_wal, published_table, warm_debezium
from bench.tables import by_cursor, empty_table
from bench.topics import new_topic
from bench.traffic import Latency, Timings, shortfall, steady_events, time_events

PLACE = 30
# A few pauses of the broker decide the p99 of a shorter run.
MINUTE = 60


def by_wal(bench: Bench) -> Timings:
    with published_table(bench) as database, new_topic(bench) as topic, bench.relays(database) as relays:
        relays.start(from_wal(topic, create_slot(database, "relay"))).wait_for_log("relaying")
        return time_events(bench, database, topic, seconds=MINUTE)


def through_cursor(bench: Bench) -> Timings:
    with empty_table(bench) as database, new_topic(bench) as topic, bench.relays(database) as relays:
        relays.start(by_cursor(topic.name)).wait_for_log("relaying")
        return time_events(bench, database, topic)


def rows(bench: Bench) -> Iterator[Row]:
    with warm_debezium(bench, poll_ms=1, producer={"linger.ms": 0}) as rival:

        def by_debezium(bench: Bench) -> Timings:
            with rival.awake():
                numbers = rival.next_numbers(steady_events(bench, MINUTE))
                return time_events(bench, rival.database, rival.topic, numbers.start, MINUTE)

        by_debezium(bench)
        polling, cursor, listen, wal, debezium = bench.measure(
            Latency(), through_cursor, Latency(listen=True), by_wal, by_debezium
        )

    yield Row("Commit to consumer, polling at 20 ms: median", MS, polling.median, at_most=15)
    yield Row("Commit to consumer, polling at 20 ms: p99", MS, polling.p99, at_most=30)
    yield Row("Commit to consumer, `cursor`: median", MS, cursor.median, polling.median, "polling")
    yield Row("Commit to consumer, `cursor`: p99", MS, cursor.p99, polling.p99, "polling")
    yield from shortfall("Commit to consumer, cursor", cursor)
    for source, ours in {"`listen`": listen, "`wal`": wal}.items():
        what = f"Commit to consumer, {source}"
        yield Row(f"{what}: median", MS, ours.median, debezium.median, "Debezium", at_most=0.7)
        yield Row(f"{what}: p99", MS, ours.p99, debezium.p99, "Debezium", at_most=0.5)

    curves = {"wal": wal, "listen": listen, "polling at 20 ms": polling, "Debezium": debezium}
    for name, timings in curves.items():
        yield from shortfall(f"Commit to consumer, {name}", timings)
    if bench.plot:
        bench.plot.write_text(plot.distributions(curves))
