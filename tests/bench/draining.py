"""Trials that drain a backlog by polling. Both sides are timed from their process's start to its exit."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from psycopg.conninfo import make_conninfo

from harness import Database, Relays

from .bench import Bench
from .tables import DELETE, MARK, PENDING, Table, assert_drained, polling
from .topics import LONGEST_DRAIN_SECONDS, new_topic
from .usage import Usage

BACKLOG = 1_000_000
SMALL_BACKLOG = 300_000
GROWN_BATCH = 6500
# As in the relay's own sessions.
PLANNER_SETTINGS = "-c enable_seqscan=off -c enable_bitmapscan=off -c jit=off"


@dataclass(frozen=True, repr=False)
class Drained:
    """Events a second; and the sender's own peak of resident memory, and CPU time an event."""

    rate: float
    peak_mb: float = 0
    cpu_us: float = 0

    def __repr__(self) -> str:
        usage = f", {self.peak_mb:.1f} MB, {self.cpu_us:.1f} µs" if self.cpu_us else ""
        return f"{self.rate:,.0f}/s{usage}"


def run_once(relays: Relays, config: Mapping[str, object], events: int, **top_level: object) -> Drained:
    start = time.monotonic()
    options = ["--once", "--timeout", f"{LONGEST_DRAIN_SECONDS}s"]
    relay = relays.start(config, options=options, env=None, **top_level)
    usage = Usage.of(relay)
    usage.watch_until_exit()
    seconds = time.monotonic() - start
    drained = Drained(events / seconds, usage.peak_mb(), usage.cpu_seconds() / events * 1e6)
    if (status := relay.wait()) != 0:
        raise RuntimeError(f"outboxd exited with {status}:\n{relay.log}")
    return drained


@dataclass(frozen=True)
class Drain:
    table: Table
    sent: str = MARK
    delivery: str = "at_least_once"
    lanes: int = 1
    insert_only: bool = False
    registry: str | None = None
    binary: Path | None = None

    def __call__(self, bench: Bench) -> Drained:
        with self.table.copy(bench) as database:
            return self.within(bench, database)

    def within(self, bench: Bench, database: Database, **top_level: object) -> Drained:
        with new_topic(bench) as topic, bench.relays(database) as relays:
            relays.binary = self.binary or relays.binary
            settings = {"sent": self.sent, "delivery": self.delivery, "lanes": self.lanes}
            # Under one name, `exactly_once` would start by reading the markers of earlier runs.
            config = polling(topic.name, name=topic.name, **settings)
            if self.insert_only:
                config.update(insert_only=True)
            if self.registry:
                config.update(encode="registry", subject={"text": "order"})
                top_level["registry"] = {"url": self.registry}
            drained = run_once(relays, config, self.table.pending, **top_level)
            topic.check(range(self.table.pending))
        assert_drained(database)
        return drained


@dataclass(frozen=True)
class Ceiling:
    """The relay's claim and settling, at the size that its batch grows to, with no Kafka and no checks."""

    table: Table
    sent: str = MARK

    def __call__(self, bench: Bench) -> Drained:
        rows = f"FROM outbox WHERE {PENDING} ORDER BY id LIMIT {GROWN_BATCH}"
        claim = f"SELECT ctid, id, key, payload {rows} FOR UPDATE NOWAIT"
        action = "DELETE FROM outbox" if self.sent == DELETE else f"UPDATE outbox SET {self.sent}"
        settle = f"{action} WHERE ctid = ANY((SELECT $1::tid[])::tid[])"
        with self.table.copy(bench) as database:
            url = make_conninfo(database.url, options=PLANNER_SETTINGS)
            start = time.monotonic()
            bench.run("ceiling", url, claim, settle)
            seconds = time.monotonic() - start
            assert_drained(database)
        return Drained(self.table.pending / seconds)


def backlog(bench: Bench) -> Table:
    return Table(bench.scaled(BACKLOG))


def small_backlog(bench: Bench) -> Table:
    return Table(bench.scaled(SMALL_BACKLOG))
