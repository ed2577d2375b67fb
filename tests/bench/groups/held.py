"""Another session locks the first of 300,000 rows of one key, while 1,000 other keys get 1,000 events a
second. Then the lock is released, and the rows that waited are checked too.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from bench.bench import Bench
from bench.draining import small_backlog
from bench.report import MS, Row
from bench.traffic import Latency, Timings, relaying, shortfall, time_events

PLACE = 70


def beside_a_held_key(bench: Bench) -> Timings:
    table = replace(small_backlog(bench), keys=1)
    with table.copy(bench) as database, closing(database.connect()) as locker:
        locker.execute("SELECT FROM outbox WHERE id = 1 FOR UPDATE")
        with relaying(bench, database, insert_only=True) as topic:
            timings = time_events(bench, database, topic, first=table.pending)
            locker.rollback()
            topic.check(range(table.pending))
    return timings


def rows(bench: Bench) -> Iterator[Row]:
    clean, held = bench.measure(Latency(), beside_a_held_key)
    what = f"{small_backlog(bench).pending:,} rows behind a held key: other keys'"
    yield Row(f"{what} median", MS, held.median, clean.median, "clean")
    yield Row(f"{what} p99", MS, held.p99, clean.p99, "clean", at_most=3)
    yield from shortfall("Beside a held key", held)
