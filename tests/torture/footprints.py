"""The relays' memory and open files over a run."""

import statistics
from collections import defaultdict
from pathlib import Path

from .stage import Host

PARTS = 6


class Footprints:
    def __init__(self) -> None:
        self._samples: dict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
        self._rounds = 0

    def sample(self, hosts: list[Host]) -> None:
        self._rounds += 1
        for host in hosts:
            files = len(list(Path(f"/proc/{host.relay.pid}/fd").iterdir()))
            self._samples[host.name, host.relay.pid].append((host.relay.heap_bytes, files))

    def lines(self) -> list[str]:
        """Describe each process that lived through the whole run, by its medians in each part."""
        lines = []
        for (name, _), samples in self._samples.items():
            if len(samples) == self._rounds >= PARTS:
                parts = [
                    samples[n * len(samples) // PARTS : (n + 1) * len(samples) // PARTS] for n in range(PARTS)
                ]
                heaps = " ".join(f"{statistics.median(heap for heap, _ in part) / 1e6:.1f}" for part in parts)
                files = " ".join(f"{statistics.median(count for _, count in part):.0f}" for part in parts)
                lines.append(f"{name}, from start to end: heap {heaps} MB; open files {files}")
        return lines
