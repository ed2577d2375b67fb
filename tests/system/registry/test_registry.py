"""`encode: registry` and `decode: registry`, against Apicurio and Confluent's own serializers."""

import base64
import json
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness import unique, wait_until
from harness.inbox import Inbox
from harness.tenants import Tenants
from harness.wal import allow_replication, drop_slots
from services import Proxy, self_signed
from services.ports import HOST

ORDER = {"type": "record", "name": "Order", "fields": [{"name": "n", "type": "long"}]}
LATER_ORDER = {**ORDER, "fields": [*ORDER["fields"], {"name": "note", "type": "string", "default": "none"}]}
JSON_ORDER = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Order", "type": "object"}
PROTO = """syntax = "proto3";
package shop;
// message Decoy {}
message Placed { int64 n = 1; }
message Paid { int64 n = 1; message Card { int64 n = 1; } }
"""
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def protobuf_class(name):
    field = {"name": "n", "number": 1, "type": "TYPE_INT64", "label": "LABEL_OPTIONAL"}
    paid = {"name": "Paid", "field": [field], "nested_type": [{"name": "Card", "field": [field]}]}
    messages = [{"name": "Placed", "field": [field]}, paid]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(
        descriptor_pb2.FileDescriptorProto(
            name="shop.proto", package="shop", syntax="proto3", message_type=messages
        )
    )
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def context(topic):
    return SerializationContext(topic, MessageField.VALUE)


@pytest.fixture
def client(registry):
    with SchemaRegistryClient({"url": registry.url}) as client:
        yield client


@pytest.fixture
def orders(client, outbox):
    """Give what Confluent's Avro deserializer reads in the outbox's topic."""
    read = AvroDeserializer(client, conf=BY_TOPIC)
    return lambda topic=outbox.topic: [
        read(record.value, context(topic)) for record in outbox.broker.records(topic)
    ]


@pytest.fixture
def command(relays, top):
    def run(config, *arguments, status=0):
        process = relays.command(*arguments, "-c", relays.write_config(config, **top))
        assert process.wait() == status, process.output + process.log
        return process

    return run


@pytest.mark.parametrize(
    ("source", "delivery"),
    [
        ("poll", "at_least_once"),
        ("poll", "exactly_once"),
        ("wal", "at_least_once"),
        ("cursor", "at_least_once"),
        ("cursor", "exactly_once"),
    ],
)
def test_every_source_sends_avro(request, relays, outbox, database, registry, top, orders, source, delivery):
    registry.register(outbox.topic, ORDER)
    keys = {} if source == "poll" else {"pending": None, "sent": None, "dead": None, "headers_from": None}
    if source == "wal":
        allow_replication(database, outbox.table)
        request.addfinalizer(lambda: drop_slots(database, f"outboxd_{outbox.table}"))
    relay = relays.start(
        outbox.config(encode="registry", subject="topic", source=source, delivery=delivery, **keys), **top
    )
    relay.wait_for_log("relaying")
    database.copy(
        f"{outbox.table} (key, payload)",
        [("k", '{"n": 1}'), ("k", '{"n": "x"}'), ("k", None), ("k", '{"n": 2}')],
    )
    records = outbox.broker.wait_for_records(outbox.topic, 3)
    relay.stop()
    assert orders() == [{"n": 1}, None, {"n": 2}]
    assert [record.key for record in records] == [b"k"] * 3
    assert [letter.value for letter in outbox.letters()] == [b'{"n": "x"}']


def test_protobuf_is_framed_as_confluent_frames_it(relays, outbox, registry, top):
    subject = f"{outbox.topic}-value"
    frame = b"\0" + registry.register(subject, PROTO, schemaType="PROTOBUF").to_bytes(4, "big")
    names = {None: "shop.Placed", "Paid": "shop.Paid", "shop.Paid.Card": "shop.Paid.Card"}
    for message, name in names.items():
        outbox.add("k", None, body=protobuf_class(name)(n=7).SerializeToString(), message=message)
    outbox.add("k", None, body=b"x", message="Decoy")
    relays.drain(outbox.config(encode="registry", payload="body", message="message"), **top)
    values = [record.value for record in outbox.records()]
    assert values == [frame + indexes + b"\x08\x07" for indexes in (b"\0", b"\2\2", b"\4\2\0")]
    for value, name in zip(values, names.values(), strict=True):
        assert ProtobufDeserializer(protobuf_class(name), BY_TOPIC)(value, context(outbox.topic)).n == 7
    assert [letter.notes["message"] for letter in outbox.letters()] == ["Decoy"]


def test_json_is_framed(relays, outbox, registry, client, top):
    registry.register(f"{outbox.topic}-value", JSON_ORDER, schemaType="JSON")
    outbox.add("k", '{"n":  1}')
    relays.drain(outbox.config(encode="registry"), **top)
    [record] = outbox.records()
    assert record.value[5:] == b'{"n":  1}'
    assert JSONDeserializer(None, schema_registry_client=client, conf=BY_TOPIC)(
        record.value, context(outbox.topic)
    ) == {"n": 1}


def test_an_inbox_reads_what_confluent_wrote(relays, database, broker, client, top):
    inbox = Inbox(database, broker, relays, partitions=1)
    inbox.install()
    avro, plain, proto = (context(unique("kind")) for _ in range(3))
    card = protobuf_class("shop.Paid.Card")
    values = [
        AvroSerializer(client, json.dumps(ORDER), conf=BY_TOPIC)({"n": 1}, avro),
        AvroSerializer(client, json.dumps(LATER_ORDER), conf=BY_TOPIC)({"n": 2, "note": "é"}, avro),
        b"no frame",
        JSONSerializer(json.dumps(JSON_ORDER), client, conf=BY_TOPIC)({"n": 3}, plain),
        ProtobufSerializer(card, client, BY_TOPIC)(card(n=4), proto),
        None,
    ]
    inbox.produce(*({"value": value, "key": b"k"} for value in values))
    inbox.drain(decode="registry", top_level=top)
    *texts, message, tombstone = database.column("SELECT payload FROM seen ORDER BY place")
    assert [json.loads(text) for text in texts] == [{"n": 1}, {"n": 2, "note": "é"}, {"n": 3}]
    assert (message, tombstone) == (card(n=4).SerializeToString(), None)
    assert [record.value for record in broker.records(inbox.dead_letter_topic)] == [b"no frame"]


def test_a_row_that_needs_a_version_just_registered_is_not_blamed(relays, outbox, registry, top, orders):
    registry.register(f"{outbox.topic}-value", ORDER)
    relays.start(outbox.config(encode="registry", retry={"attempts": 1}), **top)
    outbox.add("k", '{"n": 1}')
    outbox.wait_until_drained()
    registry.register(f"{outbox.topic}-value", LATER_ORDER)
    outbox.add("k", '{"n": 2, "note": "new"}')
    outbox.add("k", '{"n": 3}')
    outbox.wait_until_drained()
    assert orders() == [{"n": 1}, {"n": 2, "note": "new"}, {"n": 3, "note": "none"}]


def test_a_missing_subject_or_version_holds_only_its_keys(relays, outbox, registry, top, orders):
    known, late = unique("known"), unique("a/b ?#%é")
    registry.register(known, ORDER)
    outbox.add("a", '{"n": 1}', subject=late)
    outbox.add("a", '{"n": 2}', subject=known)
    outbox.add("b", '{"n": 3}', subject=known, version=2)
    outbox.add("c", '{"n": 4}', subject=known, version=1)
    relay = relays.start(outbox.config(encode="registry", subject="subject", schema_version="version"), **top)
    relay.wait_for_log("no such subject")
    outbox.wait_for("sent", 1)
    assert orders() == [{"n": 4}]
    registry.register(late, ORDER)
    outbox.wait_for("sent", 3)
    registry.register(known, LATER_ORDER)
    outbox.wait_until_drained()
    assert orders() == [{"n": 4}, {"n": 1}, {"n": 2}, {"n": 3, "note": "none"}]


def test_a_silent_registry_locks_no_row_and_stops_no_cached_schema(
    relays, outbox, database, registry, orders
):
    cached, other = unique("cached"), unique("other")
    for subject in cached, other:
        registry.register(subject, ORDER)
    with closing(Proxy(registry.address)) as proxy:
        relay = relays.start(
            outbox.config(encode="registry", subject="subject"),
            registry={"url": registry.url_at(proxy.address)},
        )
        outbox.add("a", '{"n": 1}', subject=cached)
        outbox.wait_until_drained()
        proxy.silence()
        outbox.add("b", '{"n": 2}', subject=other)
        outbox.add("c", '{"n": 3, "note": "may be of a later version"}', subject=cached)
        outbox.add("a", '{"n": 4}', subject=cached)
        relay.wait_for_log("has not answered")
        outbox.wait_for("sent", 2)
        database.wait_for_seconds(2, longest_transaction=1.5)
        assert (outbox.count("new"), outbox.letters()) == (2, [])
        proxy.cut()
        proxy.resume()
        outbox.wait_until_drained()
    assert orders() == [{"n": 1}, {"n": 4}, {"n": 2}]
    assert outbox.count("dead") == 1


@pytest.mark.parametrize("cause", ["misfit", "refusal"])
def test_a_replay_encodes_afresh(outbox, broker, registry, command, orders, cause):
    subject = unique("order")
    registry.register(subject, ORDER if cause == "misfit" else LATER_ORDER)
    payload = '{"n": 1, "note": "new"}'
    outbox.add("k", payload, subject=subject, headers=json.dumps({"large": "x" * 20_000}))
    broker.alter_topic(outbox.topic, {"max.message.bytes": 100 if cause == "refusal" else 10**6})
    config = outbox.config(encode="registry", subject="subject")
    command(config, "run", "--once")
    assert [(letter.value, letter.notes["subject"]) for letter in outbox.letters()] == [
        (payload.encode(), subject)
    ]
    if cause == "misfit":
        assert "note is not in the schema" in command(config, "dlq", "replay", "--all", status=1).log
    registry.register(subject, {**LATER_ORDER, "fields": LATER_ORDER["fields"][::-1]})
    topic = broker.create_topic()
    command(config, "dlq", "replay", "--all", "--to", topic)
    assert [list(order.items()) for order in orders(topic)] == [[("note", "new"), ("n", 1)]]


def test_check_and_peek(outbox, registry, command):
    config = outbox.config(encode="registry", topic=outbox.topic, topic_from=None)
    assert "no such subject" in command(config, "check", status=1).output
    outbox.add("k", '{"n": 1}')
    assert "no such subject" in command(config, "check", status=1).output
    schema_id = registry.register(f"{outbox.topic}-value", LATER_ORDER)
    outbox.add("k", '{"n": true}')
    assert "1 of the first 2 rows cannot be sent" in command(config, "check").output
    good, bad = map(json.loads, command(config, "peek", "--json").output.splitlines())
    assert (good["subject"], good["schema_id"]) == (f"{outbox.topic}-value", schema_id)
    assert json.loads(good["payload"]) == {"n": 1, "note": "none"}
    assert ": n " in bad["error"]


def test_each_tenant_may_have_its_subject(relays, database, broker, registry, top, orders):
    tenants = Tenants(database, broker)
    schemas = [unique("tenant") for _ in range(3)]
    tenants.create(*schemas)
    for schema in schemas:
        tenants.add(schema, ['{"n": 1}'])
    registry.register(schemas[1], ORDER)
    registry.register(schemas[2], LATER_ORDER)
    relays.start(tenants.config(encode="registry", subject="$schema"), **top)
    broker.wait_for_records(tenants.topic, 2)
    assert sorted(orders(tenants.topic), key=len) == [{"n": 1}, {"n": 1, "note": "none"}]


def test_a_repeat_in_a_later_version_is_still_a_repeat(relays, outbox, database, broker, registry, top):
    inbox = Inbox(database, broker, relays)
    inbox.install()
    outbox.add("k", '{"n": 1}')
    for schema in ORDER, LATER_ORDER:
        registry.register(f"{outbox.topic}-value", schema)
        database.execute(f"UPDATE {outbox.table} SET state = 'new'")
        relays.drain(outbox.config(encode="registry"), **top)
    inbox.drain(topics=[outbox.topic], decode="registry", top_level=top)
    assert (len(outbox.records()), inbox.count()) == (2, 1)


@contextmanager
def stub(directory):
    """A registry behind TLS whose status can be set, as the real one's cannot."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, self.headers["Authorization"]))
            body = json.dumps({"id": 5, "schema": json.dumps(ORDER)} if server.status == 200 else {}).encode()
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    certificate, key = self_signed(directory)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.status, server.requests = 200, []
        server.keys = {"url": f"https://{HOST}:{server.server_port}", "ca_file": str(certificate)}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_a_refusing_registry_dead_letters_nothing(relays, outbox, tmp_path):
    outbox.add("k", '{"n": 1}')
    with stub(tmp_path) as server:
        config = outbox.config(encode="registry", retry={"attempts": 1})
        doubter = relays.start(config, registry={"url": server.keys["url"]})
        doubter.wait_for_log("certificate")
        doubter.stop()
        server.status = 401
        relay = relays.start(config, registry={**server.keys, "username": "me", "password": "s3cr:et"})
        for server.status in 401, 404, 429, 503:
            relay.wait_for_log(f"status {server.status}")
        server.status = 200
        outbox.wait_until_drained()
    assert [record.value for record in outbox.records()] == [b"\0\0\0\0\5\2"]
    assert {login for _, login in server.requests} == {"Basic " + base64.b64encode(b"me:s3cr:et").decode()}
    assert "s3cr" not in relay.log


def test_an_inbox_waits_for_the_registry_and_reads_a_guid(relays, database, broker, tmp_path):
    inbox = Inbox(database, broker, relays, partitions=1)
    inbox.install()
    inbox.produce(
        {"value": b"\0\0\0\0\5\2"},
        {"value": b"\4", "headers": [("__value_schema_id", b"\1" + bytes(range(16)))]},
    )
    with stub(tmp_path) as server:
        server.status = 503
        top = {"registry": {**server.keys, "token": "t0ken"}}
        assert inbox.command("check", decode="registry", top_level=top).wait() == 1
        inbox.start(decode="registry", top_level=top)
        wait_until(lambda: len(server.requests) > 5, "more tries than a bad record gets")
        server.status = 200
        inbox.wait_for(2)
    assert [json.loads(text) for text in database.column("SELECT payload FROM seen ORDER BY place")] == [
        {"n": 1},
        {"n": 2},
    ]
    assert server.requests[-1] == ("/schemas/guids/00010203-0405-0607-0809-0a0b0c0d0e0f", "Bearer t0ken")


@pytest.mark.parametrize(
    ("keys", "top", "words"),
    [
        ({"encode": "registry"}, {}, "registry.url"),
        ({"subject": "key"}, {}, 'needs "encode: registry"'),
        ({}, {"registry": {"url": "registry:8081"}}, "not an http"),
        ({}, {"registry": {"url": "http://r", "token": "t", "username": "u"}}, "either"),
    ],
)
def test_a_config_that_cannot_be_meant_is_refused(outbox, command, keys, words):
    assert words in command(outbox.config(**keys), "run", status=78).log
