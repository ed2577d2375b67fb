"""The Avro codec against fastavro."""

import base64
import datetime as dt
import io
import json
import random
import struct
import uuid
from decimal import Decimal

import fastavro

from harness import unique
from harness.inbox import Inbox

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Maker:
    """Each type comes with a function that gives a value: as JSON text, and as fastavro takes it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = (f"T{number}" for number in range(10**6))

    def integer(self, bits):
        size = self.random.randrange(bits)
        return self.random.choice([-(2**size), 2**size - 1, self.random.randrange(-(2**size), 2**size)])

    def text(self):
        return "".join(self.random.choices('ab"\\\n\0é€😀 ', k=self.random.randrange(9)))

    def plain(self, schema, draw, spell=lambda value: value):
        def make():
            value = draw()
            return json.dumps(spell(value), ensure_ascii=self.random.random() < 0.5), value

        return schema, make

    def decimal(self):
        precision = self.random.randrange(1, 60)
        scale = self.random.randrange(precision + 1)
        fixed = {"type": "fixed", "name": next(self.names), "size": 26}
        base = self.random.choice([{"type": "bytes"}, fixed])

        def make():
            value = Decimal(f"{self.random.randrange(1 - 10**precision, 10**precision)}E-{scale}")
            return self.random.choice([f"{value:f}", str(value)]), value

        return {**base, "logicalType": "decimal", "precision": precision, "scale": scale}, make

    def number(self):
        def single():
            return struct.unpack("f", struct.pack("f", self.random.uniform(-1e9, 1e9)))[0]

        return self.random.choice(
            [
                self.plain("int", lambda: self.integer(32)),
                self.plain("long", lambda: self.integer(64)),
                self.plain("float", single),
                self.plain("double", lambda: self.random.gauss() * 10.0 ** self.random.randrange(-300, 300)),
                self.decimal(),
            ]
        )

    def instant(self, step):
        zone = dt.timezone(dt.timedelta(minutes=15 * self.random.randrange(-48, 48)))
        microseconds = self.random.randrange(-(10**16), 10**17) // step * step
        return (EPOCH + dt.timedelta(microseconds=microseconds)).astimezone(zone)

    def string(self):
        def time(base, logical, draw):
            return self.plain({"type": base, "logicalType": logical}, draw, lambda value: value.isoformat())

        def binary(schema, size):
            return self.plain(
                schema, lambda: self.random.randbytes(size), lambda value: base64.b64encode(value).decode()
            )

        return self.random.choice(
            [
                self.plain("string", self.text),
                self.plain(
                    {"type": "enum", "name": next(self.names), "symbols": list("ABC")},
                    lambda: self.random.choice("ABC"),
                ),
                self.plain(
                    {"type": "string", "logicalType": "uuid"},
                    lambda: uuid.UUID(int=self.random.getrandbits(128)),
                    str,
                ),
                binary("bytes", self.random.randrange(7)),
                binary({"type": "fixed", "name": next(self.names), "size": 5}, 5),
                time("int", "date", lambda: self.instant(1).date()),
                time("int", "time-millis", lambda: self.instant(1000).time()),
                time("long", "time-micros", lambda: self.instant(1).time()),
                time("long", "timestamp-millis", lambda: self.instant(1000)),
                time("long", "timestamp-micros", lambda: self.instant(1)),
                time("long", "local-timestamp-micros", lambda: self.instant(1).replace(tzinfo=None)),
            ]
        )

    def array(self, depth):
        schema, item = self.any(depth + 1)

        def make():
            items = [item() for _ in range(self.random.randrange(4))]
            return f"[{','.join(text for text, _ in items)}]", [value for _, value in items]

        return {"type": "array", "items": schema}, make

    def object_of(self, members):
        text = ",".join(f"{json.dumps(name)}: {text}" for name, (text, _) in members.items())
        return f"{{{text}}}", {name: value for name, (_, value) in members.items()}

    def map(self, depth):
        schema, item = self.any(depth + 1)
        return {"type": "map", "values": schema}, lambda: self.object_of(
            {self.text(): item() for _ in range(self.random.randrange(4))}
        )

    def record(self, depth=0):
        types = {f"f{number}": self.any(depth + 1) for number in range(self.random.randrange(1, 6))}
        fields = [{"name": name, "type": schema} for name, (schema, _) in types.items()]
        fields.append({"name": "left_out", "type": "long", "default": self.integer(50)})

        def make():
            return self.object_of(
                {name: types[name][1]() for name in self.random.sample(list(types), len(types))}
            )

        return {"type": "record", "name": next(self.names), "fields": fields}, make

    def kinds(self, depth):
        """One type for each kind of JSON value, so that a union of them has one right branch."""
        scalars = [
            lambda: self.plain("null", lambda: None),
            lambda: self.plain("boolean", lambda: self.random.random() < 0.5),
        ]
        containers = [lambda: self.array(depth), lambda: self.random.choice([self.map, self.record])(depth)]
        return [*scalars, self.number, self.string, *(containers if depth < 3 else [])]

    def any(self, depth):
        branches = [
            kind() for kind in self.random.sample(self.kinds(depth), self.random.choice([1, 1, 2, 3]))
        ]
        if len(branches) == 1:
            return branches[0]
        by_name = {name_of(schema): (schema, make) for schema, make in branches}

        def make():
            name = self.random.choice(list(by_name))
            text, value = by_name[name][1]()
            return text, (name, value)

        # A time takes numbers too, and a decimal text.
        if len(by_name) > 1 and any("logicalType" in schema for schema, _ in branches):
            by_name = {name_of(branches[0][0]): branches[0]}
            by_name.setdefault("null", self.plain("null", lambda: None))
        return [schema for schema, _ in by_name.values()], make


def name_of(schema):
    return schema if isinstance(schema, str) else schema.get("name", schema["type"])


def write(schema, value):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def read(schema, body):
    return fastavro.schemaless_reader(io.BytesIO(body), schema, return_named_type=True)


def test_random_schemas_and_values_come_out_as_fastavros(relays, outbox, database, broker, registry, top):
    rows, expected = [], []
    for seed in range(150):
        schema, make = Maker(seed).record()
        subject = unique("random")
        frame = b"\0" + registry.register(subject, schema).to_bytes(4, "big")
        parsed = fastavro.parse_schema(schema)
        for text, value in (make() for _ in range(20)):
            rows.append((subject, text))
            expected.append((frame, parsed, write(parsed, value)))
    database.copy(f"{outbox.table} (subject, payload, key)", [(*row, "k") for row in rows])
    config = outbox.config(encode="registry", subject="subject")
    relays.drain(config, **top)
    assert [letter.notes["error"] for letter in outbox.letters()] == []
    sent = [record.value for record in outbox.records()]
    for (_, text), value, (frame, schema, body) in zip(rows, sent, expected, strict=True):
        # A decimal may be padded with its sign.
        is_same_decimal = "decimal" in str(schema) and read(schema, value[5:]) == read(schema, body)
        assert value[:5] == frame
        assert value[5:] == body or is_same_decimal, (schema, text)

    # What an inbox makes of fastavro's bytes must encode to the same again.
    inbox = Inbox(database, broker, relays, partitions=1)
    inbox.install()
    inbox.produce(*({"value": frame + body} for frame, _, body in expected))
    inbox.drain(decode="registry", top_level=top)
    decoded = database.column("SELECT convert_from(payload, 'UTF8') FROM seen ORDER BY place")
    again = [(subject, text, "k") for (subject, _), text in zip(rows, decoded, strict=True)]
    database.copy(f"{outbox.table} (subject, payload, key)", again)
    relays.drain(config, **top)
    assert [record.value for record in outbox.records()] == sent + sent


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": each, "type": kind} for each, kind in fields.items()],
    }


PRICE = {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}
INSTANT = {"type": "long", "logicalType": "timestamp-millis"}
MISFITS = [
    (
        record("O", items={"type": "array", "items": record("I", price=PRICE)}),
        '{"items": [{"price": 1}, {"price": 2}, {"price": 7.777}]}',
        "items[2].price",
    ),
    (record("O", price=PRICE), '{"price": 777.7}', "more digits"),
    (record("O", a="int"), '{"a": 1, "extra": 777}', "extra is not in the schema"),
    (record("O", a="int"), '{"a": 777, "a": 777}', "twice"),
    (record("O", a="int"), "{}", "a is missing"),
    (record("O", a="int"), '{"a": 7777777777}', "32 bits"),
    (record("O", a="long"), '{"a": 777.5}', "whole number"),
    (record("O", a=["null", "int"]), '{"a": "777"}', "a "),
    (record("O", a={"type": "map", "values": "int"}), '{"a": {"777": "x"}}', "a"),
    (record("O", at=INSTANT), '{"at": "1777-01-01T00:00:00"}', "zone"),
    (record("O", at=INSTANT), '{"at": "1777-02-30T00:00:00Z"}', "at "),
    (record("O", a=[record("Paid", n="int"), record("Refunded", n="int")]), '{"a": {"n": 777}}', "Refunded"),
    (record("O", a="int"), '{"a": 777', "JSON"),
]


def test_a_misfit_is_named_by_its_path_and_never_its_value(relays, outbox, registry, top):
    for number, (schema, payload, _) in enumerate(MISFITS):
        subject = f"misfit-{outbox.topic.replace('7', 'x')}-{number}"
        registry.register(subject, schema)
        outbox.add(str(number), payload, subject=subject)
    relays.drain(outbox.config(encode="registry", subject="subject"), **top)
    letters = {int(letter.key): letter for letter in outbox.letters()}
    assert outbox.records() == []
    for number, (_, payload, words) in enumerate(MISFITS):
        assert letters[number].value == payload.encode()
        error = letters[number].notes["error"].partition(": ")[2]
        assert words in error
        assert "777" not in error


def test_recursion_references_and_named_branches(relays, outbox, registry, top):
    money = record("shop.Money", amount=PRICE)
    subject = unique("money")
    registry.register(subject, money)
    events = [record("Paid", n="int"), record("Refunded", n="int")]
    tree = record("Tree", cost="shop.Money", next=["null", "Tree"], event=events, at=INSTANT)
    registry.register(
        f"{outbox.topic}-value", tree, references=[{"name": "shop.Money", "subject": subject, "version": 1}]
    )
    leaf = {"cost": {"amount": "0.10"}, "event": {"Paid": {"n": 1}}, "at": 5}
    outbox.add(
        "k",
        json.dumps(
            {
                "cost": {"amount": 19.9},
                "next": leaf,
                "event": {"Refunded": {"n": 2}},
                "at": "1970-01-01 02:00:01.0079+02",
            }
        ),
    )
    relays.drain(outbox.config(encode="registry"), **top)
    named = {}
    fastavro.parse_schema(money, named)
    leaf = {"cost": {"amount": Decimal("0.1")}, "next": None, "event": ("Paid", {"n": 1}), "at": 5}
    root = {"cost": {"amount": Decimal("19.9")}, "next": leaf, "event": ("Refunded", {"n": 2}), "at": 1007}
    assert [each.value[5:] for each in outbox.records()] == [write(fastavro.parse_schema(tree, named), root)]
