"""What the other sources do with rows and commands, a cursor does too; and what it refuses."""

import json

import pytest

from harness import unique, wait_until
from harness.monitor import Monitor
from services import PgBouncer, running


@pytest.mark.usefixtures("own_postgres")
def test_it_writes_nothing_and_filters_by_pending(outbox, database, delivery):
    outbox.add_series(range(40_000))
    next_xid = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text"
    before = database.value(next_xid)
    outbox.drain("beginning", delivery=delivery, pending="payload::int % 3 = 1 -- a third")
    outbox.expect(*range(1, 40_000, 3))
    assert database.value(next_xid) == before
    assert outbox.position()["next_id"] == 40_001


def test_a_held_row_holds_its_key_and_the_position_and_no_other_key(outbox, broker, relays, delivery):
    missing = unique("missing")
    with broker.writes_denied(broker.create_topic(missing)):
        outbox.add("held", "first", topic=missing)
        outbox.add_series(range(1000))
        outbox.add("held", "second", topic=missing)
        outbox.add_series([1000])
        monitor = Monitor()
        config = outbox.config(delivery=delivery, cursor={"start": "beginning"})
        relay = relays.start(config, http=monitor.config)
        outbox.expect(*range(1001))
        monitor.wait_for(backlog=2, held_count=1)
        relay.stop()
        position = outbox.position()
        assert (position["next_id"], position["read_to"], position["unsent"]) == (1, 1003, 2)
        assert json.loads(outbox.command("status", "--json").output)["outboxes"][0]["backlog"] == 2
        peeked = outbox.command("peek", "--json").output.splitlines()
        assert [json.loads(line)["row"] for line in peeked] == ["1", "1002"]
    outbox.drain(delivery=delivery)
    assert [record.value for record in broker.records(missing)] == [b"first", b"second"]
    outbox.expect(*range(1001))


@pytest.mark.slow
def test_a_full_read_ahead_is_named_and_then_drains(outbox, database, relays):
    outbox.add("held", "x" * 2000)
    database.execute(
        f"INSERT INTO {outbox.table} (key, payload) SELECT 'held', '' FROM generate_series(1, 100500)"
    )
    monitor = Monitor()
    config = outbox.config(max_event_bytes="1KiB", cursor={"start": "beginning"})
    relays.start(config, http=monitor.config)
    monitor.wait_for(waits_for="held rows fill the cursor's read-ahead")
    database.execute(f"DELETE FROM {outbox.table} WHERE id = 1")
    wait_until(lambda: outbox.broker.count(outbox.topic) == 100_500, "the rest to arrive")


def test_bad_rows_become_letters_that_can_be_replayed(outbox, delivery):
    outbox.add("k", "1")
    outbox.add("k", "two")
    outbox.add("k", "3", topic=None)
    outbox.add("k", "4")
    outbox.drain("beginning", delivery=delivery, payload="payload::int")
    outbox.expect(1, 4)
    assert len(outbox.letters()) == 2
    outbox.command("dlq", "replay", "--all")
    outbox.expect(1, 4, "two")


def test_bad_rows_in_a_backlog_stop_nothing(outbox):
    outbox.database.copy(
        f"{outbox.table} (key, payload)", ((n, "bad" if n % 97 == 50 else n) for n in range(1000))
    )
    relay = outbox.drain("beginning", payload="payload::int", batch_size=10)
    outbox.expect(*(n for n in range(1000) if n % 97 != 50))
    assert (len(outbox.letters()), relay.logged(" error ")) == (10, False)


def test_large_rows_come_whole_among_small_ones(outbox):
    payloads = [str(n) * (300_000 if n % 4 == 0 else 1) for n in range(10)]
    for payload in payloads:
        outbox.add("k", payload)
    outbox.drain("beginning", batch_bytes="512KiB")
    outbox.expect(*payloads)


def test_listen_wakes_it(outbox, database):
    outbox.start(listen="events", poll_interval="1h")
    database.execute(f"{outbox.insert_sql(1)}; NOTIFY events")
    outbox.expect(1)


def test_a_partitioned_table_with_a_composite_key(outbox, database):
    database.execute("""
        CREATE TABLE events (id serial, day int, payload text, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
        CREATE TABLE even PARTITION OF events FOR VALUES IN (0);
        CREATE TABLE odd PARTITION OF events FOR VALUES IN (1);
        INSERT INTO events (day, payload) SELECT n % 2, n FROM generate_series(1, 5) n""")
    config = {"table": "events", "source": "cursor", "topic": outbox.topic, "cursor": {"start": "beginning"}}
    config["name"] = outbox.table
    outbox.relays.start(config).wait_for_log("one integer column\n  hint: add `id: id`")
    relay = outbox.relays.start({**config, "id": "id"})
    outbox.expect(1, 2, 3, 4, 5)
    database.execute("INSERT INTO events VALUES (6, 0, ''), (6, 1, '')")
    relay.wait_for_log("two rows have the id 6")


@pytest.mark.parametrize("change", ["CACHE 20", "INCREMENT 50", "CYCLE"])
def test_an_uneven_sequence_is_refused(outbox, database, relays, change):
    database.execute(f"ALTER SEQUENCE {outbox.sequence} {change}")
    relays.start(outbox.config()).wait_for_log(f"sequence public.{outbox.sequence} has {change}, so")
    check = outbox.command("check")
    assert (check.wait(), f"has {change}" in check.output) == (1, True)


def test_a_sequence_of_the_applications_must_be_named(outbox, database, relays):
    database.execute(f"ALTER TABLE {outbox.table} ALTER id DROP IDENTITY; CREATE SEQUENCE numbers")
    relays.start(outbox.config()).wait_for_log("has no sequence of its own")
    outbox.start(cursor={"sequence": "numbers"})
    with database.connect() as writer:
        writer.execute("SELECT nextval('numbers')")
        database.execute(outbox.insert_sql(2, number="nextval('numbers')"))
        database.wait_for_polls(30)
        writer.execute(outbox.insert_sql(1, number=1))
    outbox.expect(1, 2)


def test_a_pooler_is_refused(outbox, database, relays):
    pooler = PgBouncer(database.url)
    with running(pooler):
        database.execute(f"ALTER ROLE {database.role} RESET ALL")
        relays.start(outbox.config(postgres=database.url_at(pooler.address))).wait_for_log(
            "direct connection"
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sent": "delete"}, "never writes to the table"),
        ({"lanes": 2}, "has a single position"),
        ({"pending": "due <= NOW()"}, "would never be sent"),
        ({"cursor": {"start": "latest"}}, "must be beginning, end, or the id"),
        ({"source": "wal", "cursor": {"start": "end"}}, 'needs "source: cursor"'),
    ],
)
def test_keys_that_cannot_work_are_refused(outbox, keys, message):
    check = outbox.command("check", "--offline", **keys)
    assert (check.wait(), message in check.log) == (78, True), check.log


def test_check_passes_and_finds_a_missing_index(outbox, database):
    outbox.add_series(range(3))
    check = outbox.command("check", cursor={"start": 2})
    assert check.wait() == 0, check.output
    assert "a run would send 2 rows" in check.output
    assert "CREATE INDEX" not in check.output
    database.execute(f"ALTER TABLE {outbox.table} DROP CONSTRAINT {outbox.table}_pkey")
    assert f"CREATE INDEX ON public.{outbox.table} (id);" in outbox.command("check", id="id").output
