"""What the relay costs the application: 8 connections insert one event a transaction, 20,000 flat out for the
rate, and 3,000 at 1,000 a second for the time that an insert and its commit take. The relay and the broker
take their CPU from the same cores, so this is an upper bound.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from bench.bench import Bench
from bench.report import RATE, Row
from bench.tables import empty_table
from bench.traffic import EVENTS_A_SECOND, Timings, relaying, write

PLACE = 90
FLAT_OUT = 20_000
PACED = 3_000
FINE_MS = "{:.2f} ms"


@dataclass(frozen=True)
class Inserts:
    relay: bool = True
    listen: bool = False

    def __call__(self, bench: Bench) -> Timings:
        numbers = range(bench.scaled(PACED) + bench.scaled(FLAT_OUT))
        with empty_table(bench) as database, ExitStack() as stack:
            topic = stack.enter_context(relaying(bench, database, listen=self.listen)) if self.relay else None
            paced = write(bench, database, numbers[: bench.scaled(PACED)], EVENTS_A_SECOND)
            flat_out = write(bench, database, numbers[bench.scaled(PACED) :])
            if topic:
                topic.check(numbers)
        times = paced.timings(paced.began, paced.committed)
        return Timings(flat_out.rate, times.median, times.p99)


def rows(bench: Bench) -> Iterator[Row]:
    alone, polled, notifying = bench.measure(Inserts(relay=False), Inserts(), Inserts(listen=True))
    for name, inserts in {"polling": polled, "`listen`": notifying}.items():
        what = f"The application's inserts with {name}"
        yield Row(f"{what}: rate", RATE, inserts.rate, alone.rate, "no relay")
        yield Row(f"{what}: median", FINE_MS, inserts.median, alone.median, "no relay")
        yield Row(f"{what}: p99", FINE_MS, inserts.p99, alone.p99, "no relay")
