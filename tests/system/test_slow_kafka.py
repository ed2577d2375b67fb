"""Kafka is far away, behind a narrow link, or has a quota. Less goes at a time, and all of it arrives."""

import pytest

from harness import Outbox, incompressible, unique
from harness.inbox import Inbox
from harness.letters import join_letters
from harness.quotas import limit_producer
from services import Direction, KafkaProxy

ROW_BYTES = 8000


def add_wide_series(outbox, count):
    padding = f'{{"padding": "{incompressible(ROW_BYTES)}"}}'
    rows = ((f"k{n % 10}", n, padding) for n in range(count))
    outbox.database.copy(f"{outbox.table} (key, payload, headers)", rows)


def the_letter(outbox):
    outbox.wait_for("dead", 1)
    outbox.broker.wait_for_transactions(outbox.dead_letter_topic)
    (letter,) = outbox.letters()
    return letter


def test_backlog_drains_over_a_narrow_link(relays, database, broker, kafka_proxy, delivery):
    outbox = Outbox(database, broker, partitions=4)
    add_wide_series(outbox, 500)
    kafka_proxy.rate[Direction.TO_SERVER] = 600_000
    config = outbox.config(delivery=delivery, claim_timeout="2s")
    relays.drain(config, kafka={"brokers": kafka_proxy.address})
    outbox.assert_arrived_in_order(500)


@pytest.mark.slow
def test_backlog_drains_under_a_quota_which_is_named(relays, database, broker, delivery):
    outbox = Outbox(database, broker, partitions=4)
    add_wide_series(outbox, 700)
    client_id = unique("client")
    limit_producer(broker.address, client_id, 200 << 10)
    kafka = {"brokers": broker.address, "properties": {"client.id": client_id}}
    relay = relays.start(outbox.config(delivery=delivery), kafka=kafka)
    outbox.assert_arrived_in_order(700)
    assert relay.logged("throttl.*quota")
    assert not relay.logged("min-isr")


def test_row_that_takes_longer_than_a_claim_arrives(relays, outbox, broker, kafka_proxy, delivery):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 10_000_000})
    payloads = ["before", incompressible(2_000_000), "after"]
    for payload in payloads:
        outbox.add("a", payload)
    kafka_proxy.rate[Direction.TO_SERVER] = 600_000
    relays.start(outbox.config(delivery=delivery, claim_timeout="2s"), kafka={"brokers": kafka_proxy.address})
    assert outbox.committed() == payloads


def test_refusal_that_comes_after_its_claim_counts(relays, outbox, broker, kafka_proxy):
    large = incompressible(1_200_000)
    outbox.add("a", large)
    kafka_proxy.rate[Direction.TO_SERVER] = 600_000
    with broker.denied(outbox.topic, "DESCRIBE_CONFIGS"):
        relays.start(outbox.config(claim_timeout="2s"), kafka={"brokers": kafka_proxy.address})
        assert the_letter(outbox).value.decode() == large


def test_letter_that_takes_longer_than_a_claim_is_finished_once(relays, outbox, kafka_proxy, delivery):
    large = incompressible(10_000_000)
    outbox.add("a", large)
    outbox.add("a", "behind")
    kafka_proxy.delay = {Direction.TO_SERVER: 0.1, Direction.TO_CLIENT: 0.1}
    config = outbox.config(delivery=delivery, claim_timeout="3s", retry=None)
    relays.start(config, kafka={"brokers": kafka_proxy.address})
    assert the_letter(outbox).value.decode() == large
    assert outbox.committed() == ["behind"]


def test_inbox_finishes_a_split_letter_once_kafka_is_fast_again(relays, database, broker, kafka_proxy):
    inbox = Inbox(database, broker, relays, partitions=1)
    inbox.install()
    broker.create_topic(inbox.dead_letter_topic, settings={"max.message.bytes": 20_000})
    large = incompressible(100_000).encode()
    database.execute("INSERT INTO poison VALUES (%s, 'P0001')", large)
    inbox.produce({"value": large})
    inbox.add([1])

    kafka_proxy.silence_at(KafkaProxy.PRODUCE + rb".*outboxd\.part.2/", Direction.TO_CLIENT)
    relay = inbox.start(claim_timeout="2s", top_level={"kafka": {"brokers": kafka_proxy.address}})
    kafka_proxy.wait_until_silent()
    relay.wait_for_log("no dead letter")
    kafka_proxy.resume()
    inbox.wait_for(1)
    assert [letter.value for letter in join_letters(broker.records(inbox.dead_letter_topic))] == [large]


def test_smaller_batches_go_to_a_broker_that_hangs_up_on_large_ones(relays, outbox, kafka_proxy, delivery):
    kafka_proxy.largest_request = 300_000
    add_wide_series(outbox, 300)
    relays.drain(outbox.config(delivery=delivery), kafka={"brokers": kafka_proxy.address})
    outbox.assert_arrived_in_order(300)
