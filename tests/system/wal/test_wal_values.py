"""The log gives the same bytes as polling, also while the table changes."""

import json

import pytest

from harness import incompressible
from harness.wal import WalOutbox, allow_replication

SAMPLES = {
    "text": r"""E'Zoë 🙂 "q" \\ {,} \n NULL'""",
    "varchar(9)": "'NULL'",
    "char(5)": "'ab'",
    '"char"': "'x'",
    "bytea": r"'\x00ff5c22'",
    "blob": r"'\xfe00'",
    "blob_again": r"'\x01'",
    "bool": "true",
    "int8": "-9223372036854775808",
    "numeric(6, 2)": "12.5",
    "float8": "0.1::float8 + 0.2",
    "float4": "'NaN'",
    "money": "12.5",
    "uuid": "gen_random_uuid()",
    "json": r"""'{ "b":1.10,"b":1e400, "nul":"\u0000" }'""",
    "jsonb": """'{"b": [1.10, "ü"], "a": null}'""",
    "date": "'2001-02-03'",
    "timestamp": "'2001-02-03 04:05:06.789999'",
    "timestamptz": "'2001-02-03 04:05:06.7+02'",
    "interval": "'1 year 2 days 3 seconds'",
    "inet": "'10.0.0.1'",
    "cidr": "'10.0.0.1'",
    "bit(3)": "'101'",
    "text[]": """ARRAY['a "b', NULL]""",
    "tstzrange": "'[2001-02-03 04:05+02,)'",
    "mood": "'glad'",
    "shout": "'hey'",
    "pair": r"ROW('2001-02-03 04:05+02', '\x01')",
}
LATER_THAN_THE_SAMPLES = 10**12
TYPES = """
    CREATE DOMAIN blob AS bytea;
    CREATE DOMAIN blob_again AS blob;
    CREATE TYPE mood AS ENUM ('glad');
    CREATE TYPE pair AS (at timestamptz, bytes bytea);
    CREATE TYPE shout AS ENUM ('hey');
    CREATE FUNCTION loudly(shout) RETURNS text LANGUAGE sql AS $$ SELECT 'HEY' $$;
    CREATE CAST (shout AS text) WITH FUNCTION loudly"""
COLUMNS = {f"c{number}": kind for number, kind in enumerate(SAMPLES)}
PLAIN = [name for name, kind in COLUMNS.items() if kind != "shout"]
TIMES = {kind: name for name, kind in COLUMNS.items() if kind.startswith("timestamp")}

MAPPINGS = {
    "plain": {"key": "c4", "headers": {name: name for name in PLAIN}, "timestamp": TIMES["timestamp"]},
    "zoned": {"partition": "id", "timestamp": TIMES["timestamptz"], "event_id": "c5", "id": "c4"},
    "unusual": {"headers": {name: name for name in COLUMNS}},
    "cloudevents": {"cloudevents": {"type": "c1", "source": "c2"}, "timestamp": TIMES["timestamptz"]},
    "computed": {
        "key": "c15->>'b'",
        "id": ["id", "c1"],
        "headers": {"twice": "twice", "length": "length(c2)", **{name: f"({name})" for name in COLUMNS}},
        "headers_from": "c15",
    },
    "whole": {"payload": "row_to_json(events)"},
}


@pytest.mark.parametrize("mapping", MAPPINGS.values(), ids=MAPPINGS)
def test_stream_and_backfill_give_the_bytes_that_polling_does(relays, database, broker, mapping):
    for setting in ("TimeZone = 'Asia/Tokyo'", "DateStyle = German", "bytea_output = escape"):
        database.execute(f"ALTER ROLE {database.role} SET {setting}")
    database.execute(f"""{TYPES};
        CREATE TABLE events (
            id serial PRIMARY KEY, gone int, payload text, {", ".join(map(" ".join, COLUMNS.items()))},
            twice numeric(5, 1) GENERATED ALWAYS AS (id * 2) STORED);
        ALTER TABLE events DROP gone""")
    allow_replication(database, "events")
    stream, backfill, poll = (
        {"table": "events", "name": name, "topic": broker.create_topic(partitions=4), "key": "id", **mapping}
        for name in ("stream", "backfill", "poll")
    )
    relays.drain({**stream, "source": "wal"})
    database.execute(f"""
        INSERT INTO events (payload, {", ".join(COLUMNS)}) VALUES ('', {", ".join(SAMPLES.values())});
        INSERT INTO events (payload, c1, c2) VALUES (NULL, 'a', 'b');
        INSERT INTO events (payload, c1, c2) VALUES ('{incompressible(200_000)}{"x" * 200_000}', 'a', 'b')""")
    relays.drain({**stream, "source": "wal"}, {**backfill, "source": "wal", "wal": {"backfill": True}})
    relays.drain({**poll, "pending": True, "sent": "delete", "order_by": "id"})

    def sent(config):
        """A record without a key may go to any partition, and one without a time is stamped when sent."""
        return {
            (
                record.key and record.partition,
                record.timestamp < LATER_THAN_THE_SAMPLES and record.timestamp,
                record.key,
                record.value,
                *record.header_list,
            )
            for record in broker.records(config["topic"])
        }

    assert len(sent(poll)) == 3
    assert sent(stream) == sent(backfill) == sent(poll)


def test_plain_columns_need_no_round_trip(outbox, streaming, own_postgres):
    outbox.database.execute(f"ALTER ROLE {outbox.database.role} SET log_statement = 'all'")
    for payload, asks in (("payload", False), ("lower(payload)", True)):
        relay = streaming(payload=payload, topic_from="key", topic_prefix=outbox.topic[:-1])
        start = len(own_postgres.log)
        outbox.add(outbox.topic[-1], "x")
        outbox.wait_until_drained()
        relay.stop()
        assert ("outboxd position" in own_postgres.log[start:]) == asks
    assert outbox.delivered() == ["x", "x"]


@pytest.mark.parametrize("payload", ["payload", "payload::int"])
def test_latin1_database_gives_utf8(relays, new_database, broker, payload):
    outbox = WalOutbox(new_database("LATIN1"), broker)
    config = outbox.config(postgres=outbox.database.url, payload=payload, wal={"messages": "é'"})
    relays.drain(config)
    outbox.add("clé", "1")
    relays.drain(config)
    content = json.dumps({"topic": outbox.topic, "key": "größe"}, ensure_ascii=False)
    outbox.database.execute("SELECT pg_logical_emit_message(true, %s, %s::text)", "é'", content)
    outbox.add("clé", "1")
    relays.drain(config)
    assert [record.key.decode() for record in outbox.records()] == ["clé", "größe", "clé"]


def test_column_added_while_running_changes_only_the_whole_row(outbox, streaming):
    relay = streaming(headers={"row": f"to_jsonb({outbox.table})"})
    outbox.add("k", "before")
    outbox.wait_until_drained()
    outbox.database.execute(f"ALTER TABLE {outbox.table} ADD extra int, DROP error")
    outbox.add("k", "after", extra=5)
    outbox.wait_until_drained()
    assert outbox.delivered() == ["before", "after"]
    assert [json.loads(record.headers["row"]).get("extra") for record in outbox.records()] == [None, 5]
    assert not relay.logged("stopped")


@pytest.mark.parametrize("value", ["extra", "extra || ''"])
def test_row_older_than_a_column_has_the_default_that_polling_would_see(relays, outbox, value):
    relays.drain(outbox.config())
    outbox.add("k", "old")
    outbox.database.execute(f"""ALTER TABLE {outbox.table} ADD extra text DEFAULT 'a "b"'""")
    outbox.add("k", "new", extra="c")
    relays.drain(outbox.config(payload=value))
    assert outbox.delivered() == ['a "b"', "c"]


def test_column_retyped_while_running_goes_out_as_its_new_type(outbox, streaming):
    streaming()
    alter = f"ALTER TABLE {outbox.table} ALTER payload TYPE"
    for change, payload in (("text", "{ }"), ("jsonb USING NULL", "[ 1 ]"), ("bytea USING NULL", b"raw")):
        outbox.database.execute(f"{alter} {change}")
        outbox.add("k", payload)
        outbox.wait_until_drained()
    assert outbox.delivered() == ["{ }", "[1]", "raw"]


@pytest.mark.parametrize(
    ("change", "column"),
    [("RENAME payload TO body", "body"), ("ALTER payload TYPE bytea USING payload::bytea", "payload")],
)
def test_row_that_no_longer_fits_becomes_a_letter_rather_than_wrong_bytes(relays, outbox, change, column):
    relays.drain(outbox.config())
    outbox.add("k", "precious")
    outbox.database.execute(f"ALTER TABLE {outbox.table} {change}")
    relays.drain(outbox.config(payload=column))
    assert outbox.delivered() == []
    (letter,) = outbox.letters()
    assert json.loads(letter.value)["payload"] == "precious"
    assert "since the row was written" in letter.notes["error"]


@pytest.mark.parametrize("kind", ["text", "json", "jsonb", "document", "text[]"])
def test_letter_of_a_row_from_before_a_rename_replays_byte_for_byte(relays, outbox, kind):
    payload = '{a,"b c"}' if kind == "text[]" else '{"total": 19.90}'
    outbox.database.execute(f"""
        CREATE DOMAIN document AS jsonb;
        ALTER TABLE {outbox.table} ALTER payload TYPE {kind} USING NULL""")
    relays.drain(outbox.config())
    outbox.add("k", payload)
    outbox.database.execute(f"ALTER TABLE {outbox.table} RENAME payload TO body")
    relays.drain(outbox.config(payload="body"))

    outbox.database.execute(f"ALTER TABLE {outbox.table} ADD payload {kind}")
    assert relays.command("dlq", "replay", "--all", "-c", relays.write_config(outbox.config())).wait() == 0
    assert outbox.delivered() == [payload]
