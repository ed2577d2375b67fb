"""A throw-away Apache Kafka node in KRaft mode: broker and controller in one process."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from .jars import class_path
from .ports import HOST, reserve_port
from .server import Command, Server

# Trades peak throughput, and the check of the jars' bytecode, for start-up time.
QUICK_JVM = (
    *("-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
    *("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"),
)

_LOGGING = (
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)

# Everything is allowed until a test gives a topic an ACL. Nodes must form their quorum before ACLs can
# load, which only a super user may do; they log in, so that anonymous clients need not be one.
_AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
    "super.users": "User:node",
    "sasl.mechanism.controller.protocol": "PLAIN",
    "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
    "listener.name.controller.plain.sasl.jaas.config": (
        "org.apache.kafka.common.security.plain.PlainLoginModule required"
        ' username="node" password="node" user_node="node";'
    ),
}


class Quorum:
    """What the nodes of one cluster must agree on. Node ids count from 1."""

    def __init__(self, size: int = 1) -> None:
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.controller_ports = {node_id: reserve_port() for node_id in range(1, size + 1)}

    @property
    def voters(self) -> str:
        return ",".join(f"{node_id}@{HOST}:{port}" for node_id, port in self.controller_ports.items())


class Kafka(Server):
    """A change to `settings` takes effect at the next start."""

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        quorum: Quorum | None = None,
        node_id: int = 1,
        jvm_options: Sequence[str] = QUICK_JVM,
    ) -> None:
        self._java: list[str | Path] = ["java", *jvm_options, *_LOGGING, "-cp", class_path("kafka")]
        super().__init__()
        self._quorum = quorum or Quorum()
        self._data = self.directory / "data"
        self._properties = self.directory / "server.properties"
        self._format_options = [f"--cluster-id={self._quorum.cluster_id}", f"--config={self._properties}"]
        self.address = f"{HOST}:{reserve_port()}"
        self.settings: dict[str, object] = {**self._default_settings(node_id), **(settings or {})}

    def add_class(self, name: str) -> None:
        """Compile NAME.java of this folder, for the broker to load."""
        jars = class_path("kafka")
        self._run(["javac", "-cp", jars, "-d", self.directory, Path(__file__).with_name(f"{name}.java")])
        self._java[self._java.index(jars)] = f"{jars}:{self.directory}"

    def _default_settings(self, node_id: int) -> dict[str, object]:
        replicas = len(self._quorum.controller_ports)
        controller = f"{HOST}:{self._quorum.controller_ports[node_id]}"
        return {
            "node.id": node_id,
            "process.roles": "broker,controller",
            "controller.quorum.voters": self._quorum.voters,
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "log.dirs": self._data,
            "auto.create.topics.enable": "false",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
            **_AUTHORIZER,
            # The defaults for groups and transactions need three brokers, and are slow to create.
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": replicas // 2 + 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "controller.quorum.append.linger.ms": 0,
            # A node cannot rejoin until its old session has expired.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 5000,
            "log.cleaner.backoff.ms": 2000,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            # Records with timestamps from long ago must not expire under a test.
            "log.retention.hours": 24 * 365 * 100,
        }

    def _prepare(self) -> None:
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in self.settings.items()))
        if not self._data.exists():
            self._run([*self._java, "kafka.tools.StorageTool", "format", *self._format_options])

    def _command(self) -> Command:
        return [*self._java, "kafka.Kafka", self._properties]

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self.log
