"""A server that goes away costs no row, no order and no dead letter."""

import pytest

from harness import Outbox, tally, wait_until

BATCH_SIZE = 50
BROKER_IS_DOWN = "refused|down|disconnect|timed out|unreachable"


def impatient(outbox):
    """Return a config that would dead-letter a row the first time that it was blamed."""
    retry = {"attempts": 1, "initial": "10ms", "max": "200ms"}
    return outbox.config(batch_size=BATCH_SIZE, claim_timeout="2s", retry=retry)


def assert_arrived_in_order(outbox, written, faults=1):
    outbox.wait_until_drained()
    outcome = tally(outbox.records(), written)
    assert (outcome.lost, outcome.phantom, outcome.reordered) == (0, 0, 0)
    assert outcome.repeated <= faults * BATCH_SIZE
    assert outbox.count("sent") == written
    assert outbox.letters() == []


def wait_out_a_claim(outbox):
    """Wait until the outage has lasted longer than `claim_timeout`, with no transaction outliving that."""
    database = outbox.database
    began = database.value("SELECT now()")

    def is_long_enough():
        stale = (
            "SELECT count(*) FROM pg_stat_activity WHERE usename = %s AND xact_start < now() - interval '4 s'"
        )
        assert database.value(stale, database.role) == 0
        return database.value("SELECT now() > %s + interval '5 s'", began)

    wait_until(is_long_enough, "the outage to outlast a claim")


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_rows_written_during_a_kafka_outage_arrive_in_order(own_kafka, relays, database, broker, ending):
    outbox = Outbox(database, broker, partitions=3)
    relays.start(impatient(outbox))
    outbox.add_series(range(3000))
    outbox.wait_for("sent", 1)
    getattr(own_kafka, ending)()
    outbox.add_series(range(3000, 4000))
    wait_out_a_claim(outbox)
    assert outbox.count("new") >= 1000

    own_kafka.start()
    assert_arrived_in_order(outbox, 4000)


def test_relay_started_without_kafka_waits_for_it_and_still_stops_cleanly(own_kafka, relays, outbox):
    own_kafka.stop()
    outbox.add_series(range(100))
    first = relays.start(impatient(outbox))
    first.wait_for_log(BROKER_IS_DOWN)
    first.stop()
    assert outbox.count("new") == 100

    relays.start(impatient(outbox)).wait_for_log(BROKER_IS_DOWN)
    own_kafka.start()
    assert_arrived_in_order(outbox, 100, faults=0)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_rows_written_across_a_postgres_restart_arrive_in_order(own_postgres, relays, outbox, ending):
    relay = relays.start(impatient(outbox))
    outbox.add_series(range(5000))
    outbox.wait_for("sent", 1)
    outbox.database.disconnect()
    getattr(own_postgres, ending)()
    relay.wait_for_log("connection|terminat|shut")

    own_postgres.start()
    outbox.add_series(range(5000, 6000))
    assert_arrived_in_order(outbox, 6000)


def test_refused_login_is_retried(relays, outbox, database):
    database.execute(f"ALTER ROLE {database.role} NOLOGIN")
    outbox.add_series(range(10))
    relays.start(impatient(outbox)).wait_for_log("not permitted to log in")
    database.execute(f"ALTER ROLE {database.role} LOGIN")
    assert_arrived_in_order(outbox, 10, faults=0)


def test_terminated_sessions_are_replaced(relays, outbox, database):
    relays.start(impatient(outbox))
    for start in (0, 2000, 4000):
        outbox.add_series(range(start, start + 2000))
        outbox.wait_for("sent", start + 1)
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", database.role
        )
    assert_arrived_in_order(outbox, 6000, faults=3)
