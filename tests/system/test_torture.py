"""A short run of the fault harness, and proof that it notices a broken relay."""

from random import Random

import pytest

from torture import KINDS, MODES, Plan, Servers, torture
from torture.schedule import schedule

SHORT_RUNS = dict.fromkeys(
    MODES,
    """kill_owner freeze_owner pause_owner stop_owner kill_both terminate_session lose_postgres_traffic
       lose_kafka_traffic strand_postgres_connection stall_kafka lock_rows""",
)


@pytest.fixture
def servers(database, broker, relays):
    return Servers(database, broker, relays)


def plan_of(mode, names, **options):
    kinds = [KINDS[name] for name in names.split()]
    assert all(kind.applies_to(MODES[mode]) for kind in kinds)
    sizes = {"events": 2000, "events_per_second": 5000, "faults": len(kinds)}
    return Plan(MODES[mode], seed=1, kinds=kinds, **{**sizes, **options})


@pytest.mark.parametrize("mode", MODES)
def test_promises_hold_through_a_short_run(servers, mode):
    report = torture(servers, plan_of(mode, SHORT_RUNS[mode], events=5000, events_per_second=1000))
    assert report.passed, str(report)
    assert report.faults.keys() == set(SHORT_RUNS[mode].split())
    assert report.findings.delivered >= 5000


@pytest.mark.parametrize(
    ("sabotage", "finding"),
    [
        ("lose", "lost"),
        ("invent", "phantom"),
        ("reorder", "reordered"),
        ("repeat", "repeated"),
        ("refuse", "blamed"),
    ],
)
def test_checker_catches_a_relay_broken_on_purpose(servers, shim, sabotage, finding):
    report = torture(servers, plan_of("at_least_once", "", relay_env=shim.env(sabotage)))
    assert finding in report.broken, str(report)
    assert not report.passed


def test_relay_that_never_drains_is_reported_as_stalled(servers, shim):
    report = torture(servers, plan_of("at_least_once", "", relay_env=shim.env("mute"), patience=1))
    assert report.breakdown.startswith("stalled"), str(report)
    assert not report.broken, str(report)
    assert not report.passed


def test_seed_fixes_the_schedule_and_none_skips_a_fault():
    shares = {name: kind.share for name, kind in KINDS.items()}
    first, again, other = (schedule(shares, len(KINDS) + 5, Random(seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert set(first) == set(other) == set(KINDS)
