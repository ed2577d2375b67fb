"""What the faults act on: the servers, and two relays that each have their own proxies."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import quote

from harness import Broker, Database, Relay, Relays, wait_until
from services import Kafka, KafkaProxy, Postgres, Proxy
from services.waiting import PATIENCE

CLAIM_SECONDS = 1


@dataclass(frozen=True)
class Servers:
    """Only the faults that stop a server need `postgres` and `kafka`."""

    database: Database
    broker: Broker
    relays: Relays
    postgres: Postgres | None = None
    kafka: Kafka | None = None


class Host:
    """A place where a relay runs, and is started again."""

    def __init__(self, name: str, servers: Servers, launch: Callable[["Host"], Relay]) -> None:
        self.name = name
        self.to_postgres = Proxy(servers.database.address)
        self.to_kafka = KafkaProxy(servers.broker.address)
        self.kafka = {"brokers": self.to_kafka.address}
        self._launch = launch
        self.relay = launch(self)

    def url(self, database: Database) -> str:
        return f"{database.url_at(self.to_postgres.address)}?application_name={quote(self.name)}"

    def start(self) -> None:
        self.relay = self._launch(self)

    def close(self) -> None:
        with closing(self.to_postgres), closing(self.to_kafka):
            self.relay.close()


class Stage(ABC):
    """The owner is the host that relays the first database's outbox. A wait past `patience` is a stall."""

    def __init__(
        self,
        servers: Servers,
        databases: Sequence[Database],
        owners_sql: str,
        launch: Callable[[Host], Relay],
        patience: float = PATIENCE,
    ) -> None:
        self.servers = servers
        self.patience = patience
        self.databases = databases
        self.database = databases[0]
        self.takeovers: dict[str, list[float]] = defaultdict(list)
        self._owners_sql = owners_sql
        self.hosts = [Host(name, servers, launch) for name in ("outboxd left", "outboxd right")]

    def owner(self) -> Host:
        """Return the owner, in the middle of a batch if one begins soon."""

        def find() -> Host | None:
            names = self.database.column(self._owners_sql)
            return next((host for host in self.hosts if host.name in names), None)

        host = wait_until(find, "a relay to own the outbox", self.patience)
        busy = """
            SELECT pid FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = %s AND backend_xid IS NOT NULL"""
        with suppress(TimeoutError):
            wait_until(lambda: self.database.column(busy, host.name), "a batch", 0.2, longest_pause=0.003)
        return host

    @abstractmethod
    def catch_up(self) -> None:
        """Wait until new work has gone all the way through."""

    def calm_down(self) -> None:
        """Wait until both relays are connected."""
        names = "SELECT application_name FROM pg_stat_activity WHERE datname = current_database()"
        expected = {host.name for host in self.hosts}
        wait_until(
            lambda: expected <= set(self.database.column(names)), "both relays to connect", self.patience
        )

    @contextmanager
    def timing_takeover(self, cause: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.takeovers[cause].append(time.monotonic() - start)

    def close(self) -> None:
        left, right = self.hosts
        with closing(left):
            right.close()
