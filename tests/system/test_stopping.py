"""Stopping a relay, and handing its outbox to another."""

import signal

import pytest

from harness import Tally, tally


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_clean_stop_in_a_backlog_repeats_nothing(relays, outbox, number):
    outbox.add_series(range(20_000))
    for _ in range(3):
        sent = outbox.count("sent")
        relay = relays.start(outbox.config(batch_size=10))
        outbox.wait_for("sent", sent + 1)
        relay.stop(number)
    assert outbox.count("new") > 0, "the stops were meant to interrupt the backlog"
    relays.drain(outbox.config())
    assert tally(outbox.records(), 20_000) == Tally()


def test_stop_does_not_wait_out_the_poll_interval(relays, outbox):
    outbox.add("a", "1")
    relay = relays.start(outbox.config(poll_interval="10m"))
    outbox.wait_until_drained()
    relay.stop()


def test_killed_relay_loses_nothing_and_repeats_at_most_a_batch(relays, outbox):
    outbox.add_series(range(10_000))
    relay = relays.start(outbox.config(batch_size=20))
    outbox.wait_for("sent", 1)
    relay.kill()
    relays.drain(outbox.config())
    outcome = tally(outbox.records(), 10_000)
    assert (outcome.lost, outcome.phantom, outcome.reordered) == (0, 0, 0)
    assert outcome.repeated <= 20


def test_second_relay_stands_by_until_the_owner_exits(relays, outbox):
    owner = relays.start(outbox.config(headers={"relay": {"text": "owner"}}, batch_size=10))
    outbox.add_series(range(1))
    outbox.wait_until_drained()
    relays.start(outbox.config(headers={"relay": {"text": "standby"}})).wait_for_log("stand.*by")
    outbox.add_series(range(1, 1000))
    outbox.wait_until_drained()

    owner.stop()
    outbox.add_series(range(1000, 1100))
    outbox.wait_until_drained()
    records = outbox.records()
    assert tally(records, 1100) == Tally()
    assert [record.headers["relay"] for record in records] == [b"owner"] * 1000 + [b"standby"] * 100
