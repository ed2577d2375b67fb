"""An application that writes a series of events for as long as a test does something else."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .outbox import Outbox


@contextmanager
def flowing(outbox: Outbox) -> Iterator[None]:
    """At the end, insists that every event has arrived once and in order."""
    written = 0
    stop = threading.Event()

    def write() -> None:
        nonlocal written
        insert = (
            f"INSERT INTO {outbox.table} (key, payload) SELECT n %% 7, n FROM generate_series(%s::int, %s) n"
        )
        with outbox.database.connect() as connection:
            while not stop.wait(0.02):
                connection.execute(insert, [written, written + 4])
                connection.commit()
                written += 5

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()
    assert written > 0
    outbox.assert_arrived_in_order(written)
