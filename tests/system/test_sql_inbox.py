"""`emit`, the inbox functions and `bump_version`."""

import psycopg
import pytest

from harness import Broker, Relays, incompressible
from harness.schema import OUTBOX, Event, Schema, rejected

TRACE = {"traceparent": "00-" + "a" * 32 + "-" + "b" * 16 + "-01", "tracestate": "a=b"}
HANDLER = """
    CREATE TABLE seen (place serial, body jsonb, earlier bigint);
    CREATE FUNCTION "On Order"(m outboxd.message) RETURNS void LANGUAGE sql AS $$
        INSERT INTO seen (body, earlier) SELECT outboxd.body(m), count(*) FROM seen;
        SELECT outboxd.emit('out', NULL, to_jsonb(100 / outboxd.body(m)::int)) $$"""


def order(event_id: str | None, number: int, topic: str = "orders", **headers: str) -> Event:
    return Event(event_id, topic, None, number, headers)


def test_the_relay_delivers_what_is_emitted_and_tells_a_saga_how_it_went(
    schema: Schema, relays: Relays, broker: Broker
) -> None:
    topic = broker.create_topic()
    event_id = schema.call("emit", topic, "k", {"n": 1}, {"type": "Placed"})
    schema.call("saga_define", "s", [{"name": "only", "topic": topic}])
    schema.call("saga_start", "s", "sent")
    schema.call("saga_start", "s", "dead", {"too large": "x" * 1_100_000})
    relays.drain({**OUTBOX, "name": topic, "retry": {"attempts": 1}})

    records = {record.key: record for record in broker.records(topic)}
    assert set(records) == {b"k", b"sent"}
    assert records[b"k"].value == b'{"n": 1}'
    assert dict(records[b"k"].headers) == {"id": str(event_id).encode(), "type": b"Placed"}
    assert schema.take() == []
    schema.run_timers()
    waits = "SELECT saga_id, waiting_for, due_at IS NULL, last_error ~ 'dead-lettered' FROM outboxd.sagas"
    assert set(schema.execute(waits)) == {("sent", "reply", False, None), ("dead", "operator", True, True)}


def test_scheduled_events_stay_out_of_the_outbox_and_go_in_the_order_of_their_times(schema: Schema) -> None:
    emit = "SELECT outboxd.emit('t', %s, '1', deliver_at => now() + %s * interval '1 hour')::text"
    ids = {
        key: schema.value(emit, key, hours) for key, hours in {"b": 2, "a": 1, "far": 9, "past": -1}.items()
    }
    schema.run_timers()
    assert [event.key for event in schema.take()] == ["past"]
    schema.execute("UPDATE outboxd.scheduled SET deliver_at = deliver_at - interval '3 hours'")
    assert schema.call("run_timers") == 2
    assert [(event.key, event.id) for event in schema.take()] == [("a", ids["a"]), ("b", ids["b"])]


def test_a_repeat_gets_the_response_until_the_window_ends(schema: Schema) -> None:
    claim = "SELECT * FROM outboxd.inbox_claim(%s, %s)"
    for key in ["k", incompressible(9000)]:
        assert schema.execute(claim, "api", key).fetchall() == [(True, None)]
        schema.call("inbox_respond", "api", key, {"n": 1})
        assert schema.execute(claim, "api", key).fetchall() == [(False, {"n": 1})]
        assert schema.execute(claim, "other", key).fetchall() == [(True, None)]
    assert schema.call("run_timers") == 0

    schema.execute("UPDATE outboxd.inbox SET expires_at = expires_at - interval '48 hours'")
    assert schema.execute(claim, "api", "k").fetchall() == [(True, None)]
    assert schema.call("run_timers") == 3
    assert schema.execute(claim, "api", "k").fetchall() == [(False, None)]


def test_a_concurrent_repeat_waits_for_the_first_claim(schema: Schema) -> None:
    first = "SELECT outboxd.inbox_claim('api', %s), outboxd.inbox_respond('api', %s, '7')"
    repeat = "SELECT to_jsonb(outboxd.inbox_claim('api', %s))"
    session, answer = schema.begin(first, "a", "a"), schema.blocked(repeat, "a")
    session.commit()
    assert answer.result() == {"fresh": False, "response": 7}
    session, answer = schema.begin(first, "b", "b"), schema.blocked(repeat, "b")
    session.rollback()
    assert answer.result() == {"fresh": True, "response": None}


def test_a_batch_is_handled_in_order_without_its_repeats(schema: Schema) -> None:
    schema.execute(HANDLER)
    assert schema.handle('"On Order"', order("z", 1), order("a", 2), order("z", 3)) == (2, 1)
    second = [
        order(None, 4),
        order("a", 5),
        order("a", 6, topic="refunds"),
        order("c", 7, ce_id="c", ce_source="/x"),
        order("c", 8, ce_id="c", ce_source="/y"),
        order("c", 9, ce_id="c", ce_source="/x"),
        order(None, 10),
    ]
    assert schema.handle('"On Order"', *second) == (5, 2)
    assert schema.handle('"On Order"', *second) == (0, 7)
    assert schema.handle('"On Order"') == (0, 0)
    assert schema.column("SELECT body FROM seen ORDER BY place") == [1, 2, 4, 6, 7, 8, 10]
    assert schema.column("SELECT earlier FROM seen ORDER BY place") == list(range(7))

    schema.execute("UPDATE outboxd.inbox SET expires_at = now()")
    assert schema.handle('"On Order"', order("a", 1)) == (1, 0)
    assert schema.handle('"On Order"', order("a", 1)) == (0, 1)


def test_a_failure_undoes_the_batch_and_its_claims(schema: Schema) -> None:
    schema.execute(HANDLER)
    with pytest.raises(psycopg.errors.DivisionByZero):
        schema.handle('"On Order"', order("a", 1), order("b", 0))
    assert schema.take() == []
    assert schema.handle('"On Order"', order("a", 1)) == (1, 0)
    for name in ["on_order", "nowhere.on_order", "unnest"]:
        with pytest.raises(psycopg.errors.UndefinedFunction, match=f"there is no handler {name}"):
            schema.handle(name, order("c", 1))


def test_each_message_lends_its_own_trace_to_what_its_handler_emits(schema: Schema) -> None:
    schema.execute(HANDLER)
    schema.execute("BEGIN")
    schema.handle('"On Order"', order("a", 1, **TRACE), order("b", 1), order("c", 1, traceparent="other"))
    schema.call("emit", "t", None, {})
    schema.execute("SET LOCAL outboxd.traceparent = 'ambient'; SET LOCAL outboxd.tracestate = 'ambient'")
    schema.call("emit", "t", None, {}, {"traceparent": "own"})
    schema.execute("COMMIT")
    headers = [event.headers for event in schema.take()]
    assert headers == [TRACE, None, {"traceparent": "other"}, None, {"traceparent": "own"}]


def test_only_one_writer_gets_a_version(schema: Schema) -> None:
    uuid = "00000000-0000-0000-0000-000000000001"
    schema.execute(f"""
        CREATE TABLE "Odd t" ("the id" bigint PRIMARY KEY, version int); INSERT INTO "Odd t" VALUES (1, 1);
        CREATE TABLE u (id uuid PRIMARY KEY, version bigint); INSERT INTO u VALUES ('{uuid}', 5);
        CREATE TABLE c (id char(2) PRIMARY KEY, version bigint); INSERT INTO c VALUES ('ab', 1), ('a', 1)""")
    assert schema.call("bump_version", "u", uuid, 5) == 6
    assert schema.value("SELECT outboxd.bump_version('u', id, version) FROM u") == 7
    with pytest.raises(psycopg.errors.SerializationFailure):
        schema.call("bump_version", "c", "abc", 1)

    bump = """SELECT outboxd.bump_version('"Odd t"', 1, 1)"""
    winner, loser = schema.begin(bump), schema.blocked(bump)
    winner.commit()
    with pytest.raises(psycopg.errors.SerializationFailure, match="no longer at version 1"):
        loser.result()
    assert schema.value('SELECT version FROM "Odd t"') == 2


def test_a_bad_argument_is_named(schema: Schema) -> None:
    schema.execute("CREATE TABLE pair (a int, b int, version int, PRIMARY KEY (a, b))")
    schema.execute("CREATE TABLE bare (id int PRIMARY KEY)")
    for call, message in {
        "emit('no good', 'k', '1')": "topic must be 1 to 249 of",
        "emit(NULL, 'k', '1')": "topic must be",
        "emit('t', 'k', '1', '[1]')": "headers must be a JSON object, not a JSON array",
        "emit('t', 'k', '1', NULL, 'infinity')": "deliver_at must be",
        "inbox_claim(NULL, 'k')": "consumer must be",
        "inbox_claim('c', '')": "message_id must not",
        "inbox_claim('c', 'k', '-1 s')": "ttl must be positive",
        "inbox_respond('c', 'k', '1')": "consumer 'c' has not claimed message_id 'k'",
        "inbox_claim_all('c', '{\"(a,,,,,,,)\"}', '1 h')": "each message needs a topic",
        "bump_version('pair', 1, 1)": "table pair needs a primary key of one column",
        "bump_version('bare', 1, 1)": 'table bare needs a column named "version"',
        "bump_version('bare', 1, NULL)": "expected must not be null",
        "run_timers(0)": "batch must be positive",
        "forget(NULL)": "older_than must be positive",
    }.items():
        with rejected(message):
            schema.execute(f"SELECT outboxd.{call}")
