"""An inbox with default settings reads 150,000 records, and its handler inserts each into a table. From SQL
alone, a loop inside the server gives `inbox_handle` the same messages, ready made, 1,000 a transaction. Both
are timed from the handler's first call to its last. The history is the same inbox's unexpired claims.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from bench.bench import Bench, progress
from bench.report import RATE, Row
from bench.tables import KEYS, PAYLOAD_BYTES
from bench.topics import LONGEST_DRAIN_SECONDS, PARTITIONS
from harness import Database, unique, wait_until
from harness.agency import migrate

PLACE = 120
RECORDS = 150_000
HISTORY = 100_000
NAME = "bench"

_TABLES = f"""
    CREATE VIEW events AS
    SELECT md5(n::text)::uuid AS id, n, (1 + mod(n, {KEYS}))::text AS key,
           to_jsonb(rpad(n || ' ', {PAYLOAD_BYTES - 2}, 'abcdefghijklmnopqrstuvwxyz')) AS payload
    FROM generate_series(1, {{records}}) n;

    CREATE TABLE batches (number int PRIMARY KEY, messages outboxd.message[]);
    ALTER TABLE batches ALTER messages SET STORAGE EXTERNAL;

    CREATE TABLE handled (id text, key bytea, payload bytea, at timestamptz DEFAULT clock_timestamp());
    GRANT INSERT ON handled TO PUBLIC;
    CREATE FUNCTION on_record(m outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO handled VALUES (m.id, m.key, m.payload);
    END $$"""
_BATCHES = """
    INSERT INTO batches
    SELECT (n - 1) / 1000, array_agg((id, %s::text, 0, n, key::bytea, payload::text::bytea,
                                      jsonb_build_object('id', id), now())::outboxd.message ORDER BY n)
    FROM events GROUP BY 1"""
# It expires within a day, and what a trial claims in two.
_HISTORY = f"""
    INSERT INTO outboxd.inbox (consumer, message_id, expires_at)
    SELECT '{NAME}', %s || ' id ' || md5('old ' || n)::uuid, now() + interval '20 hours' + n * interval '1 ms'
    FROM generate_series(1, %s) n"""
_HANDLE_BATCHES = f"""
    DO $$ BEGIN
        FOR i IN 0..(SELECT max(number) FROM batches) LOOP
            PERFORM outboxd.inbox_handle('{NAME}', 'on_record', messages) FROM batches WHERE number = i;
            COMMIT;
        END LOOP;
    END $$"""


@dataclass(frozen=True)
class Consumer:
    """The two public methods are trials, and give records a second."""

    database: Database = field(repr=False)
    topic: str = field(repr=False)
    records: int
    history: int

    def from_sql(self, _bench: Bench) -> float:
        self._reset()
        self.database.execute(_HANDLE_BATCHES)
        return self._rate()

    def from_kafka(self, bench: Bench) -> float:
        self._reset()
        inbox = {"name": NAME, "topics": self.topic, "handler": "on_record", "group": unique("group")}
        # Counting the rows while they come would take the inbox's CPU.
        size = "SELECT pg_relation_size('handled')"
        count = "SELECT count(*) FROM handled"
        least_bytes = self.records * (PAYLOAD_BYTES + 70)
        with bench.relays(self.database) as relays:
            relays.command("run", "-c", relays.write_config(outboxes=None, inboxes=[inbox]))
            wait_until(
                lambda: (
                    self.database.value(size) >= least_bytes and self.database.value(count) >= self.records
                ),
                "the inbox to handle every record",
                LONGEST_DRAIN_SECONDS,
                longest_pause=0.25,
            )
        return self._rate()

    def _reset(self) -> None:
        self.database.execute("DELETE FROM outboxd.inbox WHERE expires_at > now() + interval '1 day'")
        for statement in (
            "TRUNCATE handled, outboxd.inbox_places",
            "VACUUM ANALYZE outboxd.inbox",
            "CHECKPOINT",
        ):
            self.database.execute(statement)

    def _rate(self) -> float:
        figures = """
            SELECT count(*), count(DISTINCT id COLLATE "C"), extract(epoch FROM max(at) - min(at))
            FROM handled"""
        ((calls, distinct, seconds),) = self.database.execute(figures)
        if not calls == distinct == self.records:
            raise RuntimeError(f"{calls} calls handled {distinct} of {self.records} records")
        return self.records / float(seconds)


@contextmanager
def consumer(bench: Bench, topic: str, history: int) -> Iterator[Consumer]:
    progress(f"building an inbox with {history:,} claims")
    records = bench.scaled(RECORDS)
    database = Database(bench.postgres_url)
    try:
        with bench.relays(database) as relays:
            migrate(database, relays)
        database.execute(_TABLES.format(records=records))
        database.execute(_HISTORY, topic, history)
        yield Consumer(database, topic, records, history)
    finally:
        database.drop()


def prepare_messages(bench: Bench, database: Database, topic: str) -> None:
    database.execute(_BATCHES, topic)
    emit = (
        "INSERT INTO outboxd.outbox (event_id, topic, key, payload) SELECT id, %s, key, payload FROM events"
    )
    database.execute(emit, topic)
    with bench.relays(database) as relays:
        relays.drain({"table": "outboxd.outbox"})


def rows(bench: Bench) -> Iterator[Row]:
    history = bench.scaled(HISTORY)
    with ExitStack() as cleanup:
        topic = bench.broker.create_topic(partitions=PARTITIONS)
        cleanup.callback(bench.broker.delete_topic, topic)
        young, old = (cleanup.enter_context(consumer(bench, topic, size)) for size in (history, 10 * history))
        prepare_messages(bench, young.database, topic)
        alone, usual, tenfold = bench.measure(young.from_sql, young.from_kafka, old.from_kafka)
    yield Row(f"An inbox handling {young.records:,} records", RATE, usual, alone, "SQL alone", at_least=0.8)
    yield Row(
        f"The same after {old.history:,} records", RATE, tenfold, usual, f"after {history:,}", at_least=0.8
    )
