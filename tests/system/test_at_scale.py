"""Trouble at its full size. Other files have the same cases in small."""

import time

import pytest

from harness import Outbox, unique, wait_until

MIB = 1 << 20


def test_500_rows_of_1_kb_fit_a_topic_limited_to_10_kb(relays, outbox, database, broker, delivery):
    broker.alter_topic(outbox.topic, {"max.message.bytes": 10_000})
    database.copy(f"{outbox.table} (key, payload)", [(n % 7, str(n).ljust(1000)) for n in range(500)])
    relays.drain(outbox.config(delivery=delivery, retry={"attempts": 1}))
    outbox.assert_arrived_in_order(500)


def test_good_rows_pass_100_000_for_a_missing_topic(relays, outbox, database, broker):
    missing = unique("missing")
    relays.start(outbox.config())
    outbox.add("a", "first")
    outbox.wait_until_drained()
    database.execute(f"""
        INSERT INTO {outbox.table} (topic, key, payload)
        SELECT '{missing}', n % 1000, n FROM generate_series(0, 99999) n""")
    start = time.monotonic()
    outbox.add("a", "good")
    outbox.wait_for("sent", 2)
    # Two seconds on an idle machine. Trying each batch of the missing topic in turn would take minutes.
    assert time.monotonic() - start < 8

    broker.create_topic(missing)
    outbox.wait_until_drained()
    assert broker.count(missing) == 100_000


def test_20_000_locked_keys_are_freed_together(relays, outbox, database):
    outbox.add_series(range(20_000), keys=20_000)
    with database.connect() as locker, locker.transaction():
        locker.execute(f"SELECT FROM {outbox.table} FOR UPDATE")
        relays.start(outbox.config())
        outbox.add("free", "20000")
        outbox.wait_for("sent", 1)
    outbox.assert_arrived_in_order(20_001)
    # Trying the held keys a few at a time would take a hundred transactions.
    assert database.value(f"SELECT count(DISTINCT xmin::text) FROM {outbox.table}") < 40


def test_bad_deploy_cannot_empty_the_table(relays, outbox, database):
    outbox.add_series(range(1000), keys=500)
    relay = relays.start(outbox.config(payload="payload::uuid"))
    relay.wait_for_log("max_per_minute")
    database.wait_for_polls(20)
    assert outbox.count("dead") == len(outbox.letters()) == 100
    relay.stop()

    relays.drain(outbox.config())
    assert len(outbox.delivered()) == 900


@pytest.mark.slow
def test_300_rows_of_900_kb_arrive_in_little_memory_and_one_of_300_mb_stays(relays, outbox, database, broker):
    # A stored value is copied without being compressed again.
    database.execute(f"""
        CREATE TABLE sample AS SELECT repeat('x', 900000) AS payload;
        INSERT INTO {outbox.table} (key, payload)
            SELECT n % 10, payload FROM sample, generate_series(1, 300) n;
        INSERT INTO {outbox.table} (key, payload) VALUES ('huge', repeat(repeat('x', 1000), 300000))""")
    # Compressed, or the broker would write 270 MB.
    kafka = {"brokers": broker.address, "properties": {"compression.type": "lz4"}}
    relay = relays.start(outbox.config(), kafka=kafka)
    outbox.wait_for("sent", 300)
    relay.wait_for_log("max_event_bytes")
    assert relay.peak_rss < 100 * MIB
    assert database.column(f"SELECT key FROM {outbox.table} WHERE state <> 'sent'") == ["huge"]
    assert outbox.count("dead") == 0
    assert broker.count(outbox.topic) == 300


def test_100_refused_logins_cost_a_few_log_lines(own_postgres, relays, outbox, database):
    database.execute(f"ALTER ROLE {database.role} NOLOGIN")
    relay = relays.start(outbox.config(retry={"initial": "10ms", "max": "10ms"}))
    wait_until(lambda: own_postgres.log.count("not permitted to log in") >= 100, "100 attempts")
    assert 1 <= len(relay.log.splitlines()) <= 20

    database.execute(f"ALTER ROLE {database.role} LOGIN")
    outbox.add_series(range(10))
    outbox.assert_arrived_in_order(10)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rounds(relays, database, broker):
    outbox = Outbox(database, broker, partitions=32)
    relay = relays.start(outbox.config(batch_size=128))

    def heap_after(rounds):
        outbox.add_series(range(rounds * 128), keys=128)
        outbox.wait_until_drained()
        return relay.heap_bytes

    # A leak of 80 bytes for each partition of each round would show.
    warm = heap_after(25)
    assert heap_after(100) - warm < MIB // 4
