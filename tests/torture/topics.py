"""The topics of a run, and all that they have held: a topic is read before it is deleted."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property

from kafka import KafkaAdminClient

from harness import Broker, Letter, Record, unique, wait_until

from .checker import Reading

PARTITIONS = 6
SMALL_LIMIT = 100_000


class Topics:
    """The writers use `main`, which is read only at the end. The rest are small enough to read often."""

    def __init__(self, broker: Broker, outbox: str) -> None:
        self._broker = broker
        self._names: list[str] = []
        self._repartitioned: set[str] = set()
        self._readings: list[Reading] = []
        # How many records of each partition are in a reading.
        self._read: dict[str, Counter[int]] = {}
        self._old_letters: list[bytes] = []
        self.main = self.create(partitions=PARTITIONS)
        self.dead_letters = f"outboxd.dlq.{outbox}"
        self.markers = f"outboxd.markers.{outbox}"

    @cached_property
    def aside(self) -> str:
        return self.create(partitions=2)

    @cached_property
    def limited(self) -> str:
        return self.create(settings={"max.message.bytes": SMALL_LIMIT})

    @cached_property
    def compacted(self) -> str:
        """The broker refuses a record without a key here."""
        return self.create(settings={"cleanup.policy": "compact"})

    def new_name(self) -> str:
        self._names.append(unique("topic"))
        return self._names[-1]

    def create(
        self, name: str | None = None, partitions: int = 1, settings: Mapping[str, object] | None = None
    ) -> str:
        return self._broker.create_topic(name or self.new_name(), partitions=partitions, settings=settings)

    def widen(self, name: str, partitions: int) -> None:
        self._note(name)
        with closing(KafkaAdminClient(bootstrap_servers=self._broker.address)) as client:
            client.create_partitions({name: partitions})

    def delete(self, name: str) -> None:
        """Nothing may be on its way there, or it could arrive and vanish unseen."""
        self._broker.wait_for_transactions(name)
        if name == self.dead_letters:
            self._old_letters = list(self.letters())
        else:
            self._note(name)
            del self._read[name]
            self._repartitioned.add(name)
        self._broker.delete_topic(name)
        wait_until(lambda: not self._broker.has_topic(name), f"{name} to be deleted")

    def wait_for_transactions(self) -> None:
        # A transaction ends in all of its partitions at about the same time, but not at once.
        for name in [*self._names, self.dead_letters]:
            if self._broker.has_topic(name):
                self._broker.wait_for_transactions(name)

    def readings(self) -> Iterator[Reading]:
        yield from self._readings
        for name in self._names:
            yield Reading(name, self._unread(name), name in self._repartitioned)

    def letters(self) -> Iterator[bytes]:
        """Yield the payload of the row in each copy of each dead letter."""
        yield from self._old_letters
        for letter in _join(self._broker.stream(self.dead_letters)):
            value = letter.value or b""
            yield json.loads(value)["payload"].encode() if letter.notes.get("format") == "row" else value

    def _note(self, name: str) -> None:
        """What is there now came before anything that a later reading finds."""
        records = list(self._unread(name))
        self._readings.append(Reading(name, records, name in self._repartitioned))
        self._read.setdefault(name, Counter()).update(record.partition for record in records)

    def _unread(self, name: str) -> Iterator[Record]:
        to_skip = Counter(self._read.get(name, {}))
        for record in self._broker.stream(name):
            to_skip[record.partition] -= 1
            if to_skip[record.partition] < 0:
                yield record


def _join(records: Iterable[Record]) -> Iterator[Letter]:
    """Read letters as the runbook says. Unlike the harness, allow for repeated and unfinished ones."""
    begun: dict[tuple[str, str, int], list[Record]] = {}
    for record in records:
        notes = Letter([record]).notes
        number, total = map(int, notes.get("part", "1/1").split("/"))
        name = notes["letter"], notes["failed_at"], total
        if number == 1:
            begun[name] = []
        if name in begun and len(begun[name]) == number - 1:
            begun[name].append(record)
            if number == total:
                yield Letter(begun.pop(name))
