"""Dead letters, joined again from the records of a dead-letter topic."""

from collections.abc import Iterable
from dataclasses import dataclass

from .broker import Headers, Record

PREFIX = "outboxd."


@dataclass(frozen=True)
class Letter:
    parts: list[Record]

    @property
    def key(self) -> bytes | None:
        return self.parts[0].key

    @property
    def value(self) -> bytes | None:
        if len(self.parts) == 1:
            return self.parts[0].value
        return b"".join(part.value or b"" for part in self.parts)

    @property
    def headers(self) -> Headers:
        """The event's own headers."""
        return {name: value for name, value in self.parts[0].headers.items() if not name.startswith(PREFIX)}

    @property
    def notes(self) -> dict[str, str]:
        """The headers that the relay added, without their prefix."""
        return {
            name.removeprefix(PREFIX): (value or b"").decode()
            for name, value in self.parts[0].headers.items()
            if name.startswith(PREFIX)
        }


def join_letters(records: Iterable[Record]) -> list[Letter]:
    """Return the letters that have all of their parts."""
    parts_by_letter: dict[bytes | None, list[Record]] = {}
    for record in records:
        parts_by_letter.setdefault(record.headers["outboxd.letter"], []).append(record)
    return [Letter(sorted(parts, key=_part_number)) for parts in parts_by_letter.values() if _is_whole(parts)]


def _part_number(record: Record) -> tuple[int, int]:
    number, total = (record.headers.get("outboxd.part") or b"1/1").split(b"/")
    return int(number), int(total)


def _is_whole(parts: list[Record]) -> bool:
    numbers = [_part_number(part) for part in parts]
    assert len(set(numbers)) == len(numbers), f"a letter's part is repeated: {numbers}"
    total = numbers[0][1]
    return sorted(numbers) == [(number, total) for number in range(1, total + 1)]
