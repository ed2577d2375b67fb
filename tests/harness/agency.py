"""The booking example as it would be deployed: six services with a database each, which share only Kafka."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import psycopg

from .broker import Broker
from .database import Database
from .relay import Config, Relays
from .samples import unique
from .schema import BOOKING_SERVICES, SQL

_DEFINED_STEPS = """
    SELECT s.name, s.compensate, s.stage FROM outboxd.saga_definition('booking') d, unnest(d.steps) s"""


def migrate(database: Database, relays: Relays) -> None:
    """Install the schema as the relay's role, which then owns it."""
    database.execute(f"GRANT CREATE ON DATABASE {database.name} TO {database.role}")
    config = relays.write_config({"table": "outboxd.outbox"}, postgres=database.url)
    migration = relays.command("migrate", "-c", config)
    assert migration.wait() == 0, migration.log


class Agency:
    """Its topics and groups have names of their own, so that several agencies can share a broker."""

    def __init__(
        self, new_database: Callable[[], Database], broker: Broker, relays: Relays, partitions: int
    ) -> None:
        self.databases = {service: new_database() for service in BOOKING_SERVICES}
        self.trips = self.databases["trips"]
        self.endpoints: dict[str, Config] = {}  # the inbox keys of the services that are called over HTTP
        # What each service reads. It is also the name of its inbox.
        self.topics = {
            service: broker.create_topic(unique(service), partitions=partitions) for service in self.databases
        }
        for service, database in self.databases.items():
            migrate(database, relays)
            self.install(service, (SQL / "examples" / "booking" / f"{service}.sql").read_text())
        self._steps = self.trips.execute(_DEFINED_STEPS).fetchall()
        self.define()

    def install(self, service: str, sql: str) -> None:
        with psycopg.connect(self.databases[service].url) as owner:
            owner.execute(sql)

    def define(self, attempts: int = 3, **durations: str) -> None:
        """Define the example's saga anew, on these topics."""
        steps = [
            {"name": name, "topic": self.topics[name], "compensate": compensate, "pivot": stage == "pivot"}
            | {"attempts": attempts if stage == "before" else None}
            | durations
            for name, compensate, stage in self._steps
        ]
        define = "SELECT outboxd.saga_define('booking', %s::jsonb, %s)"
        self.trips.execute(define, json.dumps(steps), self.topics["trips"])

    def config(
        self,
        url: Callable[[Database], str] = lambda database: database.url,
        outbox_keys: Config | None = None,
        inbox_keys: Config | None = None,
    ) -> Mapping[str, Any]:
        """Return the top-level keys for one daemon that serves all six."""
        outboxes, inboxes = [], []
        for service, topic in self.topics.items():
            postgres = {"postgres": url(self.databases[service])}
            handler = "outboxd.saga_on_reply" if service == "trips" else f"{service}.on_command"
            taker = (
                {**self.endpoints[service], "saga": True}
                if service in self.endpoints
                else {"handler": handler}
            )
            outboxes.append({"name": service, "table": "outboxd.outbox", **postgres, **(outbox_keys or {})})
            inboxes.append({"name": topic, "topics": topic, **taker, **postgres, **(inbox_keys or {})})
        return {"postgres": None, "outboxes": outboxes, "inboxes": inboxes}

    def unfinished(self) -> int:
        return int(self.trips.value("SELECT count(*) FROM outboxd.saga_runs WHERE finished_at IS NULL"))
