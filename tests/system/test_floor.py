"""Claims skip a long stretch of dead or held rows, and still miss none and reorder none."""

from contextlib import closing

import pytest

STRETCH = 30_000


def start_with_floor(relays, config):
    relay = relays.start(config, log={"level": "debug"})
    relay.wait_for_log("floor")
    return relay


def fill(outbox):
    outbox.database.execute(
        f"""
        INSERT INTO {outbox.table} (topic, key, payload)
        SELECT %s, 'old', repeat('x', 200) FROM generate_series(1, {STRETCH})""",
        outbox.broker.create_topic(),
    )


@pytest.fixture
def old_snapshot(outbox, database):
    with closing(database.connect()) as report:
        report.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        fill(outbox)
        yield


@pytest.mark.usefixtures("old_snapshot")
@pytest.mark.parametrize("drawn_by", ["INSERT", "nextval"])
def test_late_commit_is_not_overtaken_under_an_old_snapshot(relays, outbox, database, drawn_by):
    start_with_floor(relays, outbox.config())
    insert = f"INSERT INTO {outbox.table} (id, key, payload) VALUES (%s, 'a', 'late')"
    with closing(database.connect()) as slow:
        (low,) = slow.execute("SELECT nextval(pg_get_serial_sequence(%s, 'id'))", [outbox.table]).fetchone()
        if drawn_by == "INSERT":
            slow.execute(insert, [low])
        outbox.add("b", "higher")
        outbox.wait_until_drained()
        database.wait_for_polls(30)
        if drawn_by == "nextval":
            slow.execute(insert, [low])
        slow.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('a', 'after')")
        slow.commit()
    outbox.wait_until_drained()
    assert outbox.delivered() == ["higher", "late", "after"]


@pytest.mark.usefixtures("old_snapshot")
def test_row_made_pending_again_below_the_floor_goes_out(relays, outbox, database):
    start_with_floor(relays, outbox.config())
    outbox.wait_until_drained()
    database.wait_for_polls(30)
    database.execute(
        f"UPDATE {outbox.table} SET state = 'new', topic = DEFAULT, payload = 'again' WHERE id = 7"
    )
    outbox.wait_until_drained()
    assert outbox.delivered() == ["again"]


def test_rows_behind_a_held_key_follow_in_order_when_it_is_freed(relays, outbox, database):
    outbox.add_series(range(STRETCH), keys=1)
    database.execute(f"UPDATE {outbox.table} SET error = repeat('x', 200)")
    other = outbox.broker.create_topic()
    with closing(database.connect()) as locker:
        locker.execute(f"SELECT FROM {outbox.table} WHERE id = 1 FOR UPDATE")
        relay = start_with_floor(relays, outbox.config())
        relay.wait_for_log(f"process {locker.info.backend_pid} ")
        for number in range(1, 4):
            outbox.add("free", "beside", topic=other)
            outbox.add_series([STRETCH + number - 1], keys=1)
            outbox.wait_for("sent", number)
            database.wait_for_polls()
    outbox.assert_arrived_in_order(STRETCH + 3)
    assert not relay.logged("error")


@pytest.mark.usefixtures("old_snapshot")
def test_delayed_rows_get_no_floor(relays, outbox, database):
    relay = relays.start(outbox.config(pending="state = 'new' AND now() > 'epoch'"), log={"level": "debug"})
    outbox.wait_until_drained()
    database.wait_for_polls(30)
    assert not relay.logged("floor")
