"""The inbox goes on from the right record, whatever has become of its group's offsets or of its topic."""

import struct
from contextlib import closing

import pytest
from kafka import KafkaProducer

from harness import unique, wait_until
from harness.inbox import Inbox


@pytest.fixture
def inbox(database, broker, relays):
    inbox = Inbox(database, broker, relays, partitions=1)
    inbox.install()
    return inbox


def end_window(database):
    database.execute("DELETE FROM outboxd.inbox")


@pytest.mark.parametrize("loss", ["expired", "new group", "stale"])
def test_records_are_handled_once_after_the_window_and_the_offsets_have_gone(inbox, broker, database, loss):
    inbox.poison(4)
    inbox.add(range(5))
    inbox.drain()
    inbox.cure()
    end_window(database)
    if loss == "stale":  # as after a crash between the two commits
        broker.set_group_offset(
            inbox.group, inbox.topic, 1, broker.group_offsets(inbox.group, inbox.topic)[0].metadata
        )
    else:
        broker.delete_group(inbox.group)
    inbox.add([5])
    inbox.drain(group=unique("group") if loss == "new group" else None)
    inbox.assert_handled([0, 1, 2, 3, 5])


def test_the_place_is_taken_over_from_an_offset_that_came_before_it(inbox, broker):
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=unique("tx"))) as producer:
        producer.init_transactions()
        for end in (producer.commit_transaction, producer.abort_transaction):
            producer.begin_transaction()
            producer.send(inbox.topic, b"0").get(30)
            end()
    broker.wait_for_transactions(inbox.topic)
    broker.set_group_offset(inbox.group, inbox.topic, broker.count(inbox.topic))
    inbox.drain()
    broker.delete_group(inbox.group)
    inbox.add([1])
    inbox.drain()
    inbox.assert_handled([1])


def test_an_operator_can_still_move_the_group(inbox, broker, database):
    inbox.add(range(5))
    inbox.drain()
    end_window(database)
    broker.set_group_offset(inbox.group, inbox.topic, 3)
    inbox.drain()
    inbox.add(range(5, 8))
    broker.set_group_offset(inbox.group, inbox.topic, 7)
    inbox.drain()
    inbox.assert_handled([0, 1, 2, 3, 4, 3, 4, 7])


def test_a_database_that_has_lost_commits_gets_their_records_again(inbox, database):
    tables = ["outboxd.inbox", "outboxd.inbox_places", "seen"]
    inbox.add(range(3))
    inbox.drain()
    for number, table in enumerate(tables):
        database.execute(f"CREATE TABLE backup{number} AS TABLE {table}")
    inbox.add(range(3, 6))
    inbox.drain()
    for number, table in enumerate(tables):
        database.execute(
            f"TRUNCATE {table}; INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE backup{number}"
        )
    inbox.drain()
    inbox.assert_handled(range(6))


def test_two_databases_that_name_one_group_share_its_records(inbox, new_database, broker, relays):
    other = new_database()
    Inbox(other, broker, relays).install()
    for number, url in enumerate([None, other.url, None]):
        inbox.add([number])
        inbox.drain(postgres=url, group=inbox.group)
    inbox.assert_handled([0, 2])
    assert other.column("SELECT payload FROM seen") == [b"1"]


FOREIGN = "an inbox of another database reads topic"


def test_a_second_database_with_the_same_inbox_name_takes_no_records(inbox, new_database, broker, relays):
    other = new_database()
    Inbox(other, broker, relays).install()
    inbox.add(range(2))
    inbox.drain()
    inbox.add(range(2, 4))
    inbox.start(postgres=other.url).wait_for_log(f"{FOREIGN}.*\n  hint: .*`group: {inbox.group}`")
    check = inbox.command("check", postgres=other.url)
    assert check.wait() == 1
    assert FOREIGN in check.output

    inbox.drain()
    inbox.assert_handled(range(4))
    inbox.drain(postgres=other.url, group=unique("group"))
    assert other.value("SELECT count(*) FROM seen") == 4


def test_two_databases_that_start_together_are_found_out(inbox, database, new_database, broker, relays):
    other = new_database()
    Inbox(other, broker, relays).install()
    inbox.add(range(4))
    daemons = [inbox.start(postgres=url) for url in (database.url, other.url)]
    wait_until(lambda: any(daemon.logged(FOREIGN) for daemon in daemons), "one of them to stop")
    for daemon in daemons:
        daemon.stop()
    for each in (database, other):
        inbox.drain(postgres=each.url, group=unique("group"))
        assert each.column("SELECT payload FROM seen ORDER BY 1") == [b"0", b"1", b"2", b"3"]


def test_a_database_that_is_made_anew_keeps_its_group(inbox, database):
    inbox.add([0])
    inbox.drain()
    database.execute("DROP SCHEMA outboxd CASCADE; DROP TABLE seen, poison")
    inbox.install()
    inbox.add([1])
    inbox.drain()
    inbox.assert_handled([1])


@pytest.mark.parametrize("count", [2, 5, 9])
def test_a_topic_made_anew_between_two_runs_is_read_from_its_start(inbox, broker, count):
    def add(numbers):
        inbox.produce(*({"value": b"%d" % number, "timestamp_ms": 1000} for number in numbers))

    add(range(5))
    inbox.drain()
    broker.make_anew(inbox.topic)
    add(range(5, 5 + count))
    inbox.drain()
    inbox.assert_handled(range(5 + count))


@pytest.mark.parametrize("count", [2, 5, 9])
def test_an_offset_that_outlives_its_topic_skips_nothing(inbox, broker, count):
    inbox.add(range(5))
    inbox.drain()
    late = broker.group_offsets(inbox.group, inbox.topic)[0]
    broker.make_anew(inbox.topic)
    broker.set_group_offset(inbox.group, inbox.topic, late.offset, late.metadata)
    inbox.add(range(5, 5 + count))
    inbox.drain()
    inbox.assert_handled(range(5 + count))


def test_an_offset_that_outlives_its_topic_under_a_running_inbox_skips_nothing(inbox, broker, kafka_proxy):
    def offset_as_told(offset, metadata):
        """In an OffsetFetch reply: the topic's one partition, with no leader epoch."""
        return inbox.topic.encode() + struct.pack(">biqib", 2, 0, offset, -1, len(metadata) + 1) + metadata

    def bring_back(reply):
        """Only a member may commit now, and no test can aim a commit between two of its questions."""
        changed = reply.replace(offset_as_told(-1, b""), offset_as_told(5, late.metadata.encode()))
        return reply if changed == reply else struct.pack(">i", len(changed) - 4) + changed[4:]

    inbox.add(range(5))
    inbox.drain()
    late = broker.group_offsets(inbox.group, inbox.topic)[0]
    kafka_proxy.on_reply = bring_back
    relay = inbox.start(top_level={"kafka": {"brokers": kafka_proxy.address}})
    inbox.add([5])
    inbox.wait_for(6)
    broker.delete_topic(inbox.topic)
    relay.wait_for_log("waiting for a topic")
    with relay.frozen():
        broker.create_topic(inbox.topic)
        inbox.add(range(6, 20))
    inbox.assert_handled(range(20))


@pytest.mark.parametrize("offset_outlives_it", [False, True])
def test_a_new_topic_with_no_record_at_the_old_place_is_not_taken_for_a_compacted_one(
    inbox, broker, offset_outlives_it
):
    inbox.add(range(2))
    inbox.drain()
    late = broker.group_offsets(inbox.group, inbox.topic)[0]
    broker.make_anew(inbox.topic)
    if offset_outlives_it:
        broker.set_group_offset(inbox.group, inbox.topic, late.offset, late.metadata)
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=unique("tx"))) as producer:
        producer.init_transactions()
        for value in (b"2", b"3"):
            producer.begin_transaction()
            producer.send(inbox.topic, value, timestamp_ms=1000).get(30)
            producer.commit_transaction()
    broker.wait_for_transactions(inbox.topic)
    inbox.drain()
    inbox.assert_handled(range(4))


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["the offsets", "the right to see the settings"])
def test_the_place_holds_when_compaction_has_taken_the_last_record(inbox, broker, database, loss):
    broker.alter_topic(
        inbox.topic, {"cleanup.policy": "compact", "segment.ms": 1, "min.cleanable.dirty.ratio": 0.0}
    )

    def add(key, number):
        inbox.produce({"key": key, "value": b"%d" % number})

    add(b"kept", 0)
    add(b"replaced", 1)
    inbox.drain()
    add(b"replaced", 2)
    add(b"last", 3)
    wait_until(lambda: len(broker.records(inbox.topic)) == 3, "the topic to be compacted")
    end_window(database)
    if loss == "the offsets":
        broker.delete_group(inbox.group)
        inbox.drain()
    else:
        with broker.denied(inbox.topic, "DESCRIBE_CONFIGS"):
            inbox.drain()
    inbox.assert_handled(range(4))


@pytest.mark.parametrize(("before", "after"), [(1, 1), (3, 1)])
def test_a_topic_made_anew_behind_its_back_is_read_from_its_start(inbox, broker, before, after):
    broker.make_anew(inbox.topic, partitions=before)
    inbox.add(range(5))
    relay = inbox.start()
    wait_until(
        lambda: getattr(broker.group_offsets(inbox.group, inbox.topic)[0], "offset", 0) == 5,
        "the last commit, which would otherwise land in the new topic",
    )
    with relay.frozen():
        broker.make_anew(inbox.topic, partitions=after)
        inbox.add(range(5, 20))
    inbox.assert_handled(range(20))


def test_it_follows_a_topic_that_is_made_anew_with_fewer_partitions(inbox, broker):
    broker.make_anew(inbox.topic, partitions=3)
    relay = inbox.start()
    inbox.add(range(5))
    inbox.wait_for(5)
    broker.delete_topic(inbox.topic)
    relay.wait_for_log("waiting for a topic")
    broker.create_topic(inbox.topic)
    inbox.add(range(5, 20))
    inbox.assert_handled(range(20))
