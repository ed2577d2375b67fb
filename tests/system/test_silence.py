"""Connections that go silent without closing."""

import signal

import pytest

from harness import Gate
from services import Direction

ROWS = 200
BATCH_SIZE = 50
CLAIM_SECONDS = 1


@pytest.fixture
def config(outbox, delivery):
    """One that would dead-letter a row the first time that it was blamed."""
    retry = {"attempts": 1, "initial": "10ms", "max": "200ms"}
    return outbox.config(
        delivery=delivery, batch_size=BATCH_SIZE, claim_timeout=f"{CLAIM_SECONDS}s", retry=retry
    )


def start_and_silence(relays, outbox, config, proxy, request, lost, **servers):
    """Return a relay that has sent one event, and has met the silence with the next batch."""
    relay = relays.start(config, **servers)
    outbox.add_series(range(1))
    outbox.wait_until_drained()
    proxy.silence_at(request, lost)
    outbox.add_series(range(1, ROWS))
    proxy.wait_until_silent()
    return relay


def assert_recovers(outbox, config):
    outbox.assert_arrived_in_order(ROWS, repeats=BATCH_SIZE if config["delivery"] == "at_least_once" else 0)


@pytest.mark.parametrize("lost", [Direction.TO_SERVER, Direction.TO_CLIENT], ids=["request", "reply"])
def test_postgres_connection_that_stays_silent_is_replaced(relays, outbox, config, postgres_proxy, lost):
    url = outbox.database.url_at(postgres_proxy.address)
    gate = Gate(outbox, at_commit=False, when="OLD.payload = '1'")
    relays.start(config, postgres=url)
    outbox.add_series(range(ROWS))
    gate.wait_for_arrival()
    postgres_proxy.silence_at(b"COMMIT", lost)
    gate.open()
    postgres_proxy.wait_until_silent()
    postgres_proxy.strand()
    assert_recovers(outbox, config)


def test_kafka_connection_that_stays_silent_is_replaced(relays, outbox, config, kafka_proxy):
    kafka = {"brokers": kafka_proxy.address, "properties": {"socket.timeout.ms": 2000}}
    start_and_silence(relays, outbox, config, kafka_proxy, b"k1", Direction.TO_CLIENT, kafka=kafka)
    kafka_proxy.strand()
    assert_recovers(outbox, config)


def test_outage_of_five_claim_timeouts_repeats_at_most_one_batch(relays, outbox, config, kafka_proxy):
    # Only the replies are held, so the broker stores whatever the relay sends again.
    kafka = {"brokers": kafka_proxy.address}
    start_and_silence(relays, outbox, config, kafka_proxy, b"k1", Direction.TO_CLIENT, kafka=kafka)
    outbox.database.wait_for_seconds(5 * CLAIM_SECONDS, longest_transaction=3 * CLAIM_SECONDS)
    assert outbox.count("sent") == 1
    kafka_proxy.resume()
    assert_recovers(outbox, config)


def test_relay_stops_while_kafka_is_silent(relays, outbox, config, kafka_proxy):
    kafka = {"brokers": kafka_proxy.address}
    relay = start_and_silence(relays, outbox, config, kafka_proxy, b"k1", Direction.BOTH, kafka=kafka)
    relay.send(signal.SIGTERM)
    assert relay.wait(timeout=8 * CLAIM_SECONDS) == 0
    assert outbox.count("sent") == 1


@pytest.mark.parametrize("delivery", ["at_least_once"])
def test_relay_stops_while_postgres_is_silent(relays, outbox, config, postgres_proxy):
    url = outbox.database.url_at(postgres_proxy.address)
    relay = start_and_silence(relays, outbox, config, postgres_proxy, b".", Direction.BOTH, postgres=url)
    relay.send(signal.SIGTERM)
    assert relay.wait(timeout=8 * CLAIM_SECONDS) == 0


def test_roles_own_idle_timeout_does_not_end_a_slow_batch(relays, outbox, database, kafka_proxy):
    database.execute(f"ALTER ROLE {database.role} SET idle_in_transaction_session_timeout = '1s'")
    kafka = {"brokers": kafka_proxy.address}
    config = outbox.config(claim_timeout="20s")
    start_and_silence(relays, outbox, config, kafka_proxy, b"k1", Direction.TO_CLIENT, kafka=kafka)
    sessions = database.wait_for_sessions(1)
    database.wait_for_seconds(2, longest_transaction=20)
    kafka_proxy.resume()
    outbox.assert_arrived_in_order(ROWS)
    assert database.wait_for_sessions(1) == sessions
