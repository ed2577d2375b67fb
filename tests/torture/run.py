"""One run, and its report."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from random import Random

from harness import Tally
from services.waiting import PATIENCE

from .checker import check
from .faults import Fault, crash_postgres, restart_postgres, schedule
from .modes import Mode
from .stage import BATCH_SIZE, CLAIM_SECONDS, OutboxStage, Servers

# After the other faults the next one strikes at once, while the relays are still recovering.
RECOVERY_SHARE = 0.7
# PostgreSQL saves a slot when its log can be released, which it learns every 15 seconds and one step late.
SLOT_FORGETS_SECONDS = 30


@dataclass(frozen=True)
class Plan:
    """The seed fixes the faults and the writers' choices; their timing is the machine's."""

    mode: Mode
    seed: int
    events: int
    events_per_second: float
    faults: int
    fault_shares: Mapping[Fault, int]
    relay_env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    plan: Plan
    events: int
    faults: Counter[str]
    tally: Tally
    takeovers: Mapping[str, list[float]]
    seconds: float

    @property
    def passed(self) -> bool:
        repeats = self.faults.total() * BATCH_SIZE if self.plan.mode.may_repeat else 0
        if self.plan.mode.has_slot:
            restarts = self.faults[crash_postgres.__name__] + self.faults[restart_postgres.__name__]
            repeats += int(restarts * SLOT_FORGETS_SECONDS * self.plan.events_per_second)
        tally = self.tally
        return tally.lost == tally.phantom == tally.reordered == 0 and tally.repeated <= repeats

    def __str__(self) -> str:
        lines = [
            f"{self.events:,} events through {self.faults.total()} faults in {self.seconds:.0f} s",
            ", ".join(f"{count:,} {finding}" for finding, count in asdict(self.tally).items()),
            "faults: " + ", ".join(f"{count} {name}" for name, count in self.faults.most_common()),
        ]
        for cause, times in sorted(self.takeovers.items()):
            lines.append(
                f"from a {cause} until the standby has caught up, with claim_timeout {CLAIM_SECONDS}s: "
                f"median {statistics.median(times):.2f} s, longest {max(times):.2f} s, of {len(times)}"
            )
        return "\n".join(lines)


def torture(servers: Servers, plan: Plan, narrate: Callable[[str], None] = print) -> Report:
    start = time.monotonic()
    dice = Random(plan.seed)
    faults = schedule(plan.fault_shares, plan.faults, dice)
    with closing(OutboxStage(servers, plan.mode, plan.relay_env)) as stage:
        stage.calm_down()
        with stage.workload.running(plan.seed, plan.events_per_second):
            for number, fault in enumerate(faults):
                # Spreads the faults over all of the events.
                stage.workload.wait_for(plan.events * number // len(faults), PATIENCE)
                narrate(
                    f"{time.monotonic() - start:6.1f} s {stage.workload.written:9,} events  {fault.__name__}"
                )
                fault(stage, dice)
                if dice.random() < RECOVERY_SHARE:
                    stage.catch_up()
            stage.workload.wait_for(plan.events, PATIENCE + plan.events / plan.events_per_second)
        stage.calm_down()

    servers.broker.wait_for_transactions(stage.topic)
    committed = list(stage.workload.committed())
    tally = check(committed, servers.broker.stream(stage.topic))
    counts = Counter(fault.__name__ for fault in faults)
    return Report(plan, len(committed), counts, tally, stage.takeovers, time.monotonic() - start)
