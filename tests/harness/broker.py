"""Creates and reads topics with kafka-python, which shares no code with the relay's client."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, admin
from kafka.cluster import ClusterMetadata

from services import wait_until
from services.waiting import PATIENCE

from .samples import unique

Headers = dict[str, bytes | None]

SOURCE = "outboxd.source"

# Each new client would wait 100 ms before it asks about a topic, and passes on no option for that.
ClusterMetadata.DEFAULT_CONFIG["retry_backoff_ms"] = 5


@dataclass(frozen=True)
class Record:
    key: bytes | None
    value: bytes | None
    header_list: list[tuple[str, bytes | None]]
    partition: int
    timestamp: int

    @property
    def headers(self) -> Headers:
        """All but the source, which differs from one run to the next."""
        headers = dict(self.header_list)
        assert len(headers) == len(self.header_list), f"a header is repeated: {self.header_list}"
        headers.pop(SOURCE, None)
        return headers

    @property
    def source(self) -> bytes | None:
        return dict(self.header_list).get(SOURCE)


class Broker:
    """Keeps no connection, so it works across the broker's restarts."""

    def __init__(self, address: str, isolation: str = "read_committed") -> None:
        self.address = address
        self._isolation = isolation

    @property
    def uncommitted(self) -> "Broker":
        """The same broker, read with the records of open and aborted transactions."""
        return Broker(self.address, "read_uncommitted")

    def create_topic(
        self, name: str | None = None, *, partitions: int = 1, settings: Mapping[str, object] | None = None
    ) -> str:
        """Return the name, a fresh one unless given, once every partition has a leader."""
        return self._create(
            name or unique("topic"), {"num_partitions": partitions, "configs": _as_text(settings or {})}
        )

    def create_placed_topic(self, *node_ids: Sequence[int]) -> str:
        """Return the name of a topic with a partition on each set of nodes, which needs all of that set."""
        assignments = {partition: list(replicas) for partition, replicas in enumerate(node_ids)}
        settings = {"min.insync.replicas": str(len(node_ids[0]))}
        return self._create(unique("topic"), {"assignments": assignments, "configs": settings})

    def leader(self, topic: str, partition: int = 0) -> int:
        """Return the node's id, or -1 if there is no leader."""
        with self._admin() as client:
            leaders = {each["partition_index"]: each["leader_id"] for each in _describe(client, topic)}
        return int(leaders[partition])

    def in_sync(self, topic: str) -> int:
        """Return the fewest replicas that one of its partitions has in sync."""
        with self._admin() as client:
            return min(len(each["isr_nodes"]) for each in _describe(client, topic))

    def delete_topic(self, name: str) -> None:
        with self._admin() as client:
            client.delete_topics([name])

    def make_anew(self, name: str, *, partitions: int = 1) -> None:
        self.delete_topic(name)
        wait_until(lambda: not self.has_topic(name), "the topic to go")
        self.create_topic(name, partitions=partitions)

    def clear(self) -> None:
        """Delete every group and topic. It must be the test's own server."""

        def topics() -> list[str]:
            return [name for name in client.list_topics() if not name.startswith("__")]

        def groups_are_gone() -> bool:
            groups = [each["group_id"] for each in client.list_groups()]
            return not groups or set(client.delete_groups(groups).values()) == {"OK"}

        with self._admin() as client:
            wait_until(groups_are_gone, "the groups to go")
            client.delete_topics(topics())
            wait_until(lambda: not topics(), "the topics to go")

    def group_offsets(self, group: str, topic: str) -> dict[int, Any]:
        """Return what the group has committed in each partition: its `offset` and `metadata`."""
        with closing(KafkaConsumer(bootstrap_servers=self.address, group_id=group)) as consumer:
            return {
                each.partition: consumer.committed(each, metadata=True) for each in self._partitions(topic)
            }

    def set_group_offset(self, group: str, topic: str, offset: int, metadata: str = "") -> None:
        """That of partition 0, as an operator would."""
        with closing(KafkaConsumer(bootstrap_servers=self.address, group_id=group)) as consumer:
            consumer.commit({TopicPartition(topic, 0): OffsetAndMetadata(offset, metadata, -1)})

    def delete_group(self, group: str) -> None:
        """As Kafka does once its offsets have expired."""
        with self._admin() as client:
            assert client.delete_groups([group]) == {group: "OK"}

    def delete_records(self, topic: str, before: int) -> None:
        """Those of partition 0, as its retention would."""
        with self._admin() as client:
            client.delete_records({TopicPartition(topic, 0): before})

    def has_topic(self, name: str) -> bool:
        return bool(self._partitions(name))

    def topic_settings(self, name: str) -> dict[str, str]:
        with self._admin() as client:
            described = client.describe_configs([admin.ConfigResource("topic", name)], config_filter="all")
        return {setting: details["value"] for setting, details in described["topic"][name].items()}

    def alter_topic(self, name: str, settings: Mapping[str, object]) -> None:
        with self._admin() as client:
            client.alter_configs([admin.ConfigResource("topic", name, _as_text(settings))])
        wait_until(lambda: _as_text(settings).items() <= self.topic_settings(name).items(), "new settings")

    def writes_denied(self, topic: str) -> AbstractContextManager[None]:
        return self.denied(topic, "WRITE")

    def deny_user(self, topic: str, user: str, operation: str = "ALL") -> Any:
        """Return the ACL."""
        pattern = admin.ResourcePattern(admin.ResourceType.TOPIC, topic)
        # With any ACL on a topic, what is not allowed is denied.
        allow = admin.ACL("User:*", "*", admin.ACLOperation.ALL, admin.ACLPermissionType.ALLOW, pattern)
        deny = admin.ACL(
            f"User:{user}", "*", admin.ACLOperation[operation], admin.ACLPermissionType.DENY, pattern
        )
        with self._admin() as client:
            client.create_acls([allow, deny])
            wait_until(lambda: client.describe_acls(deny)[0], "the ACL to apply")
        return deny

    @contextmanager
    def denied(self, topic: str, operation: str) -> Iterator[None]:
        deny = self.deny_user(topic, "*", operation)
        yield
        with self._admin() as client:
            client.delete_acls([deny])

    def records(self, topic: str) -> list[Record]:
        """Return all that the topic holds now, partition by partition. A missing topic holds nothing."""
        return sorted(self.stream(topic), key=lambda record: record.partition)

    def wait_for_records(self, topic: str, count: int) -> list[Record]:
        """Return all that the topic holds, once that is at least `count` records."""

        def enough() -> list[Record] | None:
            records = self.records(topic)
            return records if len(records) >= count else None

        return wait_until(enough, f"{count} records in {topic}")

    def count(self, topic: str) -> int:
        """Return how many offsets the topic has used, without fetching a record."""
        with closing(self._consumer()) as consumer:
            return int(sum(consumer.end_offsets(self._partitions(topic)).values()))

    def wait_for_transactions(self, topic: str) -> None:
        """Wait until no transaction is open in the topic: a commit shows a moment after it returns."""
        partitions = self._partitions(topic)
        with closing(self._consumer()) as committed, closing(self.uncommitted._consumer()) as everything:
            wait_until(
                lambda: committed.end_offsets(partitions) == everything.end_offsets(partitions),
                f"the transactions in {topic} to end",
            )

    def stream(self, topic: str) -> Iterator[Record]:
        """Yield all that the topic holds now, in order within each partition."""
        partitions = self._partitions(topic)
        if not partitions:
            return
        with closing(self._consumer()) as consumer:
            ends = consumer.end_offsets(partitions)
            unread = {partition for partition, end in ends.items() if end > 0}
            consumer.assign(list(unread))
            for partition in unread:
                consumer.seek(partition, 0)
            last_progress = time.monotonic()
            while unread:
                for messages in consumer.poll(timeout_ms=100).values():
                    for each in messages:
                        yield Record(each.key, each.value, each.headers, each.partition, each.timestamp)
                    last_progress = time.monotonic()
                unread = {partition for partition in unread if consumer.position(partition) < ends[partition]}
                if time.monotonic() - last_progress > PATIENCE:
                    raise TimeoutError(f"could not read {unread} to the end")

    def _create(self, name: str, options: Mapping[str, object]) -> str:
        def has_leaders() -> bool:
            partitions = _describe(client, name)
            return bool(partitions) and all(each["leader_id"] >= 0 for each in partitions)

        with self._admin() as client:
            client.create_topics({name: options})
            wait_until(has_leaders, f"the leaders of {name}")
        return name

    def _partitions(self, topic: str) -> list[Any]:
        """A consumer would find out by listing every topic that any test has made."""
        with self._admin() as client:
            return [TopicPartition(topic, each["partition_index"]) for each in _describe(client, topic)]

    def _admin(self) -> closing[Any]:
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def _consumer(self) -> Any:
        return KafkaConsumer(
            bootstrap_servers=self.address,
            isolation_level=self._isolation,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            fetch_max_wait_ms=10,
            max_poll_records=10_000,
            check_crcs=False,  # Slow in pure Python, and the broker has checked them.
            metrics_enabled=False,
        )


def _describe(client: Any, topic: str) -> list[dict[str, Any]]:
    """Return its partitions. A missing topic has none."""
    (described,) = client.describe_topics([topic])
    return list(described["partitions"])


def _as_text(settings: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in settings.items()}
