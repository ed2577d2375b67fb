"""A broker with the rules of Confluent Cloud and Event Hubs. It is slow to start, so the tests share one."""

import pytest

from harness import Broker, Outbox, incompressible, unique
from services import running
from services.hosted import HostedKafka


@pytest.fixture(scope="module")
def hosted():
    server = HostedKafka()
    with running(server):
        yield server


@pytest.fixture
def broker(hosted):
    return Broker(hosted.address)


def test_marker_topic_is_compacted_under_a_policy_on_segments(relays, outbox, broker):
    outbox.add("a", "1")
    relays.drain(outbox.config(delivery="exactly_once"))
    assert outbox.committed() == ["1"]
    assert broker.topic_settings(f"outboxd.markers.{outbox.table}")["cleanup.policy"] == "compact"


@pytest.mark.parametrize("kind", ["markers", "letters"])
def test_own_topic_that_is_refused_is_not_left_to_the_brokers_defaults(relays, outbox, broker, kind):
    topic = f"{unique(kind)}.forbidden"
    outbox.add("a", "bad", topic=None)
    own = {
        "markers": {"delivery": "exactly_once", "marker_topic": topic},
        "letters": {"dead_letter": {"topic": topic}},
    }
    relay = relays.start(outbox.config(**own[kind]))
    relay.wait_for_log("ask the platform team")
    relay.stop()
    assert not broker.has_topic(topic)
    assert outbox.count("new") == 1


@pytest.mark.parametrize("topic_limit", [1_048_588, 10_000_000])
def test_row_that_the_broker_hangs_up_on_is_dead_lettered(relays, database, broker, delivery, topic_limit):
    outbox = Outbox(database, broker, partitions=3)
    broker.alter_topic(outbox.topic, {"max.message.bytes": topic_limit})
    large = incompressible(1_200_000)
    outbox.add_series(range(100))
    outbox.add("k0", large)
    outbox.add_series(range(100, 200))
    relays.drain(outbox.config(delivery=delivery, retry=None))
    assert sorted(map(int, outbox.committed())) == list(range(200))
    broker.wait_for_transactions(outbox.dead_letter_topic)
    assert [letter.value.decode() for letter in outbox.letters()] == [large]
