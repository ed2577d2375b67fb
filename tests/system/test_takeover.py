"""One relay owns an outbox. Another takes over when the owner dies, freezes or is cut off."""

import time
from contextlib import contextmanager

from harness import wait_until
from services import Direction

BATCH_SIZE = 50
CLAIM_SECONDS = 2
# For a loaded machine; `make torture` measures the real times.
SLACK_SECONDS = 6


def config(outbox, name, **overrides):
    settings = {"batch_size": BATCH_SIZE, "claim_timeout": f"{CLAIM_SECONDS}s", **overrides}
    return outbox.config(headers={"relay": {"text": name}}, **settings)


def start_pair(relays, outbox, settings, **owners_servers):
    """Return the owner, which has sent event 0, and the standby."""
    owner = relays.start(config(outbox, "owner", **settings), **owners_servers)
    outbox.add_series(range(1))
    outbox.wait_until_drained()
    standby = relays.start(config(outbox, "standby", **settings))
    standby.wait_for_log("stand.*by")
    return owner, standby


@contextmanager
def within(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds + SLACK_SECONDS


def last_sender(outbox):
    outbox.broker.wait_for_transactions(outbox.topic)
    return max(outbox.records(), key=lambda record: int(record.value)).headers["relay"]


def test_standby_does_not_wait_out_the_claim_of_a_killed_owner(relays, outbox, delivery):
    owner, _ = start_pair(relays, outbox, {"delivery": delivery, "claim_timeout": "60s"})
    with within(1):
        owner.kill()
        outbox.add_series(range(1, 100))
        outbox.wait_until_drained()
    outbox.assert_arrived_in_order(100)


def test_idle_owner_keeps_its_outbox_for_longer_than_claim_timeout(relays, outbox, database):
    start_pair(relays, outbox, {"poll_interval": "3s"})
    database.wait_for_seconds(2 * CLAIM_SECONDS, longest_transaction=CLAIM_SECONDS)
    outbox.add_series(range(1, 10))
    outbox.assert_arrived_in_order(10)
    assert last_sender(outbox) == b"owner"


def test_owner_frozen_while_idle_is_replaced_and_then_stands_by(relays, outbox):
    owner, standby = start_pair(relays, outbox, {})
    with owner.frozen(), within(CLAIM_SECONDS):
        outbox.add_series(range(1, 100))
        outbox.wait_until_drained()
    owner.wait_for_log("stand.*by")
    standby.stop()
    outbox.add_series(range(100, 200))
    # The freeze may have caught a claim on its way to the server.
    outbox.assert_arrived_in_order(200, repeats=BATCH_SIZE)
    assert last_sender(outbox) == b"owner"


def test_owner_frozen_in_a_batch_does_no_harm_when_it_wakes(relays, outbox, kafka_proxy, delivery):
    owner, standby = start_pair(
        relays, outbox, {"delivery": delivery}, kafka={"brokers": kafka_proxy.address}
    )
    kafka_proxy.silence_at(b"owner", Direction.TO_SERVER)
    outbox.add_series(range(1, 200))
    kafka_proxy.wait_until_silent()
    with owner.frozen(), within(CLAIM_SECONDS):
        outbox.wait_until_drained()
    # The stale batch reaches the broker only now, behind newer events of its keys.
    kafka_proxy.resume()
    owner.wait_for_log("stand.*by")

    standby.stop()
    outbox.add_series(range(200, 300))
    outbox.assert_arrived_in_order(300, repeats=BATCH_SIZE if delivery == "at_least_once" else 0)
    assert last_sender(outbox) == b"owner"


def test_owner_frozen_while_the_server_sends_it_rows_is_replaced(relays, outbox, database):
    owner, _ = start_pair(relays, outbox, {})
    with database.connect() as writer:
        # Far more than the sockets can buffer. The owner's next claim waits, and then gets these.
        writer.execute(f"""
            INSERT INTO {outbox.table} (key, payload)
                SELECT 'a', rpad(n::text, 400000) FROM generate_series(1, 20) n;
            LOCK TABLE {outbox.table}""")
        waiting = "SELECT pid FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        wait_until(lambda: database.column(waiting, writer.info.backend_pid), "the owner to claim")
        with owner.frozen(), within(CLAIM_SECONDS):
            writer.commit()
            outbox.wait_until_drained()
    outbox.assert_arrived_in_order(21)


def test_owner_cut_off_from_postgres_is_replaced(relays, outbox, database, postgres_proxy):
    start_pair(relays, outbox, {}, postgres=database.url_at(postgres_proxy.address))
    with within(CLAIM_SECONDS):
        postgres_proxy.silence()
        outbox.add_series(range(1, 200))
        outbox.wait_until_drained()
    postgres_proxy.resume()
    outbox.assert_arrived_in_order(200)
    assert last_sender(outbox) == b"standby"
