"""Trials under live traffic: the application's writes, and the time from each commit to a consumer."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from psycopg.conninfo import make_conninfo

from harness import Database

from .bench import Bench
from .report import RATE, Row
from .tables import empty_table, insert_sql, polling
from .topics import Topic, new_topic

EVENTS_A_SECOND = 1000
SECONDS = 8
WARM_UP_SECONDS = 1
# This divides the number of keys, so that each key has one writer, and its commits have an order.
WRITERS = 8

_TRIGGER = Path(__file__).parents[2] / "sql" / "notify.sql"


@dataclass(frozen=True, repr=False)
class Timings:
    """The rate at which events were written, and times in milliseconds."""

    rate: float
    median: float
    p99: float
    samples: list[float] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"{self.rate:,.0f}/s, median {self.median:.2f} ms, p99 {self.p99:.2f} ms"


@dataclass(frozen=True)
class Written:
    """For each event, in monotonic µs."""

    began: list[int]
    committed: list[int]

    @property
    def rate(self) -> float:
        return len(self.began) / (max(self.committed) - min(self.began)) * 1e6

    def timings(self, starts: list[int], ends: list[int]) -> Timings:
        samples = [(end - start) / 1000 for start, end in zip(starts, ends, strict=True)]
        p99 = statistics.quantiles(samples, n=100, method="inclusive")[98]
        return Timings(self.rate, statistics.median(samples), p99, samples)


def write(bench: Bench, database: Database, numbers: range, rate: int = 0) -> Written:
    """Insert the events, one a transaction; flat out unless there is a rate."""
    url = make_conninfo(bench.postgres_url, dbname=database.name)
    insert = insert_sql("int8($1::int8)")
    return Written(**bench.run("load", url, insert, numbers.start, len(numbers), rate, WRITERS))


def time_events(
    bench: Bench, database: Database, topic: Topic, first: int = 0, seconds: int = SECONDS
) -> Timings:
    """Write `steady_events` numbered from `first`, and time those that follow the warm-up."""
    numbers = range(first, first + steady_events(bench, seconds))
    with topic.reading(numbers) as finish:
        written = write(bench, database, numbers, EVENTS_A_SECOND)
        read = finish().read
    warm = slice(len(numbers) * WARM_UP_SECONDS // (WARM_UP_SECONDS + seconds), None)
    timed = Written(written.began[warm], written.committed[warm])
    return timed.timings(timed.committed, read[warm])


def shortfall(what: str, timings: Timings) -> Iterator[Row]:
    """Yield a row if the writers fell behind, since the latency is then that of a lighter load."""
    row = Row(f"{what}: the load that was offered", RATE, timings.rate, at_least=0.95 * EVENTS_A_SECOND)
    if not row.is_met:
        yield row


def steady_events(bench: Bench, seconds: int = SECONDS) -> int:
    return max(bench.scaled((WARM_UP_SECONDS + seconds) * EVENTS_A_SECOND), EVENTS_A_SECOND)


@contextmanager
def relaying(
    bench: Bench, database: Database, *, listen: bool = False, insert_only: bool = False
) -> Iterator[Topic]:
    """Yield the topic of a relay that polls."""
    if listen:
        database.execute(_TRIGGER.read_text())
    with new_topic(bench) as topic, bench.relays(database) as relays:
        config = polling(topic.name, listen="outbox" if listen else "off", insert_only=insert_only)
        relays.start(config).wait_for_log("relaying")
        yield topic


@dataclass(frozen=True)
class Latency:
    listen: bool = False

    def __call__(self, bench: Bench) -> Timings:
        with empty_table(bench) as database, relaying(bench, database, listen=self.listen) as topic:
            return time_events(bench, database, topic)
