"""Batch limits, rows too large to fetch, and what the relay costs a database."""

import pytest

from harness import unique, wait_until

MIB = 1 << 20


def batches(outbox):
    """Return the ids of the sent rows, grouped by the transaction that marked them."""
    return outbox.database.column(f"""
        SELECT array_agg(id ORDER BY id) FROM {outbox.table} WHERE state = 'sent'
        GROUP BY xmin::text ORDER BY min(id)""")


def test_batch_has_at_most_batch_size_rows(relays, outbox):
    outbox.add_series(range(100))
    relays.drain(outbox.config(batch_size=7))
    assert max(map(len, batches(outbox))) == 7


def test_batch_has_at_most_batch_bytes_and_a_larger_row_goes_alone(relays, outbox):
    sizes = [30_000] * 10 + [200_000] + [30_000] * 10
    for size in sizes:
        outbox.add("a", "x" * size)
    relays.drain(outbox.config(batch_bytes="100KiB"))
    assert [len(payload) for payload in outbox.delivered()] == sizes
    assert max(map(len, batches(outbox))) <= 3
    assert [11] in batches(outbox)


def test_full_batch_is_followed_without_waiting(relays, outbox):
    outbox.add_series(range(50))
    relays.start(outbox.config(batch_size=10, poll_interval="10m"))
    outbox.wait_until_drained()
    assert len(outbox.records()) == 50


def test_row_over_max_event_bytes_stays_and_holds_its_key(relays, outbox, database):
    outbox.add("a", "x" * 2 * MIB)
    outbox.add("a", "behind")
    outbox.add("b", "beside")
    relay = relays.start(outbox.config(max_event_bytes="1MiB"))
    relay.wait_for_log("max_event_bytes")
    outbox.wait_for("sent", 1)
    database.wait_for_polls()
    assert outbox.delivered() == ["beside"]
    assert outbox.count("new") == 2
    assert outbox.letters() == []

    database.execute(f"UPDATE {outbox.table} SET payload = 'trimmed' WHERE id = 1")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["beside", "trimmed", "behind"]


def test_row_over_max_event_bytes_is_never_fetched(relays, outbox, database):
    outbox.add("a", "small")
    relay = relays.start(outbox.config(max_event_bytes="1MiB"))
    outbox.wait_until_drained()
    before = relay.peak_rss
    database.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('a', repeat('x', {100 * MIB}))")
    relay.wait_for_log("max_event_bytes")
    assert relay.peak_rss - before < 50 * MIB


@pytest.mark.usefixtures("own_postgres")
@pytest.mark.parametrize("waiting", ["nothing", "missing topic", "oversized row"])
def test_relay_with_nothing_to_send_uses_no_wal_and_no_transaction_ids(relays, outbox, database, waiting):
    if waiting == "missing topic":
        outbox.add("a", "stuck", topic=unique("missing"))
    elif waiting == "oversized row":
        outbox.add("a", "x" * 2 * MIB)
    outbox.add("b", "sendable")
    relays.start(outbox.config(max_event_bytes="1MiB"))
    outbox.wait_for("sent", 1)

    def is_quiet():
        position = "SELECT pg_current_wal_insert_lsn() || ' ' || pg_snapshot_xmax(pg_current_snapshot())"
        before = database.value(position)
        database.wait_for_polls(20)
        return database.value(position) == before

    # The server now and then writes a record of its own, so one quiet stretch is all that can be asked.
    wait_until(is_quiet, "20 polls in a row that write nothing", timeout=30)
