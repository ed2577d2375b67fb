"""`make demo`: a few orders go from PostgreSQL to Kafka, and one bad event to the dead-letter topic."""

import json
import sys
import tempfile
import textwrap
from contextlib import closing
from pathlib import Path

from harness import Broker, Database, Record, Relays, wait_until
from services import Kafka, Postgres, running

SCHEMA = Path(__file__).resolve().parent.parent / "sql" / "outbox.sql"

OUTBOX = {
    "table": "outbox",
    "pending": "sent_at IS NULL",
    "sent": "sent_at = now()",
    "topic_from": "topic",
    "key": "key",
    "headers_from": "headers",
}

# Order number, new status, topic.
CHANGES = [
    (1, "placed", "orders"),
    (2, "placed", "orders"),
    (1, "paid", "orders"),
    (3, "placed", "orders!"),
    (1, "shipped", "orders"),
    (2, "cancelled", "orders"),
]


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def text(value: bytes | None) -> str:
    return "null" if value is None else value.decode()


def describe(record: Record) -> str:
    return f"id={text(record.headers['id'])}  key={text(record.key)}  {text(record.value)}"


def commit_change(database: Database, order: int, status: str, topic: str) -> None:
    """Change the order and record its event in one transaction: the whole of the outbox pattern."""
    with database.connect() as transaction:
        transaction.execute(
            "INSERT INTO orders VALUES (%s, %s) ON CONFLICT (id) DO UPDATE SET status = excluded.status",
            (order, status),
        )
        transaction.execute(
            "INSERT INTO outbox (topic, key, payload) VALUES (%s, %s, %s)",
            (topic, f"order-{order}", json.dumps({"order": order, "status": status})),
        )


def demonstrate(database: Database, broker: Broker, relays: Relays) -> None:
    database.execute(SCHEMA.read_text())
    database.execute("CREATE TABLE orders (id int PRIMARY KEY, status text NOT NULL)")
    broker.create_topic("orders")

    step("Starting outboxd with this config")
    config = relays.write_config(OUTBOX)
    show(config.read_text())
    relay = relays.command("run", "-c", config)

    step("Committing orders, each change together with its event")
    for order, status, topic in CHANGES:
        commit_change(database, order, status, topic)
        show(f"order {order} {status}" + ("" if topic == "orders" else f', to the illegal topic "{topic}"'))
    pending = "SELECT count(*) FROM outbox WHERE sent_at IS NULL"
    wait_until(lambda: not relay.is_running or database.value(pending) == 0, "the outbox to drain")
    relay.stop()

    step('Topic "orders"')
    for record in broker.records("orders"):
        show(describe(record))

    step('Dead-letter topic "outboxd.dlq.outbox"')
    for record in broker.records("outboxd.dlq.outbox"):
        show(describe(record))
        for name in ("outboxd.error", "outboxd.attempts"):
            show(f"  {name}: {text(record.headers[name])}")

    step("What outboxd logged")
    show(relay.log)


def main(binary: Path) -> None:
    step("Starting a throw-away PostgreSQL and Kafka")
    kafka, postgres = Kafka(), Postgres()
    with running(kafka, postgres), tempfile.TemporaryDirectory() as directory:
        database = Database(postgres.url)
        with closing(Relays(binary, Path(directory), database.url, kafka.address)) as relays:
            demonstrate(database, Broker(kafka.address), relays)
    step("Stopped everything and removed its data")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
