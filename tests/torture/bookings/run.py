"""One run, and its report."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from random import Random

from harness import Database
from harness.agency import Agency
from torture.faults import Fault
from torture.schedule import schedule
from torture.stage import Servers

from .checker import audit
from .mischief import Mischief
from .services import UnsteadyServices
from .stage import BookingStage

PARTITIONS = 4
ATTEMPTS = 2

_OUTCOMES = "SELECT state || coalesce(' as ' || split_part(last_error, ':', 1), '') FROM outboxd.sagas"
_SETBACKS = """
    SELECT concat_ws(' ', nullif(action, 'do'), step, event) FROM outboxd.saga_timeline
    WHERE event IN ('refused', 'timed out')"""


@dataclass(frozen=True)
class Plan:
    """The seed fixes the faults and the guests. The timing and the messages' fates are left to chance."""

    seed: int
    bookings: int
    faults: int
    fault_shares: Mapping[Fault, int]
    step_timeout: float


@dataclass(frozen=True)
class Report:
    findings: Mapping[str, list[str]]
    outcomes: Counter[str]
    setbacks: Counter[str]
    messages: Counter[str]
    faults: Counter[str]
    seconds: float

    def __str__(self) -> str:
        lines = [
            f"{self.outcomes.total():,} bookings through {self.faults.total()} faults in {self.seconds:.0f} s"
        ]
        for title in ("outcomes", "setbacks", "messages", "faults"):
            counts = getattr(self, title).most_common()
            lines.append(f"{title}: " + ", ".join(f"{count:,} {name}" for name, count in counts))
        for what, culprits in self.findings.items():
            lines.append(f"BROKEN: {len(culprits):,} {what}, such as {culprits[0]}")
        return "\n".join(lines)


def torture_bookings(
    servers: Servers, new_database: Callable[[], Database], plan: Plan, narrate: Callable[[str], None] = print
) -> Report:
    start = time.monotonic()
    dice = Random(plan.seed)
    faults = schedule(plan.fault_shares, plan.faults, dice)
    agency = Agency(new_database, servers.broker, servers.relays, PARTITIONS)
    timeout = f"{plan.step_timeout}s"
    agency.define(ATTEMPTS, timeout=timeout, backoff="100ms", max_backoff=timeout)
    # Some messages come after their step has been given up and undone.
    mischief = Mischief(agency, servers.broker, longest_delay=(ATTEMPTS + 1) * plan.step_timeout)

    with (
        closing(UnsteadyServices(agency, Random(plan.seed))) as services,
        closing(BookingStage(servers, agency, plan.bookings, Random(f"{plan.seed} guests"))) as stage,
    ):
        stage.calm_down()
        stage.catch_up()
        booked = 0
        for number, fault in enumerate(faults, 1):
            guests = range(booked, plan.bookings * number // len(faults))
            stage.book(guests)
            booked = guests.stop
            narrate(f"{time.monotonic() - start:6.1f} s {booked:7,} bookings  {fault.__name__}")
            fault(stage, dice)
        stage.book(range(booked, plan.bookings))
        try:
            stage.wait(lambda: not agency.unfinished() and mischief.is_over(), "the last message")
            stalled = {}
        except TimeoutError as error:
            stalled = {"stalled": [str(error)]}
        stage.calm_down()

    return Report(
        findings=audit(agency.databases, stage.booked, stage.stock) | stalled,
        outcomes=Counter(agency.trips.column(_OUTCOMES)),
        setbacks=Counter(agency.trips.column(_SETBACKS)),
        messages=mischief.fates() + services.fates,
        faults=Counter(fault.__name__ for fault in faults),
        seconds=time.monotonic() - start,
    )
