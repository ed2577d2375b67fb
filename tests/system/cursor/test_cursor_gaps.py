"""A cursor passes a missing id only when nobody can commit it, and still finds a row that turns up there."""

import json

import pytest

from harness import wait_until
from harness.monitor import Monitor
from services import Postgres, running


@pytest.fixture
def own_postgres():
    server = Postgres({"wal_level": "replica", "wal_writer_delay": "10s"})
    with running(server):
        yield server


def wait_for_writer(outbox, name):
    """Return once `status` has named it, which takes the relay long past the point of a wrong move."""
    wait_until(lambda: name in (status(outbox)["waits_for"] or ""), f"status to name {name}")
    outbox.database.wait_for_polls()


def status(outbox):
    return json.loads(outbox.command("status", "--json").output)["outboxes"][0]


@pytest.mark.parametrize("way", ["insert", "nextval", "savepoint"])
def test_a_writer_that_commits_late_keeps_its_place(outbox, database, delivery, way):
    relay = outbox.start(delivery=delivery)
    outbox.add("k", "1")
    with database.connect() as writer:
        if way == "insert":
            writer.execute(outbox.insert_sql(2))
        else:
            writer.execute(f"SAVEPOINT s; SELECT nextval('{outbox.sequence}')")
        if way == "savepoint":
            writer.execute("ROLLBACK TO s")
        outbox.add("k", "3")
        wait_for_writer(outbox, f"process {writer.info.backend_pid} (postgres), which may still commit id 2")
        outbox.expect(1)
        if way != "insert":
            writer.execute(outbox.insert_sql(2, number=2))
    outbox.expect(1, 2, 3)
    assert not relay.logged("behind the cursor")


@pytest.mark.parametrize(("ending", "expected"), [("COMMIT", [1, 2]), ("ROLLBACK", [2])])
@pytest.mark.usefixtures("own_postgres")
def test_a_writer_is_still_awaited_once_it_is_prepared(outbox, database, ending, expected):
    outbox.start()
    with database.connect() as writer:
        writer.execute(outbox.insert_sql(1))
        outbox.add("k", "2")
        wait_for_writer(outbox, "process")
        writer.execute("PREPARE TRANSACTION 'payment 7'")
    wait_for_writer(outbox, "prepared transaction 'payment 7'")
    outbox.expect()
    database.execute(f"{ending} PREPARED 'payment 7'")
    outbox.expect(*expected)


def test_only_writers_that_could_fill_the_gap_delay_it(outbox, database):
    database.execute("CREATE TABLE other (id serial)")
    outbox.start()
    with database.connect() as other, database.connect() as early, database.connect() as later:
        other.execute(f"INSERT INTO other DEFAULT VALUES; SELECT FROM {outbox.table}")
        early.execute(outbox.insert_sql(1))
        outbox.add("k", "2")
        wait_for_writer(outbox, "process")
        later.execute(outbox.insert_sql(3))
        early.rollback()
        outbox.expect(2)
    outbox.expect(2, 3)


def test_a_row_behind_the_cursor_is_sent_and_reported_after_a_restart(outbox, database, relays, delivery):
    outbox.add("k", "1")
    database.execute(f"SELECT nextval('{outbox.sequence}') FROM generate_series(2, 4)")
    outbox.add("k", "5")
    outbox.drain("beginning", delivery=delivery)

    monitor = Monitor()
    relay = relays.start(outbox.config(delivery=delivery), http=monitor.config)
    database.execute(outbox.insert_sql(3, number=3))
    outbox.expect(1, 5, 3)
    monitor.wait_for(late_rows=1)
    assert relay.logged("row 3 turned up behind the cursor")
    assert f'outboxd_late_rows_total{{outbox="{outbox.table}"}} 1' in monitor.request("/metrics")[1]
    relay.stop()

    database.execute(f"{outbox.insert_sql(4, number=4)}; {outbox.insert_sql(6)}")
    outbox.drain(delivery=delivery)
    outbox.expect(1, 5, 3, 4, 6)


def test_an_id_far_ahead_and_many_gaps_lose_nothing(outbox, database):
    outbox.add("k", "1")
    database.execute(f"""
        INSERT INTO {outbox.table} (id, key, payload)
        SELECT 900000000 + 2 * n, 'far', '' FROM generate_series(1, 5000) n""")
    outbox.drain("beginning")
    assert outbox.position()["gaps"] == 4096
    outbox.add("k", "2")
    outbox.drain()
    assert [payload for payload in outbox.delivered() if payload] == ["1", "2"]


def test_an_open_writer_is_not_skipped_by_starting_at_the_end(outbox, database):
    outbox.add("k", "1")
    with database.connect() as writer:
        writer.execute(outbox.insert_sql(2))
        outbox.add("k", "3")
        outbox.start(cursor={"start": "end"})
    outbox.expect(2)


@pytest.mark.usefixtures("own_postgres")
def test_a_row_that_a_crash_could_take_back_waits_for_the_disk(outbox, database):
    database.execute(f"ALTER DATABASE {database.name} SET synchronous_commit = off")
    outbox.start()
    outbox.add("k", "1")
    database.execute("CHECKPOINT")
    outbox.expect(1)
    with database.connect() as writer:
        writer.execute(outbox.insert_sql(2))
    written = database.value("SELECT pg_current_wal_insert_lsn()::text")
    database.wait_for_polls(30)
    is_sent = len(outbox.delivered()) == 2
    assert not is_sent or database.value("SELECT pg_current_wal_flush_lsn() >= %s::pg_lsn", written)
    database.execute("CHECKPOINT")
    outbox.expect(1, 2)
