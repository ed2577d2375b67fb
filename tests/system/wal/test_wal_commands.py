"""`find`, `skip`, `resend` and a pause, where the log is read."""

import json

from harness.monitor import Monitor


def test_held_row_is_found_skipped_and_the_rest_resent(relays, outbox):
    monitor = Monitor()
    config = relays.write_config(outbox.config(), http=monitor.config)
    relays.command("run", "-c", config)
    outbox.wait_until_streaming()
    outbox.add("k", "homeless", topic="no.such.topic")
    outbox.add("k", "fine")
    monitor.wait_for(held_count=1, published=1)

    def state(row, *arguments, status=0):
        return json.loads(
            relays.finish("find", row, "--json", "-c", config, *arguments, status=status).output
        )["state"]

    assert [state("1"), state("2", status=1), state("2", "--kafka")] == ["pending", "unknown", "sent"]
    relays.finish("skip", "1", "-c", config)
    outbox.wait_until_drained()
    assert [state("1"), state("2")] == ["dead_letter", "sent"]
    relays.finish("resend", "--where", "id = 2", "-c", config)
    assert outbox.delivered() == ["fine", "fine"]


def test_pause_keeps_the_slot_and_shows_what_it_retains(relays, outbox, streaming):
    monitor = Monitor()
    streaming({"http": monitor.config})
    outbox.add_series(range(10))
    relays.reload(outbox.config(paused=True), http=monitor.config)
    outbox.add_series(range(10, 20))
    assert monitor.wait_for(state="paused")
    assert outbox.slot_has("NOT active")
    assert len(outbox.delivered()) <= 10
    relays.reload(outbox.config(), http=monitor.config)
    outbox.assert_arrived_in_order(20)
