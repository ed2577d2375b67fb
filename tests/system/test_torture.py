"""A short run of the fault harness, and proof that it notices a broken relay."""

from dataclasses import asdict
from random import Random

import pytest

from torture import CHEAP_FAULTS, FAULTS, MODES, Plan, Servers, schedule, torture


@pytest.fixture
def servers(database, broker, relays):
    return Servers(database, broker, relays)


@pytest.mark.parametrize("mode", MODES)
def test_promises_hold_through_every_cheap_fault(servers, mode):
    plan = Plan(
        MODES[mode], seed=1, events=10_000, events_per_second=1500, faults=15, fault_shares=CHEAP_FAULTS
    )
    report = torture(servers, plan)
    assert report.passed, report
    assert report.events >= 10_000
    assert report.takeovers.keys() == {"kill", "freeze"}


@pytest.mark.parametrize(
    ("sabotage", "finding"),
    [("lose", "lost"), ("invent", "phantom"), ("reorder", "reordered"), ("repeat", "repeated")],
)
def test_checker_catches_a_relay_broken_on_purpose(servers, shim, sabotage, finding):
    plan = Plan(
        MODES["at_least_once"],
        seed=1,
        events=2000,
        events_per_second=5000,
        faults=0,
        fault_shares={},
        relay_env=shim.env(sabotage),
    )
    report = torture(servers, plan)
    assert asdict(report.tally)[finding] > 0
    assert not report.passed


def test_seed_fixes_the_schedule_and_none_skips_a_fault():
    first, again, other = (schedule(FAULTS, 20, Random(seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert set(first) == set(other) == set(FAULTS)
