"""`make test-frameworks`: a real framework writes the table, init drafts the config, and outboxd relays.

Watermill and Spring read the result themselves. The others have no consumer for Kafka.
"""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from harness import unique, wait_until
from harness.relay import Relay
from harness.tenants import Tenants
from services.jars import class_path
from services.kafka import QUICK_JVM

HERE = Path(__file__).parent


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(autouse=True)
def _owned_by_the_application(database):
    database.execute(f"ALTER DATABASE {database.name} OWNER TO {database.role}")
    database.execute(f"GRANT CREATE ON SCHEMA public TO {database.role}")


@pytest.fixture
def relay_by_draft(relays, database, broker):
    """Fill in the blanks, take up the key on offer, and change nothing else that decides what goes out."""

    def start(*answers):
        init = relays.command("init", "--postgres", database.url, "--brokers", broker.address)
        assert init.wait() == 0, init.log
        draft = init.output.replace("# key: ", "key: ")
        assert draft.count("<FILL IN>") == len(answers), draft
        for answer in answers:
            draft = draft.replace("<FILL IN>", answer, 1)
        (outbox,) = yaml.safe_load(draft)["outboxes"]
        outbox |= {"name": unique("shop"), "retry": {"attempts": 1}}
        check = relays.command("check", "-c", relays.write_config(outbox))
        assert check.wait() == 0, check.output
        return relays.start(outbox)

    return start


@pytest.fixture(scope="module")
def watermill(tmp_path_factory):
    shop = tmp_path_factory.mktemp("watermill") / "shop"
    run("go", "build", "-buildvcs=false", "-o", shop, cwd=HERE / "watermill")
    return shop


@pytest.mark.parametrize("style", ["plain", "delayed", "forwarder", "binary-forwarder"])
def test_watermill(watermill, database, broker, relay_by_draft, style):
    topic = broker.create_topic()
    run(watermill, style, database.url, topic)
    relay_by_draft(*[] if "forwarder" in style else [topic])
    read = run(watermill, "read", broker.address, topic, "2", timeout=60)
    assert [json.loads(line) for line in read.splitlines()] == [
        [name, f'{{"event":  "{name}"}}', "7"] for name in ("placed", "paid")
    ]
    waiting = ["reminded"] if style == "delayed" else []
    unsent = "SELECT uuid FROM watermill_shop WHERE NOT acked"
    wait_until(lambda: database.column(unsent) == waiting, "the acks")
    placed, paid = broker.records(topic)
    assert placed.key == paid.key == b"7"
    if style == "delayed":
        due = datetime.strptime(paid.headers["_watermill_delayed_until"].decode(), "%Y-%m-%dT%H:%M:%S%z")
        assert paid.timestamp >= due.timestamp() * 1000


@pytest.mark.parametrize("style", ["default", "default-forwarder"])
def test_watermills_default_schema(watermill, database, broker, relay_by_draft, style):
    topic = broker.create_topic()
    run(watermill, style, database.url, topic)
    relay_by_draft(*[] if "forwarder" in style else [topic])
    run(watermill, style, database.url, topic)
    read = run(watermill, "read", broker.address, topic, "4", timeout=60)
    assert [json.loads(line) for line in read.splitlines()] == [
        [name, f'{{"event":  "{name}"}}', "7"] for name in ("placed", "paid") * 2
    ]


def test_message_db(own_postgres, database, broker, relay_by_draft, tmp_path):
    run("npm", "install", "--ignore-scripts", "--no-audit", "@eventide/message-db@1.3.1", cwd=tmp_path)
    host, port = own_postgres.address.split(":")
    env = {
        "PGHOST": host,
        "PGPORT": port,
        "PGUSER": "postgres",
        "PATH": f"{own_postgres.bindir}:/usr/bin:/bin",
    }
    env |= {"DATABASE_NAME": database.name, "CREATE_DATABASE": "off"}
    run("bash", tmp_path / "node_modules/@eventide/message-db/database/install.sh", env=env)
    database.execute(f"REVOKE UPDATE, DELETE ON message_store.messages FROM {database.role}")

    def write(connection, stream, kind):
        connection.execute("SET search_path = message_store, public")
        connection.execute("SELECT write_message(gen_random_uuid()::text, %s, %s, '{}')", [stream, kind])

    topic = broker.create_topic()
    relay_by_draft(topic).wait_for_log("relaying")
    # Its lock is for one category, so two categories commit out of order.
    with database.connect() as slow:
        write(slow, "order-7", "Placed")
        with database.connect() as quick:
            write(quick, "parcel-3", "Packed")
        database.wait_for_polls()
        write(slow, "order-7", "Paid")
    assert [
        (record.key, record.headers["type"], record.headers["position"])
        for record in broker.wait_for_records(topic, 3)
    ] == [(b"order-7", b"Placed", b"0"), (b"parcel-3", b"Packed", b"0"), (b"order-7", b"Paid", b"1")]


def test_spring_modulith(database, broker, relay_by_draft, tmp_path):
    jars, topic, url = class_path("modulith"), broker.create_topic(), urlsplit(database.url)
    run("javac", "-proc:none", "-parameters", "-cp", jars, "-d", tmp_path, HERE / "modulith/Shop.java")
    json_reader = "org.springframework.kafka.support.serializer.JacksonJsonDeserializer"
    settings = {
        "shop.topic": topic,
        "spring.datasource.url": f"jdbc:postgresql://{url.hostname}:{url.port}{url.path}",
        "spring.datasource.username": url.username,
        "spring.modulith.events.jdbc.schema-initialization.enabled": "true",
        "spring.kafka.bootstrap-servers": broker.address,
        "spring.kafka.consumer.auto-offset-reset": "earliest",
        "spring.kafka.consumer.value-deserializer": json_reader,
        "spring.kafka.consumer.properties.spring.json.trusted.packages": "shop",
    }
    options = [f"--{name}={value}" for name, value in settings.items()]
    java = ["java", *QUICK_JVM, "-cp", f"{tmp_path}:{jars}", "shop.Shop", *options]
    with closing(Relay(java, tmp_path / "java", {})) as shop:
        wait_until(lambda: "\npublished\n" in shop.output or not shop.is_running, "Spring to start")
        assert shop.is_running, shop.output + shop.log
        relay_by_draft("outboxd", topic)
        assert shop.wait() == 0
    read = [line for line in shop.output.splitlines() if line.startswith("read ")]
    assert read == ["read Placed[orderId=7, item=tea]", "read Paid[orderId=7]"]
    incomplete = "SELECT listener_id FROM event_publication WHERE completion_date IS NULL"
    wait_until(lambda: database.column(incomplete) == ["mailer"], "the completions")
    assert [record.key for record in broker.records(topic)] == [b"7", b"7"]


def test_django_outbox_pattern(database, broker, relay_by_draft, tmp_path):
    name = unique("orders")
    topic = broker.create_topic(f"{name}.v1")
    run(sys.executable, "-m", "pip", "install", "--target", tmp_path, "-r", HERE / "django/requirements.txt")
    run(sys.executable, HERE / "django/shop.py", database.url, name, env={"PYTHONPATH": str(tmp_path)})
    relay_by_draft()
    wait_until(lambda: database.column("SELECT status FROM published") == [2, 2], "the marks")
    records = broker.records(topic)
    assert [(record.key, json.loads(record.value)) for record in records] == [
        (b"7", {"id": 7, "state": state}) for state in ("placed", "paid")
    ]
    assert all(record.headers["dop-msg-id"] == record.headers["id"] for record in records)


def test_django_tenants(database, broker, relays, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--target", tmp_path, "-r", HERE / "django/requirements.txt")
    tenants = Tenants(database, broker)
    relay = relays.start(tenants.config())
    output = run(
        sys.executable,
        HERE / "django/tenants.py",
        database.url,
        cwd=tmp_path,
        env={"PYTHONPATH": str(tmp_path)},
    )
    written = json.loads(output.splitlines()[-1])
    assert len(written) == 25
    assert min(written.values()) > 10
    left = " UNION ALL ".join(f"SELECT 1 FROM {schema}.outbox WHERE sent_at IS NULL" for schema in written)
    wait_until(lambda: not database.column(left), "every tenant to drain")
    delivered = tenants.delivered()
    for schema, count in written.items():
        assert delivered[schema] == [str(number) for number in range(count)]
    assert database.value("SELECT count(trace) FROM tenant_29.outbox") == 0
    assert not relay.logged(" error ")


def test_pg_transactional_outbox(database, broker, relay_by_draft, tmp_path):
    shop = shutil.copytree(HERE / "pg-transactional-outbox", tmp_path / "shop")
    run("npm", "install", "--ignore-scripts", "--no-audit", cwd=shop)
    run("node", shop / "shop.js", database.url)
    topic = broker.create_topic()
    relay_by_draft(topic)
    waiting = "SELECT message_type FROM {} WHERE processed_at IS NULL AND abandoned_at IS NULL"
    wait_until(lambda: database.column(waiting.format("outbox")) == ["reminded"], "the marks")
    records = broker.records(topic)
    assert [(each.key, json.loads(each.value)["event"], each.headers["type"]) for each in records] == [
        (b"7", "placed", b"placed"),
        (b"7", "paid", b"paid"),
        (b"parcels", "shipped", b"shipped"),
    ]
    assert all(record.headers["tenant"] == b"a" for record in records)
    abandoned = "SELECT message_type FROM outbox WHERE abandoned_at IS NOT NULL AND processed_at IS NULL"
    assert database.column(abandoned) == ["malformed"]
    assert len(database.column(waiting.format("inbox"))) == 5
