"""A row in the log cannot be mended: whatever it holds, it is sent or dead-lettered, and the rest go on."""

import json
import resource
from pathlib import Path

import pytest

from harness.wal import WalOutbox

LARGE = 150_000_000


def replay(relays, config):
    command = relays.command("dlq", "replay", "--all", "-c", relays.write_config(config))
    return command.wait()


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "WIN1252"])
@pytest.mark.parametrize(
    ("payload", "backfill"), [("payload", False), ("payload || ''", False), ("payload", True)]
)
def test_byte_with_no_utf8_form_fails_only_its_row(relays, new_database, broker, encoding, payload, backfill):
    outbox = WalOutbox(new_database(encoding), broker)
    config = outbox.config(postgres=outbox.database.url, payload=payload, wal={"backfill": True})
    if not backfill:
        relays.drain(config)
    outbox.database.execute(rf"""
        INSERT INTO {outbox.table} (key, payload, error)
        VALUES ('k', 'größe', NULL), ('k', E'a"\\\x81', NULL),
               (E'\x81', 'key', NULL), ('k', 'unused', E'\x81')""")
    relays.drain(config)
    assert outbox.delivered() == ["größe", "unused"]
    rows = sorted((json.loads(letter.value) for letter in outbox.letters()), key=lambda row: row["id"])
    assert [(row["key"], row["payload"]) for row in rows] == [("k", 'a"\\\udc81'), ("\udc81", "key")]

    assert replay(relays, config) == 1
    as_bytes = {name: f"convert_to({name}, '{encoding}')" for name in ("key", "payload")}
    assert replay(relays, {**config, **as_bytes}) == 0
    assert {(record.key, record.value) for record in outbox.records()[2:]} == {
        (b"k", b'a"\\\x81'),
        (b"\x81", b"key"),
    }


def test_names_are_read_in_the_encoding_of_the_database(relays, new_database, broker):
    outbox = WalOutbox(new_database("WIN1252"), broker)
    database = outbox.database
    database.execute(f"""
        ALTER TABLE {outbox.table} RENAME payload TO größe;
        CREATE PUBLICATION é FOR ALL TABLES""")
    outbox.database.execute(f"INSERT INTO {outbox.table} (größe) VALUES ('ö'), ('left out')")
    wal = {"publication": "é", "messages": "é", "backfill": "größe = 'ö'"}
    config = outbox.config(postgres=database.url, payload="größe", wal=wal)
    assert relays.start(config, options=["--once", "--create-slot"]).wait() == 0
    database.execute(rf"""
        DO $$ BEGIN EXECUTE format('CREATE TABLE %1$I AS SELECT %1$L AS %1$I', E'\x81'); END $$;
        SELECT pg_logical_emit_message(true, E'\x81', 'for someone else');
        ALTER TABLE {outbox.table} ADD später text DEFAULT 'ä';
        INSERT INTO {outbox.table} (größe) VALUES ('€')""")
    relays.drain(config)
    assert outbox.delivered() == ["ö", "€"]


def test_value_that_its_type_no_longer_takes_becomes_a_letter(relays, outbox):
    outbox.database.execute(f"CREATE TYPE mood AS ENUM ('old'); ALTER TABLE {outbox.table} ADD mood mood")
    config = outbox.config(payload="mood::text || payload")
    relays.drain(config)
    outbox.add("k", "1", mood="old")
    outbox.database.execute("ALTER TYPE mood RENAME VALUE 'old' TO 'new'")
    outbox.add("k", "2", mood="new")
    relays.drain(config)
    assert outbox.delivered() == ["new2"]
    assert [json.loads(letter.value)["mood"] for letter in outbox.letters()] == ["old"]


@pytest.mark.parametrize("payload", ["payload", "payload || ''"])
def test_row_over_max_event_bytes_becomes_a_letter_that_replays(relays, outbox, payload):
    config = outbox.config(payload=payload, max_event_bytes="1KiB")
    relays.drain(config)
    outbox.add("k", "x" * 2000)
    outbox.add("k", "behind")
    relays.drain(config)
    (letter,) = outbox.letters()
    assert "max_event_bytes" in letter.notes["error"]
    assert replay(relays, outbox.config(payload=payload)) == 0
    assert outbox.delivered() == ["behind", "x" * 2000]


def test_large_payload_stays_in_the_relay_while_the_rest_is_computed(relays, outbox):
    topic = outbox.broker.create_topic(settings={"max.message.bytes": "5000000"})
    config = outbox.config(key="upper(key)")
    relays.drain(config)
    outbox.add("k", "x" * 2_000_000, topic=topic)
    relays.drain(config)
    assert [(record.key, record.value) for record in outbox.broker.records(topic)] == [
        (b"K", b"x" * 2_000_000)
    ]


def add_large_row(outbox, size=LARGE):
    outbox.add("k", "before")
    outbox.database.execute(f"INSERT INTO {outbox.table} (key, payload) VALUES ('k', repeat('x', {size}))")
    outbox.add("k", "after")


def skip_under_a_sanitizer(pytestconfig):
    binary = Path(pytestconfig.getoption("outboxd")).read_bytes()
    if b"__asan_init" in binary or b"__tsan_init" in binary:
        pytest.skip("a sanitizer's memory is not the relay's")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mapping", "backfill"),
    [({}, False), ({"key": "upper(key)"}, True), ({"payload": "payload || ''"}, False)],
    ids=["plain", "backfill", "computed"],
)
def test_huge_row_becomes_a_letter_in_twice_its_size(relays, outbox, pytestconfig, mapping, backfill):
    skip_under_a_sanitizer(pytestconfig)
    config = outbox.config(**mapping, wal={"backfill": True})
    if not backfill:
        relays.drain(config)
    add_large_row(outbox)
    relay = relays.drain(
        config, kafka={"brokers": outbox.broker.address, "properties": {"compression.type": "gzip"}}
    )
    assert outbox.delivered() == ["before", "after"]
    assert relay.peak_rss < 2.3 * LARGE
    (letter,) = outbox.letters()
    payload = json.loads(letter.value)["payload"].encode() if "payload" in mapping else letter.value
    assert payload.count(b"x") == len(payload) == LARGE


def test_shortage_of_memory_is_named(outbox, streaming, pytestconfig):
    skip_under_a_sanitizer(pytestconfig)
    relay = streaming()
    outbox.add("k", "first")
    outbox.wait_until_drained()
    data = int(Path(f"/proc/{relay.pid}/statm").read_text().split()[5]) * resource.getpagesize()
    resource.prlimit(relay.pid, resource.RLIMIT_DATA, (data + (20 << 20), resource.RLIM_INFINITY))
    add_large_row(outbox, 40_000_000)
    relay.wait_for_log("out of memory for a large row")
    assert relay.is_running


@pytest.mark.parametrize("changed", [False, True])
def test_letter_tells_a_json_null_from_a_tombstone(relays, outbox, changed):
    outbox.database.execute(f"ALTER TABLE {outbox.table} ADD document jsonb, ADD spare int")
    relays.drain(outbox.config())
    outbox.add("a", "x", document="null")
    outbox.add("b", "x")
    if changed:
        outbox.database.execute(f"ALTER TABLE {outbox.table} DROP spare")
    relays.drain(outbox.config(payload="payload::int"))
    assert replay(relays, outbox.config(payload="document")) == 0
    assert {record.key: record.value for record in outbox.records()} == {b"a": b"null", b"b": None}
