"""`status` and `dlq` for an outbox that reads the log."""

import json

from harness import wait_until


def status(relays, outbox, *options, exit_status=0):
    command = relays.command("status", "-c", relays.write_config(outbox.config()), *options)
    assert command.wait() == exit_status, command.log
    return json.loads(command.output)["outboxes"][0] if options else command.output


def test_status_shows_the_slot_its_holder_and_the_log_that_it_retains(relays, outbox, database, streaming):
    assert status(relays, outbox, "--json")["slot"] == {"name": outbox.slot, "state": "missing"}
    relay = streaming()
    outbox.wait_until_streaming()
    found = status(relays, outbox, "--json")
    holder = database.value("SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s", outbox.slot)
    assert (found["slot"]["state"], [owner["pid"] for owner in found["owners"]]) == ("active", [holder])

    relay.stop()
    wait_until(lambda: outbox.slot_has("NOT active"), "the slot to be free")
    outbox.add_series(range(1000))
    found = status(relays, outbox, "--json")
    assert (found["slot"]["state"], found["owners"]) == ("idle", [])
    assert found["wal_retained_bytes"] > 50_000
    assert "iB of WAL" in status(relays, outbox)


def test_whole_row_letter_from_the_log_replays_as_a_cloudevent(relays, outbox, streaming):
    cloudevents = {"type": "key", "source": {"text": "/shop"}}
    streaming(cloudevents=cloudevents)
    outbox.add(None, "untyped")
    outbox.add("created", "typed")
    outbox.wait_until_drained()
    mended = outbox.config(cloudevents={**cloudevents, "type": "coalesce(key, 'unknown')"})
    assert relays.command("dlq", "replay", "--all", "-c", relays.write_config(mended)).wait() == 0
    sent = [(record.value, record.headers["ce_id"], record.headers["ce_type"]) for record in outbox.records()]
    assert sent == [(b"typed", b"2", b"created"), (b"untyped", b"1", b"unknown")]
