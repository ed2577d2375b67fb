"""Default settings. The ceiling runs the claim and settle SQL alone on one connection. Both drain a copy of
the same table, and are timed from their start to their exit. One key and `exactly_once` delete, which leaves
the relay less of the database's time to hide in.
"""

from collections.abc import Iterator
from dataclasses import replace

from bench.bench import Bench
from bench.draining import Ceiling, Drain, backlog
from bench.report import MB, RATE, Row
from bench.tables import DELETE

PLACE = 10


def rows(bench: Bench) -> Iterator[Row]:
    table = backlog(bench)
    draining = f"Draining {table.pending:,} rows by polling"
    ceiling, marking = bench.measure(Ceiling(table), Drain(table))
    yield Row(f"{draining}, marking", RATE, marking.rate, ceiling.rate, "the ceiling", at_least=0.9)

    ceiling, deleting, one_key, exactly_once = bench.measure(
        Ceiling(table, DELETE),
        Drain(table, DELETE),
        Drain(replace(table, keys=1), DELETE),
        Drain(table, DELETE, delivery="exactly_once"),
    )
    yield Row(f"{draining}, deleting", RATE, deleting.rate, ceiling.rate, "the ceiling", at_least=0.9)
    yield Row("The same with one key", RATE, one_key.rate, deleting.rate, "1,000 keys", at_least=0.8)
    yield Row("The same with `exactly_once`", RATE, exactly_once.rate, deleting.rate, "without", at_least=0.6)
    peak = max(each.peak_mb for each in (marking, deleting, one_key, exactly_once))
    yield Row("Peak resident memory, the most of these four", MB, peak, at_most=30)
