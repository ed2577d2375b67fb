"""A topic that cannot be written makes its own rows wait, and no others."""

from harness import unique, wait_until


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
    relay.wait_for_log(outbox.topic)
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
