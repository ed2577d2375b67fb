"""Tables as applications and frameworks really lay them out."""

import pytest

from harness import unique


@pytest.fixture
def topic(broker):
    return broker.create_topic()


def contents(broker, topic):
    return [(record.key, record.value, record.headers) for record in broker.records(topic)]


def values(broker, topic):
    return [record.value for record in broker.records(topic)]


def test_recommended_table_works(relays, database, broker, topic, pytestconfig):
    database.execute((pytestconfig.rootpath / "sql/outbox.sql").read_text())
    database.execute(
        "INSERT INTO outbox (topic, key, payload, headers) VALUES (%s, 'k', '[1]', '{\"a\": \"b\"}')", topic
    )
    relays.drain(
        {
            "table": "outbox",
            "pending": "sent_at IS NULL",
            "sent": "sent_at = now()",
            "topic_from": "topic",
            "key": "key",
            "headers_from": "headers",
        }
    )
    assert contents(broker, topic) == [(b"k", b"[1]", {"id": b"1", "a": b"b"})]
    assert database.value("SELECT count(sent_at) FROM outbox") == 1


def test_debezium_table_is_routed_by_aggregate_type(relays, database, broker):
    prefix = unique("event") + "."
    invoices, parcels = broker.create_topic(prefix + "Invoice"), broker.create_topic(prefix + "Parcel")
    ids = [f"{digit * 8}-1111-4111-8111-111111111111" for digit in "c5a"]
    database.execute("""
        CREATE TABLE events (id uuid PRIMARY KEY, aggregatetype varchar(80), aggregateid varchar(80),
                             type varchar(80), payload jsonb, position bigserial)""")
    database.copy(
        "events (id, aggregatetype, aggregateid, type, payload)",
        [
            (ids[0], "Invoice", "i-9", "Issued", '{"net":100.10,"serial":98765432109876543210}'),
            (ids[1], "Invoice", "i-9", "Voided", None),
            (ids[2], "Parcel", "p-3", "Packed", "{}"),
        ],
    )
    relays.drain(
        {
            "table": "events",
            "order_by": "position",
            "pending": True,
            "sent": "delete",
            "topic_prefix": prefix,
            "topic_from": "aggregatetype",
            "key": "aggregateid",
            "headers": {"kind": "type"},
        }
    )
    assert contents(broker, invoices) == [
        (
            b"i-9",
            b'{"net": 100.10, "serial": 98765432109876543210}',
            {"id": ids[0].encode(), "kind": b"Issued"},
        ),
        (b"i-9", None, {"id": ids[1].encode(), "kind": b"Voided"}),
    ]
    assert values(broker, parcels) == [b"{}"]
    assert database.value("SELECT count(*) FROM events") == 0


def test_key_body_and_headers_can_come_from_one_envelope(relays, database, broker, topic):
    database.execute("""
        CREATE SCHEMA bus;
        CREATE TABLE bus.messages ("MessageId" bigint PRIMARY KEY, "Route" text,
                                   "Body" text, "Stage" text)""")
    envelope = '{"Meta":{"tenant":"t7","hop":2,"reply":null},"Data":{"z":1,  "y":2}}'
    database.copy("bus.messages", [(2**53 + 1, topic, envelope, "Queued"), (2**53 + 2, topic, "{}", "Done")])
    relays.drain(
        {
            "table": "bus.messages",
            "pending": "\"Stage\" IN ('Queued', 'Again')",
            "sent": "\"Stage\" = 'Done'",
            "topic_from": "Route",
            "key": "\"Body\"::json #>> '{Meta,tenant}'",
            "payload": "\"Body\"::json -> 'Data'",
            "headers_from": "\"Body\"::json -> 'Meta'",
        }
    )
    headers = {"id": b"9007199254740993", "tenant": b"t7", "hop": b"2", "reply": None}
    assert contents(broker, topic) == [(b"t7", b'{"z":1,  "y":2}', headers)]
    assert database.column('SELECT "Stage" FROM bus.messages') == ["Done", "Done"]


def test_headers_can_come_from_two_arrays(relays, database, broker, topic):
    database.execute("CREATE TABLE queue (id serial PRIMARY KEY, body text, names text[], vals text[])")
    database.copy("queue (body, names, vals)", [("up", ["zone", "tags"], ["eu", 'x,"y"']), ("down", [], [])])
    relays.drain(
        {
            "table": "queue",
            "pending": True,
            "sent": "delete",
            "topic": topic,
            "payload": "body",
            "headers_from": "json_object(names, vals)",
        }
    )
    assert contents(broker, topic) == [
        (None, b"up", {"id": b"1", "zone": b"eu", "tags": b'x,"y"'}),
        (None, b"down", {"id": b"2"}),
    ]


def test_marking_may_move_a_row_to_another_partition(relays, database, broker, topic):
    database.execute("""
        CREATE TABLE jobs (n int, done boolean, payload text, PRIMARY KEY (n, done)) PARTITION BY LIST (done);
        CREATE TABLE jobs_open PARTITION OF jobs FOR VALUES IN (false);
        CREATE TABLE jobs_done PARTITION OF jobs FOR VALUES IN (true);
        INSERT INTO jobs VALUES (7, false, 'first'), (8, true, 'earlier'), (9, false, 'second')""")
    mapping = {"order_by": "n", "event_id": "n", "key": {"text": "k"}, "topic": topic}
    relays.drain({"table": "jobs", "pending": "NOT done", "sent": "done = true", **mapping})
    assert contents(broker, topic) == [(b"k", b"first", {"id": b"7"}), (b"k", b"second", {"id": b"9"})]
    assert database.value("SELECT count(*) FROM jobs_done") == 3


def test_row_at_the_same_place_in_another_partition_is_not_settled(relays, database, broker, topic):
    database.execute("""
        CREATE TABLE jobs (id int PRIMARY KEY, due boolean, payload text) PARTITION BY RANGE (id);
        CREATE TABLE jobs_low PARTITION OF jobs FOR VALUES FROM (0) TO (100);
        CREATE TABLE jobs_high PARTITION OF jobs FOR VALUES FROM (100) TO (200);
        INSERT INTO jobs VALUES (1, true, 'due'), (101, false, 'not yet')""")
    relays.drain({"table": "jobs", "pending": "due", "sent": "delete", "topic": topic})
    assert values(broker, topic) == [b"due"]
    assert database.column("SELECT payload FROM jobs") == ["not yet"]


@pytest.mark.parametrize("table", ["DomainEvent", '"DomainEvent"', 'public."DomainEvent"'])
def test_orm_table_with_random_ids_goes_out_in_insertion_order(relays, database, broker, topic, table):
    database.execute(f"""
        CREATE TYPE "Phase" AS ENUM ('WAITING', 'RELAYED');
        CREATE TYPE "Stream" AS ENUM ('{topic}');
        CREATE TABLE "DomainEvent" (
            id text PRIMARY KEY, stream "Stream" DEFAULT '{topic}', "entityId" text DEFAULT 'e',
            payload jsonb, phase "Phase" DEFAULT 'WAITING', "raisedAt" timestamp(3) DEFAULT now());
        INSERT INTO "DomainEvent" (id, payload) VALUES ('q', '1');
        INSERT INTO "DomainEvent" (id, payload) VALUES ('x', '2'), ('b', '3');
        INSERT INTO "DomainEvent" (id, payload) VALUES ('k', '4')""")
    relays.drain(
        {
            "table": table,
            "order_by": "raisedAt",
            "pending": "phase = 'WAITING'",
            "sent": "phase = 'RELAYED'",
            "topic_from": "stream",
            "key": "entityId",
            "batch_size": 3,
        }
    )
    assert values(broker, topic) == [b"1", b"2", b"3", b"4"]


def test_identical_rows_of_a_table_with_no_key_are_separate_events(relays, database, broker, topic):
    database.execute("CREATE TABLE log (payload text, at date)")
    database.copy("log", [("ping", "2025-03-02"), ("ping", "2025-03-02"), ("hello", "2025-03-01")])
    mapping = {"order_by": "at", "topic": topic, "key": {"text": "k"}, "batch_size": 1}
    relays.drain({"table": "log", "pending": True, "sent": "delete", **mapping})
    assert contents(broker, topic) == [(b"k", b"hello", {}), (b"k", b"ping", {}), (b"k", b"ping", {})]
    assert database.value("SELECT count(*) FROM log") == 0


def test_unsent_row_that_shares_an_id_is_not_settled(relays, database, broker, topic):
    database.execute("CREATE TABLE twins (n int, due boolean, payload text)")
    database.copy("twins", [(1, True, "due"), (1, False, "not yet")])
    relays.drain({"table": "twins", "id": "n", "pending": "due", "sent": "delete", "topic": topic})
    assert values(broker, topic) == [b"due"]
    assert database.column("SELECT payload FROM twins") == ["not yet"]


def test_columns_may_be_named_like_sql_keywords(relays, database, broker, topic):
    database.execute('CREATE TABLE "order" ("limit" int PRIMARY KEY, "user" text, "the body" text)')
    database.copy('"order"', [(1, "ann", "hi")])
    mapping = {"topic": topic, "key": "user", "payload": "the body"}
    relays.drain({"table": "order", "pending": True, "sent": "delete", **mapping})
    assert contents(broker, topic) == [(b"ann", b"hi", {"id": b"1"})]


def test_condition_with_or_selects_only_its_rows(relays, outbox):
    for payload, state in [("1", "new"), ("2", "draft"), ("3", "again")]:
        outbox.add("a", payload, state=state)
    relays.drain(outbox.config(pending="state = 'new' OR state = 'again'"))
    assert outbox.delivered() == ["1", "3"]
    assert outbox.payloads("draft") == ["2"]
