"""Two relays of the last release are replaced one at a time, under load. `make test-upgrade` builds it."""

from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from harness.agency import Agency, migrate
from services.waiting import PATIENCE
from torture import MODES, Servers, row_faults
from torture.bookings.checker import audit
from torture.bookings.mischief import Mischief
from torture.bookings.stage import BookingStage
from torture.checker import check
from torture.outbox_stage import OutboxStage
from torture.table import Row

PREVIOUS = Path("build/previous").resolve()
RATE = 3000
BOOKINGS = 200
REFUSE_COMMITS = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not yet'; END $$;
    CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON outbox INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION refuse()"""

owner_first = pytest.mark.parametrize("owner_first", [True, False], ids=["owner first", "standby first"])


@pytest.fixture
def new_binary(relays):
    """Until a test puts this back, whatever starts is the last release."""
    new, relays.binary = relays.binary, PREVIOUS / "build" / "outboxd"
    assert relays.binary.read_bytes() != new.read_bytes()
    return new


def in_order(stage, owner_first):
    owner = stage.owner()
    return sorted(stage.hosts, key=lambda host: (host is owner) != owner_first)


def replace(stage, host):
    host.relay.stop()
    host.start()
    stage.calm_down()


@owner_first
@pytest.mark.parametrize("mode", ["at_least_once", "exactly_once", "lanes", "wal"])
def test_events_and_dead_letters_come_through(database, broker, relays, new_binary, mode, owner_first):
    dice = Random(1)

    def work_with_bad_rows():
        stage.workload.wait_for(stage.workload.written + 2 * RATE, PATIENCE)
        list(row_faults.add_illegal_topic(stage, dice))

    stage = OutboxStage(Servers(database, broker, relays), MODES[mode], {}, PATIENCE, is_fallible=False)
    with closing(stage):
        stage.calm_down()
        with stage.workload.running(1, RATE):
            work_with_bad_rows()
            stage.catch_up()
            work_with_bad_rows()
            relays.binary = new_binary
            for host in in_order(stage, owner_first):
                replace(stage, host)
                work_with_bad_rows()
        stage.calm_down()
    if not stage.mode.may_repeat:
        stage.topics.wait_for_transactions()

    findings = check(
        stage.table.committed(stage.mode.spent_sql), stage.topics.readings(), stage.topics.letters()
    )
    print(findings.delivered, "events,", findings.counts)
    assert findings.delivered >= 8 * RATE
    assert findings.dead_lettered == 4
    assert not +findings.counts, findings.examples


def test_the_marker_of_a_release_that_was_killed_is_honoured(database, broker, relays, new_binary):
    stage = OutboxStage(
        Servers(database, broker, relays), MODES["exactly_once"], {}, PATIENCE, is_fallible=False
    )
    with closing(stage):
        stage.calm_down()
        owner, standby = in_order(stage, owner_first=True)
        relays.binary = new_binary
        replace(stage, standby)
        sent = len(list(broker.stream(stage.topics.main)))
        database.execute(REFUSE_COMMITS)
        stage.table.add(*[Row(stage.topics.main, "key")] * 100)
        stage.wait(lambda: len(list(broker.stream(stage.topics.main))) >= sent + 100, "Kafka's commit")
        assert database.value("SELECT count(*) FROM outbox WHERE state = 'new'") == 100
        owner.relay.kill()
        database.execute("DROP TRIGGER refuse ON outbox")
        owner.start()
        stage.calm_down()
    stage.topics.wait_for_transactions()

    findings = check(
        stage.table.committed(stage.mode.spent_sql), stage.topics.readings(), stage.topics.letters()
    )
    assert findings.delivered > 100
    assert not +findings.counts, findings.examples


@owner_first
@pytest.mark.parametrize("migrates_after", [0, 1, 2])
def test_sagas_and_claims_come_through(
    new_database, database, broker, relays, new_binary, monkeypatch, owner_first, migrates_after
):
    """Messages are lost, late and repeated, so the new daemons meet repeats of the old ones' claims."""
    monkeypatch.setattr("harness.agency.SQL", PREVIOUS / "sql")
    agency = Agency(new_database, broker, relays, partitions=4)
    agency.define(2, timeout="3s", backoff="100ms", max_backoff="3s")
    mischief = Mischief(agency, broker, longest_delay=9)

    with closing(BookingStage(Servers(database, broker, relays), agency, 2 * BOOKINGS, Random(1))) as stage:
        stage.calm_down()
        stage.catch_up()
        stage.book(range(BOOKINGS))
        finished = "SELECT count(finished_at) FROM outboxd.saga_runs"
        stage.wait(lambda: agency.trips.value(finished) > BOOKINGS / 10, "the first sagas to finish")
        assert agency.unfinished()

        relays.binary = new_binary
        steps = [lambda host=host: replace(stage, host) for host in in_order(stage, owner_first)]
        steps.insert(migrates_after, lambda: [migrate(each, relays) for each in agency.databases.values()])
        for step in steps:
            step()
        stage.book(range(BOOKINGS, 2 * BOOKINGS))
        stage.wait(lambda: not agency.unfinished() and mischief.is_over(), "the last message")

    print(len(stage.booked), "bookings,", mischief.fates())
    assert not audit(agency.databases, stage.booked, stage.stock)
