"""Judges what arrived of a series: events whose payloads are the numbers 0, 1, 2, ... in order."""

from collections.abc import Iterable
from dataclasses import dataclass

from .broker import Record


@dataclass(frozen=True)
class Tally:
    lost: int = 0
    phantom: int = 0
    reordered: int = 0
    repeated: int = 0


def tally(records: Iterable[Record], written: int) -> Tally:
    """Count the departures from every event once, in order per key. A payload may be padded with spaces."""
    seen: set[int] = set()
    newest: dict[bytes | None, int] = {}
    phantom = reordered = repeated = 0
    for record in records:
        number = int(record.value or b"-1")
        if not 0 <= number < written:
            phantom += 1
        elif number in seen:
            repeated += 1
        elif number < newest.get(record.key, 0):
            seen.add(number)
            reordered += 1
        else:
            seen.add(number)
            newest[record.key] = number
    return Tally(written - len(seen), phantom, reordered, repeated)
