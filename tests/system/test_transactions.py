"""What can go wrong inside one of exactly_once's Kafka transactions."""

import re

import pytest

from harness import Outbox, incompressible, unique, wait_until
from services import KafkaProxy


def config(outbox, **overrides):
    return outbox.config(delivery="exactly_once", **overrides)


def letters(outbox):
    outbox.broker.wait_for_transactions(outbox.dead_letter_topic)
    return [letter.value.decode() for letter in outbox.letters()]


def deliver_amid_the_next_transaction(proxy, late, outbox):
    """Deliver the request between the next two Produce requests for the outbox's rows and its marker."""
    produced = []

    def on_request(request):
        is_ours = b"barrier" not in request and re.match(KafkaProxy.PRODUCE, request, re.DOTALL)
        if is_ours and late.request and len(produced) < 2:
            produced.append(request)
            if len(produced) == 2:
                first = (
                    outbox.topic
                    if outbox.topic.encode() in produced[0]
                    else f"outboxd.markers.{outbox.table}"
                )
                wait_until(
                    lambda: outbox.broker.uncommitted.count(first) > before[first], "the first to land"
                )
                late.deliver()

    topics = [outbox.topic, f"outboxd.markers.{outbox.table}"]
    before = {topic: outbox.broker.uncommitted.count(topic) for topic in topics}
    proxy.on_request = on_request
    return produced


@pytest.mark.parametrize("ending", ["commit", "abort"])
def test_late_end_of_a_transaction_does_not_end_the_next(relays, outbox, broker, kafka_proxy, ending):
    broker.alter_topic(outbox.topic, {"cleanup.policy": "compact"})
    relays.start(config(outbox, retry={"initial": "1h", "max": "1h"}), kafka={"brokers": kafka_proxy.address})
    outbox.add_series([0])
    outbox.wait_until_drained()

    late = kafka_proxy.hold_back(KafkaProxy.END_TRANSACTION)
    keyless = [(None, "refused")] if ending == "abort" else []
    outbox.database.copy(f"{outbox.table} (key, payload)", [("k1", 1), *keyless])
    outbox.wait_for("sent", 2)
    broker.wait_for_transactions(outbox.topic)
    assert late.request

    produced = deliver_amid_the_next_transaction(kafka_proxy, late, outbox)
    outbox.add_series(range(2, 20))
    outbox.wait_for("sent", 20)
    broker.wait_for_transactions(outbox.topic)
    assert len(produced) == 2
    assert outbox.delivered() == [str(number) for number in range(20)]


@pytest.fixture(params=["none", "gzip"])
def kafka(request, broker):
    return {"brokers": broker.address, "properties": {"compression.type": request.param}}


def test_oversized_row_behind_one_of_its_key_becomes_one_letter(relays, outbox, kafka):
    large = incompressible(1_500_000)
    for key, payload in [("a", "1"), ("b", "2"), ("b", large), ("c", "4")]:
        outbox.add(key, payload)
    relays.drain(config(outbox, retry=None), kafka=kafka)
    assert sorted(outbox.committed()) == ["1", "2", "4"]
    assert letters(outbox) == [large]


def test_oversized_row_amid_a_backlog_becomes_one_letter(relays, outbox, broker, kafka):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 100_000})
    large = incompressible(200_000)
    outbox.add_series(range(2500))
    outbox.add("k0", large)
    outbox.add_series(range(2500, 5000))
    relays.drain(config(outbox, retry=None), kafka=kafka)
    assert sorted(map(int, outbox.committed())) == list(range(5000))
    assert letters(outbox) == [large]


def test_rows_that_the_broker_refuses_do_not_keep_a_backlog_back(relays, database, broker):
    outbox = Outbox(database, broker, partitions=3)
    broker.alter_topic(outbox.topic, {"cleanup.policy": "compact"})
    for start in range(0, 3000, 600):
        outbox.add_series(range(start, start + 600))
        outbox.add(None, "keyless")
    relays.drain(config(outbox, claim_timeout="3s"))
    assert sorted(map(int, outbox.committed())) == list(range(3000))
    assert letters(outbox) == ["keyless"] * 5


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_marker_topic_that_expires_stops_the_outbox(relays, outbox, broker, policy):
    markers = broker.create_topic(settings={"cleanup.policy": policy, "retention.ms": 3_600_000})
    outbox.add("a", "1")
    relay = relays.start(config(outbox, marker_topic=markers))
    relay.wait_for_log(f"{markers}.* expire(.|\n)*cleanup.policy=compact")
    assert outbox.delivered() == []
    broker.alter_topic(markers, {"cleanup.policy": "compact"})
    assert outbox.committed() == ["1"]


@pytest.mark.parametrize("policy", ["delete", "compact"])
def test_marker_topic_is_judged_without_the_right_to_see_its_settings(relays, outbox, broker, policy):
    markers = broker.create_topic(unique("markers"), settings={"cleanup.policy": policy})
    outbox.add("a", "1")
    with broker.denied(markers, "DESCRIBE_CONFIGS"):
        relay = relays.start(config(outbox, marker_topic=markers))
        if policy == "compact":
            assert outbox.committed() == ["1"]
        else:
            relay.wait_for_log(f"{markers}.* expire")
            assert outbox.delivered() == []
