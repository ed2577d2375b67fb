"""What a dead letter holds, where it goes, and when it is withheld."""

import json
from datetime import datetime, timedelta, timezone

from harness import incompressible, unique

ILLEGAL_TOPIC = "not a topic"


def test_letter_keeps_the_event_and_says_what_happened(relays, outbox, database):
    outbox.add("a", "body", topic=ILLEGAL_TOPIC, headers='{"trace": "t1", "none": null}')
    relays.drain(outbox.config(retry={"attempts": 3, "initial": "10ms"}))
    (letter,) = outbox.letters()
    assert (letter.key, letter.value) == (b"a", b"body")
    assert letter.headers == {"id": b"1", "trace": b"t1", "none": None}
    assert letter.notes["letter"] != ""
    assert letter.notes["topic"] == ILLEGAL_TOPIC
    assert letter.notes["outbox"] == outbox.table
    assert letter.notes["attempts"] == "3"
    assert letter.notes["error"] == database.value(f"SELECT error FROM {outbox.table}")
    failed_at = database.value("SELECT %s::timestamptz", letter.notes["failed_at"])
    assert abs(datetime.now(timezone.utc) - failed_at) < timedelta(minutes=5)


def test_letter_keeps_a_tombstone_null(relays, outbox):
    outbox.add(None, None, topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config())
    assert [(letter.key, letter.value) for letter in outbox.letters()] == [(None, None)]


def test_letter_keeps_a_mapped_partition_and_timestamp_as_headers(relays, outbox):
    outbox.add("a", "body", topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config(partition="id + 4", timestamp="id + 1000000000000"))
    (letter,) = outbox.letters()
    assert (letter.notes["partition"], letter.notes["timestamp"]) == ("5", "1000000000001")


def test_identical_bad_rows_get_letters_of_their_own(relays, outbox):
    for _ in range(3):
        outbox.add("a", "same", topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config())
    assert [letter.headers["id"] for letter in outbox.letters()] == [b"1", b"2", b"3"]


def test_letter_carries_the_whole_row_when_a_value_fails(relays, outbox, database):
    outbox.add("a", 'not "a" number')
    row = database.value(f"SELECT row_to_json(t) FROM {outbox.table} t")
    relays.drain(outbox.config(payload="payload::int"))
    (letter,) = outbox.letters()
    assert letter.notes["format"] == "row"
    assert letter.key == b"a"
    assert json.loads(letter.value) == row


def test_whole_row_letter_survives_a_nul_escape_in_json(relays, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} ADD document json")
    outbox.add("a", None, document=r'{"text": "\u0000"}')
    relays.drain(outbox.config(payload="document::jsonb"))
    (letter,) = outbox.letters()
    assert json.loads(letter.value)["document"] == {"text": "\0"}


def test_large_letter_is_split_and_loses_nothing(relays, outbox):
    payload = incompressible(3_500_000)
    outbox.add("a", payload, headers='{"trace": "t1"}')
    relays.drain(outbox.config())
    (letter,) = outbox.letters()
    assert len(letter.parts) >= 4
    assert letter.value == payload.encode()
    for part in letter.parts:
        assert part.key == b"a"
        assert part.headers["trace"] == b"t1"
        assert part.headers["outboxd.topic"] == outbox.topic.encode()


def test_letter_is_split_to_fit_a_small_dead_letter_topic(relays, outbox, broker):
    broker.create_topic(outbox.dead_letter_topic, settings={"max.message.bytes": 20_000})
    payload = incompressible(100_000)
    outbox.add("a", payload, topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config())
    assert [letter.value for letter in outbox.letters()] == [payload.encode()]


def test_dead_letter_topic_is_created_with_unlimited_retention(relays, outbox, broker):
    outbox.add("a", "bad", topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config())
    settings = broker.topic_settings(outbox.dead_letter_topic)
    assert (settings["retention.ms"], settings["retention.bytes"]) == ("-1", "-1")


def test_dead_letter_topic_follows_the_name_or_its_own_setting(relays, outbox, broker):
    name, chosen = unique("name"), unique("chosen")
    outbox.add("a", "first", topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config(name=name))
    outbox.add("a", "second", topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config(dead_letter={"topic": chosen}))
    assert [record.value for record in broker.records(f"outboxd.dlq.{name}")] == [b"first"]
    assert [record.value for record in broker.records(chosen)] == [b"second"]


def test_dead_row_is_settled_like_a_sent_one_by_default(relays, outbox, database):
    outbox.add("a", "bad", topic=ILLEGAL_TOPIC)
    relays.drain(outbox.config(sent="delete", dead=None))
    assert [letter.value for letter in outbox.letters()] == [b"bad"]
    assert database.value(f"SELECT count(*) FROM {outbox.table}") == 0


def test_reason_with_quotes_in_it_reaches_the_error_column(relays, outbox, database):
    outbox.add("a", r"it's \ $1")
    relays.drain(outbox.config(payload="payload::int"))
    assert r"it's \ $1" in database.value(f"SELECT error FROM {outbox.table}")


def test_dead_lettering_stops_at_its_rate_limit(relays, outbox, database):
    for number in range(8):
        outbox.add(f"k{number}", "bad", headers="broken")
        outbox.add(f"k{number}", "behind")
    relay = relays.start(outbox.config(dead_letter={"max_per_minute": 3}))
    relay.wait_for_log("max_per_minute")
    outbox.wait_for("sent", 3)
    database.wait_for_polls()
    assert outbox.count("dead") == len(outbox.letters()) == 3
    assert {record.key for record in outbox.records()} == {letter.key for letter in outbox.letters()}


def test_rate_limit_of_zero_never_dead_letters(relays, outbox, database):
    outbox.add("a", "bad", headers="broken")
    outbox.add("a", "behind")
    outbox.add("b", "beside")
    relays.start(outbox.config(dead_letter={"max_per_minute": 0}, retry={"attempts": 1, "max": "100ms"}))
    outbox.wait_for("sent", 1)
    database.wait_for_polls(20)
    assert outbox.payloads("new") == ["bad", "behind"]
    assert outbox.letters() == []


def test_row_stays_and_holds_its_key_while_its_letter_cannot_be_written(relays, outbox, database, broker):
    broker.create_topic(outbox.dead_letter_topic)
    outbox.add("a", "bad", headers="broken")
    outbox.add("a", "behind")
    with broker.writes_denied(outbox.dead_letter_topic):
        relay = relays.start(outbox.config())
        relay.wait_for_log("authori[sz]")
        outbox.add("b", "beside")
        outbox.wait_for("sent", 1)
        database.wait_for_polls()
        assert outbox.payloads("new") == ["bad", "behind"]
    outbox.wait_until_drained()
    assert outbox.delivered() == ["beside", "behind"]
    assert [letter.key for letter in outbox.letters()] == [b"a"]
