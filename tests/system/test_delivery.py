"""No loss, order per key and no duplicates, while nothing fails."""

import pytest

from harness import Outbox, Tally, tally


@pytest.mark.parametrize("keys", [1, 200])
@pytest.mark.parametrize("sent", ["state = 'sent'", "delete"], ids=["marking", "deleting"])
def test_backlog_arrives_once_and_in_order(relays, database, broker, keys, sent):
    outbox = Outbox(database, broker, partitions=3)
    outbox.add_series(range(5500), keys)
    relays.drain(outbox.config(sent=sent))
    assert tally(outbox.records(), 5500) == Tally()
    assert outbox.count("new") == 0


def test_low_id_that_commits_late_arrives(relays, outbox, database):
    relays.start(outbox.config())
    with database.connect() as slow:
        slow.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('a', 'late')")
        outbox.add("b", "prompt")
        outbox.wait_for("sent", 1)
        database.wait_for_polls()
    outbox.wait_for("sent", 2)
    assert outbox.delivered() == ["prompt", "late"]


def test_rolled_back_row_is_never_sent(relays, outbox, database):
    relays.start(outbox.config())
    with database.connect() as writer:
        writer.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('a', 'undone')")
        database.wait_for_polls()
        writer.rollback()
    outbox.add("a", "kept")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["kept"]


def test_row_made_pending_again_goes_out_again(relays, outbox, database):
    outbox.add_series(range(3), keys=1)
    relays.start(outbox.config())
    outbox.wait_until_drained()
    database.execute(f"UPDATE {outbox.table} SET state = 'new' WHERE payload = '0'")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["0", "1", "2", "0"]
    assert outbox.records()[3].headers == {"id": b"1"}


def test_row_goes_out_when_it_falls_due(relays, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} ADD due timestamptz DEFAULT now()")
    outbox.add("a", "delayed", due="infinity")
    outbox.add("a", "prompt")
    relays.start(outbox.config(pending="state = 'new' AND due <= now()"))
    outbox.wait_for("sent", 1)
    database.execute(f"UPDATE {outbox.table} SET due = now() + interval '300 ms' WHERE payload = 'delayed'")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["prompt", "delayed"]


def test_lock_on_a_row_holds_only_its_key(relays, outbox, database):
    for key, payload in [("a", "a1"), ("a", "a2"), ("b", "b1"), (None, "no key")]:
        outbox.add(key, payload)
    with database.connect() as other:
        other.execute(f"SELECT FROM {outbox.table} WHERE payload = 'a1' FOR UPDATE")
        relays.start(outbox.config())
        outbox.wait_for("sent", 2)
        database.wait_for_polls()
        assert sorted(outbox.delivered()) == ["b1", "no key"]
    outbox.wait_until_drained()
    assert outbox.delivered()[2:] == ["a1", "a2"]


def test_order_by_overrides_the_id(relays, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} ADD major int, ADD minor int")
    for major, minor in [(10, 1), (9, 10), (9, 2)]:
        outbox.add("a", f"{major}.{minor}", major=major, minor=minor)
    relays.drain(outbox.config(order_by="major, minor"))
    assert outbox.delivered() == ["9.2", "9.10", "10.1"]


def test_relay_never_asks_for_every_topic_of_the_cluster(relays, outbox, broker):
    outbox.add("a", "1")
    kafka = {"brokers": broker.address, "properties": {"debug": "metadata"}}
    relay = relays.start(outbox.config(), kafka=kafka, log={"level": "debug"})
    outbox.wait_until_drained()
    assert relay.logged("Request metadata for 1 topic")
    assert not relay.logged("all topics")
