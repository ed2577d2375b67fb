"""1,000 schemas each have an outbox table, and one pattern covers them, with default settings and `http`.
Idle figures are taken over 10 s, once the relay is ready. An idle tenant's event is timed from its commit to
a consumer's reading it: 25 a second, each of another tenant. The busy tenants' events are timed the same way,
beside one outbox that gets them all. Drains are timed from the process's start to its exit.
"""

import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles

from kafka import KafkaConsumer

from bench.bench import Bench, progress
from bench.draining import Drain, backlog, run_once
from bench.report import COUNT, MB, MS, PERCENT, RATE, Row
from bench.tables import KEYS, MARK, PAYLOAD_BYTES, PENDING
from bench.topics import new_topic
from bench.usage import Usage
from harness import Database, Relay
from harness.monitor import Monitor

PLACE = 75
TENANTS = 1000
BUSY_TENANTS = 20
IDLE_SECONDS = 10
SECONDS = "{:.1f} s"

_TENANT = f"""
    CREATE SCHEMA tenant_{{0}};
    CREATE TABLE tenant_{{0}}.outbox (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, key text, payload text, sent_at timestamptz
    ) WITH (autovacuum_enabled = off);
    CREATE INDEX ON tenant_{{0}}.outbox (id) WHERE {PENDING}"""
_FILL = f"""
    INSERT INTO tenant_{{0}}.outbox (key, payload)
    SELECT 1 + mod(n, {KEYS}), rpad(n || ' ', {PAYLOAD_BYTES}, 'abcdefghijklmnopqrstuvwxyz')
    FROM generate_series({{1}}, {{2}}, {{3}}) n"""


def pattern(topic: str, tables: str = "tenant_*.outbox") -> dict[str, object]:
    rows = {"pending": PENDING, "sent": MARK, "key": "key", "headers": {"tenant": "$schema"}}
    return {"name": topic, "tables": tables, "topic": topic, **rows}


@contextmanager
def tenants(bench: Bench) -> Iterator[Database]:
    progress(f"creating {TENANTS} tenants")
    database = Database(bench.postgres_url)
    try:
        for number in range(TENANTS):
            database.execute(f"SET LOCAL synchronous_commit = off; {_TENANT.format(number)}")
        database.execute("VACUUM ANALYZE pg_class, pg_attribute, pg_index, pg_depend, pg_namespace")
        yield database
    finally:
        database.drop()


@dataclass(frozen=True)
class Idle:
    connections: float
    threads: float
    megabytes: float
    percent_of_a_core: float


def watch_idle(database: Database, relay: Relay) -> Idle:
    pids = database.column("SELECT pid FROM pg_stat_activity WHERE usename = %s", database.role)
    usages = [Usage(pid) for pid in (relay.pid, *pids)]
    before = sum(usage.cpu_seconds() for usage in usages)
    time.sleep(IDLE_SECONDS)
    spent = sum(usage.cpu_seconds() for usage in usages) - before
    status = dict(line.split(":", 1) for line in Path(f"/proc/{relay.pid}/status").read_text().splitlines())
    megabytes = int(status["VmRSS"].split()[0]) * 1024 / 1e6
    return Idle(len(pids), int(status["Threads"]), megabytes, 100 * spent / IDLE_SECONDS)


def time_events(
    bench: Bench, database: Database, topic: str, writers: Sequence[int], rate: float
) -> list[float]:
    """Each of those tenants writes one event, in that order. Return the milliseconds that each took."""
    committed: list[float] = []
    read: dict[int, float] = {}

    def write() -> None:
        with database.connect() as connection:
            connection.autocommit = True
            start = time.monotonic()
            for number, tenant in enumerate(writers):
                time.sleep(max(0, start + number / rate - time.monotonic()))
                connection.execute(
                    f"INSERT INTO tenant_{tenant}.outbox (key, payload) VALUES ('timed', '{number}')",
                    prepare=False,
                )
                committed.append(time.monotonic())

    options = {"bootstrap_servers": bench.broker.address, "auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(topic, consumer_timeout_ms=60_000, **options)) as consumer:
        consumer.poll(1000)
        writer = threading.Thread(target=write)
        writer.start()
        for record in consumer:
            read[int(record.value)] = time.monotonic()
            if len(read) == len(writers):
                break
        writer.join()
    return [1000 * (read[number] - at) for number, at in enumerate(committed)]


def p99(times: Sequence[float]) -> float:
    return quantiles(times, n=100)[98]


@contextmanager
def relaying(bench: Bench, database: Database, *configs: dict[str, object]) -> Iterator[Relay]:
    monitor = Monitor()
    with bench.relays(database) as relays:
        relay = relays.start(*configs, http=monitor.config)
        monitor.wait_for_code("/readyz", 200)
        time.sleep(3)
        yield relay


@contextmanager
def timed_topic(bench: Bench) -> Iterator[str]:
    topic = bench.broker.create_topic(partitions=6)
    try:
        yield topic
    finally:
        bench.broker.delete_topic(topic)


def routed(topic: str, bulk: str) -> dict[str, object]:
    """The timed events have a topic of their own, so that their reader has nothing else to read."""
    config = pattern(topic)
    del config["topic"]
    return {**config, "topic_from": f"CASE key WHEN 'timed' THEN '{topic}' ELSE '{bulk}' END"}


@dataclass(frozen=True)
class Run:
    idle: Idle
    idle_p99: float
    idle_p99_beside_backlog: float
    busy_median: float
    single_median: float
    spread_rate: float
    single_rate: float
    check_seconds: float
    check_lines: float


def beside_backlog(bench: Bench, database: Database, idle_ones: Sequence[int]) -> float:
    rows = backlog(bench).pending
    with (
        timed_topic(bench) as timed,
        new_topic(bench) as bulk,
        relaying(bench, database, routed(timed, bulk.name)),
    ):
        database.execute(_FILL.format(0, 0, rows - 1, 1))
        times = time_events(bench, database, timed, idle_ones, 25)
        bulk.wait_for(rows)
        bulk.check(range(rows))
    database.execute("TRUNCATE tenant_0.outbox")
    return p99(times)


def busy(bench: Bench, database: Database, count: int) -> float:
    with timed_topic(bench) as topic:
        config = pattern(topic)
        if count == 1:
            config = {**config, "table": "tenant_1.outbox", "headers": {"tenant": {"text": "tenant_1"}}}
            del config["tables"]
        with relaying(bench, database, config):
            writers = [1 + number % count for number in range(9000)]
            return median(time_events(bench, database, topic, writers, 1000)[1000:])


def spread(bench: Bench, database: Database) -> tuple[float, float, int]:
    """A key's events are all one tenant's. Return the rate, and the seconds and the lines of `check`."""
    rows = backlog(bench).pending
    for number in range(TENANTS):
        database.execute(_FILL.format(number, number, rows - 1, TENANTS))
    database.execute("CHECKPOINT")
    with new_topic(bench) as topic, bench.relays(database) as relays:
        rate = run_once(relays, pattern(topic.name), rows).rate
        topic.check(range(rows))
        start = time.monotonic()
        check = relays.command("check", "-c", relays.write_config(pattern(topic.name)))
        if check.wait(timeout=300) != 0:
            raise RuntimeError(check.output)
        return rate, time.monotonic() - start, check.output.count("\n")


def run_tenants(bench: Bench) -> Run:
    idle_ones = random.Random(1).sample(range(BUSY_TENANTS + 1, TENANTS), 200)
    with tenants(bench) as database:
        with timed_topic(bench) as topic, relaying(bench, database, pattern(topic)) as relay:
            idle = watch_idle(database, relay)
            idle_p99 = p99(time_events(bench, database, topic, idle_ones, 25))
        medians = busy(bench, database, BUSY_TENANTS), busy(bench, database, 1)
        crowded_p99 = beside_backlog(bench, database, idle_ones)
        rate, *check = spread(bench, database)
    return Run(idle, idle_p99, crowded_p99, *medians, rate, Drain(backlog(bench))(bench).rate, *check)


def rows(bench: Bench) -> Iterator[Row]:
    (run,) = bench.measure(run_tenants)
    what = f"{TENANTS:,} idle tenants"
    yield Row(f"{what}: connections", COUNT, run.idle.connections, at_most=10)
    yield Row(f"{what}: threads", COUNT, run.idle.threads, at_most=40)
    yield Row(f"{what}: resident memory", MB, run.idle.megabytes, at_most=60)
    yield Row(f"{what}: share of a core, with the server's", PERCENT, run.idle.percent_of_a_core, at_most=20)
    yield Row("An idle tenant's event: p99", MS, run.idle_p99, at_most=1000)
    yield Row("The same while another drains", MS, run.idle_p99_beside_backlog, at_most=1000)
    what = f"1,000 events a second over {BUSY_TENANTS} tenants: median"
    yield Row(what, MS, run.busy_median, run.single_median, "one outbox", at_most=2)
    what = f"Draining {backlog(bench).pending:,} rows of all tenants"
    yield Row(what, RATE, run.spread_rate, run.single_rate, "one outbox", at_least=0.5)
    yield Row("`check` of all tenants", SECONDS, run.check_seconds, at_most=30)
    yield Row("The lines that it prints", COUNT, run.check_lines, at_most=24)
