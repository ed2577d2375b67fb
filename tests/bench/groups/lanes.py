"""300,000 rows are marked through loopback proxies that hold each direction for 2.5 ms. The ceiling has no
proxy.
"""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bench.bench import Bench
from bench.draining import Ceiling, Drain, Drained, small_backlog
from bench.report import RATE, Row, either
from services.ports import HOST

PLACE = 80
ONE_WAY_MICROSECONDS = 2500


@contextmanager
def delayed(bench: Bench, address: str) -> Iterator[str]:
    """Yield the address of a proxy for this loopback server."""
    with socket.create_server((HOST, 0)) as listener:
        command = bench.command("delay", listener.fileno(), address.rpartition(":")[2], ONE_WAY_MICROSECONDS)
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as proxy:
            try:
                yield f"{HOST}:{listener.getsockname()[1]}"
            finally:
                proxy.kill()


@dataclass(frozen=True)
class FarAway:
    lanes: int

    def __call__(self, bench: Bench) -> Drained:
        table = small_backlog(bench)
        with (
            table.copy(bench) as database,
            delayed(bench, database.address) as postgres,
            delayed(bench, bench.broker.address) as kafka,
        ):
            drain = Drain(table, lanes=self.lanes)
            return drain.within(bench, database, postgres=database.url_at(postgres), kafka={"brokers": kafka})


def rows(bench: Bench) -> Iterator[Row]:
    one, four, ceiling = bench.measure(FarAway(lanes=1), FarAway(lanes=4), Ceiling(small_backlog(bench)))
    what = "4 lanes, 5 ms added to each round trip"
    yield from either(
        Row(what, RATE, four.rate, one.rate, "one lane", at_least=2),
        Row(what, RATE, four.rate, ceiling.rate, "the ceiling", at_least=1),
    )
