"""Rows that can never be sent: retried alone with their key held, then dead-lettered."""

import pytest

from harness import incompressible

SLOW_RETRY = {"attempts": 1000, "initial": "10ms", "max": "100ms"}


def add_around(outbox, payload="0", **columns):
    """Add a row of key `a` with an earlier and a later one of that key, and one of another."""
    outbox.add("a", "1")
    outbox.add("a", payload, **columns)
    outbox.add("a", "2")
    outbox.add("b", "3")


def assert_only_that_row_died(outbox, cause):
    assert [record.value for record in outbox.records() if record.key == b"a"] == [b"1", b"2"]
    assert sorted(outbox.delivered()) == ["1", "2", "3"]
    assert outbox.payloads("sent") == ["1", "2", "3"]
    (letter,) = outbox.letters()
    assert letter.key == b"a"
    assert cause in letter.notes["error"].lower()
    assert cause in outbox.database.value(f"SELECT lower(error) FROM {outbox.table} WHERE state = 'dead'")


@pytest.mark.parametrize(
    "topic",
    [None, "", "two words", "..", "ü", "t" * 250],
    ids=["null", "empty", "space", "dots", "accent", "long"],
)
def test_null_or_illegal_topic_is_dead_lettered(relays, outbox, topic):
    add_around(outbox, topic=topic)
    relays.drain(outbox.config())
    assert_only_that_row_died(outbox, "topic")


@pytest.mark.parametrize("headers", ['{"open": ', "[1]", '"text"', "42"])
def test_headers_that_are_no_json_object_are_dead_lettered(relays, outbox, headers):
    add_around(outbox, headers=headers)
    relays.drain(outbox.config())
    assert_only_that_row_died(outbox, "json")


def test_value_whose_sql_fails_is_dead_lettered(relays, outbox):
    add_around(outbox, "0")
    relays.drain(outbox.config(headers={"share": "100 / payload::int"}))
    assert_only_that_row_died(outbox, "division by zero")


def test_row_too_large_for_the_producer_is_dead_lettered(relays, outbox):
    add_around(outbox, "x" * 1_500_000)
    relays.drain(outbox.config())
    assert_only_that_row_died(outbox, "large")


def test_row_larger_than_any_request_is_blamed_and_stops_no_other(relays, outbox, database):
    database.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('a', repeat('x', 101 << 20))")
    outbox.add("b", "small")
    config = outbox.config(max_event_bytes="128MiB", retry={"initial": "30s"}, claim_timeout="30s")
    relays.start(config).wait_for_log("row 1 failed .* too large")
    outbox.wait_for("sent", 1)


def test_row_that_only_the_broker_refuses_is_dead_lettered(relays, outbox, broker):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 4000})
    add_around(outbox, incompressible(20_000))
    relays.drain(outbox.config())
    assert_only_that_row_died(outbox, "large")


def test_row_whose_key_fails_does_not_stop_the_others(relays, outbox):
    for key, payload in [("1", "before"), ("one", "bad"), ("1", "after")]:
        outbox.add(key, payload)
    relays.drain(outbox.config(key="key::int"))
    assert outbox.delivered() == ["before", "after"]
    assert [letter.key for letter in outbox.letters()] == [None]
    assert outbox.payloads("dead") == ["bad"]


def test_neighbours_of_a_refused_row_are_not_blamed(relays, outbox, broker):
    broker.alter_topic(outbox.topic, {"cleanup.policy": "compact"})
    for key, payload in [("a", "1"), ("b", "2"), (None, "no key"), ("c", "3")]:
        outbox.add(key, payload)
    relays.drain(outbox.config(retry={"attempts": 1}))
    assert sorted(outbox.delivered()) == ["1", "2", "3"]
    assert [letter.value for letter in outbox.letters()] == [b"no key"]


def test_batch_too_large_for_its_topic_blames_no_row(relays, outbox, broker):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 5000})
    payloads = [incompressible(1000) for _ in range(40)]
    outbox.database.copy(f"{outbox.table} (key, payload)", [("a", payload) for payload in payloads])
    relays.drain(outbox.config())
    assert outbox.delivered() == payloads
    assert outbox.letters() == []


def test_failing_row_holds_its_key_until_it_is_mended(relays, outbox, database):
    add_around(outbox, "mended", headers="broken")
    relays.start(outbox.config(retry=SLOW_RETRY))
    outbox.wait_for("sent", 2)
    database.wait_for_polls()
    assert sorted(outbox.delivered()) == ["1", "3"]

    database.execute(f"UPDATE {outbox.table} SET headers = NULL WHERE payload = 'mended'")
    outbox.wait_until_drained()
    assert outbox.delivered()[2:] == ["mended", "2"]
    assert outbox.letters() == []


def test_refused_first_row_holds_its_key_until_it_is_mended(relays, outbox, database, broker):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 4000})
    for key, payload in [("K", incompressible(20_000)), ("K", "2"), ("K", "3"), ("other", "free")]:
        outbox.add(key, payload)
    relay = relays.start(outbox.config(retry=SLOW_RETRY))
    relay.wait_for_log("large")
    outbox.wait_for("sent", 1)
    database.wait_for_polls()
    assert outbox.delivered() == ["free"]

    database.execute(f"UPDATE {outbox.table} SET payload = '1' WHERE id = 1")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["free", "1", "2", "3"]
    assert outbox.letters() == []


def test_key_goes_on_when_its_failing_row_is_deleted(relays, outbox, database):
    add_around(outbox, headers="broken")
    relays.start(outbox.config(retry=SLOW_RETRY))
    outbox.wait_for("sent", 2)
    database.execute(f"DELETE FROM {outbox.table} WHERE headers = 'broken'")
    outbox.wait_until_drained()
    assert outbox.delivered()[2:] == ["2"]


def test_rows_behind_a_held_key_do_not_crowd_out_the_rest(relays, outbox):
    outbox.add("k0", "bad", headers="broken")
    outbox.add_series(range(100), keys=1)
    outbox.add("other", "free")
    outbox.add(None, "no key")
    relays.start(outbox.config(retry=SLOW_RETRY, batch_size=10))
    outbox.wait_for("sent", 2)
    assert sorted(outbox.delivered()) == ["free", "no key"]


def test_held_key_is_free_in_another_topic(relays, outbox, broker):
    elsewhere = broker.create_topic()
    outbox.add("a", "bad", headers="broken")
    outbox.add("a", "free", topic=elsewhere)
    relays.start(outbox.config(retry=SLOW_RETRY))
    assert [record.value for record in broker.wait_for_records(elsewhere, 1)] == [b"free"]


def test_rows_wait_while_a_view_that_a_value_reads_is_unpopulated(relays, outbox, database):
    database.execute("CREATE MATERIALIZED VIEW regions AS SELECT 'eu' AS name WITH NO DATA")
    outbox.add_series(range(50))
    relay = relays.start(outbox.config(headers={"region": "(SELECT name FROM regions)"}))
    relay.wait_for_log("populated")
    database.wait_for_polls(20)
    database.execute("REFRESH MATERIALIZED VIEW regions")
    outbox.assert_arrived_in_order(50)
