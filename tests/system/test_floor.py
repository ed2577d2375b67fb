"""Claims skip a long stretch of dead or held rows, and still miss none and reorder none."""

import json
from contextlib import closing

import pytest

from harness import wait_until

STRETCH = 30_000


def start_with_floor(relays, outbox, **overrides):
    relay = relays.start(outbox.config(**{"insert_only": True, **overrides}), log={"level": "debug"})
    relay.wait_for_log("keeping a floor")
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
    start_with_floor(relays, outbox)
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
@pytest.mark.parametrize("unordered", [{"ordering": "none"}, {"key": None}], ids=["none", "keyless"])
def test_row_made_pending_again_below_the_floor_goes_out(relays, outbox, database, unordered):
    start_with_floor(relays, outbox, insert_only=None, **unordered)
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
        relay = start_with_floor(relays, outbox)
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
    config = outbox.config(insert_only=True, pending="state = 'new' AND now() > 'epoch'")
    relay = relays.start(config, log={"level": "debug"})
    outbox.wait_until_drained()
    database.wait_for_polls(30)
    assert not relay.logged("floor")


def drain_and_rest(outbox):
    outbox.wait_until_drained()
    outbox.database.wait_for_polls(30)


@pytest.mark.usefixtures("old_snapshot")
def test_row_that_an_update_makes_pending_keeps_its_place_by_default(relays, outbox, database):
    database.execute(f"UPDATE {outbox.table} SET state = 'draft', topic = DEFAULT, key = 'a' WHERE id = 1")
    relays.start(outbox.config())
    drain_and_rest(outbox)
    database.execute(f"""
        UPDATE {outbox.table} SET state = 'new', payload = 'first' WHERE id = 1;
        INSERT INTO {outbox.table} (key, payload) VALUES ('a', 'second')""")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["first", "second"]


@pytest.mark.usefixtures("old_snapshot")
@pytest.mark.parametrize("back", [5, 3000])
def test_sequence_that_is_set_back_reorders_nothing(relays, outbox, database, back):
    start_with_floor(relays, outbox, sent="delete", dead=None)
    drain_and_rest(outbox)
    bound = """
        SELECT max(substring(query FROM '"id" > ([0-9]+)')::int) FROM pg_stat_activity WHERE usename = %s"""
    wait_until(lambda: (database.value(bound, database.role) or 0) > STRETCH - 1000, "the floor to rise")
    database.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", outbox.table, STRETCH - back)
    outbox.add_series(range(back + 5), keys=1)
    outbox.assert_arrived_in_order(back + 5)


@pytest.mark.usefixtures("old_snapshot")
@pytest.mark.parametrize("sent", ["delete", "state = 'sent'"])
def test_id_that_is_picked_by_hand_leaves_later_rows_above_the_floor(relays, outbox, sent):
    relay = start_with_floor(relays, outbox, sent=sent, dead=None)
    drain_and_rest(outbox)
    outbox.add("a", "0", id=900_000_000)
    for number in (1, 2):
        drain_and_rest(outbox)
        outbox.add("a", str(number))
    outbox.assert_arrived_in_order(3)
    assert not relay.logged("below the floor")


@pytest.mark.usefixtures("old_snapshot")
def test_many_ids_that_are_picked_by_hand_mislead_the_floor_only_once(relays, outbox, database):
    relay = start_with_floor(relays, outbox)
    database.execute(f"INSERT INTO {outbox.table} (id) SELECT generate_series(900000000, 900000100)")
    for number in range(3):
        drain_and_rest(outbox)
        outbox.add_series(range(number * 10, number * 10 + 10))
    outbox.wait_until_drained()
    assert relay.log.count("below the floor") <= 1


@pytest.mark.usefixtures("old_snapshot")
def test_check_and_status_suggest_insert_only_for_dead_rows(relays, outbox, database):
    def says(*command, **overrides):
        process = relays.command(*command, "-c", relays.write_config(outbox.config(**overrides)))
        assert process.wait() == 0, process.output + process.log
        return process.output

    assert "insert_only" not in says("check") + says("status")
    database.execute(f"UPDATE {outbox.table} SET state = 'sent'")
    for command in ("check", "status"):
        assert 'set "insert_only: true"' in says(command)
        assert "insert_only" not in says(command, insert_only=True)
    (found,) = json.loads(says("status", "--json"))["outboxes"]
    assert "dead rows" in found["advice"]["warning"]
