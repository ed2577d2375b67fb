"""Compares the events that committed with the records and dead letters that Kafka holds. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import Record

MOST_EXAMPLES = 3


class Event(NamedTuple):
    """What a row held while it was pending. A row that was updated has several, with the same `version`.

    `version` counts the rows of a key in the order of their commits. A payload names its event, among
    rolled-back ones too; one that is listed twice was made pending twice, and goes twice.
    """

    topic: str | None
    key: bytes | None
    version: int
    payload: bytes
    partition: int | None = None
    # It belongs among the dead letters, and nowhere else.
    is_bad: bool = False
    # If not, it was replaced while it was pending, or it still is pending: it may have gone, or not.
    is_owed: bool = True


class Reading(NamedTuple):
    """The records that a topic gained since its last reading, in order within each partition."""

    topic: str
    records: Iterable[Record]
    # Its partition count has changed, so a key may be in two partitions, with no order between them.
    is_repartitioned: bool = False


@dataclass
class Findings:
    """Counts what is lost, phantom, reordered or repeated, and good rows that a dead letter has blamed."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    delivered: int = 0
    dead_lettered: int = 0

    def add(self, finding: str, payload: bytes) -> None:
        self.counts[finding] += 1
        if self.counts[finding] <= MOST_EXAMPLES:
            self.examples[finding].append(payload[:60].decode(errors="replace"))


def check(committed: Iterable[Event], readings: Iterable[Reading], letters: Iterable[bytes]) -> Findings:
    """`readings` are in the order of time, and `letters` are the payloads that were dead-lettered."""
    ledger = _Ledger(committed)
    # A row that was mended after its letter had gone no longer held its key.
    given_up = {(event.key, event.version) for event in ledger.enter_letters(letters)}
    order = _Order(given_up)
    for reading in readings:
        for event, record in ledger.enter_records(reading):
            is_apart = reading.is_repartitioned or event.partition is not None
            if not order.admits(event, record.partition if is_apart else None):
                ledger.findings.add("reordered", event.payload)
        order.end_reading()
    return ledger.close()


class _Ledger:
    """Holds each payload against the number of times that it must, and may, arrive."""

    def __init__(self, committed: Iterable[Event]) -> None:
        self.findings = Findings()
        self._events: dict[bytes, Event] = {}
        self._owed: Counter[bytes] = Counter()
        self._allowed: Counter[bytes] = Counter()
        for event in committed:
            self._events[event.payload] = event
            self._owed[event.payload] += event.is_owed
            self._allowed[event.payload] += 1

    def enter_letters(self, payloads: Iterable[bytes]) -> Iterator[Event]:
        for payload in payloads:
            if not (event := self._events.get(payload)):
                self.findings.add("phantom", payload)
                continue
            if not event.is_bad:
                self.findings.add("blamed", payload)
            self.findings.dead_lettered += self._enter(payload)
            yield event

    def enter_records(self, reading: Reading) -> Iterator[tuple[Event, Record]]:
        for record in reading.records:
            event = self._events.get(record.value or b"")
            if not event or not _is_record_of(event, reading.topic, record):
                self.findings.add("phantom", record.value or b"")
                continue
            self.findings.delivered += self._enter(event.payload)
            yield event, record

    def close(self) -> Findings:
        for payload in self._owed.elements():
            self.findings.add("lost", payload)
        return self.findings

    def _enter(self, payload: bytes) -> bool:
        """Return whether it is no repeat."""
        self._owed[payload] -= 1
        self._allowed[payload] -= 1
        if self._allowed[payload] < 0:
            self.findings.add("repeated", payload)
        return self._allowed[payload] >= 0


def _is_record_of(event: Event, topic: str, record: Record) -> bool:
    is_in_place = event.topic == topic and event.partition in (None, record.partition)
    return is_in_place and event.key == record.key and not event.is_bad


class _Order:
    """Only a row's first copy has a place. Between partitions, only a later reading is known to be later."""

    def __init__(self, exempt: set[tuple[bytes | None, int]]) -> None:
        self._placed = exempt
        self._newest_before: Counter[tuple[str | None, bytes | None]] = Counter()
        self._newest_now: Counter[tuple[str | None, bytes | None, int | None]] = Counter()

    def admits(self, event: Event, partition: int | None) -> bool:
        if event.key is None or (event.key, event.version) in self._placed:
            return True
        self._placed.add((event.key, event.version))
        line = event.topic, event.key, partition
        self._newest_now[line] = max(self._newest_now[line], event.version)
        return event.version >= max(self._newest_now[line], self._newest_before[event.topic, event.key])

    def end_reading(self) -> None:
        for (topic, key, _), version in self._newest_now.items():
            self._newest_before[topic, key] = max(self._newest_before[topic, key], version)
        self._newest_now.clear()
