"""A three-broker cluster loses a node. It is slow to start, so these tests share one."""

import pytest

from harness import Broker, Outbox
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


def test_partition_without_a_leader_holds_only_its_own_rows(relays, outbox, broker, cluster):
    topic = broker.create_unreplicated_topic([1, 2])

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
