"""Today's binary opens what each release stored, in tests/fixtures, and carries on from there."""

import json
import subprocess
from contextlib import closing

import psycopg
import pytest

from fixtures import RELEASES, topics
from fixtures.shop import LONG_TEXT, Shop, ShopPostgres
from harness import Broker, wait_until
from harness.schema import SQL
from services import Kafka, running

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)]

CREATED_AT = 1577934245678


@pytest.fixture(scope="module")
def own_kafka():
    server = Kafka()
    with running(server):
        yield server


@pytest.fixture
def shop(release, own_kafka, pytestconfig, tmp_path):
    server, broker = ShopPostgres(), Broker(own_kafka.address)
    broker.clear()
    binary = pytestconfig.getoption("outboxd").resolve()
    with running(server), closing(Shop(release, binary, server, broker, tmp_path)) as shop:
        with shop.database.connect() as superuser:
            superuser.execute((release / "schema.sql").read_text())
        for name in ("shop.markers", "shop.audit.cursor"):
            broker.create_topic(name, settings={**topics.ANY_TIME, "cleanup.policy": "compact"})
        topics.load(broker, release / "records.jsonl")
        shop.outboxd("migrate")
        yield shop
        print(*(relay.log[-6000:] for relay in shop.relays.started), sep="\n")


def order_headers(number):
    return {
        "id": b"order-%d" % number,
        "region": b"eu",
        "empty": b"",
        "literal": b"${kept}",
        "content-type": b"application/json",
        "ce_specversion": b"1.0",
        "ce_id": b"order-%d" % number,
        "ce_type": b"orders",
        "ce_source": b"/shop",
        "ce_time": b"2020-01-02T03:04:05.678Z",
    }


def values(shop, topic):
    shop.broker.wait_for_transactions(topic)
    return [record.value for record in shop.broker.records(topic)]


def test_its_config_still_means_the_same(shop):
    shop.add_order(7, "ann", "{}", {"tenant": "t"})
    shop.start("run")
    (record,) = shop.broker.wait_for_records("shop.orders", 1)
    assert (record.key, record.value, record.partition, record.timestamp) == (b"ann", b"{}", 1, CREATED_AT)
    assert record.headers == order_headers(7) | {"tenant": b"t"}

    shop.broker.wait_for_records("shop.clicks", 1)
    shop.database.execute("INSERT INTO clicks VALUES (3, 'inserted')")
    shop.database.execute(
        """SELECT pg_logical_emit_message(true, 'click', '{"id": 4, "payload": "emitted"}')"""
    )
    clicks = shop.broker.wait_for_records("shop.clicks", 3)
    assert [record.value for record in clicks] == [b"backfilled", b"inserted", b"emitted"]
    shop.outboxd("health")


def test_its_dead_letters_are_listed_shown_and_replayed(shop):
    letters = {letter["key"]: letter for letter in shop.letters("orders")}
    assert {key: (letter["state"], letter["parts"] > 1) for key, letter in letters.items()} == {
        "plain": ("open", False),
        "whole row": ("open", False),
        "split": ("open", True),
        "packed": ("open", True),
        "replayed": ("replayed", False),
        "discarded": ("discarded", False),
    }
    shown = json.loads(
        shop.outboxd("dlq", "show", letters["whole row"]["id"], "--json", "--outbox", "orders")
    )
    assert json.loads(shown["payload"])["body"] == "not JSON"
    assert "invalid input syntax for type json" in shown["error"]

    shop.outboxd("dlq", "replay", "--all", "--outbox", "orders")
    records = shop.broker.records("shop.orders")
    assert [(record.partition, record.timestamp) for record in records] == [(1, CREATED_AT)] * 4
    assert {record.key: (record.value.decode(), record.headers) for record in records} == {
        b"plain": ('"café"', order_headers(1) | {"outboxd.letter": b"its own"}),
        b"whole row": ("not JSON", order_headers(2)),
        b"split": (json.dumps(LONG_TEXT), order_headers(3)),
        b"packed": ("4", order_headers(4) | {"long": LONG_TEXT.encode(), "none": None}),
    }


def test_its_marker_settles_its_rows_without_sending_them(shop):
    shop.database.execute("INSERT INTO payments VALUES (3, 'shop.payments', 'a', 'new')")
    shop.drain("payments")
    assert shop.database.column("SELECT state FROM payments ORDER BY id") == ["sent", "dead", "sent"]
    assert values(shop, "shop.payments") == [b"new"]
    assert shop.broker.uncommitted.records("outboxd.dlq.payments") == []


def test_its_cursor_goes_on_and_knows_its_gaps(shop):
    if not shop.database.value("SELECT to_regclass('audit')::text"):
        pytest.skip("this release had no cursor")
    shop.database.execute("INSERT INTO audit VALUES (3, 'late'), (5, 'new')")
    shop.drain("audit")
    assert values(shop, "shop.audit") == [b"late", b"new"]


def test_its_inbox_knows_its_repeats_and_takes_its_letter(shop):
    seen = 'SELECT body, "offset" FROM reviews.seen ORDER BY 2'
    handled = [("by id", 0), ("by CloudEvent", 1), ("by offset", 2), ("refused", 3)]
    shop.outboxd("dlq", "replay", "--all", "--outbox", "reviews")
    assert shop.database.execute(seen).fetchall() == handled

    # The group has no offsets in this Kafka, so it meets all of those again.
    topics.produce(shop.broker, [{"topic": "reviews", "value": "new", "headers": []}])
    shop.drain("reviews")
    assert shop.database.execute(seen).fetchall() == [*handled, ("new", 4)]


def test_its_sagas_run_to_their_end_and_its_timers_fire(shop):
    database = shop.database
    sagas = "SELECT saga_id, state, step, waiting_for FROM outboxd.sagas ORDER BY number"
    assert database.execute(sagas).fetchall() == [
        ("completed", "completed", None, None),
        ("compensated", "compensated", None, None),
        ("pivot's reply lost", "running", "payment", "reply"),
        ("undo lost", "compensating", "hotel", "reply"),
        ("dead-lettered", "running", "hotel", "operator"),
        ("backing off", "running", "email", "retry"),
        ("just started", "running", "flight", "outbox"),
    ]
    database.execute("DELETE FROM email.full_mailboxes")
    shop.outboxd("saga", "retry", "dead-lettered")
    shop.start("run")
    unfinished = "SELECT FROM outboxd.sagas WHERE finished_at IS NULL"
    wait_until(lambda: not database.execute(unfinished).rowcount, "the sagas to end")

    booked = ["backing off", "completed", "dead-lettered", "just started", "pivot's reply lost"]
    assert database.column("SELECT saga_id FROM outboxd.sagas WHERE state = 'completed' ORDER BY 1") == booked
    for table in ("payment.charges", "email.confirmations", "loyalty.awards"):
        assert database.column(f"SELECT trip FROM {table} ORDER BY 1") == booked
    for resource in ("LH400", "Astoria"):
        assert database.value("SELECT outboxd.escrow_available(%s)", resource) == 20 - len(booked)
    finished = "SELECT outcome, value FROM outboxd.figures() WHERE family = 'outboxd_sagas_finished_total'"
    assert dict(database.execute(finished).fetchall()) == {"completed": 5, "compensated": 2}

    assert values(shop, "reminders") == [b'"at once"', b'"overdue"']
    assert database.column("SELECT payload FROM outboxd.scheduled") == ["lasting"]
    assert database.value("SELECT settled_at IS NOT NULL FROM outboxd.escrow_holds WHERE hold_id = 'overdue'")


def test_its_application_keeps_its_rights_and_gets_the_same_answers(shop):
    answers = {
        "inbox_claim('api', 'lasting')": (False, {"charge": 81}),
        "inbox_claim('api', repeat('long', 300))": (False, None),
        "inbox_claim('api', 'overdue')": (True, None),
        "escrow_available('tickets')": (18,),
        "escrow_commit('lasting')": (True,),
        "escrow_commit('overdue')": (False,),
        "escrow_commit('released')": (False,),
        "escrow_commit('refunded')": (False,),
        "escrow_release('committed')": (False,),
        "escrow_reserve('overtaken', 'tickets', 1)": (False,),
        "saga_start('booking', 'completed')": (False,),
    }
    with psycopg.connect(shop.database.url, user="application") as session:
        assert {
            call: session.execute(f"SELECT * FROM outboxd.{call}").fetchone() for call in answers
        } == answers
    assert shop.database.value("SELECT outboxd.bump_version('trips.trips', 'completed', 2)") == 3


def test_its_migrations_have_not_been_edited(release):
    """A database that has one never runs it again, so a change needs a new migration."""
    subprocess.run(
        ["sha256sum", "--check", "--quiet", release / "migrations.sha256"], cwd=SQL / "migrations", check=True
    )
