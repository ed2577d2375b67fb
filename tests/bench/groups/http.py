"""An inbox with default settings posts 4,000 records of 1,000 keys to a Python endpoint that sleeps for
20 ms. It is timed from the first request to the last answer. 16 calls at once allow 800 a second.
"""

import time
from collections.abc import Iterator
from contextlib import closing

from bench.bench import Bench
from bench.report import RATE, Row
from bench.tables import KEYS, PAYLOAD_BYTES
from bench.topics import PARTITIONS
from harness import Database, wait_until
from harness.endpoint import Reply, Request, scripted
from harness.inbox import Inbox

PLACE = 125
RECORDS = 4000
SECONDS = 0.02
CONCURRENCY = 16


def posting(bench: Bench) -> float:
    calls: list[tuple[float, bytes]] = []

    def answer(request: Request) -> Reply:
        calls.append((time.monotonic(), request.body))
        time.sleep(SECONDS)
        return 200, b"", {}

    database = Database(bench.postgres_url)
    with bench.relays(database) as relays, closing(scripted(answer)) as endpoint:
        inbox = Inbox(database, bench.broker, relays, PARTITIONS)
        inbox.install()
        values = [(b"%d " % number).ljust(PAYLOAD_BYTES) for number in range(RECORDS)]
        inbox.produce(*({"key": b"%d" % (n % KEYS), "value": value} for n, value in enumerate(values)))
        inbox.start(handler=None, url=endpoint.url, retry=None)
        wait_until(lambda: len(calls) >= RECORDS, "every record to be posted")
    database.drop()
    if sorted(body for _, body in calls) != sorted(values):
        raise RuntimeError("the records were not posted once each")
    return RECORDS / (calls[-1][0] + SECONDS - calls[0][0])


def rows(bench: Bench) -> Iterator[Row]:
    [rate] = bench.measure(posting)
    yield Row(
        "An inbox whose endpoint takes 20 ms",
        RATE,
        rate,
        CONCURRENCY / SECONDS,
        "what 16 calls allow",
        at_least=0.8,
    )
