"""CloudEvents' binary mode, read back by the official SDK, and headers that are mapped twice."""

import json
from datetime import datetime, timezone

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary_event

CLOUDEVENTS = {"type": "key", "source": {"text": "/shop"}, "content_type": {"text": "application/json"}}


def read_event(record):
    return from_binary_event(KafkaMessage(record.headers, record.key, record.value))


def test_sdk_reads_every_attribute_and_the_data(relays, outbox):
    outbox.add("order.créé", '{"total": 12}', headers='{"ce_time": "theirs", "ce_type": "theirs"}')
    config = outbox.config(
        cloudevents=CLOUDEVENTS,
        event_id="'evt-' || id",
        timestamp="'2020-06-07 10:09:10.123+02'::timestamptz",
        headers={"ce_subject": {"text": "orders/1"}},
    )
    relays.drain(config)
    (record,) = outbox.records()
    event = read_event(record)
    assert event.get_attributes() == {
        "specversion": "1.0",
        "id": "evt-1",
        "source": "/shop",
        "type": "order.créé",
        "subject": "orders/1",
        "time": datetime(2020, 6, 7, 8, 9, 10, 123000, timezone.utc),
        "datacontenttype": "application/json",
        "partitionkey": "order.créé",
    }
    assert event.get_data() == {"total": 12}
    # The SDK would make up for these, and forgive a time in another form.
    assert (record.headers["ce_specversion"], record.headers["id"]) == (b"1.0", b"evt-1")
    assert record.headers["ce_time"] == b"2020-06-07T08:09:10.123Z"


@pytest.mark.parametrize("timestamp", [None, "NULL::timestamptz"])
def test_optional_attributes_are_left_out(relays, outbox, timestamp):
    outbox.add("created", "text")
    relays.drain(outbox.config(cloudevents={"type": "key", "source": "topic"}, timestamp=timestamp))
    (record,) = outbox.records()
    assert set(record.headers) == {"id", "ce_specversion", "ce_id", "ce_source", "ce_type"}
    assert read_event(record).get_id() == "1"


def test_row_without_a_type_is_dead_lettered_whole_and_replays_as_a_valid_event(relays, outbox):
    outbox.add(None, "1")
    outbox.add("", "2")
    relays.drain(outbox.config(cloudevents=CLOUDEVENTS))
    assert outbox.records() == []
    assert sorted(json.loads(letter.value)["payload"] for letter in outbox.letters()) == ["1", "2"]
    assert all("ce_type is NULL or empty" in letter.notes["error"] for letter in outbox.letters())

    mended = relays.write_config(outbox.config(cloudevents={**CLOUDEVENTS, "type": {"text": "unknown"}}))
    assert relays.command("dlq", "replay", "--all", "-c", mended).wait() == 0
    assert [read_event(record).get_type() for record in outbox.records()] == ["unknown"] * 2


def test_time_that_rfc_3339_cannot_hold_is_the_rows_fault(relays, outbox):
    outbox.add("created", "1")
    relays.drain(outbox.config(cloudevents=CLOUDEVENTS, timestamp="9223372036854775807"))
    assert ["year 9999" in letter.notes["error"] for letter in outbox.letters()] == [True]


def refusal(relays, config):
    command = relays.command("peek", "-c", relays.write_config(config))
    assert command.wait() == 1
    return command.log


def test_cloudevents_need_an_event_id(relays, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} DROP CONSTRAINT {outbox.table}_pkey")
    assert "needs an id" in refusal(relays, outbox.config(cloudevents=CLOUDEVENTS, order_by="id"))


@pytest.mark.parametrize("name", ["id", "ce_id", "ce_time", "content-type"])
def test_header_that_the_relay_sets_cannot_be_mapped_too(relays, outbox, name):
    config = outbox.config(cloudevents=CLOUDEVENTS, timestamp="id", headers={name: "key"})
    assert f'the header "{name}" is already set' in refusal(relays, config)


def test_header_named_id_is_sent_when_there_is_no_event_id(relays, outbox, database):
    database.execute(f"ALTER TABLE {outbox.table} DROP CONSTRAINT {outbox.table}_pkey")
    outbox.add("a", "body")
    relays.drain(outbox.config(order_by="id", headers={"id": "key"}))
    assert [record.headers for record in outbox.records()] == [{"id": b"a"}]
