"""Default settings. The ceiling runs the claim and settle SQL alone on one connection. Both drain a copy of
the same table, and are timed from their start to their exit. One key and `exactly_once` delete, which leaves
the relay less of the database's time to hide in.
"""

from collections.abc import Iterator
from dataclasses import replace

from bench.bench import Bench
from bench.draining import Ceiling, Drain, backlog
from bench.report import MB, RATE, Row
from bench.tables import DELETE, MARK

PLACE = 10


def rows(bench: Bench) -> Iterator[Row]:
    table = backlog(bench)
    draining = f"Draining {table.pending:,} rows by polling"
    previous = {
        sent: [Drain(table, sent, binary=bench.previous)] * bool(bench.previous) for sent in (MARK, DELETE)
    }
    ceiling, marking, *before = bench.measure(Ceiling(table), Drain(table), *previous[MARK])
    yield Row(f"{draining}, marking", RATE, marking.rate, ceiling.rate, "the ceiling", at_least=0.95)
    for each in before:
        yield Row(f"{draining}, marking", RATE, marking.rate, each.rate, "the previous release")

    ceiling, deleting, one_key, exactly_once, *before = bench.measure(
        Ceiling(table, DELETE),
        Drain(table, DELETE),
        Drain(replace(table, keys=1), DELETE),
        Drain(table, DELETE, delivery="exactly_once"),
        *previous[DELETE],
    )
    yield Row(f"{draining}, deleting", RATE, deleting.rate, ceiling.rate, "the ceiling", at_least=0.95)
    for each in before:
        yield Row(f"{draining}, deleting", RATE, deleting.rate, each.rate, "the previous release")
    yield Row("The same with one key", RATE, one_key.rate, deleting.rate, "1,000 keys", at_least=0.8)
    yield Row(
        "The same with `exactly_once`", RATE, exactly_once.rate, deleting.rate, "without", at_least=0.85
    )
    peak = max(each.peak_mb for each in (marking, deleting, one_key, exactly_once))
    yield Row("Peak resident memory, the most of these four", MB, peak, at_most=30)
