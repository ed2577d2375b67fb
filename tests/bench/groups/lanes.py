"""300,000 rows are marked through loopback proxies that hold each direction for 2.5 ms. The ceiling has no
proxy.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from bench.bench import Bench
from bench.draining import Ceiling, Drain, Drained, small_backlog
from bench.report import RATE, Row, either
from services import KafkaProxy, Proxy

PLACE = 80


@dataclass(frozen=True)
class FarAway:
    lanes: int

    def __call__(self, bench: Bench) -> Drained:
        table = small_backlog(bench)
        with table.copy(bench) as database, closing(Proxy(database.address)) as p, closing(KafkaProxy(bench.broker.address)) as k:
            for x in p, k:
                x.delay = dict.fromkeys(x.delay, 0.0025)
            t = time.process_time()
            r = Drain(table, lanes=self.lanes).within(bench, database, postgres=database.url_at(p.address), kafka={"brokers": k.address})
            print("python us/row", (time.process_time() - t) / table.pending * 1e6)
            return r


def rows(bench: Bench) -> Iterator[Row]:
    one, four, ceiling = bench.measure(FarAway(lanes=1), FarAway(lanes=4), Ceiling(small_backlog(bench)))
    what = "4 lanes, 5 ms added to each round trip"
    yield from either(
        Row(what, RATE, four.rate, one.rate, "one lane", at_least=2),
        Row(what, RATE, four.rate, ceiling.rate, "the ceiling", at_least=1),
    )
