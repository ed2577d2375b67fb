"""Ten times the backlog is 3,000,000 rows against 300,000, deleting. The 10,000,000 sent rows are narrow (no
key or payload) and built once, with 300,000 to mark behind them. The burst is 300,000 rows in one commit,
into a table that a relay has been polling since it was analysed empty; it is timed from that commit to the
broker's last append. Flat memory is taken as at most a tenth more.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from bench.bench import Bench
from bench.draining import Drain, Drained, small_backlog
from bench.report import MB, RATE, Row
from bench.tables import DELETE, Table, empty_table, insert_sql, polling, series
from bench.topics import new_topic
from bench.usage import Usage

PLACE = 50
SENT_ROWS = 10_000_000


def burst(bench: Bench) -> Drained:
    numbers = range(small_backlog(bench).pending)
    with empty_table(bench) as database, new_topic(bench) as topic, bench.relays(database) as relays:
        usage = Usage.of(relays.start(polling(topic.name)))
        database.wait_for_polls(10)  # The server settles on a plan after five.
        database.execute(insert_sql(series(numbers)))
        committed = time.time()
        topic.wait_for(len(numbers))
        rate = len(numbers) / (topic.check(numbers).last_append - committed)
        return Drained(rate, usage.peak_mb(), usage.cpu_seconds() / len(numbers) * 1e6)


def compare(what: str, figures: Drained, baseline: Drained, baseline_name: str) -> Iterator[Row]:
    yield Row(f"{what}: rate", RATE, figures.rate, baseline.rate, baseline_name, at_least=0.9)
    yield Row(f"{what}: memory", MB, figures.peak_mb, baseline.peak_mb, baseline_name, at_most=1.1)


def rows(bench: Bench) -> Iterator[Row]:
    small = small_backlog(bench)
    large = Table(10 * small.pending)
    usual, tenfold = bench.measure(Drain(small, DELETE), Drain(large, DELETE))
    yield from compare(f"A backlog of {large.pending:,}", tenfold, usual, f"one of {small.pending:,}")

    old = replace(small, sent=bench.scaled(SENT_ROWS))
    usual, behind_sent, in_burst = bench.measure(Drain(small), Drain(old), burst)
    yield from compare(f"{old.sent:,} sent rows in the table", behind_sent, usual, "none")
    yield from compare("A burst into a table analysed when empty", in_burst, usual, "analysed when full")
