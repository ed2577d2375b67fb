"""What `source: wal` sends, in which order, and what it confirms."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from harness import incompressible, unique, wait_until
from harness.monitor import Monitor
from harness.wal import allow_replication


def test_rows_go_in_commit_order_and_rolled_back_ones_never(outbox, streaming):
    streaming()
    insert = f"INSERT INTO {outbox.table} (key, payload) VALUES ('k', %s)"
    with outbox.database.connect() as slow, outbox.database.connect() as undone:
        slow.execute(insert, ["began first"])
        undone.execute(insert, ["rolled back"])
        outbox.add("k", "committed first")
        undone.rollback()
    outbox.wait_until_drained()
    assert outbox.delivered() == ["committed first", "began first"]
    assert outbox.count("new") == 2


def test_row_deleted_by_its_own_transaction_is_sent(outbox, streaming):
    streaming(payload="upper(payload)")
    outbox.database.execute(f"INSERT INTO {outbox.table} (payload) VALUES ('x'); DELETE FROM {outbox.table}")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["X"]


def test_commit_wakes_the_relay(outbox, streaming):
    streaming(poll_interval="1h")
    for number in range(3):
        outbox.add_series([number])
        outbox.broker.wait_for_records(outbox.topic, number + 1)


def test_partitions_are_one_table_even_those_added_later(relays, database, broker):
    topic = broker.create_topic()
    database.execute("""
        CREATE TABLE parted (day int, payload text) PARTITION BY LIST (day);
        CREATE TABLE first PARTITION OF parted FOR VALUES IN (1);
        INSERT INTO parted VALUES (1, 'old')""")
    allow_replication(database, "parted")
    config = {"table": "parted", "source": "wal", "topic": topic, "wal": {"backfill": True}}
    relays.drain(config)
    database.execute("""
        CREATE TABLE second (payload text, day int);
        ALTER TABLE parted ATTACH PARTITION second FOR VALUES IN (2);
        INSERT INTO parted VALUES (1, 'one'), (2, 'two');
        INSERT INTO second VALUES ('direct', 2)""")
    database.execute("DROP TABLE second")
    relays.drain(config)
    assert [record.value for record in broker.records(topic)] == [b"old", b"one", b"two", b"direct"]


def test_messages_with_the_prefix_stand_for_rows(outbox, streaming):
    streaming(wal={"messages": "outbox"})

    def emit(session, payload, prefix="outbox", transactional=True):
        content = json.dumps({"topic": outbox.topic, "key": "k", "payload": payload, "id": 7})
        session.execute("SELECT pg_logical_emit_message(%s, %s, %s::text)", [transactional, prefix, content])

    with outbox.database.connect() as session:
        emit(session, "rolled back")
        emit(session, "not transactional", transactional=False)
        session.rollback()
        emit(session, "first")
        session.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('k', 'a row')")
        emit(session, "someone else's", prefix="outbox2")
        session.execute("SELECT pg_logical_emit_message(true, 'outbox', 'no JSON')")
        emit(session, "last")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["not transactional", "first", "a row", "last"]
    assert outbox.records()[0].headers == {"id": b"7"}
    assert [letter.value for letter in outbox.letters()] == [b"no JSON"]


def test_quiet_outbox_on_a_busy_server_holds_no_wal(outbox, streaming, new_database):
    streaming()
    neighbour = new_database()
    neighbour.execute("CREATE TABLE busy AS SELECT generate_series(1, 20000)")
    end = outbox.log_end()

    def has_let_go():
        neighbour.execute("INSERT INTO busy VALUES (0)")
        neighbour.execute("CHECKPOINT")
        return outbox.slot_has("restart_lsn >= %s::pg_lsn", end)

    wait_until(has_let_go, "the slot to release the log")


def test_once_ends_while_writers_go_on_and_repeats_nothing(relays, outbox):
    config = outbox.config(batch_size=10)
    relays.drain(config)
    outbox.add_series(range(5))
    stopping = Event()

    def write():
        written = 5
        while not stopping.wait(0.002):
            outbox.add_series(range(written, written + 3))
            written += 3
        return written

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            relays.drain(config)
            assert outbox.broker.count(outbox.topic) >= 5
            relays.drain(config)
        finally:
            stopping.set()
    relays.drain(config)
    outbox.assert_has_series(writer.result())


def test_clean_stop_in_a_backlog_repeats_nothing(relays, outbox, kafka_proxy):
    config = outbox.config(batch_size=10)
    relays.drain(config)
    outbox.database.execute(f"""DO $$ BEGIN FOR t IN 0..2999 LOOP
        SET LOCAL synchronous_commit = off;
        INSERT INTO {outbox.table} (key, payload) SELECT 'k', t * 7 + n FROM generate_series(0, 6) n;
        COMMIT; END LOOP; END $$""")
    outbox.add("k", "21000")
    relay = relays.start(config, kafka={"brokers": kafka_proxy.address})
    wait_until(lambda: outbox.broker.count(outbox.topic) > 0, "a record", longest_pause=0.01)
    relay.stop()
    assert outbox.broker.count(outbox.topic) < 21001
    relays.drain(outbox.config())
    outbox.assert_has_series(21001)


def test_bad_row_becomes_a_letter_and_its_key_goes_on(outbox, streaming):
    streaming(payload="payload::int")
    outbox.database.copy(f"{outbox.table} (key, payload)", [("k", "1"), ("k", "two"), ("k", "3")])
    outbox.wait_until_drained()
    assert outbox.delivered() == ["1", "3"]
    (letter,) = outbox.letters()
    assert json.loads(letter.value).items() >= {"id": 2, "payload": "two", "headers": None}.items()


def test_held_row_keeps_the_position_while_other_topics_go_on(outbox, streaming):
    relay = streaming(batch_size=5)
    late = unique("late")
    outbox.database.copy(f"{outbox.table} (topic, key, payload)", [(late, "k", n) for n in range(20)])
    after_held = outbox.log_end()
    outbox.add_series(range(20))
    outbox.broker.wait_for_records(outbox.topic, 20)
    relay.stop()
    assert not outbox.has_confirmed(after_held)

    streaming(batch_size=5)
    outbox.broker.create_topic(late)
    outbox.assert_arrived_in_order(20)
    assert [int(record.value) for record in outbox.broker.records(late)] == list(range(20))


def test_letter_keeps_its_id_when_the_log_is_read_again(outbox, streaming):
    relay = streaming(payload="payload::int")
    outbox.add("pin", "0", topic=unique("missing"))
    outbox.database.copy(f"{outbox.table} (key, payload)", [("a", "bad"), ("b", "bad")])
    outbox.broker.wait_for_records(outbox.dead_letter_topic, 2)
    relay.kill()
    streaming(payload="payload::int")
    letters = outbox.broker.wait_for_records(outbox.dead_letter_topic, 4)
    ids = {(letter.key, letter.headers["outboxd.letter"]) for letter in letters}
    assert len(ids) == len({letter_id for _, letter_id in ids}) == 2


def test_window_full_of_held_rows_stalls_loudly_and_keeps_the_stream(outbox, streaming):
    monitor = Monitor()
    relay = streaming({"http": monitor.config}, batch_bytes="64KiB", claim_timeout="1s")
    late = unique("late")
    padding = incompressible(4000)
    outbox.database.copy(f"{outbox.table} (topic, payload)", [(late, padding)] * 3000)
    outbox.add("k", "behind")
    relay.wait_for_log("stalled: .* holds WAL")
    assert late in monitor.wait_for(state="stalled")["error"]
    assert monitor.request("/readyz")[0] == 503
    assert outbox.delivered() == []

    outbox.broker.create_topic(late)
    outbox.wait_until_drained()
    monitor.wait_for_code("/readyz", 200)
    assert (outbox.broker.count(late), outbox.delivered()) == (3000, ["behind"])
    assert relay.log.count("reading replication slot") == 1


@pytest.mark.slow
def test_transaction_of_100_mb_passes_in_bounded_memory(relays, outbox):
    relays.drain(outbox.config())
    outbox.database.execute(f"""
        ALTER TABLE {outbox.table} DROP CONSTRAINT {outbox.table}_pkey, DROP state;
        INSERT INTO {outbox.table} (key, payload)
        SELECT n % 1000, repeat('x', 400) FROM generate_series(1, 250000) n""")
    relay = relays.drain(outbox.config())
    assert outbox.broker.count(outbox.topic) == 250_000
    assert relay.peak_rss < 40 << 20
