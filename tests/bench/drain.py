"""Draining a backlog by polling, beside the claim and settle SQL alone."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import Broker, Database, Relays, Tally, tally

PAYLOAD_BYTES = 200
PARTITIONS = 6
TIMEOUT_SECONDS = 3600

PENDING = "sent_at IS NULL"
# The relay's default batch, and the columns that it has to read.
CLAIM = (
    f"SELECT ctid, id, key, payload FROM outbox WHERE {PENDING} ORDER BY id LIMIT 1000 FOR UPDATE SKIP LOCKED"
)


@dataclass(frozen=True)
class Scenario:
    name: str
    sent: str
    keys: int

    @property
    def settle(self) -> str:
        action = "DELETE FROM outbox" if self.sent == "delete" else f"UPDATE outbox SET {self.sent}"
        return f"{action} WHERE ctid = ANY($1::tid[])"


SCENARIOS = [
    Scenario("mark", "sent_at = now()", keys=1000),
    Scenario("mark-one-key", "sent_at = now()", keys=1),
    Scenario("delete", "delete", keys=1000),
    Scenario("delete-one-key", "delete", keys=1),
]


@dataclass(frozen=True)
class Result:
    """Rates are in rows a second."""

    ceiling: float
    relay: float
    peak_rss: int

    @property
    def ratio(self) -> float:
        return self.relay / self.ceiling


def summarise(runs: list[Result]) -> Result:
    """Return the median rates and the highest memory."""
    return Result(
        statistics.median(run.ceiling for run in runs),
        statistics.median(run.relay for run in runs),
        max(run.peak_rss for run in runs),
    )


@dataclass(frozen=True)
class Drain:
    """Both sides are timed from start to exit, on a table filled anew in the same way."""

    database: Database
    broker: Broker
    relays: Relays
    ceiling_program: Path
    rows: int

    def run(self, scenario: Scenario) -> Result:
        ceiling_seconds = self._time_ceiling(scenario)
        relay_seconds, peak_rss = self._time_relay(scenario)
        return Result(self.rows / ceiling_seconds, self.rows / relay_seconds, peak_rss)

    def _time_ceiling(self, scenario: Scenario) -> float:
        with self._backlog(scenario):
            start = time.perf_counter()
            subprocess.run([self.ceiling_program, self.database.url, CLAIM, scenario.settle], check=True)
            return time.perf_counter() - start

    def _time_relay(self, scenario: Scenario) -> tuple[float, int]:
        topic = self.broker.create_topic(partitions=PARTITIONS)
        config = {"table": "outbox", "pending": PENDING, "sent": scenario.sent, "topic": topic, "key": "key"}
        with self._backlog(scenario):
            start = time.perf_counter()
            relay = self.relays.start(config, options=["--once", "--timeout", f"{TIMEOUT_SECONDS}s"])
            status = relay.wait(TIMEOUT_SECONDS)
            seconds = time.perf_counter() - start
            if status != 0:
                raise RuntimeError(f"outboxd exited with {status}:\n{relay.log}")
        outcome = tally(self.broker.stream(topic), self.rows)
        if outcome != Tally():
            raise RuntimeError(f"the topic does not hold every event once and in order: {outcome}")
        self.broker.delete_topic(topic)
        return seconds, relay.peak_rss

    @contextmanager
    def _backlog(self, scenario: Scenario) -> Iterator[None]:
        self.database.execute(f"""
            CREATE TABLE outbox (id bigint NOT NULL, key text, payload text, sent_at timestamptz);
            INSERT INTO outbox SELECT n, 'key-' || n % {scenario.keys}, rpad(n::text, {PAYLOAD_BYTES})
                FROM generate_series(0, {self.rows - 1}) n;
            ALTER TABLE outbox ADD PRIMARY KEY (id);
            CREATE INDEX ON outbox (id) WHERE {PENDING}""")
        # Neither side should pay for the filling's hint bits and dirty pages.
        self.database.execute("VACUUM ANALYZE outbox")
        self.database.execute("CHECKPOINT")
        yield
        if left := self.database.value(f"SELECT count(*) FROM outbox WHERE {PENDING}"):
            raise RuntimeError(f"{left} rows are still pending")
        self.database.execute("DROP TABLE outbox")
