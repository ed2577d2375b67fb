"""The bytes that a row becomes."""

import time

import pytest
from kafka.partitioner import murmur2

from harness import Outbox


@pytest.fixture
def send(relays, database, broker):
    """Relay the rows of a VALUES list or a query, and return the records."""

    def send(columns, rows, *, partitions=1, **mapping):
        topic = broker.create_topic(partitions=partitions)
        database.execute(f"CREATE TABLE events ({columns}, id serial PRIMARY KEY); INSERT INTO events {rows}")
        relays.drain({"table": "events", "pending": True, "sent": "delete", "topic": topic, **mapping})
        return broker.records(topic)

    return send


def test_bytea_goes_out_as_its_bytes(send):
    every_byte = bytes(range(256))
    (record,) = send(
        "payload bytea", rf"VALUES ('\x{every_byte.hex()}')", key="payload", headers={"h": "payload"}
    )
    assert record.key == record.value == record.headers["h"] == every_byte


def test_domain_over_bytea_goes_out_as_its_bytes(send, database):
    database.execute("CREATE DOMAIN blob AS bytea")
    (record,) = send("payload blob", r"VALUES ('\xfe00')")
    assert record.value == b"\xfe\x00"


@pytest.mark.parametrize("kind", ["text", "bytea"])
def test_null_and_empty_stay_apart(send, kind):
    records = send(f"k {kind}, payload {kind}", "VALUES (NULL, ''), ('', NULL)", key="k")
    assert {(record.key, record.value) for record in records} == {(None, b""), (b"", None)}


def test_other_types_go_out_in_their_text_form(send):
    expected = {
        "12.50::numeric": "12.50",
        "0.1::float8": "0.1",
        "ARRAY['a b', NULL]": '{"a b",NULL}',
        "DATE '2031-02-03'": "2031-02-03",
        "TIMESTAMPTZ '2031-02-03 04:05:06.7+02'": "2031-02-03 02:05:06.7+00",
        "'Zoë 🙂'::varchar": "Zoë 🙂",
    }
    headers = {f"h{number}": sql for number, sql in enumerate(expected)}
    (record,) = send("payload text", "VALUES ('')", headers=headers)
    assert {sql: record.headers[name].decode() for name, sql in headers.items()} == expected


@pytest.mark.parametrize("kind", ["json", "text"])
def test_payload_is_never_rewritten(send, kind):
    payload = r'{ "b":1.10,"b":1e400, "nul":"\u0000" }'
    (record,) = send(f"payload {kind}", f"VALUES ('{payload}')")
    assert record.value == payload.encode()


def test_latin1_database_gives_utf8(relays, new_database, broker):
    outbox = Outbox(new_database("LATIN1"), broker)
    outbox.add("clé", "größe", headers='{"año": "½"}')
    relays.drain(outbox.config(postgres=outbox.database.url, headers={"fixed": {"text": "ÿ"}}))
    (record,) = outbox.records()
    assert (record.key.decode(), record.value.decode()) == ("clé", "größe")
    assert record.headers == {"id": b"1", "año": "½".encode(), "fixed": "ÿ".encode()}


def test_role_settings_change_no_byte(send, database):
    settings = {
        "bytea_output": "escape",
        "TimeZone": "America/Lima",
        "DateStyle": "SQL, DMY",
        "client_encoding": "LATIN1",
        "default_transaction_isolation": "serializable",
    }
    for name, value in settings.items():
        database.execute(f"ALTER ROLE {database.role} SET {name} = '{value}'")
    (record,) = send(
        "payload bytea, k text, at timestamptz",
        r"VALUES ('\x5c00e9', 'é€', '2030-06-07 08:09:10Z')",
        key="k",
        headers={"at": "at"},
    )
    assert record.value == b"\\\x00\xe9"
    assert record.key == "é€".encode()
    assert record.headers["at"] == b"2030-06-07 08:09:10+00"


@pytest.mark.parametrize("zone", ["Pacific/Auckland", "America/Denver"])
def test_zoneless_times_may_be_declared_utc(send, database, zone):
    database.execute(f"ALTER DATABASE {database.name} SET TimeZone = '{zone}'")
    records = send(
        "payload text, due timestamp, done timestamp",
        """VALUES ('due', timezone('UTC', now())), ('early', timezone('UTC', now()) + interval '2 hours')""",
        pending="done IS NULL AND due <= now()",
        sent="done = now()",
        time_zone="UTC",
    )
    assert [record.value for record in records] == [b"due"]
    assert database.value("SELECT done - due BETWEEN '0' AND '1 hour' FROM events WHERE payload = 'due'")


@pytest.mark.parametrize("kind", ["text", "varchar", "json", "jsonb"])
def test_headers_from_unquotes_strings_and_keeps_other_json(send, kind):
    members = r"""{"s": "a\"\u00fc", "e": "", "n": 1.50, "big": 12345678901234567890123,
                  "t": true, "l": [1, 2], "z": null}"""
    (record,) = send(f"payload text, h {kind}", f"VALUES ('', '{members}')", headers_from="h")
    assert record.headers == {
        "id": b"1",
        "s": 'a"ü'.encode(),
        "e": b"",
        "n": b"1.50",
        "big": b"12345678901234567890123",
        "t": b"true",
        "l": b"[1, 2]",
        "z": None,
    }


def test_headers_from_that_is_empty_in_any_way_gives_none(send):
    records = send("payload text", "VALUES (NULL), (''), ('null'), ('{}'), ('[]')", headers_from="payload")
    assert [list(record.headers) for record in records] == [["id"]] * 5


def test_headers_and_id_win_over_headers_from(send):
    (record,) = send(
        "payload text, h json",
        """VALUES ('', '{"id": "theirs", "type": "theirs", "other": "theirs"}')""",
        headers_from="h",
        headers={"type": {"text": "ours"}},
    )
    assert record.headers == {"id": b"1", "type": b"ours", "other": b"theirs"}


def test_null_under_headers_leaves_the_header_out(send):
    records = send("payload text", "VALUES (NULL), ('')", headers={"h": "payload"})
    assert [record.headers for record in records] == [{"id": b"1"}, {"id": b"2", "h": b""}]


def test_constant_is_not_read_as_sql(send):
    constant = r"it's 100% \n $1; --"
    (record,) = send("payload text", "VALUES ('')", key={"text": constant})
    assert record.key == constant.encode()


def test_composite_id_is_joined_with_colons(send):
    (record,) = send("payload text, tenant text", "VALUES ('', 'acme')", id=["tenant", "id"], order_by="id")
    assert record.headers == {"id": b"acme:1"}


def test_event_id_replaces_the_id_header(send):
    (record,) = send("payload text", "VALUES ('')", event_id="'evt-' || id")
    assert record.headers == {"id": b"evt-1"}


@pytest.mark.parametrize(
    ("kind", "literal"),
    [
        ("timestamptz", "'2001-09-09 03:46:40.123+02'"),
        ("timestamp", "'2001-09-09 01:46:40.123'"),
        ("bigint", "1000000000123"),
    ],
)
def test_timestamp_is_read_as_utc_or_milliseconds(send, database, kind, literal):
    database.execute(f"ALTER ROLE {database.role} SET TimeZone = 'Asia/Kolkata'")
    (record,) = send(f"payload text, at {kind}", f"VALUES ('', {literal})", timestamp="at")
    assert record.timestamp == 1_000_000_000_123


@pytest.mark.parametrize("mapping", [{}, {"timestamp": "NULL::timestamptz"}], ids=["unmapped", "null"])
def test_timestamp_defaults_to_the_time_of_sending(send, mapping):
    before = int(time.time() * 1000)
    (record,) = send("payload text", "VALUES ('')", **mapping)
    assert before <= record.timestamp <= time.time() * 1000


def java_partition(key, partitions):
    return (murmur2(key) & 0x7FFFFFFF) % partitions


def test_key_lands_where_a_java_producer_would_put_it(send):
    keys = "SELECT repeat('é', n % 2) || left(md5(n::text), n) FROM generate_series(0, 99) n"
    records = send("payload text", keys, key="payload", partitions=7)
    assert len(records) == 100
    assert [record.partition for record in records] == [java_partition(record.key, 7) for record in records]


def test_mapped_partition_overrides_the_key_unless_it_is_null(send):
    rows = "VALUES ('0', 0), ('1', 1), ('2', 2), ('by key', NULL)"
    records = send("payload text, p int", rows, key={"text": "same"}, partition="p", partitions=3)
    partitions = {record.value: record.partition for record in records}
    assert partitions == {b"0": 0, b"1": 1, b"2": 2, b"by key": java_partition(b"same", 3)}
