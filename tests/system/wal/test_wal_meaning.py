"""What test_meaning.py shows for polling, in the backfill and in the stream."""

import pytest

INSTANT = "2024-01-15 12:00:00.123Z"
INSTANT_MS = 1_705_320_000_123


@pytest.fixture
def refusal(relays, outbox):
    def run(words, **overrides):
        config = relays.write_config(outbox.config(wal={"backfill": True}, **overrides))
        relay = relays.command("run", "-c", config)
        relay.wait_for_log(words)
        relay.stop()
        check = relays.command("check", "-c", config)
        assert check.wait() == 1
        assert words in check.output
        assert (outbox.records(), outbox.letters()) == ([], [])

    return run


def test_zoneless_times_are_in_time_zone(outbox, database, streaming, refusal):
    database.execute(f"""
        ALTER DATABASE {database.name} SET TimeZone = 'Europe/Helsinki';
        ALTER TABLE {outbox.table} ADD at timestamp DEFAULT '2024-01-15 14:00:00.123',
                                   ADD instant timestamptz DEFAULT '{INSTANT}'""")
    outbox.add("a", "old")
    outbox.add("a", "left out", at="2024-01-15 12:00:00.123")
    refusal("time_zone: Europe/Helsinki", timestamp="at")
    streaming(
        time_zone="Europe/Helsinki",
        timestamp="at",
        headers={"at": "instant"},
        wal={"backfill": "at = instant"},
    )
    outbox.add("a", "new")
    outbox.wait_until_drained()
    assert [(record.value, record.timestamp, record.headers["at"]) for record in outbox.records()] == [
        (payload, INSTANT_MS, b"2024-01-15 12:00:00.123+00") for payload in (b"old", b"new")
    ]


def test_timestamp_in_seconds_is_not_sent(outbox, database, streaming, refusal):
    database.execute(f"ALTER TABLE {outbox.table} ADD at bigint DEFAULT {INSTANT_MS // 1000}")
    outbox.add("a", "old")
    refusal("like seconds", timestamp="at")
    streaming(timestamp="at", wal={"backfill": False})
    outbox.add("a", "wrong")
    outbox.add("a", "right", at=INSTANT_MS)
    outbox.wait_until_drained()
    assert outbox.delivered() == ["right"]
    assert "like seconds" in outbox.letters()[0].notes["error"]


def test_large_objects_and_ids_drawn_in_blocks(outbox, database, streaming):
    database.execute(f"""
        ALTER ROLE {database.role} SET lo_compat_privileges = on;
        ALTER TABLE {outbox.table} ADD body oid, ALTER id SET INCREMENT 50""")
    insert = f"INSERT INTO {outbox.table} (id, key, body) VALUES (%s, 'a', lo_from_bytea(0, %s))"
    for number, content in ((1, b"first"), (51, b"second"), (2, b"third")):
        database.execute(insert, number, content)
    streaming(payload="body", wal={"backfill": True})
    database.execute(insert, 52, b"streamed")
    outbox.wait_until_drained()
    assert outbox.delivered() == ["first", "second", "third", "streamed"]
