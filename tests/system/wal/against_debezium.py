"""`make test-debezium`: the same records as Debezium's outbox router, and a cut-over from it under load."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from harness import incompressible, tally, unique, wait_until
from harness.wal import allow_replication
from services import running
from services.debezium import JSON_CONVERTER, STRING_CONVERTER, Debezium

INSERT = "INSERT INTO outbox (aggregatetype, aggregateid, type, payload, tenant) VALUES (%s, %s, %s, %s, %s)"

# The config that docs/debezium.md gives for each converter.
ROUTER = {"table": "outbox", "source": "wal", "topic_from": "aggregatetype", "topic_prefix": "outbox.event."}
STRING_VALUES = {"key": "aggregateid"}
JSON_VALUES = {"key": "connect_json(aggregateid)", "payload": "coalesce(connect_json(payload::text), 'null')"}
GUIDE = Path(__file__).parents[3] / "docs" / "debezium.md"

KEYS = ["42", "", "Zoë 🙂", 'a "b" \\ / c', "tab\t, line\n and \x1f\x7f", *map(str, range(100, 140))]
PAYLOADS = [
    '{"total": 19.90, "big": 12345678901234567890123, "b": [1, null], "a": {}}',
    json.dumps({"text": 'Zoë 🙂 "q" \\ / \n \x01 \u2028'}),
    '"a string"',
    "null",
    None,
    json.dumps({"toasted": incompressible(300_000)}),
]


@pytest.fixture
def debezium(database, broker):
    database.execute("""
        CREATE TABLE outbox (
            id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
            aggregatetype varchar(255) NOT NULL,
            aggregateid varchar(255) NOT NULL,
            type varchar(255) NOT NULL,
            payload jsonb,
            tenant int
        )""")
    database.execute(re.search(r"```sql\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    allow_replication(database, "outbox")
    return lambda **connector: Debezium(database.url, broker.address, connector=connector)


def comparable(records):
    return [
        (
            each.partition,
            each.key,
            each.value,
            [h for h in each.header_list if not h[0].startswith("__debezium.context.")],
        )
        for each in records
    ]


@pytest.mark.parametrize(
    ("converter", "values"),
    [(STRING_CONVERTER, STRING_VALUES), (JSON_CONVERTER, JSON_VALUES)],
    ids=["string", "json"],
)
def test_records_are_equal_byte_for_byte(relays, database, broker, debezium, converter, values):
    kinds = [unique("Order"), unique("customer")]
    topics = [broker.create_topic(f"outbox.event.{kind}", partitions=6) for kind in kinds]
    placement = {"transforms.outbox.table.fields.additional.placement": "type:header:eventType,tenant:header"}
    theirs = debezium(**converter, **placement)
    config = {**ROUTER, **values, "headers": {"eventType": "type", "tenant": "tenant"}}
    rows = [
        (kind, key, f"Créé {number}", PAYLOADS[number % len(PAYLOADS)], number)
        for kind in kinds
        for number, key in enumerate(KEYS)
    ]
    relays.drain(config)
    with running(theirs):
        for row in rows:
            database.execute(INSERT, *row)
        database.execute("DELETE FROM outbox")
        expected = [comparable(broker.wait_for_records(topic, len(KEYS))) for topic in topics]

    # Both write to the very same topics, so each partition now gets its records a second time.
    relays.drain(config)
    for topic, once in zip(topics, expected, strict=True):
        assert len(once) == len(KEYS)
        assert comparable(broker.records(topic)) == sorted(once * 2, key=lambda record: record[0])


def test_differences_are_those_that_the_guide_lists(relays, database, broker, debezium):
    kind = unique("order")
    topic = broker.create_topic(f"outbox.event.{kind}")
    database.execute("""ALTER TABLE outbox
        ADD flag bool DEFAULT true, ADD zoned timestamptz DEFAULT '2001-02-03 04:05:06Z',
        ADD plain timestamp DEFAULT '2001-02-03 04:05:06'""")
    headers = ["tenant", "flag", "zoned", "plain"]
    placement = ",".join(f"{name}:header" for name in headers)
    server = debezium(**JSON_CONVERTER, **{"transforms.outbox.table.fields.additional.placement": placement})
    config = {**ROUTER, "key": "to_json(aggregateid)", "headers": {name: name for name in headers}}
    remedied = {**ROUTER, **JSON_VALUES, "name": "remedied"}
    remedied["headers_from"] = "json_build_object('tenant', tenant)"
    remedied["headers"] = {
        "flag": "flag::text",
        "zoned": """to_char(zoned, 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')""",
        "plain": "(extract(epoch FROM plain) * 1e6)::int8",
    }
    relays.drain(config, remedied)
    with running(server):
        database.execute(INSERT, kind, "\x1f🙂", "Placed", "{}", None)
        broker.wait_for_records(topic, 1)
    relays.drain(config)
    relays.drain(remedied)

    theirs, ours, alike = broker.records(topic)
    assert (alike.key, alike.value) == (theirs.key, theirs.value)
    assert alike.headers == {name: theirs.headers[name] for name in ["id", *headers]}
    assert (theirs.key, ours.key) == (rb'"\u001F\uD83D\uDE42"', r'"\u001f🙂"'.encode())
    assert theirs.headers["id"] == ours.headers["id"]
    differing = {
        name: (value, ours.headers.get(name, "absent"))
        for name, value in theirs.headers.items()
        if name in headers
    }
    assert differing == {
        "tenant": (None, "absent"),
        "flag": (b"true", b"t"),
        "zoned": (b"2001-02-03T04:05:06.000000Z", b"2001-02-03 04:05:06+00"),
        "plain": (b"981173106000000", b"2001-02-03 04:05:06"),
    }


def test_cut_over_under_load_loses_nothing(relays, database, broker, debezium):
    kind = unique("order")
    topic = broker.create_topic(f"outbox.event.{kind}", partitions=6)
    stopping = Event()

    def write():
        written = 0
        with database.connect() as session:
            while not stopping.wait(0.005):
                for number in range(written, written + 10):
                    session.execute(INSERT, [kind, f"k{number % 23}", "Placed", str(number), None])
                # As Debezium's Quarkus extension does.
                session.execute("DELETE FROM outbox")
                session.commit()
                written += 10
        return written

    theirs = debezium()
    config = {**ROUTER, **STRING_VALUES, "wal": {"slot": "debezium", "publication": "dbz_publication"}}
    with running(theirs), ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            wait_until(lambda: broker.count(topic) >= 3000, "Debezium to send")
            theirs.stop()
            by_debezium = broker.count(topic)
            relay = relays.start(config)
            wait_until(lambda: broker.count(topic) >= by_debezium + 3000, "outboxd to send")
        finally:
            stopping.set()
    relay.stop()
    relays.drain(config)
    outcome = tally(broker.records(topic), writer.result())
    print(f"{writer.result()} events, {by_debezium} of them through Debezium: {outcome}")
    assert (outcome.lost, outcome.phantom, outcome.reordered) == (0, 0, 0)
