"""The booking example with default settings: five steps, so ten messages a saga, between six databases that
one daemon serves. The rate is of 2,000 trips booked at once, from their commit to the last one's end. The
latency is from start to end, of 20 a run booked one after another. The history is what finished bookings
leave in all six databases: sagas, timelines, claims, answered commands and holds. Each run adds its own.
"""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from bench.bench import Bench, progress
from bench.report import MS, RATE, Row
from bench.topics import LONGEST_DRAIN_SECONDS, PARTITIONS
from harness import Database, unique, wait_until
from harness.agency import Agency

PLACE = 130
AT_ONCE = 2000
ONE_BY_ONE = 20
HISTORY = 10_000
# Flights, and as many hotels and cards.
RESOURCES = 100

_STOCK = f"SELECT outboxd.escrow_stock(n::text, 1000000) FROM generate_series(0, {RESOURCES - 1}) n"
_CARDS = f"INSERT INTO payment.cards SELECT generate_series(0, {RESOURCES - 1}), 1e12"
_BOOK = f"""
    SELECT count(trips.book(md5(%s || n), choice, choice::text, choice::text, 100))
    FROM generate_series(1, %s) n, mod(n, {RESOURCES}) choice"""

_OLD_SAGAS = """
    WITH runs AS (
        INSERT INTO outboxd.saga_runs (saga, saga_id, definition, input, results, do_ids, state, finished_at)
        SELECT saga, md5(n::text), definition, input, results, do_ids, state, finished_at
        FROM outboxd.saga_runs, generate_series(1, %s) n RETURNING id)
    INSERT INTO outboxd.saga_log (run, event, position, action, command_id)
    SELECT runs.id, event, position, action, command_id FROM runs, outboxd.saga_log ORDER BY runs.id"""
_OLD_CLAIMS = """
    INSERT INTO outboxd.inbox
    SELECT consumer, left(message_id, -36) || gen_random_uuid(), expires_at + n * interval '1 ms', response
    FROM outboxd.inbox, generate_series(1, %s) n"""
_OLD_COMMANDS = """
    INSERT INTO outboxd.saga_commands (command_id, ok, result)
    SELECT gen_random_uuid(), ok, result FROM outboxd.saga_commands, generate_series(1, %s)"""
_OLD_HOLDS = """
    INSERT INTO outboxd.escrow_ledger
    SELECT left(hold_id, -32) || md5(n::text), resource, quantity, state, created_at, expires_at, settled_at
    FROM outboxd.escrow_ledger, generate_series(1, %s) n"""


@dataclass(frozen=True)
class Bookings:
    agency: Agency = field(repr=False)
    history: int

    def sagas_per_second(self, bench: Bench) -> float:
        count = bench.scaled(AT_ONCE)
        with self.serving(bench):
            self.agency.trips.execute("CHECKPOINT")
            return count / self.book(count)

    def median_ms(self, bench: Bench) -> float:
        with self.serving(bench):
            return statistics.median(self.book(1) * 1000 for _ in range(ONE_BY_ONE))

    @contextmanager
    def serving(self, bench: Bench) -> Iterator[None]:
        """A first booking shows that every inbox has joined its group."""
        with bench.relays(self.agency.trips) as relays:
            relays.command("run", "-c", relays.write_config(**self.agency.config()))
            self.book(1)
            yield

    def book(self, count: int) -> float:
        """Return the seconds from the last one's start until all have completed."""
        trips = self.agency.trips
        before = trips.value("SELECT coalesce(max(id), 0) FROM outboxd.saga_runs")
        trips.execute(_BOOK, unique("trips"), count)
        wait_until(lambda: not self.agency.unfinished(), "the sagas to finish", LONGEST_DRAIN_SECONDS)
        figures = """
            SELECT count(*), extract(epoch FROM max(finished_at) - max(started_at)) FROM outboxd.saga_runs
            WHERE id > %s AND state = 'completed'"""
        ((completed, seconds),) = trips.execute(figures, before)
        if completed != count:
            raise RuntimeError(f"{completed} of {count} sagas completed")
        return float(seconds)


def open_agency(bench: Bench, history: int, cleanup: ExitStack) -> Bookings:
    """The history is made of copies of what one real booking has left."""

    def new_database() -> Database:
        database = Database(bench.postgres_url)
        cleanup.callback(database.drop)
        return database

    progress(f"building an agency with {history:,} finished bookings")
    with bench.relays(new_database()) as relays:
        agency = Agency(new_database, bench.broker, relays, PARTITIONS)
    for topic in agency.topics.values():
        cleanup.callback(bench.broker.delete_topic, topic)
    for service, sql in {"flight": _STOCK, "hotel": _STOCK, "payment": _CARDS}.items():
        agency.databases[service].execute(sql)
    bookings = Bookings(agency, history)
    with bookings.serving(bench):
        pass
    for database in agency.databases.values():
        for copies in (_OLD_SAGAS, _OLD_CLAIMS, _OLD_COMMANDS, _OLD_HOLDS):
            database.execute(copies, history - 1)
        database.execute("VACUUM ANALYZE")
    return bookings


def rows(bench: Bench) -> Iterator[Row]:
    history = bench.scaled(HISTORY)
    with ExitStack() as cleanup:
        young, old = (open_agency(bench, size, cleanup) for size in (history, 10 * history))
        usual, tenfold, latency = bench.measure(young.sagas_per_second, old.sagas_per_second, young.median_ms)
    yield Row("Sagas of five steps, across six databases", RATE, usual)
    yield Row(
        f"The same after {old.history:,} sagas", RATE, tenfold, usual, f"after {history:,}", at_least=0.8
    )
    yield Row("One such saga from start to end: median", MS, latency)
