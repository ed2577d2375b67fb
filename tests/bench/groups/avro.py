"""Both sides drain a copy of one table by polling, with default settings. Its payloads are orders of about
240 bytes of JSON, with two decimals, a timestamp, a union and an array. The registry is Apicurio.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from bench.bench import Bench
from bench.draining import Drain, small_backlog
from bench.report import RATE, Row
from services import running
from services.apicurio import Apicurio

PLACE = 15
_ITEM = {
    "sku": "string",
    "count": "int",
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
}


def _record(name: str, types: Mapping[str, object]) -> dict[str, object]:
    return {"type": "record", "name": name, "fields": [{"name": each, "type": types[each]} for each in types]}


def rows(bench: Bench) -> Iterator[Row]:
    order = {
        "note": "string",
        "customer": "long",
        "placed_at": {"type": "long", "logicalType": "timestamp-millis"},
        "coupon": ["null", "string"],
        "items": {"type": "array", "items": _record("Item", _ITEM)},
    }
    table = replace(small_backlog(bench), has_orders=True)
    registry = Apicurio()
    with running(registry):
        registry.register("order", _record("Order", order))
        plain, avro = bench.measure(Drain(table), Drain(table, registry=registry.url))
    yield Row(
        f"Draining {table.pending:,} orders as Avro", RATE, avro.rate, plain.rate, "as JSON", at_least=0.8
    )
