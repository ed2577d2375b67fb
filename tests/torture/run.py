"""One run."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from random import Random

from psycopg.errors import LockNotAvailable

from services.waiting import PATIENCE

from .catalogue import Kind
from .checker import check
from .faults import crash_postgres, restart_postgres
from .footprints import Footprints
from .modes import Mode
from .outbox_stage import BATCH_SIZE, OutboxStage
from .report import Report
from .schedule import schedule
from .stage import Servers

# After the other faults the next one strikes at once, while the relays are still recovering.
RECOVERY_SHARE = 0.7
# PostgreSQL saves a slot when its log can be released, which it learns every 15 seconds and one step late.
SLOT_FORGETS_SECONDS = 30
CURSOR_LAGS_SECONDS = 1
MOST_JOINING = 2


@dataclass(frozen=True)
class Plan:
    """The seed fixes the faults and the writers' choices; their timing is the machine's."""

    mode: Mode
    seed: int
    events: int
    events_per_second: float
    faults: int
    # Those that do not apply to the mode are left out.
    kinds: Sequence[Kind]
    patience: float = PATIENCE
    relay_env: Mapping[str, str] = field(default_factory=dict)


def torture(servers: Servers, plan: Plan, narrate: Callable[[str], None] = print) -> Report:
    start = time.monotonic()
    is_fallible = any(kind.needs_fallible_value for kind in plan.kinds)
    stage = OutboxStage(servers, plan.mode, plan.relay_env, plan.patience, is_fallible=is_fallible)
    with closing(stage):
        run = _Run(stage, plan, narrate)
        breakdown = run.play()
        if breakdown:
            for host in stage.hosts:
                host.relay.kill()

    if not breakdown and not plan.mode.may_repeat:
        stage.topics.wait_for_transactions()
    # After a breakdown, the table does not tell which rows a slot still has to bring.
    owed = ("false" if plan.mode.has_slot else stage.spent_sql) if breakdown else plan.mode.spent_sql
    return Report(
        findings=check(stage.table.committed(owed), stage.topics.readings(), stage.topics.letters()),
        breakdown=breakdown,
        excused_repeats=run.excused_repeats if plan.mode.may_repeat else 0,
        faults=run.struck,
        feats=stage.feats,
        takeovers=stage.takeovers,
        footprints=run.footprints.lines(),
        seconds=time.monotonic() - start,
    )


class _Run:
    def __init__(self, stage: OutboxStage, plan: Plan, narrate: Callable[[str], None]) -> None:
        self.struck: Counter[str] = Counter()
        self.excused_repeats = 0
        self.footprints = Footprints()
        self._stage = stage
        self._plan = plan
        self._narrate = narrate
        self._kinds = [kind for kind in plan.kinds if kind.applies_to(plan.mode)]
        self._latest = "the start"

    def play(self) -> str | None:
        """Return why it could not be played to the end."""
        try:
            self._play()
        except (TimeoutError, LockNotAvailable, ChildProcessError) as error:
            return f"{self._exit() or 'stalled'} after {self._latest}: {error}"
        return None

    def _play(self) -> None:
        stage, plan = self._stage, self._plan
        dice = Random(plan.seed)
        kinds = schedule({kind: kind.share for kind in self._kinds}, plan.faults, dice)
        stage.calm_down()
        with stage.workload.running(plan.seed, plan.events_per_second):
            for number, kind in enumerate(kinds):
                # Spreads the faults over all of the events.
                self._wait_for_events(plan.events * number // len(kinds))
                self._latest = kind.name
                self._strike(kind, Random(f"{plan.seed} fault {number}"))
                if dice.random() < RECOVERY_SHARE:
                    stage.catch_up()
                    self.footprints.sample(stage.hosts)
            self._wait_for_events(plan.events)
        stage.calm_down()

    def _strike(self, kind: Kind, dice: Random) -> None:
        stage, plan = self._stage, self._plan
        self._narrate(f"{time.strftime('%X')} {stage.workload.written:9,} events  {self._latest}")
        self.struck[kind.name] += 1
        self.excused_repeats += BATCH_SIZE * kind.may_repeat
        if plan.mode.has_cursor:
            self.excused_repeats += int(CURSOR_LAGS_SECONDS * plan.events_per_second) * kind.may_repeat
        if plan.mode.has_slot and kind.strike in (crash_postgres, restart_postgres):
            self.excused_repeats += int(SLOT_FORGETS_SECONDS * plan.events_per_second)

        written = stage.workload.written
        joining = [each for each in self._kinds if each.can_join]
        for _ in kind.strike(stage, dice) or ():
            for other in dice.sample(joining, min(dice.randint(1, MOST_JOINING), len(joining))):
                self._latest += f" + {other.name}"
                self._strike(other, dice)
                if plan.mode.has_slot and other.may_repeat:
                    # A row that waits holds the slot's position.
                    self.excused_repeats += stage.workload.written - written
        if self._exit():
            raise ChildProcessError("see its log")

    def _wait_for_events(self, count: int) -> None:
        plan = self._plan
        self._stage.workload.wait_for(count, plan.patience + count / plan.events_per_second)

    def _exit(self) -> str | None:
        gone = [host for host in self._stage.hosts if not host.relay.is_running]
        return f"{gone[0].name} exited with {gone[0].relay.wait()}" if gone else None
