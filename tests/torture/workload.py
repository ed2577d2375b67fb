"""The application: writers that lock an aggregate and add its events. Some dawdle, and some roll back."""

import random
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import psycopg

from harness import Database, wait_until
from harness.database import Row

WRITERS = 4
KEYS = 500
KEYS_PER_TRANSACTION = 3
MOST_EVENTS_PER_KEY = 30
SLOW_SHARE = 0.02
LONGEST_DAWDLE = 0.8
ROLLBACK_SHARE = 0.05
SAVEPOINT_SHARE = 0.05
DRAWING_SHARE = 0.1

# The writers leave this key alone, so that a probe never waits for one of them.
_PROBE_KEY = KEYS

_SCHEMA = f"""
    CREATE TABLE aggregates (id int PRIMARY KEY, version bigint NOT NULL DEFAULT 0);
    INSERT INTO aggregates SELECT generate_series(0, {_PROBE_KEY})"""

_TAKE_TURN = "SELECT FROM aggregates WHERE id = ANY(%(keys)s) ORDER BY id FOR UPDATE"
_ADD_EVENTS = """
    WITH changed AS (
        UPDATE aggregates SET version = version + %(each)s WHERE id = ANY(%(keys)s) RETURNING id, version
    )
    INSERT INTO outbox (key, version, payload)
    SELECT id, n, concat_ws(' ', id, n, %(token)s::text)
    FROM changed, generate_series(version - %(each)s + 1, version) n ORDER BY n"""
_DRAW_ID = "SELECT nextval('outbox_id_seq')"
_ADD_EVENT_WITH_ID = """
    WITH changed AS (UPDATE aggregates SET version = version + 1 WHERE id = %(key)s RETURNING id, version)
    INSERT INTO outbox (id, key, version, payload) OVERRIDING SYSTEM VALUE
    SELECT %(id)s, id, version, concat_ws(' ', id, version, %(token)s::text) FROM changed"""


class Workload:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._stopping = Event()
        self._written = [0] * WRITERS
        self.events_per_second = 0.0
        database.execute(_SCHEMA)

    @property
    def written(self) -> int:
        """The events whose commit was acknowledged. A crash can leave a few more in the table."""
        return sum(self._written)

    @contextmanager
    def running(self, seed: int, events_per_second: float) -> Iterator[None]:
        self.events_per_second = events_per_second
        with ThreadPoolExecutor(WRITERS) as pool:
            writers = [
                pool.submit(
                    self._write, number, random.Random(f"{seed} {number}"), events_per_second / WRITERS
                )
                for number in range(WRITERS)
            ]
            try:
                yield
            finally:
                self._stopping.set()
                for writer in writers:
                    writer.result()

    def wait_for(self, events: int, timeout: float) -> None:
        wait_until(lambda: self.written >= events, f"{events} events to be written", timeout)

    def add_probe(self) -> None:
        """Commit one event now."""
        with self._database.connect() as connection:
            connection.execute(_ADD_EVENTS, {"keys": [_PROBE_KEY], "each": 1, "token": _token()})

    def _write(self, number: int, dice: random.Random, events_per_second: float) -> None:
        start = time.monotonic()
        while not self._stopping.wait(0.05):
            # The server is restarted under the writers too.
            with suppress(psycopg.OperationalError), self._database.connect() as connection:
                while not self._stopping.is_set():
                    self._written[number] += _transact(connection, dice)
                    self._stopping.wait(start + self._written[number] / events_per_second - time.monotonic())


def _transact(connection: psycopg.Connection[Row], dice: random.Random) -> int:
    """Return the number of events that committed."""
    each = dice.randint(1, MOST_EVENTS_PER_KEY)
    keys = dice.sample(range(KEYS), KEYS_PER_TRANSACTION)
    parameters = {"keys": keys, "each": each, "token": _token()}
    # The table first, or a rewrite that also alters the sequence would deadlock with a writer that draws.
    connection.execute("LOCK outbox IN ACCESS SHARE MODE")
    connection.execute(_TAKE_TURN, parameters)
    if dice.random() < SAVEPOINT_SHARE:
        with connection.transaction(force_rollback=True):
            connection.execute(_ADD_EVENTS, {**parameters, "token": _token()})
    draws = dice.random() < DRAWING_SHARE
    if draws:
        [(row_id,)] = connection.execute(_DRAW_ID)
        time.sleep(dice.uniform(0, 0.02))
        connection.execute(_ADD_EVENT_WITH_ID, {"id": row_id, "key": keys[0], "token": _token()})
    connection.execute(_ADD_EVENTS, parameters)
    if dice.random() < SLOW_SHARE:
        # Its low ids will commit after the relay has sent higher ones.
        time.sleep(dice.uniform(0, LONGEST_DAWDLE))
    if dice.random() < ROLLBACK_SHARE:
        connection.rollback()
        return 0
    connection.commit()
    return each * KEYS_PER_TRANSACTION + draws


def _token() -> str:
    return uuid.uuid4().hex[:12]
