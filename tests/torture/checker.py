"""Compares the events that committed with the records that Kafka holds."""

from collections.abc import Iterable
from typing import NamedTuple

from harness import Record, Tally


class Event(NamedTuple):
    """`version` counts the events of a key in the order of their commits."""

    key: bytes
    version: int
    payload: bytes


def check(committed: Iterable[Event], records: Iterable[Record]) -> Tally:
    """Payloads are unique, among rolled-back events too. Only an event's first copy has to be in order."""
    events = {event.payload: event for event in committed}
    seen: set[bytes] = set()
    newest: dict[bytes, int] = {}
    phantom = reordered = repeated = 0
    for record in records:
        event = events.get(record.value or b"")
        if not event or event.key != record.key:
            phantom += 1
        elif event.payload in seen:
            repeated += 1
        else:
            seen.add(event.payload)
            reordered += event.version < newest.get(event.key, 0)
            newest[event.key] = max(event.version, newest.get(event.key, 0))
    return Tally(len(events) - len(seen), phantom, reordered, repeated)
