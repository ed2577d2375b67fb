"""PostgreSQL fails over to a promoted standby, which the relay finds through a two-host connection string."""

import pytest

from harness import Gate, wait_until
from services import PgBouncer, Standby, running

BATCH_SIZE = 50


@pytest.fixture
def standby(own_postgres, database):
    """A synchronous one, as any other may lose commits, and with them events."""
    server = Standby(own_postgres)
    with running(server):
        database.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        database.execute("SELECT pg_reload_conf()")
        states = "SELECT sync_state FROM pg_stat_replication"
        wait_until(lambda: database.column(states) == ["sync"], "the standby to be synchronous")
        yield server


def test_relay_follows_a_failover_in_the_middle_of_a_batch(own_postgres, relays, outbox, standby, delivery):
    database = outbox.database
    outbox.add_series(range(500))
    gate = Gate(outbox, at_commit=True, when="OLD.payload = '170'")
    # The standby comes first, so the relay has to pass over it while it is read-only.
    url = database.url_at(standby.address, own_postgres.address)
    relay = relays.start(outbox.config(delivery=delivery, batch_size=BATCH_SIZE), postgres=url)
    gate.wait_for_arrival()
    own_postgres.kill()
    relay.wait_for_log("read.only|hot standby")

    standby.promote()
    database.fail_over(standby.url)
    outbox.add_series(range(500, 600))
    outbox.assert_arrived_in_order(600, repeats=BATCH_SIZE if delivery == "at_least_once" else 0)


def test_relay_leaves_a_server_that_has_turned_read_only(own_postgres, relays, outbox, standby):
    database = outbox.database
    relays.start(outbox.config(), postgres=database.url_at(own_postgres.address, standby.address))
    outbox.add_series(range(100))
    outbox.wait_until_drained()

    database.execute("ALTER SYSTEM SET default_transaction_read_only = on")
    database.execute("SELECT pg_reload_conf()")
    standby.promote()
    database.fail_over(standby.url)
    outbox.add_series(range(100, 200))
    outbox.assert_arrived_in_order(200)


def test_pooler_that_first_met_a_standby_serves_it_once_promoted(relays, outbox, standby):
    """PgBouncer goes on telling its clients what the server said at first."""
    database = outbox.database
    outbox.add_series(range(10))
    pooler = PgBouncer(database.url_at(standby.address))
    with running(pooler):
        relay = relays.start(outbox.config(), postgres=pooler.url)
        relay.wait_for_log("read.only")
        standby.promote()
        database.fail_over(standby.url)
        outbox.assert_arrived_in_order(10)


def test_relay_passes_over_a_pooler_whose_server_has_turned_read_only(relays, outbox, standby):
    database = outbox.database
    outbox.add_series(range(10))
    pooler = PgBouncer(database.url)
    with running(pooler):
        relays.start(outbox.config(), postgres=database.url_at(pooler.address, standby.address))
        outbox.wait_until_drained()
        database.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        database.execute("SELECT pg_reload_conf()")
        standby.promote()
        database.fail_over(standby.url)
        outbox.add_series(range(10, 20))
        outbox.assert_arrived_in_order(20, repeats=10)
