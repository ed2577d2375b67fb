"""What a run found, and whether that passes."""

import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from .checker import Findings
from .stage import CLAIM_SECONDS

FINDINGS = ("lost", "phantom", "reordered", "repeated", "blamed")


@dataclass(frozen=True)
class Report:
    findings: Findings
    # Why the run ended early: a stall, or a relay that exited.
    breakdown: str | None
    excused_repeats: int
    faults: Counter[str]
    feats: Counter[str]
    takeovers: Mapping[str, list[float]]
    footprints: list[str]
    seconds: float

    @property
    def broken(self) -> list[str]:
        """The findings that no fault excuses."""
        limits = {"repeated": self.excused_repeats}
        return [name for name in FINDINGS if self.findings.counts[name] > limits.get(name, 0)]

    @property
    def passed(self) -> bool:
        return self.findings.delivered > 0 and not self.broken and not self.breakdown

    def __str__(self) -> str:
        findings = self.findings
        lines = [
            f"{findings.delivered:,} events and {findings.dead_lettered:,} dead letters "
            f"through {self.faults.total()} faults in {self.seconds:.0f} s",
            ", ".join(f"{findings.counts[name]:,} {name}" for name in FINDINGS)
            + f"; the faults excuse {self.excused_repeats:,} repeats",
        ]
        for title, counts in [("faults", self.faults), ("brought about", self.feats)]:
            if counts:
                lines.append(f"{title}: " + ", ".join(f"{n} {name}" for name, n in counts.most_common()))
        for cause, times in sorted(self.takeovers.items()):
            lines.append(
                f"from a {cause} until the standby has caught up, with claim_timeout {CLAIM_SECONDS}s: "
                f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s, of {len(times)}"
            )
        lines += self.footprints
        lines += [f"BROKEN: {name}, such as {findings.examples[name]}" for name in self.broken]
        if self.breakdown:
            lines.append(f"BROKEN: {self.breakdown}")
        return "\n".join(lines)
