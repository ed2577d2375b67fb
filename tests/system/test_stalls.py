"""Work that does not move is not reported as well, and what it waits for is named."""

import pytest

from harness import unique, wait_until
from harness.inbox import Inbox
from harness.monitor import Monitor
from services import PgBouncer, running


@pytest.fixture
def monitor():
    return Monitor()


@pytest.fixture
def locker(database):
    with database.connect() as session:
        session.execute("SET application_name = 'migration'")
        session.commit()
        yield session


def name_of(session):
    return f"process {session.info.backend_pid} (postgres, migration)"


def wait_for_stall(monitor, cause):
    wait_until(lambda: cause in monitor.wait_for(state="stalled")["error"], f"a stall with {cause}")


def test_held_key_is_a_stall_only_while_nothing_else_moves(relays, outbox, monitor):
    late = unique("late")
    outbox.add("k", "held", topic=late)
    config = outbox.config(claim_timeout="1s")
    relay = relays.start(config, http=monitor.config)
    wait_for_stall(monitor, f'topic "{late}" does not exist')
    code, line = monitor.request("/readyz")
    assert (code, line.partition(";")[0], monitor.request("/healthz")[0]) == (503, "1 stalled", 200)
    metrics = monitor.request("/metrics")[1]
    assert f'outboxd_state{{outbox="{outbox.table}",state="stalled"}} 1\n' in metrics
    assert f'outboxd_owner{{outbox="{outbox.table}"}} 1\n' in metrics
    status = relays.command("status", "-c", relays.write_config(config, http=monitor.config))
    assert (status.wait(), "stalled" in status.output) == (1, True)

    outbox.add("k", "flows")
    monitor.wait_for(state="relaying", held_count=1, published=1, error=None)
    relay.wait_for_log(r"stalled: nothing has moved for over 3 s(.|\n)*no longer stalled")


@pytest.mark.parametrize("when", ["before the start", "while relaying", "behind a pooler"])
def test_table_lock_is_a_stall_that_names_the_locker(relays, outbox, database, monitor, locker, when):
    poolers = [PgBouncer(database.url)] if when == "behind a pooler" else []
    with running(*poolers):
        if when == "before the start":
            locker.execute(f"LOCK {outbox.table}")
        url = poolers[0].url if poolers else database.url
        relay = relays.start(outbox.config(claim_timeout="2s"), http=monitor.config, postgres=url)
        if when != "before the start":
            monitor.wait_for(state="relaying")
            locker.execute(f"LOCK {outbox.table}")
        cause = f"waiting for a lock on {outbox.table}, behind {name_of(locker)}"
        wait_for_stall(monitor, cause)
        assert cause in relay.log

        locker.rollback()
        outbox.add_series(range(3))
        outbox.assert_arrived_in_order(3)
        monitor.wait_for_code("/readyz", 200)
        relay.stop()


def test_migration_that_itself_waits_is_named_with_its_cause(relays, outbox, schema, monitor, locker):
    locker.execute(f"SELECT FROM {outbox.table}")
    relays.start(outbox.config(claim_timeout="2s"), http=monitor.config)
    monitor.wait_for(state="relaying")
    schema.blocked(f"LOCK {outbox.table}")
    try:
        wait_for_stall(monitor, f"(postgres), which waits for {name_of(locker)}")
    finally:
        locker.rollback()


def test_index_build_that_keeps_rows_from_being_settled_is_named(relays, outbox, monitor, locker):
    outbox.add_series(range(3))
    locker.execute(f"CREATE INDEX ON {outbox.table} (key)")
    relays.start(outbox.config(claim_timeout="2s"), http=monitor.config)
    wait_for_stall(monitor, name_of(locker))
    locker.commit()
    outbox.assert_arrived_in_order(3)


def test_check_names_the_locker_and_offers_no_index(relays, outbox, locker):
    locker.execute(f"LOCK {outbox.table}")
    check = relays.command("check", "-c", relays.write_config(outbox.config(claim_timeout="2s")))
    assert check.wait() == 1
    assert name_of(locker) in check.output
    assert "CREATE INDEX" not in check.output


def test_inbox_whose_handler_waits_for_a_row_is_stalled(relays, database, broker, monitor, locker):
    inbox = Inbox(database, broker, relays)
    inbox.install()
    database.execute("CREATE UNIQUE INDEX ON seen (id)")
    locker.execute("INSERT INTO seen (id) VALUES ('1')")
    inbox.add([1])
    inbox.start(top_level={"http": monitor.config}, claim_timeout="1s")
    wait_for_stall(monitor, f"waiting for a lock, behind {name_of(locker)}")
    assert monitor.request("/readyz")[0] == 503
    locker.rollback()
    monitor.wait_for(state="relaying", handled=1)
