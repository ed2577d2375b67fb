"""A server that goes away costs no row, no order and no dead letter."""

import pytest

from harness import Outbox

BATCH_SIZE = 50
BROKER_IS_DOWN = "refused|down|disconnect|timed out|unreachable"
REPEATS = {"at_least_once": BATCH_SIZE, "exactly_once": 0}


def impatient(outbox, delivery="at_least_once"):
    """Return a config that would dead-letter a row the first time that it was blamed."""
    retry = {"attempts": 1, "initial": "10ms", "max": "200ms"}
    return outbox.config(batch_size=BATCH_SIZE, claim_timeout="2s", retry=retry, delivery=delivery)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_rows_written_during_a_kafka_outage_arrive_in_order(own_kafka, relays, database, broker, ending):
    outboxes = {delivery: Outbox(database, broker, partitions=3) for delivery in REPEATS}
    latecomer = Outbox(database, broker)
    relays.start(*(impatient(outbox, delivery) for delivery, outbox in outboxes.items()))
    for outbox in outboxes.values():
        outbox.add_series(range(3000))
    for outbox in outboxes.values():
        outbox.wait_for("sent", 1)
    getattr(own_kafka, ending)()
    for outbox in outboxes.values():
        outbox.add_series(range(3000, 4000))

    # A relay that starts without Kafka stops cleanly, or else waits for it.
    latecomer.add_series(range(100))
    first = relays.start(impatient(latecomer))
    database.wait_for_seconds(5, longest_transaction=4)
    first.wait_for_log(BROKER_IS_DOWN)
    first.stop()
    relays.start(impatient(latecomer)).wait_for_log(BROKER_IS_DOWN)
    assert latecomer.count("new") == 100
    assert all(outbox.count("new") >= 1000 for outbox in outboxes.values())

    own_kafka.start()
    for delivery, outbox in outboxes.items():
        outbox.assert_arrived_in_order(4000, repeats=REPEATS[delivery])
    latecomer.assert_arrived_in_order(100)


@pytest.mark.parametrize(
    ("ending", "delivery"), [("stop", "at_least_once"), ("kill", "at_least_once"), ("kill", "exactly_once")]
)
def test_rows_written_across_a_postgres_restart_arrive_in_order(
    own_postgres, relays, outbox, ending, delivery
):
    relay = relays.start(impatient(outbox, delivery))
    outbox.add_series(range(5000))
    outbox.wait_for("sent", 1)
    outbox.database.disconnect()
    getattr(own_postgres, ending)()
    relay.wait_for_log("connection|terminat|shut")

    own_postgres.start()
    outbox.add_series(range(5000, 6000))
    outbox.assert_arrived_in_order(6000, repeats=REPEATS[delivery])


def test_terminated_sessions_are_replaced(relays, outbox, database):
    relays.start(impatient(outbox))
    for start in (0, 2000, 4000):
        outbox.add_series(range(start, start + 2000))
        outbox.wait_for("sent", start + 1)
        database.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", database.role
        )
    outbox.assert_arrived_in_order(6000, repeats=3 * BATCH_SIZE)
