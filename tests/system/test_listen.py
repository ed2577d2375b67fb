"""`listen`, with the trigger in sql/."""

import pytest


@pytest.fixture
def notifying(outbox, database, pytestconfig):
    script = (pytestconfig.rootpath / "sql/notify.sql").read_text()
    database.execute(script.replace("ON outbox", f"ON {outbox.table}").replace("'outbox'", "'New \"rows\"'"))
    return outbox.config(listen='New "rows"', poll_interval="1h", claim_timeout="2s")


def test_notification_wakes_the_poll(relays, outbox, notifying):
    relays.start(notifying)
    for number in range(20):
        outbox.add_series([number])
        outbox.wait_until_drained()
    outbox.assert_arrived_in_order(20)


def test_listening_resumes_after_a_lost_connection(relays, outbox, database, notifying):
    relays.start(notifying).wait_for_log("relaying")
    database.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s", database.role
    )
    for number in range(3):
        outbox.add_series([number])
        outbox.wait_until_drained()
    outbox.assert_arrived_in_order(3)


def test_polling_finds_a_row_that_nothing_announced(relays, outbox, database):
    relays.start(outbox.config(listen="silent"))
    database.wait_for_polls()
    outbox.add_series([0])
    outbox.assert_arrived_in_order(1)
