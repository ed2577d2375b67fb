"""Rows of the Markdown table, and their verdicts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

# Units, as formats.
RATE = "{:,.0f}/s"
MS = "{:.1f} ms"
US = "{:.1f} µs"
MB = "{:.1f} MB"
PERCENT = "{:.2f}%"
COUNT = "{:,.0f}"

_COLUMNS = {"Measure": 60, "Target": 12, "outboxd": 11, "Beside it": 34, "Ratio": 6, "Verdict": 7}


@dataclass(frozen=True)
class Row:
    """The bounds apply to the ratio where there is a baseline, and else to the figure."""

    measure: str
    unit: str
    figure: float
    baseline: float | None = None
    baseline_name: str = ""
    at_least: float | None = None
    at_most: float | None = None
    counts: bool = True

    @property
    def judged(self) -> float:
        if self.baseline is None:
            return self.figure
        return self.figure / self.baseline if self.baseline > 0 else math.nan

    @property
    def is_met(self) -> bool:
        is_enough = self.at_least is None or self.judged >= self.at_least
        return is_enough and (self.at_most is None or self.judged <= self.at_most)

    @property
    def verdict(self) -> str:
        if not (self.counts and self.target):
            return ""
        return "met" if self.is_met else "MISSED"

    @property
    def target(self) -> str:
        unit = self.unit if self.baseline is None else "{:g}"
        bounds = {"≥": self.at_least, "≤": self.at_most}
        return "".join(f"{sign} {unit.format(bound)}" for sign, bound in bounds.items() if bound is not None)

    def __str__(self) -> str:
        beside = ratio = ""
        if self.baseline is not None:
            beside, ratio = f"{self.unit.format(self.baseline)}, {self.baseline_name}", f"{self.judged:.2f}"
        return _line([self.measure, self.target, self.unit.format(self.figure), beside, ratio, self.verdict])


def either(first: Row, second: Row) -> list[Row]:
    """Two lower bounds of which one must be met: the verdict goes to the one that is easier."""
    easier = max(first, second, key=lambda row: row.judged / (row.at_least or 1))
    second_shown = replace(second, measure=f"or: {second.measure}", counts=easier is second)
    return [replace(first, counts=easier is first), second_shown]


def _line(cells: Iterable[str]) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells, _COLUMNS.values(), strict=True))
    return f"| {' | '.join(padded)} |"


HEADING = f"{_line(_COLUMNS)}\n{_line('-' * width for width in _COLUMNS.values())}"
