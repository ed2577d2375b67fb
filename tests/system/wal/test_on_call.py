"""`status`, the lag and `dlq` for an outbox that reads the log."""

import json

import pytest

from harness import unique, wait_until
from harness.monitor import Monitor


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


@pytest.mark.parametrize("obstacle", ["held row", "old transaction"])
def test_lag_grows_while_the_slot_stands_still_and_ends_when_it_moves(relays, outbox, obstacle):
    """The lag is what the alert OutboxdLagging watches. An old transaction keeps the slot from being made."""
    monitor, late = Monitor(), unique("late")
    with outbox.database.connect() as old:
        if obstacle == "old transaction":
            old.execute("SELECT pg_current_xact_id()")
        relay = relays.start(outbox.config(claim_timeout="1s"), http=monitor.config)
        relay.wait_for_log(
            "creating replication slot" if obstacle == "old transaction" else "reading replication"
        )
        outbox.add("k", "x", topic=late if obstacle == "held row" else outbox.topic)
        wait_until(lambda: (monitor.wait_for()["oldest_pending_age_seconds"] or 0) > 3, "the lag to grow")
        assert "outboxd_oldest_pending_age_seconds{" in monitor.request("/metrics")[1]
        cause = late if obstacle == "held row" else "the new slot waits"
        assert cause in monitor.wait_for(state="stalled")["error"]
    outbox.broker.create_topic(late)
    monitor.wait_for(state="relaying", published=1, oldest_pending_age_seconds=0)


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
