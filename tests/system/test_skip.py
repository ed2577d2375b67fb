"""`outboxd skip`."""

import pytest

from harness import unique, wait_until
from harness.cursor import CursorOutbox
from harness.tenants import Tenants

# Only a skip can end the row's wait in time.
PATIENT = {"attempts": 1000, "initial": "1h", "max": "1h"}


def test_stuck_row_becomes_a_letter_and_its_key_goes_on(relays, outbox, database, delivery):
    outbox.add("k", "first", headers="[1]")
    outbox.add("k", "second")
    outbox.add("other", "also bad", headers="[1]")
    config = relays.write_config(
        outbox.config(retry=PATIENT, dead_letter={"max_per_minute": 0}, delivery=delivery)
    )
    relays.command("run", "-c", config).wait_for_log("row 3")
    said = relays.finish("skip", "1", "-c", config).output
    assert broker_has(outbox, ["second"])
    assert (outbox.payloads("dead"), outbox.payloads("new")) == (["first"], ["also bad"])
    assert "skipped by an operator" in database.value(f"SELECT error FROM {outbox.table} WHERE id = 1")
    assert said.split()[-1] in relays.finish("dlq", "list", "-c", config).output
    assert "no pending row" in relays.finish("skip", "1", "-c", config, status=1).log


def broker_has(outbox, payloads):
    return wait_until(lambda: outbox.delivered() == payloads, f"{payloads} to arrive")


def test_oversize_row_is_skipped_with_no_daemon_and_replayed_later(relays, outbox):
    outbox.add("k", "x" * 5000)
    outbox.add("k", "small")
    config = relays.write_config(outbox.config(max_event_bytes="1KiB", lanes=3, event_id="'e' || id"))
    relays.finish("skip", "e1", "-c", config)
    assert (outbox.count("dead"), outbox.payloads("new"), outbox.delivered()) == (1, ["small"], [])
    relays.finish("dlq", "replay", "--all", "-c", config)
    assert outbox.delivered() == ["x" * 5000]


def test_row_stays_if_it_is_locked_or_its_letter_cannot_be_written(relays, outbox, database, broker):
    outbox.add("k", "1")
    config = relays.write_config(outbox.config())
    with database.connect() as other:
        other.execute(f"BEGIN; SELECT FROM {outbox.table} FOR UPDATE")
        assert "locked" in relays.finish("skip", "1", "-c", config, "--timeout", "2s", status=1).log
    broker.create_topic(outbox.dead_letter_topic)
    with broker.writes_denied(outbox.dead_letter_topic):
        assert (
            "not dead-lettered" in relays.finish("skip", "1", "-c", config, "--timeout", "4s", status=1).log
        )
    assert (outbox.payloads("new"), outbox.delivered(), outbox.letters()) == (["1"], [], [])


def test_id_that_two_tenants_have_is_refused(relays, database, broker):
    tenants = Tenants(database, broker)
    for schema in tenants.create_many(2):
        tenants.add(schema)
    config = relays.write_config(tenants.config())
    assert "--outbox" in relays.finish("skip", "1", "-c", config, status=1).log
    relays.finish("skip", "tenant_1.outbox:1", "-c", config)
    relays.drain(tenants.config())
    tenants.expect({"tenant_0": ["1"]})


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
def test_cursors_row_is_given_up_by_its_daemon(relays, database, broker, delivery):
    outbox = CursorOutbox(database, broker, relays)
    outbox.add("k", "homeless", topic=unique("missing"))
    outbox.add("k", "bad", headers="[1]")
    outbox.add("k", "behind")
    config = relays.write_config(
        outbox.config(retry=PATIENT, cursor={"start": "beginning"}, delivery=delivery)
    )
    assert "no daemon" in relays.finish("skip", "2", "-c", config, status=1).log
    relay = relays.command("run", "-c", config)
    relay.wait_for_log("row 2")
    for row in "21":
        relays.finish("skip", row, "-c", config)
    outbox.expect("behind")
    relay.stop()
    assert (len(outbox.letters()), outbox.position()["next_id"]) == (2, 4)
