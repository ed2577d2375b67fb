"""Whatever synchronous_commit says, nothing is acted upon that a crash of PostgreSQL could take back."""

import os
import signal
from contextlib import ExitStack

import pytest

from harness import wait_until
from services import Direction, PgBouncer, running


@pytest.fixture
def lazy_postgres(own_postgres, database):
    """Gives a function after which nothing reaches the disk unless a commit waits for it."""
    frozen = []

    def stop_flushing():
        database.execute("CHECKPOINT")
        writers = "SELECT pid FROM pg_stat_activity WHERE backend_type IN ('walwriter', 'background writer')"
        frozen.extend(database.column(writers))
        for pid in frozen:
            os.kill(pid, signal.SIGSTOP)

    def crash():
        while frozen:
            os.kill(frozen.pop(), signal.SIGKILL)
        own_postgres.kill()
        own_postgres.start()
        database.disconnect()

    database.execute(f"ALTER DATABASE {database.name} SET synchronous_commit = off")
    database.disconnect()
    yield stop_flushing, crash
    for pid in frozen:
        os.kill(pid, signal.SIGCONT)


def test_crash_repeats_nothing(lazy_postgres, relays, outbox):
    stop_flushing, crash = lazy_postgres
    outbox.add_series(range(30))
    stop_flushing()
    config = outbox.config(batch_size=10)
    relays.drain(config)
    crash()
    relays.drain(config)
    outbox.assert_arrived_in_order(30)


@pytest.mark.parametrize("claim", ["quick", "careful"])
def test_crash_takes_back_no_row_that_was_sent(lazy_postgres, relays, outbox, kafka_proxy, claim):
    stop_flushing, crash = lazy_postgres
    database = outbox.database
    database.execute(f"ALTER ROLE {database.role} SET synchronous_commit = on")
    stop_flushing()
    if claim == "careful":
        outbox.add("bad", "not a number")
    outbox.add("a", "1234567")
    kafka_proxy.silence_at(b"1234567", Direction.TO_CLIENT)
    config = outbox.config(payload="payload::int", retry={"initial": "1h", "max": "1h"})
    relay = relays.start(config, kafka={"brokers": kafka_proxy.address})
    wait_until(outbox.delivered, "the record to reach Kafka")
    relay.kill()
    crash()
    assert "1234567" in outbox.payloads("new")


@pytest.mark.parametrize(
    ("given", "used", "pooled"),
    [("off", "on", False), ("off", "on", True), ("remote_apply", "remote_apply", False)],
)
def test_every_commit_waits_for_the_disk(relays, outbox, database, given, used, pooled):
    database.execute(f"""
        ALTER ROLE {database.role} IN DATABASE {database.name} SET synchronous_commit = {given};
        CREATE TABLE commits (setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
            BEGIN INSERT INTO commits VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER note AFTER UPDATE ON {outbox.table} INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()""")
    outbox.add_series(range(300), keys=3)
    with ExitStack() as servers:
        url = database.url
        if pooled:
            pooler = PgBouncer(url)
            servers.enter_context(running(pooler))
            url = pooler.url
        pair = [relays.start(outbox.config(batch_size=20), postgres=url) for _ in range(2)]
        outbox.assert_arrived_in_order(300)
        for relay in pair:
            relay.stop()
    assert database.column("SELECT DISTINCT setting FROM commits") == [used]
