"""What the faults act on: the servers, and two relays that each have their own proxies."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import quote

from harness import Broker, Database, Relay, Relays, wait_until
from harness.wal import allow_replication, drop_slots
from services import Kafka, KafkaProxy, Postgres, Proxy

from .modes import Mode
from .workload import Workload

BATCH_SIZE = 1000
CLAIM_SECONDS = 1
PARTITIONS = 6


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
    """The owner is the host that relays the outbox of the first database."""

    def __init__(
        self,
        servers: Servers,
        databases: Sequence[Database],
        owners_sql: str,
        launch: Callable[[Host], Relay],
    ) -> None:
        self.servers = servers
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

        host = wait_until(find, "a relay to own the outbox")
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
        wait_until(lambda: expected <= set(self.database.column(names)), "both relays to connect")

    @contextmanager
    def timing_takeover(self, cause: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.takeovers[cause].append(time.monotonic() - start)

    def close(self) -> None:
        left, right = self.hosts
        with closing(left):
            right.close()


class OutboxStage(Stage):
    def __init__(self, servers: Servers, mode: Mode, env: Mapping[str, str]) -> None:
        database = servers.database
        self.workload = Workload(database)
        self.topic = servers.broker.create_topic(partitions=PARTITIONS)
        self._mode = mode
        config = {
            "table": "outbox",
            "topic": self.topic,
            "key": "key",
            "batch_size": BATCH_SIZE,
            "claim_timeout": f"{CLAIM_SECONDS}s",
            # A row that is blamed even once goes to the dead letters, and so counts as lost.
            "retry": {"attempts": 1, "initial": "10ms", "max": "200ms"},
            **mode.settings,
        }
        if mode.has_slot:
            allow_replication(database, "outbox")
            # Slots are named across the whole server, and the first probe may be older than this one.
            config["wal"] = {"slot": database.name, "backfill": True}

        def launch(host: Host) -> Relay:
            return servers.relays.start(config, env=env, postgres=host.url(database), kafka=host.kafka)

        super().__init__(servers, [database], mode.owners_sql, launch)

    def catch_up(self) -> None:
        """Wait until a new event, and all that committed before it, has been relayed."""
        self.workload.add_probe()
        position = self.database.value(self._mode.position_sql)
        wait_until(
            lambda: self.database.value(self._mode.has_passed_sql, position),
            "the relays to catch up",
            longest_pause=0.02,
        )

    def calm_down(self) -> None:
        """Also wait until there is no backlog."""
        super().calm_down()
        self.catch_up()

    def close(self) -> None:
        super().close()
        if self._mode.has_slot:
            drop_slots(self.database, self.database.name)
