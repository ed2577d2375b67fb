"""What a group works with: the servers, the programs, and repeated trials."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from harness import Broker, Database, Relays

Figures = TypeVar("Figures")


def progress(message: str) -> None:
    print(f"  {time.strftime('%T')} {message}", file=sys.stderr, flush=True)


def summarise(runs: Sequence[Any]) -> Any:
    """Return the median of numbers, or of each field of a dataclass. Lists of samples are joined."""
    if is_dataclass(runs[0]):
        names = [each.name for each in fields(runs[0])]
        return runs[0].__class__(*(summarise([getattr(run, name) for run in runs]) for name in names))
    if isinstance(runs[0], list):
        return [sample for run in runs for sample in run]
    return statistics.median(runs)


@dataclass(eq=False)
class Bench:
    outboxd: Path
    previous: Path | None
    tools: Path
    postgres_url: str
    broker: Broker
    scale: float
    runs: int
    plot: Path | None
    # For what outlives a group.
    cleanup: ExitStack

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 100)

    def measure(self, *trials: Callable[["Bench"], Figures]) -> list[Figures]:
        """Run the trials in turn, `runs` times over, and return each one's medians.

        A machine's speed drifts, so compare only what one call has measured.
        """
        runs: list[list[Figures]] = [[] for _ in trials]
        for _ in range(self.runs):
            for trial, results in zip(trials, runs, strict=True):
                results.append(trial(self))
                progress(f"{getattr(trial, '__name__', trial)}: {results[-1]}")
        return [cast(Figures, summarise(results)) for results in runs]

    def relays(self, database: Database) -> closing[Relays]:
        directory = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="outboxd-bench-")))
        return closing(Relays(self.outboxd, directory, database.url, self.broker.address))

    def command(self, tool: str, *arguments: object) -> list[str]:
        return [str(self.tools / tool), *map(str, arguments)]

    def run(self, tool: str, *arguments: object) -> Any:
        """Run a program of tools/, and return the JSON that it prints, if any."""
        return json.loads(subprocess.check_output(self.command(tool, *arguments)) or "null")
