"""kill -9 at each step of a batch. The step is reached from outside, by a silent proxy or a trigger."""

import pytest

from harness import Gate
from services import Direction, KafkaProxy

ROWS = 150
BATCH_SIZE = 50
# The batch with this row is interrupted, so that there are others before and after it.
VICTIM = 70


@pytest.fixture
def config(outbox, delivery):
    outbox.add_series(range(ROWS))
    marker = f"CASE WHEN payload = '{VICTIM}' THEN 'the victim' END"
    return outbox.config(delivery=delivery, batch_size=BATCH_SIZE, headers={"marker": marker})


def assert_successor_finishes(relays, outbox, config, *, in_kafka):
    """`in_kafka` says that Kafka holds the interrupted batch, which PostgreSQL still has as pending."""
    relays.drain(config)
    may_repeat = in_kafka and config["delivery"] == "at_least_once"
    outbox.assert_arrived_in_order(ROWS, repeats=BATCH_SIZE if may_repeat else 0)


def test_killed_after_claiming(relays, outbox, config, kafka_proxy):
    kafka_proxy.silence_at(b"the victim", Direction.TO_SERVER)
    relay = relays.start(config, kafka={"brokers": kafka_proxy.address})
    kafka_proxy.wait_until_silent()
    relay.kill()
    assert 0 < outbox.count("sent") <= VICTIM
    assert_successor_finishes(relays, outbox, config, in_kafka=False)


def test_killed_before_kafka_confirms(relays, outbox, broker, config, kafka_proxy):
    kafka_proxy.silence_at(b"the victim", Direction.TO_CLIENT)
    relay = relays.start(config, kafka={"brokers": kafka_proxy.address})
    broker.uncommitted.wait_for_records(outbox.topic, VICTIM + 1)
    relay.kill()
    assert 0 < outbox.count("sent") <= VICTIM
    assert_successor_finishes(relays, outbox, config, in_kafka=True)


@pytest.mark.parametrize("delivery", ["exactly_once"])
@pytest.mark.parametrize("lost", [Direction.TO_SERVER, Direction.TO_CLIENT], ids=["request", "reply"])
def test_killed_in_the_kafka_commit(relays, outbox, config, kafka_proxy, lost):
    kafka_proxy.silence_at(b"the victim", Direction.TO_SERVER)
    relay = relays.start(config, kafka={"brokers": kafka_proxy.address})
    kafka_proxy.wait_until_silent()
    kafka_proxy.resume(until=(KafkaProxy.END_TRANSACTION, lost))
    kafka_proxy.wait_until_silent()
    relay.kill()
    assert 0 < outbox.count("sent") <= VICTIM
    assert_successor_finishes(relays, outbox, config, in_kafka=True)


@pytest.mark.parametrize("at_commit", [False, True], ids=["settling", "committing"])
def test_killed_before_postgres_commits(relays, outbox, config, at_commit):
    gate = Gate(outbox, at_commit=at_commit, when=f"OLD.payload = '{VICTIM}'")
    relay = relays.start(config)
    gate.wait_for_arrival()
    relay.kill()
    gate.abort_arrival()
    gate.open()
    assert 0 < outbox.count("sent") <= VICTIM
    assert_successor_finishes(relays, outbox, config, in_kafka=True)


def test_killed_as_postgres_commits(relays, outbox, config):
    gate = Gate(outbox, at_commit=True, when=f"OLD.payload = '{VICTIM}'")
    relay = relays.start(config)
    gate.wait_for_arrival()
    relay.kill()
    gate.open()
    outbox.wait_for("sent", VICTIM + 1)
    assert_successor_finishes(relays, outbox, config, in_kafka=False)
