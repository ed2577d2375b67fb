"""A topic whose every event is checked: once each, and in order within its key."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from kafka import KafkaConsumer, TopicPartition

from harness import wait_until

from .bench import Bench

PARTITIONS = 6
LONGEST_DRAIN_SECONDS = 900


@dataclass(frozen=True)
class Arrivals:
    """When the broker appended, in seconds since 1970; when each event was read, in monotonic µs."""

    count: int
    first_append: float
    last_append: float
    read: list[int]

    @property
    def rate(self) -> float:
        """From the first append to the last, which leaves the sender's start-up out."""
        return self.count / max(self.last_append - self.first_append, 0.001)


class Topic:
    """Each check starts where the last one ended."""

    def __init__(self, bench: Bench, name: str | None) -> None:
        settings = {"message.timestamp.type": "LogAppendTime"}
        self.name = bench.broker.create_topic(name, partitions=PARTITIONS, settings=settings)
        self._bench = bench
        self._offsets = [0] * PARTITIONS

    def check(self, numbers: range) -> Arrivals:
        with self.reading(numbers, timed=False) as finish:
            return finish()

    @contextmanager
    def reading(self, numbers: range, *, timed: bool = True) -> Iterator[Callable[[], Arrivals]]:
        """Yield, once a consumer is waiting at the topic's end, a function that waits for these events."""
        where = (self._bench.broker.address, self.name)
        events = (numbers.start, len(numbers), int(timed))
        command = self._bench.command("consume", *where, *events, *self._offsets)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as consumer:
            output = consumer.stdout
            assert output

            def finish() -> Arrivals:
                printed = output.read()
                if consumer.wait() != 0:
                    raise RuntimeError(f"{self.name} does not hold {numbers} once each and in order")
                seen = json.loads(printed)
                self._offsets = seen["offsets"]
                first, last = seen["first_append"] / 1000, seen["last_append"] / 1000
                return Arrivals(len(numbers), first, last, seen["arrived"])

            try:
                output.readline()
                yield finish
            finally:
                consumer.kill()

    def wait_for(self, count: int) -> None:
        """Wait for so many records beyond those checked, fetching none: that would take the sender's CPU."""
        partitions = [TopicPartition(self.name, number) for number in range(PARTITIONS)]
        with closing(KafkaConsumer(bootstrap_servers=self._bench.broker.address)) as consumer:
            wait_until(
                lambda: sum(consumer.end_offsets(partitions).values()) >= sum(self._offsets) + count,
                f"{count} records in {self.name}",
                timeout=LONGEST_DRAIN_SECONDS,
                longest_pause=0.25,
            )


@contextmanager
def new_topic(bench: Bench, name: str | None = None) -> Iterator[Topic]:
    topic = Topic(bench, name)
    try:
        yield topic
        topic.check(range(0))  # Nothing came late.
    finally:
        bench.broker.delete_topic(topic.name)
