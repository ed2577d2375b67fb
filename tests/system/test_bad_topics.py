"""A topic that cannot be written makes its own rows wait, and no others."""

import pytest
from kafka.partitioner import murmur2

from harness import Outbox, unique, wait_until
from services import Direction, KafkaProxy


def values(broker, topic):
    return [record.value for record in broker.records(topic)]


def test_rows_wait_for_a_missing_topic_while_others_flow(relays, outbox, database, broker):
    missing = unique("missing")
    database.copy(f"{outbox.table} (topic, key, payload)", [(missing, "a", n) for n in range(50)])
    outbox.add("a", "free")
    relay = relays.start(outbox.config(batch_size=10))
    relay.wait_for_log(missing)
    outbox.wait_for("sent", 1)
    database.wait_for_polls(20)
    assert outbox.count("new") == 50
    assert not broker.has_topic(missing)

    broker.create_topic(missing)
    outbox.wait_until_drained()
    assert values(broker, missing) == [b"%d" % n for n in range(50)]
    assert outbox.letters() == []


def test_rows_wait_for_authorisation_while_others_flow(relays, outbox, database, broker):
    guarded = broker.create_topic()
    outbox.add("a", "1", topic=guarded)
    outbox.add("a", "2", topic=guarded)
    with broker.writes_denied(guarded):
        relay = relays.start(outbox.config())
        relay.wait_for_log("authori[sz]")
        outbox.add("a", "free")
        outbox.wait_for("sent", 1)
        database.wait_for_polls(20)
        assert outbox.payloads("new") == ["1", "2"]
    outbox.wait_until_drained()
    assert values(broker, guarded) == [b"1", b"2"]
    assert outbox.letters() == []


def test_rows_wait_for_a_topic_that_is_deleted_and_created_again(relays, outbox, broker):
    outbox.add("a", "old")
    relay = relays.start(outbox.config())
    outbox.wait_until_drained()
    broker.delete_topic(outbox.topic)
    wait_until(lambda: not broker.has_topic(outbox.topic), "the topic to go")
    outbox.add("a", "new")
    relay.wait_for_log(f'topic "{outbox.topic}" does not exist')
    broker.create_topic(outbox.topic)
    outbox.wait_until_drained()
    assert set(outbox.delivered()) == {"new"}
    assert outbox.letters() == []


def test_partition_that_does_not_exist_stops_no_other_row(relays, outbox):
    outbox.add("a", "9")
    outbox.add("b", "0")
    relay = relays.start(outbox.config(partition="payload::int"))
    relay.wait_for_log("partition")
    outbox.wait_for("sent", 1)
    assert outbox.delivered() == outbox.payloads("sent") == ["0"]


def test_row_waits_behind_one_of_its_key_that_names_a_missing_partition(relays, outbox, database, delivery):
    database.copy(f"{outbox.table} (key, payload)", [("a", 9), ("a", 0), ("b", 0)])
    relays.start(outbox.config(partition="payload::int", delivery=delivery))
    outbox.wait_for("sent", 1)
    database.wait_for_polls(20)
    assert database.column(f"SELECT key FROM {outbox.table} WHERE state = 'new'") == ["a", "a"]
    assert [record.key for record in outbox.broker.uncommitted.records(outbox.topic)] == [b"b"]


def test_row_waits_behind_one_of_its_key_that_another_partition_refuses(relays, database, broker):
    outbox = Outbox(database, broker, partitions=2)
    database.copy(
        f"{outbox.table} (key, payload, error)", [("a", 1, "2999-01-01"), ("a", 0, None), ("b", 0, None)]
    )
    broker.alter_topic(outbox.topic, {"message.timestamp.after.max.ms": 1000})
    config = outbox.config(
        partition="payload::int", timestamp="error::date", dead_letter={"max_per_minute": 0}
    )
    relays.start(config).wait_for_log("max_per_minute")
    outbox.wait_for("sent", 1)
    assert [record.key for record in outbox.records()] == [b"b"]


@pytest.mark.parametrize(("before", "after"), [(6, 2), (2, 6)])
def test_topic_that_is_made_anew_is_written_as_a_new_one(relays, database, broker, delivery, before, after):
    outbox = Outbox(database, broker, partitions=before)
    relays.start(outbox.config(delivery=delivery))
    outbox.add_series(range(20))
    outbox.wait_until_drained()
    broker.delete_topic(outbox.topic)
    wait_until(lambda: not broker.has_topic(outbox.topic), "the topic to go")
    broker.create_topic(outbox.topic, partitions=after)
    database.wait_for_polls(20)
    outbox.add_series(range(40))
    outbox.assert_arrived_in_order(40)
    placed = {record.key: record.partition for record in outbox.records()}
    # More partitions are like added ones, of which a producer learns at its next look.
    assert any(
        all(partition == (murmur2(key) & 0x7FFFFFFF) % count for key, partition in placed.items())
        for count in (after, min(before, after))
    )


def test_rows_under_way_when_their_topic_is_made_anew_arrive(relays, database, broker, kafka_proxy, delivery):
    outbox = Outbox(database, broker, partitions=6)
    relays.start(outbox.config(delivery=delivery, claim_timeout="3s"), kafka={"brokers": kafka_proxy.address})
    outbox.add_series(range(20))
    outbox.wait_until_drained()
    kafka_proxy.silence_at(KafkaProxy.PRODUCE + b".*" + outbox.topic.encode(), Direction.BOTH)
    outbox.add_series(range(40))
    kafka_proxy.wait_until_silent()
    broker.delete_topic(outbox.topic)
    wait_until(lambda: not broker.has_topic(outbox.topic), "the topic to go")
    broker.create_topic(outbox.topic, partitions=2)
    kafka_proxy.resume()
    assert set(map(int, outbox.committed())) == set(range(40))
