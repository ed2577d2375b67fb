"""A three-broker cluster loses a node. It is slow to start, so these tests share one."""

import pytest

from harness import Broker, Outbox, wait_until
from services import Cluster, running

BATCH_SIZE = 50
IMPATIENT = {"attempts": 1, "initial": "10ms", "max": "200ms"}


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    with running(*cluster.nodes.values()):
        yield cluster


@pytest.fixture
def broker(cluster):
    for node in cluster.nodes.values():
        if not node.is_running:
            node.start()
    return Broker(cluster.address)


def test_own_topics_are_as_safe_as_the_events(relays, outbox, broker):
    outbox.add("a", "bad", topic=None)
    relays.drain(outbox.config(delivery="exactly_once", retry=IMPATIENT))
    for topic in (outbox.dead_letter_topic, f"outboxd.markers.{outbox.table}"):
        assert broker.in_sync(topic) == 3
        assert broker.topic_settings(topic)["min.insync.replicas"] == "2"

    config = relays.write_config(outbox.config(dead_letter={"topic": broker.create_placed_topic([1])}))
    check = relays.command("check", "-c", config)
    assert check.wait() == 0
    assert "has one replica" in check.output


def test_partition_without_a_leader_holds_only_its_own_rows(relays, outbox, broker, cluster):
    topic = broker.create_placed_topic([1], [2])

    def add(partition, numbers):
        rows = [(topic, partition, number) for number in numbers]
        outbox.database.copy(f"{outbox.table} (topic, key, payload)", rows)

    config = outbox.config(partition="key::int", batch_size=BATCH_SIZE, claim_timeout="2s", retry=IMPATIENT)
    relays.start(config)
    add(1, range(10))
    outbox.wait_until_drained()

    cluster.nodes[2].stop()
    add(1, range(10, 500))
    add(0, range(500))
    outbox.wait_for("sent", 510)
    assert outbox.count("new") == 490

    cluster.nodes[2].start()
    outbox.wait_until_drained()
    records = broker.records(topic)
    for partition in (0, 1):
        first_copies = dict.fromkeys(int(each.value) for each in records if each.partition == partition)
        assert list(first_copies) == list(range(500))
    assert len(records) <= 1000 + BATCH_SIZE
    assert outbox.count("dead") == 0


def test_partition_short_of_replicas_holds_only_its_own_rows(relays, database, broker, cluster):
    outboxes = {delivery: Outbox(database, broker) for delivery in ("at_least_once", "exactly_once")}
    topics = {delivery: broker.create_placed_topic([1, 2], [1, 3]) for delivery in outboxes}
    cluster.nodes[3].stop()
    for delivery, outbox in outboxes.items():
        wait_until(lambda topic=topics[delivery]: broker.in_sync(topic) == 1, "a replica to drop out")
        for partition in (1, 0):
            outbox.add(str(partition), f"to {partition}", topic=topics[delivery])
        outbox.add("0", "elsewhere")
    settings = {"partition": "key::int", "claim_timeout": "2s", "retry": IMPATIENT}
    relay = relays.start(*(each.config(delivery=delivery, **settings) for delivery, each in outboxes.items()))
    for delivery, outbox in outboxes.items():
        outbox.wait_for("sent", 2)
        assert outbox.payloads("new") == ["to 1"]
        relay.wait_for_log(f'partition 1 of topic "{topics[delivery]}" has too few replicas in sync')

    cluster.nodes[3].start()
    for delivery, outbox in outboxes.items():
        outbox.wait_until_drained()
        assert [each.value for each in broker.wait_for_records(topics[delivery], 2)] == [b"to 0", b"to 1"]


def test_transaction_that_cannot_end_stalls_its_outbox_loudly_and_repeats_nothing(
    relays, outbox, broker, cluster
):
    topic = broker.create_placed_topic([1, 3])
    config = outbox.config(delivery="exactly_once", claim_timeout="2s", retry=IMPATIENT)
    # The relay is told nothing of the topic's settings, and so cannot see it coming.
    with broker.denied(topic, "DESCRIBE_CONFIGS"):
        relay = relays.start(config)
        outbox.add("a", "before", topic=topic)
        outbox.wait_until_drained()
        cluster.nodes[3].stop()
        wait_until(lambda: broker.in_sync(topic) == 1, "a replica to drop out")
        outbox.add("a", "during", topic=topic)
        relay.wait_for_log(f'partition 0 of topic "{topic}" did not confirm')
        relay.stop()

    outbox.add_series(range(10))
    successor = relays.start(config, options=["--once", "--timeout", "3s"])
    assert successor.wait() == 1
    assert successor.logged("until the last transaction has ended")
    assert outbox.count("new") == 11

    relays.start(config)
    cluster.nodes[3].start()
    outbox.assert_arrived_in_order(10)
    assert [each.value for each in broker.wait_for_records(topic, 2)] == [b"before", b"during"]


def test_killed_leader_costs_no_event_and_no_order(relays, database, broker, cluster):
    repeats = {"at_least_once": BATCH_SIZE, "exactly_once": 0}
    # Each node leads one of the three partitions.
    outboxes = {delivery: Outbox(database, broker, partitions=3) for delivery in repeats}
    settings = {"batch_size": BATCH_SIZE, "claim_timeout": "2s", "retry": IMPATIENT}
    relays.start(*(outbox.config(delivery=delivery, **settings) for delivery, outbox in outboxes.items()))
    for outbox in outboxes.values():
        outbox.add_series(range(10))
        outbox.wait_until_drained()

    leader = cluster.nodes[broker.leader(outboxes["exactly_once"].topic)]
    for outbox in outboxes.values():
        outbox.add_series(range(10, 3000))
    leader.kill()
    for outbox in outboxes.values():
        outbox.add_series(range(3000, 3100))
    for delivery, outbox in outboxes.items():
        outbox.assert_arrived_in_order(3100, repeats=repeats[delivery])


def test_relay_that_starts_just_after_a_node_died_does_not_wait_for_it(relays, outbox, cluster):
    # The cluster still lists that node, and tells one producer in three to send its requests there.
    lanes = 10
    cluster.nodes[3].kill()
    relay = relays.start(outbox.config(lanes=lanes))
    for lane in range(lanes):
        relay.wait_for_log(f"lane {lane}: relaying")
