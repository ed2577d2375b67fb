"""Where a cursor starts, how its position is kept and moved, and what happens when ids are used again."""

import json

import pytest

from harness import unique, wait_until
from harness.cursor import CursorOutbox
from services import Standby, running

REUSED = r"ids that the cursor has passed .* may be in use again.*\n  hint: .*outboxd cursor set"


@pytest.mark.parametrize(("start", "expected"), [("beginning", [1, 2, 3, 4]), (3, [3, 4]), ("end", [4])])
def test_start_counts_only_the_first_time(outbox, start, expected):
    outbox.add_series([1, 2, 3])
    assert outbox.drain(start).logged(f"has no position, so the cursor starts at id {expected[0]}")
    outbox.add_series([4])
    outbox.drain(start)
    outbox.expect(*expected)
    assert outbox.broker.topic_settings(outbox.cursor_topic)["cleanup.policy"] == "compact"


@pytest.mark.parametrize(
    ("cursor", "message"), [(None, "add `cursor: {start: beginning}`"), ({"start": 9}, "ids end at 1")]
)
def test_a_table_with_rows_needs_a_start_within_it(outbox, relays, cursor, message):
    outbox.add_series([1])
    relay = relays.start(outbox.config(cursor=cursor))
    wait_until(lambda: message in relay.log, "the refusal")
    check = outbox.command("check", cursor=cursor)
    assert (check.wait(), message in check.output) == (1, True)
    outbox.expect()


def test_set_moves_it_unless_a_relay_owns_it(outbox, delivery):
    assert outbox.position()["next_id"] is None
    assert not outbox.broker.has_topic(outbox.cursor_topic)
    relay = outbox.start(delivery=delivery)
    outbox.add_series([1, 2, 3])
    wait_until(lambda: outbox.position()["next_id"] == 4, "the position to be stored")
    refused = outbox.command("cursor", "set", "2", delivery=delivery)
    assert (refused.wait(), refused.logged("a relay owns this outbox")) == (1, True)
    relay.stop()

    assert outbox.command("cursor", "set", "2", delivery=delivery).wait() == 0
    assert outbox.position()["next_id"] == 2
    outbox.drain(delivery=delivery)
    outbox.expect(1, 2, 3, 2, 3)
    assert outbox.command("cursor", "set", "soon").wait() == 2


def test_a_standby_goes_on_without_repeats(outbox, relays):
    config = outbox.config(delivery="exactly_once", batch_size=20)
    owner = outbox.start(**config)
    relays.start(config).wait_for_log("standing by")
    outbox.add_series(range(3000))
    outbox.broker.wait_for_records(outbox.topic, 1)
    owner.kill()
    outbox.expect(*range(3000))


def test_a_lost_connection_repeats_nothing(outbox, database, delivery):
    outbox.start(delivery=delivery)
    for number in range(1, 4):
        outbox.add_series([number])
        outbox.expect(*range(1, number + 1))
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", database.role
        )


def test_a_position_that_kafka_has_deleted_is_not_replaced_by_start(outbox, broker, relays):
    outbox.add_series([1])
    outbox.drain("beginning")
    broker.alter_topic(outbox.cursor_topic, {"cleanup.policy": "delete", "retention.ms": -1})
    broker.delete_records(outbox.cursor_topic, broker.count(outbox.cursor_topic))
    outbox.add_series([2])
    relay = relays.start(outbox.config(cursor={"start": "end"}))
    relay.wait_for_log("has lost the cursor's position")
    assert outbox.position()["lost"]
    assert outbox.command("cursor", "set", "2").wait() == 0
    outbox.expect(1, 2)


def test_a_deleted_topic_under_a_running_relay_skips_nothing(outbox, broker, delivery):
    relay = outbox.start(delivery=delivery, cursor={"start": "end"})
    outbox.add_series([1])
    wait_until(lambda: outbox.position()["next_id"] == 2, "the position to be stored")
    broker.delete_topic(outbox.cursor_topic)
    outbox.add_series([2])

    def is_stored_again():
        # It may fail, if the topic goes while it reads.
        show = outbox.command("cursor", "show", "--json")
        return show.wait() == 0 and json.loads(show.output)["next_id"] == 3

    wait_until(
        lambda: relay.logged("has lost the cursor's position") or is_stored_again(),
        "the position to be stored again, or missed",
    )
    if outbox.position()["next_id"] is None:
        assert outbox.command("cursor", "set", "2", delivery=delivery).wait() == 0
    outbox.expect(1, 2)


def test_a_topic_in_which_it_would_expire_is_refused(outbox, broker, relays, delivery):
    config = outbox.config(delivery=delivery, cursor={"topic": broker.create_topic()})
    relays.start(config).wait_for_log("lets the position expire")


def test_another_tables_position_is_not_taken(outbox, new_database, broker, relays):
    outbox.add_series([1])
    outbox.drain("beginning")
    database = new_database()
    other = CursorOutbox(database, broker, relays)
    relay = relays.start(other.config(name=outbox.table, postgres=database.url))
    relay.wait_for_log("has the position of table .*\n  hint: give this outbox a `cursor.topic` of its own")


RESETS = {
    "truncate": "TRUNCATE {table} RESTART IDENTITY",
    "restore": "DELETE FROM {table} WHERE id > 2; SELECT setval('{sequence}', 2)",
}


@pytest.mark.parametrize("count", [1, 9])
@pytest.mark.parametrize("is_running", [True, False])
@pytest.mark.parametrize("reset", RESETS)
def test_ids_that_are_used_again_stop_it(outbox, database, relays, reset, is_running, count):
    relay = outbox.start()
    outbox.add_series(range(5))
    outbox.expect(*range(5))
    if not is_running:
        relay.stop()
    refill = f"INSERT INTO {outbox.table} (key, payload) SELECT 'k', 'new' FROM generate_series(1, {count})"
    database.execute(f"{RESETS[reset].format(table=outbox.table, sequence=outbox.sequence)}; {refill}")
    relay = relay if is_running else relays.start(outbox.config())
    relay.wait_for_log(REUSED)
    outbox.expect(*range(5))

    assert outbox.command("cursor", "set", "1" if reset == "truncate" else "3").wait() == 0
    outbox.expect(*range(5), *["new"] * count)


def test_a_sequence_that_is_set_back_stops_it_at_once_if_it_may_be_read(outbox, database):
    database.execute(f"GRANT SELECT ON {outbox.sequence} TO {database.role}")
    relay = outbox.start()
    outbox.add_series(range(5))
    outbox.expect(*range(5))
    database.execute(f"ALTER SEQUENCE {outbox.sequence} RESTART")
    relay.wait_for_log("the sequence has gone back to 0")


@pytest.mark.parametrize("loses_commits", [True, False])
def test_a_failover_stops_it_only_if_commits_are_lost(own_postgres, outbox, database, loses_commits):
    standby = Standby(own_postgres)
    with running(standby):
        relay = outbox.start(postgres=database.url_at(standby.address, own_postgres.address))
        outbox.add_series([1])
        replayed = "SELECT bool_and(replay_lsn >= pg_current_wal_lsn()) FROM pg_stat_replication"
        wait_until(lambda: database.value(replayed), "the standby to catch up")
        outbox.expect(1)
        if loses_commits:
            with relay.frozen():
                standby.kill()
            outbox.add_series([2])
            outbox.expect(1, 2)
        own_postgres.kill()
        if loses_commits:
            standby.start()
        standby.promote()
        database.fail_over(standby.url)
        outbox.add_series([3])
        if loses_commits:
            relay.wait_for_log(REUSED)
        outbox.expect(*([1, 2] if loses_commits else [1, 3]))


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM {0} WHERE id = 3",
        "TRUNCATE {0}",
        "VACUUM FULL {0}",
        "UPDATE {0} SET error = 'noted'",
        "ALTER TABLE {0} ADD extra uuid DEFAULT gen_random_uuid()",
        "ALTER TABLE {0} ALTER payload TYPE jsonb USING payload::jsonb, ALTER id TYPE int",
        """CREATE TABLE copy (LIKE {0} INCLUDING ALL); INSERT INTO copy TABLE {0}; DROP TABLE {0};
           ALTER TABLE copy RENAME TO {0}; SELECT setval('copy_id_seq', 3)""",
    ],
    ids=["delete", "truncate", "vacuum", "update", "new column", "new types", "dump and restore"],
)
def test_what_uses_no_id_again_does_not_stop_it(outbox, database, change):
    outbox.add_series([1, 2, 3])
    outbox.drain("beginning")
    database.execute(change.format(outbox.table))
    outbox.add_series([4])
    outbox.drain()
    outbox.expect(1, 2, 3, 4)


def test_two_cursors_on_one_table_each_send_every_row(outbox, broker, relays):
    topics = [broker.create_topic() for _ in range(2)]
    outbox.add_series(range(3))
    relays.drain(
        *(
            outbox.config(name=unique("copy"), topic=topic, topic_from=None, cursor={"start": "beginning"})
            for topic in topics
        )
    )
    assert [broker.count(topic) for topic in topics] == [3, 3]
