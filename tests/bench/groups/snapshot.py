"""A REPEATABLE READ transaction stays open while 1,000,000 rows are marked, which gives the rate, and then
while a new relay polls the same table at 1,000 events a second, which gives the latency.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from bench.bench import Bench
from bench.draining import Drain, Drained, backlog
from bench.report import MS, RATE, Row
from bench.traffic import Latency, Timings, relaying, shortfall, time_events

PLACE = 60
ALLOWED = 1.5


@dataclass(frozen=True)
class Both:
    drained: Drained
    latency: Timings


def with_no_snapshot(bench: Bench) -> Both:
    return Both(Drain(backlog(bench))(bench), Latency()(bench))


def under_an_old_snapshot(bench: Bench) -> Both:
    table = backlog(bench)
    with table.copy(bench) as database, closing(database.connect()) as report:
        report.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        drained = Drain(table, insert_only=True).within(bench, database)
        with relaying(bench, database, insert_only=True) as topic:
            return Both(drained, time_events(bench, database, topic))


def rows(bench: Bench) -> Iterator[Row]:
    table = backlog(bench)
    clean, old = bench.measure(with_no_snapshot, under_an_old_snapshot)
    what = f"An old snapshot and {table.pending:,} events"
    yield Row(
        f"{what}: rate", RATE, old.drained.rate, clean.drained.rate, "clean", at_least=round(1 / ALLOWED, 3)
    )
    yield Row(f"{what}: median", MS, old.latency.median, clean.latency.median, "clean", at_most=ALLOWED)
    yield Row(f"{what}: p99", MS, old.latency.p99, clean.latency.p99, "clean", at_most=ALLOWED)
    yield from shortfall(what, old.latency)
