"""Debezium's PostgreSQL connector and outbox router, in a throw-away standalone Kafka Connect worker."""

from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from .jars import class_path
from .kafka import QUICK_JVM
from .ports import HOST, reserve_port
from .server import Command, Server

STRING_CONVERTER = {
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
}
JSON_CONVERTER = {
    "key.converter": "org.apache.kafka.connect.json.JsonConverter",
    "key.converter.schemas.enable": "false",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter.schemas.enable": "false",
}

_LOGGING = (
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.io.debezium.connector.postgresql.PostgresStreamingChangeEventSource=info",
)


class Debezium(Server):
    """Ready once it streams. `connector` and `worker` may be changed, and take effect at the next start.

    It reads `public.outbox` through the slot `debezium` and the publication `dbz_publication`, unless
    `connector` says otherwise. `producer` has the properties of the worker's producer, without a prefix.
    """

    def __init__(
        self,
        postgres_url: str,
        kafka_address: str,
        *,
        connector: Mapping[str, object] | None = None,
        producer: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = QUICK_JVM,
    ) -> None:
        self._java: Command = ["java", *jvm_options, *_LOGGING, "-cp", class_path("debezium")]
        super().__init__()
        database = urlsplit(postgres_url)
        self.worker: dict[str, object] = {
            "bootstrap.servers": kafka_address,
            "listeners": f"http://{HOST}:{reserve_port()}",
            "offset.storage.file.filename": self.directory / "offsets",
            "offset.flush.interval.ms": 1000,
            "plugin.discovery": "service_load",
            **STRING_CONVERTER,
            **{f"producer.{name}": value for name, value in (producer or {}).items()},
        }
        self.connector: dict[str, object] = {
            "name": "outbox",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": database.hostname,
            "database.port": database.port,
            "database.user": database.username,
            "database.dbname": database.path.lstrip("/"),
            "plugin.name": "pgoutput",
            "publication.autocreate.mode": "filtered",
            "snapshot.mode": "no_data",
            "table.include.list": "public.outbox",
            "topic.prefix": "debezium",
            "transforms": "outbox",
            "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            **(connector or {}),
        }

    def _prepare(self) -> None:
        for file, properties in (("worker", self.worker), ("connector", self.connector)):
            lines = (f"{name}={value}\n".replace("\\", "\\\\") for name, value in properties.items())
            (self.directory / f"{file}.properties").write_text("".join(lines))

    def _command(self) -> Command:
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        return [*self._java, main, "worker.properties", "connector.properties"]

    def _is_ready(self) -> bool:
        if "Task is being killed" in self.log:
            raise self._failure("the connector failed")
        # With a stored offset, it waits for the next change before it says that it processes messages.
        return "Processing messages" in self.log or "Searching for WAL resume position" in self.log
