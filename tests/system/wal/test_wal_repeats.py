"""What has been sent beyond the slot's position is not sent again."""

import signal

import pytest

from harness import unique, wait_until
from harness.wal import allow_replication


def bookmarks(outbox):
    return outbox.database.value("SELECT count(*) FROM pg_largeobject_metadata")


def add_around_a_held_row(outbox):
    """Return the topic that the row waits for."""
    late = unique("late")
    rows = [(outbox.topic, "k", n) for n in range(20)]
    outbox.database.copy(
        f"{outbox.table} (topic, key, payload)", [*rows[:10], (late, "k", "held"), *rows[10:]]
    )
    return late


def release(outbox, late):
    outbox.broker.create_topic(late)
    assert [record.value for record in outbox.broker.wait_for_records(late, 1)] == [b"held"]


def test_clean_stops_behind_a_held_row_repeat_nothing(outbox, streaming):
    relay = streaming(batch_size=5)
    late = add_around_a_held_row(outbox)
    for written in (20, 30):
        outbox.broker.wait_for_records(outbox.topic, written)
        relay.stop()
        outbox.add_series(range(written, written + 10))
        relay = streaming(batch_size=7)
    release(outbox, late)
    outbox.assert_arrived_in_order(40)
    wait_until(lambda: bookmarks(outbox) == 0, "the bookmark to be removed")


def test_reload_behind_a_held_row_repeats_nothing(relays, outbox):
    path = relays.write_config(outbox.config())
    relay = relays.command("run", "-c", path)
    outbox.wait_until_streaming()
    late = add_around_a_held_row(outbox)
    outbox.broker.wait_for_records(outbox.topic, 20)
    path.write_text(relays.write_config(outbox.config(batch_size=3)).read_text())
    relay.send(signal.SIGHUP)
    wait_until(lambda: relay.log.count("reading replication slot") == 2, "the new config to run")
    release(outbox, late)
    outbox.assert_arrived_in_order(20)


@pytest.mark.parametrize("backfill", [False, True], ids=["transaction", "backfill"])
def test_clean_stop_halfway_repeats_nothing(relays, outbox, backfill):
    config = outbox.config(wal={"backfill": True})
    if not backfill:
        relays.drain(config)
    outbox.add_series(range(20000))
    relay = relays.start({**config, "batch_size": 2})
    wait_until(lambda: outbox.broker.count(outbox.topic) > 0, "a record", longest_pause=0.01)
    relay.stop()
    assert outbox.broker.count(outbox.topic) < 20000
    outbox.add_series(range(20000, 20010))
    relays.drain(config)
    outbox.assert_has_series(20010)
    assert bookmarks(outbox) == 0


@pytest.mark.parametrize("change", ["DELETE FROM {} WHERE payload = '0'", "UPDATE {} SET error = 'touched'"])
def test_backfill_whose_rows_have_changed_loses_none(relays, outbox, change):
    late = add_around_a_held_row(outbox)
    config = outbox.config(wal={"backfill": True})
    relay = relays.start(config)
    outbox.broker.wait_for_records(outbox.topic, 20)
    relay.stop()
    outbox.database.execute(change.format(outbox.table))
    relays.start(config)
    release(outbox, late)
    outbox.assert_arrived_in_order(20, repeats=20)


def test_bookmark_of_another_history_is_not_believed(outbox, streaming):
    relay = streaming()
    late = add_around_a_held_row(outbox)
    outbox.broker.wait_for_records(outbox.topic, 20)
    relay.stop()
    # The stamp of its last place follows the magic, the binding, the count and that place's position.
    outbox.database.execute("SELECT lo_put(oid, 40, 'another!') FROM pg_largeobject_metadata")
    streaming()
    release(outbox, late)
    outbox.assert_arrived_in_order(20, repeats=20)
    assert len(outbox.records()) == 40


def test_crash_of_the_server_that_takes_the_position_back_repeats_nothing(outbox, streaming, own_postgres):
    outbox.database.execute(f"ALTER DATABASE {outbox.database.name} SET synchronous_commit = off")
    streaming()
    outbox.add_series(range(50))
    outbox.wait_until_drained()
    outbox.database.disconnect()
    own_postgres.kill()
    own_postgres.start()
    outbox.add_series(range(50, 60))
    outbox.broker.wait_for_records(outbox.topic, 60)
    outbox.assert_arrived_in_order(60)


def test_restart_of_the_server_after_a_clean_stop_repeats_nothing(relays, outbox, own_postgres):
    relays.drain(outbox.config())
    outbox.database.execute("CHECKPOINT")
    outbox.add_series(range(50))
    relays.drain(outbox.config())
    outbox.database.disconnect()
    own_postgres.restart()
    relays.drain(outbox.config())
    outbox.assert_has_series(50)


def test_backfill_leaves_newer_rows_to_the_stream_after_a_kill(relays, outbox):
    late = unique("late")
    outbox.add("k", "held", topic=late)
    config = outbox.config(wal={"backfill": True})
    relay = relays.start(config)
    relay.wait_for_log("wait for their topic")
    relay.kill()
    outbox.add("k", "0", id=9)
    outbox.add("k", "1", id=8)
    relays.start(config)
    release(outbox, late)
    outbox.assert_arrived_in_order(2)


REWRITES = [
    "VACUUM FULL {0}",
    "CLUSTER {0} USING {0}_pkey",
    "ALTER TABLE {0} ALTER id TYPE int",
]


@pytest.mark.parametrize("rewrite", REWRITES)
def test_rewrite_of_the_table_repeats_nothing(outbox, streaming, rewrite):
    relay = streaming()
    late = add_around_a_held_row(outbox)
    outbox.broker.wait_for_records(outbox.topic, 20)
    outbox.database.execute(rewrite.format(outbox.table))
    relay.stop()
    outbox.add_series(range(20, 30))
    streaming()
    release(outbox, late)
    outbox.assert_arrived_in_order(30)


@pytest.mark.parametrize(("rewrite", "newer_repeated"), [*zip(REWRITES, [0, 0, 10], strict=True)])
def test_rewrite_during_a_backfill_repeats_none_of_it(relays, outbox, rewrite, newer_repeated):
    outbox.add("k", "its place is reused")
    outbox.database.execute(f"DELETE FROM {outbox.table}")
    late = add_around_a_held_row(outbox)
    config = outbox.config(wal={"backfill": True})
    relay = relays.start(config)
    outbox.broker.wait_for_records(outbox.topic, 20)
    relay.stop()
    outbox.database.execute(rewrite.format(outbox.table))
    outbox.add_series(range(20, 30))
    relays.start(config)
    release(outbox, late)
    outbox.assert_arrived_in_order(30, repeats=newer_repeated)


def test_only_an_update_that_moves_a_row_to_another_partition_repeats_it(relays, database, broker):
    topic = broker.create_topic()
    database.execute("""
        CREATE TABLE parted (id int, day int, payload text) PARTITION BY LIST (day);
        CREATE TABLE first PARTITION OF parted FOR VALUES IN (1);
        CREATE TABLE second PARTITION OF parted FOR VALUES IN (2)""")
    allow_replication(database, "parted")
    config = {"table": "parted", "source": "wal", "topic": topic, "id": "id"}
    relays.drain(config)
    database.execute("""
        INSERT INTO parted VALUES (7, 1, 'written');
        UPDATE parted SET payload = 'changed';
        UPDATE parted SET payload = 'moved', day = 2""")
    relays.drain(config)
    records = broker.records(topic)
    assert [record.value for record in records] == [b"written", b"moved"]
    assert [record.headers["id"] for record in records] == [b"7", b"7"]
